"""Random sequences of turns, commands, hand saves, late events and crashes.

Whatever the order: no continuation is doubled, a cancelled loop never comes back, a person's
edit is never lost, and the loop never stops without a reason.
"""

import itertools
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from autoloop.controller import Controller
from autoloop.core.arguments import Control, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failure
from autoloop.core.turn import Ending, Mark, Reading, Turn
from autoloop.store import disk
from autoloop.store.entry import Phase, Send
from autoloop.store.record import Record
from tests.controller.conftest import NOON, Chat
from tests.support import DONE

TURNS = [
    {
        "events": (Mark.TOOL_CALL, "## Completed\n- [x] a\n## Next Steps\n- [ ] b"),
        "changed_files": True,
    },
    {"events": (Mark.TOOL_CALL, "## Next Steps\n- [ ] c"), "changed_files": True},
    {"events": ("Nothing to do.",)},
    {"events": (Mark.TOOL_CALL, DONE), "changed_files": True},
    {"ending": Ending.INTERRUPTED},
    {"ending": Ending.FAILED, "failure": Failure("Down", 503)},
]


class CrashError(Exception):
    pass


class LoopMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = mock.patch.object(disk, "SAVE_SECONDS", 0)
        self.patch.start()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        (self.folder / "project").mkdir()
        record = Record(self.folder / "state")
        record._db.execute("PRAGMA synchronous = OFF")
        controller = Controller(self.folder / "project", record)
        controller.loops.clock = lambda: NOON
        self.chat = Chat(controller, "ses_a")
        self.chat.start("Fix it --max 4")
        self.numbers = itertools.count()
        # The host: its messages in order, the text of those sent, and the turns that have ended.
        self.messages = [self.chat.sent[0].id]
        self.told = self.chat.sent[0].text
        self.busy, self.turns = True, []
        self.buffers, self.notes, self.steps = [self.chat.text], [], []
        self.cancelled = False

    def teardown(self):
        self.chat.controller.loops.record.close()
        shutil.rmtree(self.folder)
        self.patch.stop()

    def drive(self, crash=""):
        """What the driver does on any event."""
        chat = self.chat
        entry = chat.controller.loops.refresh(chat.entry.id)
        if entry.ended or (self.busy and entry.phase is not Phase.ASKED):
            return
        if entry.phase is Phase.ASKED:
            send = chat.next()
        else:
            is_new = self.turns and self.messages[-1] == self.turns[-1].id != entry.cursor
            found = entry.cursor in self.messages
            reading = Reading(found, self.turns[-1] if is_new else None)
            send = chat.controller.turns.proceed(entry.id, reading, str)
        if isinstance(send, Send) and crash != "before sending":
            assert not self.busy, "a second message for one turn"
            assert send.id not in self.messages
            assert chat.loop.active
            self.messages.append(send.id)
            self.busy, self.told = True, self.told + send.text
            if crash != "after sending":
                chat.controller.sending.sent(entry.id, send)

    @precondition(lambda self: self.busy)
    @rule(facts=st.sampled_from(TURNS), is_noticed=st.booleans())
    def the_turn_ends(self, facts, is_noticed):
        self.turns.append(Turn(f"turn{next(self.numbers)}", **facts))
        self.messages.append(self.turns[-1].id)
        self.busy = False
        if is_noticed:
            self.drive()

    @rule(
        seconds=st.sampled_from([0, 1, 1000]),
        crash=st.sampled_from(["", "", "before sending", "after sending"]),
    )
    def time_passes(self, seconds, crash):
        self.chat.wait(seconds)
        self.drive(crash)

    @rule()
    def the_process_dies_before_it_writes_the_file(self):
        with mock.patch.object(disk, "replace", side_effect=CrashError), suppress(CrashError):
            self.drive()

    @rule(index=st.integers(0, 50))
    def an_old_event_arrives_late(self, index):
        record, entry = self.chat.controller.loops.record, self.chat.entry
        if decided := [turn for turn in self.turns if record.is_decided(entry.id, turn.id)]:
            self.chat.read(Reading(False, decided[index % len(decided)]))

    @rule(verb=st.sampled_from(["pause", "resume", "resume", "resume"]))
    def a_command(self, verb):
        with suppress(AutoloopError):
            if verb == "pause":
                self.chat.commands.pause(self.chat.entry.id)
            elif not self.chat.entry.ended:
                self.chat.commands.resume(self.chat.origin(), Control(Verb.RESUME))

    @precondition(lambda self: len(self.turns) > 2 and not self.chat.entry.ended)
    @rule()
    def cancel(self):
        self.chat.commands.cancel(self.chat.entry.id)
        self.cancelled = True

    @precondition(lambda self: self.chat.file.exists())
    @rule()
    def an_editor_opens_the_file(self):
        self.buffers.append(self.chat.text)

    @rule(index=st.integers(0, 50), is_step=st.booleans())
    def an_editor_saves(self, index, is_step):
        chat, index = self.chat, index % len(self.buffers)
        buffer = self.buffers[index]
        # An editor warns before it overwrites another's save of the very revision that it has.
        if f"revision: {chat.entry.revision}\n" in buffer and buffer != chat.entry.text:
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
        if not chat.entry.ended:
            (self.steps if is_step else self.notes).append(words)
        was_active = chat.loop.active
        chat.save(buffer)
        assert chat.loop.active == was_active

    @invariant()
    def a_cancelled_loop_stays_cancelled(self):
        if self.cancelled:
            assert (self.chat.loop.reason, self.chat.controller.loops.recorded()) == (
                "cancelled",
                [],
            )

    @invariant()
    def no_edit_is_lost(self):
        entry = self.chat.entry
        assert set(self.steps) <= set(entry.loop.next_steps)
        assert set(self.notes) <= set(entry.loop.notes)
        if entry.loop.reason == "done":
            assert not self.steps
            assert all(note in self.told for note in self.notes)
        elif not entry.ended:
            assert all(words in self.chat.text for words in self.steps + self.notes)

    @invariant()
    def it_has_work_in_hand_or_has_said_why_not(self):
        entry = self.chat.entry
        assert not entry.problem
        if entry.loop.active:
            assert entry.phase is not Phase.STOPPED
        else:
            assert entry.loop.reason
            stops = ("Paused at", "Done at", "Cancelled at")
            assert any(notice.startswith(stops) for notice in self.chat.notices)


TestInvariants = LoopMachine.TestCase
TestInvariants.settings = settings(max_examples=60, stateful_step_count=50)
