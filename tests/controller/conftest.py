import itertools
import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.controller import turns
from autoloop.controller.commands import Origin
from autoloop.controller.controller import Controller
from autoloop.core.arguments import Control, Verb, parse
from autoloop.core.evidence import Evidence
from autoloop.core.judge import read_ruling
from autoloop.core.state import Send
from autoloop.core.turn import Mark, TranscriptSlice, Turn
from autoloop.core.world import Owner
from autoloop.store import disk
from autoloop.store.database import Database
from autoloop.system.process import process_of
from autoloop.verify.effects import Effect, EffectKind, Outcome, perform
from autoloop.workspace.project import file_of
from tests.support import edit, new_repository

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC).timestamp()
_TURN_IDS = itertools.count()


class Chat:
    """One session, with the test in the place of the host. The files and the record are real."""

    def __init__(self, controller, session):
        self.controller, self.session = controller, session
        self.commands, self.mid_turn = controller.commands, controller.mid_turn
        self.root = controller.loops.root
        self.owner = Owner(process_of(os.getpid()), str(self.root))
        self.sent, self._has_written = [], False
        # What the judge will answer, and what it has been asked.
        self.rulings, self.questions = [], []

    def origin(self, **changes):
        return replace(Origin(self.session, self.owner), **changes)

    def start(self, arguments="Fix the parser --debounce 0", **origin):
        start = self.controller.goals.read_in(self.root, parse(arguments))
        self.commands.start(self.origin(**origin), start)
        return self.send()

    def resume(self, note="", accept=False):
        self.commands.resume(self.origin(), Control(Verb.RESUME, note, accept))
        return self.send()

    def set(self, flags):
        return self.controller.choices.set(self.session, parse(f"set {flags}").changes)

    def next(self):
        while isinstance(step := self.controller.sending.next(self.state.id), Effect):
            self.answer(step)
        return step

    def send(self):
        """Sends what is due, and returns its text."""
        while effect := self.controller.verification.preparation(self.state):
            self.answer(effect)
        step = self.next()
        if not isinstance(step, Send):
            return None
        self.controller.sending.sent(self.state.id, step)
        self.sent.append(step)
        self._has_written = False
        return step.text

    def finish(self, *events, tool=True, **facts):
        """By default a productive turn: it calls a tool and changes a file."""
        number = next(_TURN_IDS)
        if facts.pop("changed_files", tool) and not self._has_written:
            self.write("work", str(number))
        self._has_written = False
        facts = {"tool_results": (str(number),) * tool} | facts
        turn = Turn(f"turn{number}", (Mark.TOOL_CALL,) * tool + events, **facts)
        self.observe(turn)
        return turn

    def read(self, reading):
        """Decides, and leaves the sending to the test."""
        loops = self.controller.loops
        if effect := self.controller.verification.checkpoint_after(self.state, reading):
            self.answer(effect)
        return loops.change(self.state.id, lambda change: turns.observe(change, reading))

    def observe(self, turn):
        while effect := self.read(TranscriptSlice(True, turn)):
            self.answer(effect)

    def answer(self, effect):
        if effect.wait_seconds:
            self.wait(effect.wait_seconds)
        if effect.kind is EffectKind.JUDGE:
            self.questions.append(effect.question)
            said = self.rulings.pop(0)
            failure = None if isinstance(said, str) else said
            outcome = Outcome(Evidence(ruling=read_ruling(str(said))), failure=failure)
        else:
            outcome = perform(effect, lambda: False)
        self.controller.verification.submit(effect, outcome)

    def write(self, name, text=""):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        self._has_written = True
        return path

    def reply(self, *events, **facts):
        self.finish(*events, **facts)
        return self.send()

    def edit(self, old, new):
        edit(self.file, old, new)
        self.refresh()

    def save(self, text):
        self.file.write_bytes(text.encode())
        self.refresh()

    def refresh(self):
        self.controller.loops.refresh(self.state.id)

    def wait(self, seconds):
        now = self.now + seconds
        self.controller.loops.clock = lambda: now

    @property
    def now(self):
        return self.controller.loops.clock()

    @property
    def state(self):
        loops = self.controller.loops
        loops.flush()
        return loops.of_session(self.session) or loops.database.last_ended(self.root, self.session)

    @property
    def loop(self):
        return self.state.loop

    @property
    def file(self):
        return file_of(self.state)

    @property
    def text(self):
        return self.file.read_bytes().decode()

    @property
    def notices(self):
        return [
            notice.text for *_, notice in self.controller.loops.database.notices(self.session, 0)
        ]


@pytest.fixture
def controller(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "SAVE_SECONDS", 0)
    database = Database()
    controller = Controller(new_repository(tmp_path / "project"), database)
    controller.loops.clock = lambda: NOON
    yield controller
    database.close()


@pytest.fixture
def chat(controller):
    return Chat(controller, "ses_a")


@pytest.fixture
def other(controller):
    return Chat(controller, "ses_b")


@pytest.fixture
def autoloop(controller, monkeypatch):
    (subfolder := controller.loops.root / "src").mkdir()
    monkeypatch.chdir(subfolder)

    def invoke(*arguments, code=0, **options):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result.output

    return invoke
