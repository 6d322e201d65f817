import itertools
import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.controller import Controller, turns
from autoloop.controller.commands import Origin
from autoloop.controller.inquiry import Kind, Outcome, gather
from autoloop.core.arguments import Control, Verb, parse
from autoloop.core.evidence import Evidence
from autoloop.core.judge import read_ruling
from autoloop.core.turn import Mark, Reading, Turn
from autoloop.store import disk
from autoloop.store.entry import Seat, Send
from autoloop.store.process import Process
from autoloop.store.record import Record
from tests.support import edit, new_repository

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC).timestamp()
_TURN_IDS = itertools.count()


class Chat:
    """One session, with the test in the place of the host. The files and the record are real."""

    def __init__(self, controller, session):
        self.controller, self.session = controller, session
        self.commands, self.oversight = controller.commands, controller.oversight
        self.root = controller.loops.root
        self.seat = Seat(Process.of(os.getpid()), str(self.root))
        self.sent = []
        # What the judge will answer, and what it has been asked.
        self.rulings, self.questions = [], []

    def origin(self, **changes):
        return replace(Origin(self.session, self.seat), **changes)

    def start(self, arguments="Fix the parser --debounce 0", **origin):
        start = self.controller.goals.read_in(self.root, parse(arguments))
        self.commands.start(self.origin(**origin), start)
        return self.send()

    def resume(self, note="", accept=False):
        self.commands.resume(self.origin(), Control(Verb.RESUME, note, accept))
        return self.send()

    def set(self, flags):
        return self.controller.choices.set(self.session, parse(f"set {flags}").changes)

    def next(self, name_message=str):
        return self.controller.sending.next(self.entry.id, name_message)

    def send(self):
        """Sends what is due, and returns its text."""
        if inquiry := self.controller.verification.baseline(self.entry):
            self.answer(inquiry)
        step = self.next()
        if not isinstance(step, Send):
            return None
        self.controller.sending.sent(self.entry.id, step)
        self.sent.append(step)
        return step.text

    def finish(self, *events, tool=True, **facts):
        """By default a productive turn: it calls a tool and changes a file."""
        number = next(_TURN_IDS)
        facts = {"changed_files": tool, "tool_results": (str(number),) * tool} | facts
        turn = Turn(f"turn{number}", (Mark.TOOL_CALL,) * tool + events, **facts)
        self.observe(turn)
        return turn

    def read(self, reading):
        """Decides, and leaves the sending to the test."""
        loops = self.controller.loops
        return loops.change(self.entry.id, lambda draft: turns.observe(draft, reading))

    def observe(self, turn):
        while inquiry := self.read(Reading(True, turn)):
            self.answer(inquiry)

    def answer(self, inquiry):
        if inquiry.wait_seconds:
            self.wait(inquiry.wait_seconds)
        if inquiry.kind is Kind.JUDGE:
            self.questions.append(inquiry.question)
            said = self.rulings.pop(0)
            failure = None if isinstance(said, str) else said
            outcome = Outcome(Evidence(ruling=read_ruling(str(said))), failure=failure)
        else:
            outcome = gather(inquiry, lambda: False)
        self.controller.verification.submit(inquiry, outcome)

    def write(self, name, text=""):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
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
        self.controller.loops.refresh(self.entry.id)

    def wait(self, seconds):
        now = self.now + seconds
        self.controller.loops.clock = lambda: now

    @property
    def now(self):
        return self.controller.loops.clock()

    @property
    def entry(self):
        loops = self.controller.loops
        return loops.of_session(self.session) or loops.record.last_ended(self.root, self.session)

    @property
    def loop(self):
        return self.entry.loop

    @property
    def file(self):
        return self.entry.path

    @property
    def text(self):
        return self.file.read_bytes().decode()

    @property
    def notices(self):
        return [notice.text for *_, notice in self.controller.loops.record.notices(self.session, 0)]


@pytest.fixture
def controller(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "SAVE_SECONDS", 0)
    record = Record()
    controller = Controller(new_repository(tmp_path / "project"), record)
    controller.loops.clock = lambda: NOON
    yield controller
    record.close()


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
