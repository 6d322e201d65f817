"""A session in which the test plays the host and the person, and the real driver does the rest."""

import asyncio
import itertools
import logging
import os
import weakref
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from autoloop.core.arguments import Control, parse
from autoloop.core.budget import Usage
from autoloop.core.commands import Verb
from autoloop.core.loop import Loop
from autoloop.core.turn import TranscriptSlice, Turn, TurnMark
from autoloop.core.world import Owner, Traits
from autoloop.loop.commands.lifecycle import Origin
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import HostError
from autoloop.loop.state import file_of
from autoloop.loop.verification import AskJudge
from autoloop.session import slash
from autoloop.session.port import Port
from autoloop.system.process import process_of
from tests.controller.events import END, Events
from tests.support import edit

NOON = datetime(2030, 6, 1, 12, tzinfo=UTC).timestamp()
# Past the ids of the turns in stored records, which would count as decided.
_NUMBERS = itertools.count(100)
_JUDGING = AskJudge(0, "", Loop(""), "")


class ScriptedHost:
    """It has one session at a time, which is busy from a message until the test ends the turn."""

    traits = Traits("Scripted", edits_requests=True, breaks_silence=True)

    def __init__(self, session):
        self.session = session
        self.is_working = False
        # The turn that has ended since the last message, and the ids of all in the transcript.
        self.turn = None
        self.transcript = set()
        self.sent = []
        self.shown = []
        self.interrupts = 0
        # What the judge will answer, as text or as a Failure, and what it has been asked.
        self.rulings = []
        self.questions = []
        # The sessions that it can open for a fresh loop, and whether it was asked for one in vain.
        self.spare_sessions = []
        self.wants_session = False

    def end_turn(self, turn):
        self.is_working = False
        self.turn = turn
        if turn:
            self.transcript.add(turn.id)

    async def is_busy(self, session):
        return self.is_working and session == self.session

    async def read(self, session, cursor, *, patient=True):
        is_new = self.turn and self.turn.id != cursor and session == self.session
        return TranscriptSlice(cursor in self.transcript, self.turn if is_new else None)

    async def send(self, session, send, task):
        self.session = session
        self.is_working = True
        self.turn = None
        self.transcript.add(send.id)
        self.sent.append(send)
        return True

    async def interrupt(self, session):
        """How the turn then ends is for the test to say."""
        self.interrupts += 1

    async def show(self, session, notice):
        self.shown.append(notice.text)

    async def judge(self, session, question, model):
        self.questions.append(question)
        said = self.rulings.pop(0)
        await asyncio.get_running_loop().pass_through(replace(_JUDGING, question=question))
        if not isinstance(said, str):
            raise HostError(said)
        return said, Usage()

    async def renew(self, session, title):
        if not self.spare_sessions:
            self.wants_session = True
            return ""
        self.wants_session = False
        return self.spare_sessions.pop(0)


class _Bugs(logging.Handler):
    """The driver pauses a loop at a bug, which a test must not take for the pause it expects."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


class Chat:
    """The files, the record and the driver are real.

    The driver runs only inside `start`, `resume`, `command`, `escape`, `finish`, `observe`,
    `reply`, `send` and `idle`, each time until it has nothing left to do. Of whatever a test does
    between two of them it learns late, as it would from a slow event.
    """

    def __init__(self, controller, session):
        self.controller = controller
        self.commands = controller.commands
        self.mid_turn = controller.mid_turn
        self.root = controller.loops.root
        # What slash commands have answered.
        self.answers = []
        # Whether the driver, when it was last woken, asked the host to keep the turn open.
        self.keeps_turn = False
        self._seen = 0
        self._has_written = False
        self.owner = Owner(process_of(os.getpid()), str(self.root))
        self._events = None
        self.open(ScriptedHost(session))

    def open(self, host=None, process=None, **owner):
        """Starts a new driver, which knows only what is recorded, on this host or another.

        `process` is the host's, and `owner` has more fields of its `Owner`.
        """
        self.close()
        self.host = host or self.host
        self.owner = replace(self.owner, host=process or self.owner.host, **owner)
        loops = self.controller.loops
        is_run = bool(self.owner.runner)
        self._events = Events(lambda: loops.clock())
        weakref.finalize(self, self._events.close)
        self._driver = Driver(
            self.controller, self.host, self.owner, guest=is_run, unattended=is_run
        )

    def close(self):
        if self._events and not self._events.is_closed():
            self._events.shut_down()

    def origin(self, **changes):
        return replace(Origin(self.session, self.owner), **changes)

    def start(self, arguments="Fix the parser --debounce 0", planning=False):
        return self._set_going(parse(arguments), planning)

    def resume(self, note="", accept=False):
        return self._set_going(Control(Verb.RESUME, note, accept), False)

    def set(self, flags):
        return self.controller.choices.set(self.session, parse(f"set {flags}").changes)

    def command(self, arguments):
        """Types `/auto-loop ARGUMENTS`. The task that it returns may be waiting for a hold."""

        async def answer(notice, is_report):
            self.answers.append(notice)

        typed = slash.Slash(self.session, "auto-loop", arguments, False, answer)
        return self._run(Port(self._driver).command(typed))

    def escape(self):
        """Presses Esc while no turn is under way."""
        self._run(Port(self._driver).escaped(self.session))

    def send(self):
        """Lets the driver do all that is due. Returns the text of the message that is new."""
        self._wake()
        return self._new_message()

    def idle(self, seconds):
        """Lets time pass with no event, so that only the driver's own timers wake it."""
        self.wait(seconds)
        self._run(asyncio.sleep(0))
        return self._new_message()

    def finish(self, *events, tool=True, **facts):
        """Ends the turn. By default it is a productive one: it calls a tool and changes a file."""
        number = next(_NUMBERS)
        if facts.pop("changed_files", tool) and not self._has_written:
            self.write("work", str(number))
        self._has_written = False
        facts = {"tool_results": (str(number),) * tool} | facts
        turn = Turn(f"turn{number}", (TurnMark.TOOL_CALL,) * tool + events, **facts)
        self.observe(turn)
        return turn

    def observe(self, turn):
        """Has the host report the session as idle, with this as its last turn."""
        self._seen = len(self.sent)
        self.host.end_turn(turn)
        self._wake()

    def reply(self, *events, **facts):
        self.finish(*events, **facts)
        return self._new_message()

    @contextmanager
    def holding(self, kind, point=END):
        """Holds the next effect of this class, or that this function accepts, for the block.

        At END its work is done and its result is not yet in. `Hold` has the other points.
        """
        with self.perhaps_holding(kind, point) as hold:
            yield hold
            assert hold.is_reached, f"No such effect was run: {kind}"

    def perhaps_holding(self, kind, point):
        """As `holding`, where no such effect may come."""
        if isinstance(kind, type | tuple):
            return self._events.holding(lambda effect: isinstance(effect, kind), point)
        return self._events.holding(kind, point)

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        self._has_written = True
        return path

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

    def _set_going(self, request, planning):
        self._seen = len(self.sent)
        self._run(slash.set_going(self._driver, self.session, request, planning))
        return self._new_message()

    def _wake(self):
        self._run(asyncio.sleep(0))  # an effect that was let go hands in its result first
        task = self._run(self._driver.advance(self.session))
        self.keeps_turn = task.done() and task.result()

    def _run(self, work):
        task = self._events.create_task(work)
        bugs = _Bugs()
        log = logging.getLogger("autoloop")
        log.addHandler(bugs)
        try:
            self._events.settle()
        finally:
            log.removeHandler(bugs)
        if bugs.errors:
            raise bugs.errors[0]
        if task.done():
            task.result()
        return task

    def _new_message(self):
        new = self.sent[self._seen :]
        self._seen = len(self.sent)
        if not new:
            return None
        assert len(new) == 1, "The host was sent two messages for one turn."
        self._has_written = False
        return new[0].text

    @property
    def session(self):
        return self.host.session

    @session.setter
    def session(self, session):
        self.host.session = session

    @property
    def sent(self):
        return self.host.sent

    @property
    def rulings(self):
        return self.host.rulings

    @rulings.setter
    def rulings(self, rulings):
        self.host.rulings = rulings

    @property
    def questions(self):
        return self.host.questions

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
