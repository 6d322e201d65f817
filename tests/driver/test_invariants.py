"""Random sequences of turns, commands, hand saves, late events and crashes, under the real driver.

Whatever the order: no continuation is doubled, a cancelled loop never comes back, a person's
edit is never lost, and the loop never stops without a reason.
"""

import asyncio
import itertools
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failure
from autoloop.core.turn import TranscriptSlice
from autoloop.demo.reply import Reply
from autoloop.loop import turns
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import HostError
from autoloop.loop.state.phases import Phase
from autoloop.session.port import Port
from autoloop.statefile import disk
from tests.controller.chat import NOON, Chat
from tests.driver.memory import Conversation, MemoryHost
from tests.support import DONE

SESSION = "ses_a"
EDIT = Reply(tool="edit")
ESC = ()
TURNS = [
    (EDIT, Reply("## Completed\n- [x] a\n## Next Steps\n- [ ] b")),
    (EDIT, Reply("## Next Steps\n- [ ] c")),
    (Reply("Nothing to do."),),
    (EDIT, Reply(DONE)),
    ESC,
    (Reply("Down", status=503),),
]


class Crash(BaseException):
    """The end of the driver's process, which no handler sees."""


class SteppedHost(MemoryHost):
    """Its model waits for each reply, and it can lose an event or see the driver die."""

    def __init__(self, folder):
        self.conversation = Conversation(SESSION)
        super().__init__(None, folder, {SESSION: self.conversation})
        self.replies = asyncio.Queue()
        self.turns = []
        self.crash = ""
        self.is_noticed = True
        # The driver would take a failed assertion for the host's failure, so they are kept.
        self.faults = []

    async def read(self, session, cursor, *, patient=True):
        reading = await super().read(session, cursor, patient=patient)
        self.turns += [reading.turn] if reading.turn and reading.turn not in self.turns else []
        return reading

    async def send(self, session, send, task):
        if self.crash == "before sending":
            raise Crash
        faults = {
            "a second message for one turn": self.conversation.turn,
            "the same message again": send.id in (one.id for one in self.conversation.entries),
            "a message from a stopped loop": not self.port.state(session).loop.active,
        }
        self.faults += [fault for fault, is_so in faults.items() if is_so]
        await super().send(session, send, task)
        if self.crash == "after sending":
            raise Crash
        return True

    async def _ask(self, chat, texts):
        reply = await self.replies.get()
        if reply.status != 200:
            raise HostError(Failure(reply.text, reply.status))
        return reply

    def _tell(self, chat):
        if self.is_noticed:
            super()._tell(chat)


class LoopMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = mock.patch.object(disk, "SAVE_SECONDS", 0)
        self.patch.start()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        (self.folder / "project").mkdir()
        self.events = asyncio.new_event_loop()
        self.events.time = lambda: 0  # no timer goes off, so only a rule wakes the driver
        self.databases = []
        # The person's terminal and editor, as another process.
        self.chat = Chat(self.new_controller(lambda: NOON), SESSION)
        self.host = SteppedHost(self.chat.root)
        self.start_driver()
        self.run(self.host.command(SESSION, "auto-loop", "Fix it --max 4"))
        self.numbers = itertools.count()
        self.buffers = [self.chat.text]
        self.notes = []
        self.steps = []
        self.cancelled = False

    def teardown(self):
        self.events.run_until_complete(self.host.interrupt(SESSION))
        self.end_tasks(asyncio.all_tasks(self.events))
        self.events.close()
        for database in self.databases:
            database.close()
        shutil.rmtree(self.folder)
        self.patch.stop()

    def new_controller(self, clock):
        self.databases.append(database := Database(self.folder / "state"))
        database._db.execute("PRAGMA synchronous = OFF")
        controller = Controller(self.folder / "project", database)
        controller.loops.clock = clock
        return controller

    def start_driver(self):
        """It knows nothing of what the one before had yet to write."""
        controller = self.new_controller(lambda: self.chat.now)
        driver = Driver(controller, self.host, self.chat.owner, guest=False, unattended=False)
        self.host.port = Port(driver)

    def end_tasks(self, tasks):
        for task in tasks:
            task.cancel()
        if tasks:
            self.events.run_until_complete(asyncio.wait(tasks))

    def run(self, work):
        """Until nothing is left to do but the agent's turn."""

        def unfinished():
            return asyncio.all_tasks(self.events) - {self.host.conversation.turn}

        self.events.create_task(work)
        try:
            while tasks := unfinished():
                self.events.run_until_complete(asyncio.wait(tasks))
                for task in tasks:
                    if not task.cancelled():
                        task.result()
        except Crash:
            self.end_tasks(unfinished())
            self.start_driver()

    def drive(self):
        self.run(self.host.port.advance(SESSION))

    @property
    def told(self):
        return "".join(entry.text for entry in self.host.conversation.entries)

    @precondition(lambda self: self.host.conversation.turn)
    @rule(replies=st.sampled_from(TURNS), is_noticed=st.booleans())
    def the_turn_ends(self, replies, is_noticed):
        for reply in replies:
            self.host.replies.put_nowait(reply)
        turn = self.host.conversation.turn
        with mock.patch.object(self.host, "is_noticed", is_noticed):
            self.run(self.host.interrupt(SESSION) if replies == ESC else asyncio.wait([turn]))
        assert self.host.conversation.turn is not turn

    @rule(
        seconds=st.sampled_from([0, 1, 1000]),
        crash=st.sampled_from(["", "", "before sending", "after sending"]),
    )
    def time_passes(self, seconds, crash):
        self.chat.wait(seconds)
        with mock.patch.object(self.host, "crash", crash):
            self.drive()

    @rule()
    def the_process_dies_before_it_writes_the_file(self):
        with mock.patch.object(disk, "replace", side_effect=Crash):
            self.drive()

    @rule(index=st.integers(0, 50))
    def an_old_event_arrives_late(self, index):
        database = self.chat.controller.loops.database
        state = self.chat.state
        decided = [turn for turn in self.host.turns if database.is_decided(state.id, turn.id)]
        if decided:
            reading = TranscriptSlice(False, decided[index % len(decided)])
            self.chat.controller.loops.change(state.id, partial(turns.observe, reading=reading))

    @rule(verb=st.sampled_from(["pause", "resume", "resume", "resume"]), is_slash=st.booleans())
    def a_command(self, verb, is_slash):
        if verb == "resume" and self.chat.state.ending.ended and self.chat.file.exists():
            return  # that would adopt what an editor has saved since, as another loop
        with suppress(AutoloopError):
            if is_slash:
                self.run(self.host.command(SESSION, "auto-loop", verb))
            elif verb == "pause":
                self.chat.commands.pause(self.chat.state.id)
            elif not self.chat.state.ending.ended:
                self.chat.commands.resume(self.chat.origin(), Control(Verb.RESUME))

    @precondition(lambda self: len(self.host.turns) > 2 and not self.chat.state.ending.ended)
    @rule(is_slash=st.booleans())
    def cancel(self, is_slash):
        if is_slash:
            self.run(self.host.command(SESSION, "auto-loop", "cancel"))
        else:
            self.chat.commands.cancel(self.chat.state.id)
        self.cancelled = True

    @precondition(lambda self: self.chat.file.exists())
    @rule()
    def an_editor_opens_the_file(self):
        self.buffers.append(self.chat.text)

    @rule(index=st.integers(0, 50), is_step=st.booleans())
    def an_editor_saves(self, index, is_step):
        chat = self.chat
        index = index % len(self.buffers)
        buffer = self.buffers[index]
        # An editor warns before it overwrites another's save of the very revision that it has.
        if (
            f"revision: {chat.state.document.revision}\n" in buffer
            and buffer != chat.state.document.text
        ):
            return
        # Two buffers of one revision are told apart only by what they add, so keep one of each.
        revision = buffer.split("revision: ")[1].split()[0]
        others = [b for b in self.buffers if f"revision: {revision}\n" not in b]
        if buffer != [b for b in self.buffers if b not in others][-1]:
            return
        words = f"typed{next(self.numbers)}x"
        if is_step:
            buffer = buffer.replace("## Next Steps\n", f"## Next Steps\n- [ ] {words}\n")
        else:
            buffer += f"\n{words}\n"
        self.buffers = [*others, buffer]
        if not chat.state.ending.ended:
            (self.steps if is_step else self.notes).append(words)
        was_active = chat.loop.active
        chat.save(buffer)
        assert chat.loop.active == was_active

    @invariant()
    def no_continuation_is_doubled(self):
        assert not self.host.faults

    @invariant()
    def autoloop_itself_never_fails(self):
        assert not any("autoloop failed" in notice for notice in self.chat.notices)

    @invariant()
    def a_cancelled_loop_stays_cancelled(self):
        if self.cancelled:
            assert self.chat.loop.reason == "cancelled"
            assert self.chat.controller.loops.recorded() == []

    @invariant()
    def no_edit_is_lost(self):
        state = self.chat.state
        assert set(self.steps) <= set(state.loop.next_steps)
        assert set(self.notes) <= set(state.loop.notes)
        if state.loop.reason == "done":
            assert not self.steps
            assert all(note in self.told for note in self.notes)
        elif not state.ending.ended:
            assert all(words in self.chat.text for words in self.steps + self.notes)

    @invariant()
    def it_has_work_in_hand_or_has_said_why_not(self):
        state = self.chat.state
        assert not state.document.problem
        if state.loop.active:
            assert state.phase is not Phase.STOPPED
        else:
            assert state.loop.reason
            stops = tuple(
                f"{verb} {at}" for verb in ("Paused", "Done", "Cancelled") for at in ("at", "in")
            )
            assert any(notice.startswith(stops) for notice in self.chat.notices)


TestInvariants = pytest.mark.slow(LoopMachine.TestCase)
TestInvariants.settings = settings(max_examples=60, stateful_step_count=50)
