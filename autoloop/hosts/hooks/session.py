"""What the service knows of one session, from its hooks and its transcript."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.core.lazy import dataclass
from autoloop.core.notice import Notice
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.turn import Background, Call, TranscriptSlice, TurnEnding, TurnMark
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.transcript import (
    REFERENCE,
    Began,
    Called,
    Delivered,
    Ended,
    Fact,
    Item,
    Queued,
    Replied,
    Retrying,
    Returned,
    Said,
    Tail,
    Used,
    turn_of,
)
from autoloop.loop.state.parts import Send
from autoloop.session.tool_use import call_line, call_of
from autoloop.system import clock

# Claude Code writes its transcript about ten times a second.
_LAG_SECONDS = 3
_LAG_POLL_SECONDS = 0.004
_SETTLE_SECONDS = 0.7
# In case the host never says that a compaction has failed.
_COMPACT_SECONDS = 600
# These show that another turn has begun.
_NEWS = (Delivered, TurnMark, Said, Called)


@dataclass(frozen=True)
class EndedCall:
    """A tool call that has its result, with when it ran."""

    call: Call
    began_at: float
    ended_at: float
    # The transcript of the subagent that made it, if one did.
    subagent: str


class EndedCalls:
    """Pairs the tool calls in a transcript with their results, as these come in."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], tuple[Called, float]] = {}
        self._admitted_at: dict[str, float] = {}
        self._ended: list[EndedCall] = []

    def hear(self, item: Item, subagent: str = "") -> None:
        fact = item.fact
        if isinstance(fact, Called):
            self._open[subagent, fact.id] = (fact, item.at)
        elif isinstance(fact, Returned) and (subagent, fact.id) in self._open:
            called, began_at = self._open.pop((subagent, fact.id))
            began_at = self._admitted_at.pop(fact.id, began_at)
            call = call_of(called.tool, called.given, fact.result)
            self._ended.append(EndedCall(call, began_at, item.at, subagent))

    def admit(self, call: str) -> None:
        """Notes that the hook before a call has ended, as the hook's time is not the tool's."""
        self._admitted_at[call] = time.time()

    def take(self) -> list[EndedCall]:
        """Returns the calls that have ended since it was last asked."""
        ended = self._ended
        self._ended = []
        return ended


@dataclass
class HookSession:
    """One session of Claude Code or Codex.

    Hooks and the transcript tell of the same events at different times, and each misses some. Both
    are turned into `items`, from which a turn is read.
    """

    id: str
    tail: Tail
    items: list[Item] = field(default_factory=list)
    # The subagents' transcripts, from which only their usage and their calls are taken.
    side_tails: dict[str, Tail] = field(default_factory=dict)
    uncounted: list[Item] = field(default_factory=list)
    ended_calls: EndedCalls = field(default_factory=EndedCalls)
    # The requests that were counted while the loop had no cost budget, in case it gets one.
    unpriced: dict[str, Used] = field(default_factory=dict)
    # When the latest request to the model was answered.
    answered_at: float = 0
    # Whether there is a loop to read the transcript for.
    is_followed: bool = False

    model: str = ""
    directory: Path = field(default_factory=Path)
    prompt_id: str = ""
    planning: bool = False
    # As the latest hook gave it, on a host whose hooks tell.
    permission_mode: str = ""
    background: dict[str, Background] = field(default_factory=dict)
    # The transcript of each subagent in `background` whose failure no hook would tell of.
    subagent_transcripts: dict[str, str] = field(default_factory=dict)
    # The latest tool call's id, and the prompt that the person is being shown for it.
    last_call: str = ""
    asking: PermissionPrompt | None = None
    asked_at: float = 0
    # The call that they have said no to, if the turn ended on that.
    rejected: str = ""
    # What the person has typed and the host holds back until the turn ends.
    queue: list[Item] = field(default_factory=list)
    # Commands from that queue that have been carried out already, and when the last one came.
    done_early: list[str] = field(default_factory=list)
    commanded_at: float = 0

    open_hooks: int = 0
    # One of the open hooks is a Stop hook that is being held.
    is_parked: bool = False
    # When such a hook was killed, until it is known why.
    hung_up_at: float = 0
    # An earlier service has decided the last turn, and may have died before it answered its hook.
    is_stop_owed: bool = False
    # The session counts as busy until then, as the host is about to do something.
    expected_until: float = 0
    # When a compaction began outside any turn, for as long as it lasts.
    compacting_since: float = 0
    # When the host will itself repeat a request, and why.
    retry_at: float = 0
    retry_cause: str = ""
    was_escaped: bool = False
    # Tool calls are refused, which is as near to an interrupt as a hook gets.
    is_halting: bool = False
    # Continuations in a row from the Stop hook with no tool call between them.
    blocks: int = 0

    # What the next hook's answer is to carry.
    pending: Send | None = None
    notices: list[Notice] = field(default_factory=list)
    # The message that a hook has taken, until its label is shown.
    handed_over: Send | None = None
    last_shown: str = ""
    # Since when the host has been due to take them, and whether it has been woken for that.
    due_since: float = 0
    is_rung: bool = False
    has_failed_to_ring: bool = False

    last_wake_signature: tuple[object, ...] = ()

    _is_working: bool = False
    _known_at: float = 0
    _last_reply: str = ""

    @property
    def is_working(self) -> bool:
        until = max(self.expected_until, self.compacting_since + _COMPACT_SECONDS)
        return self._is_working or time.time() < until

    @property
    def wake_signature(self) -> tuple[object, ...]:
        """All that the driver is to be woken for, when it changes."""
        return self.is_working, self.asking, self.retry_at, len(self.queue), len(self.background)

    def note_prompt(self) -> None:
        """Ends every wait for a prompt, as one has come."""
        self.catch_up()
        self.expected_until = 0
        self.compacting_since = 0
        self.is_rung = False
        self.is_stop_owed = False
        self.has_failed_to_ring = False

    def note_compacting(self) -> None:
        self.compacting_since = 0 if self._is_working else time.time()

    def set_working(self, is_working: bool, at: float | None = None) -> None:
        """Records whether the agent is at work, as of `at` or else of now.

        The transcript lags behind the hooks, so the later news wins and not the later read.
        """
        if at is not None and at < self._known_at:  # of two lines in a millisecond, the second wins
            return
        self._is_working = is_working
        self._known_at = at or time.time()
        if is_working:
            self.expected_until = 0
        else:
            self.asking = None
            if self._known_at > self.compacting_since:
                self.compacting_since = 0

    def take_status(self, status: str, since: float) -> None:
        """Takes the host's own word that the session is `idle` or `busy`.

        Esc before the agent's first output takes the prompt back, and leaves no other trace.
        """
        is_settled = self._known_at < since < time.time() - _SETTLE_SECONDS
        if status == "idle" and since > self.compacting_since:
            self.compacting_since = 0
        if status == "idle" and is_settled and self._is_working:
            self.note(Ended(TurnEnding.INTERRUPTED))
        elif status == "busy" and since > self.asked_at + _SETTLE_SECONDS:
            self.asking = None

    def take_hang_up(self) -> None:
        """Takes a Stop hook that was killed for Esc, if the transcript stays silent on it."""
        if self.hung_up_at and clock.awake() > self.hung_up_at + _LAG_SECONDS:
            self.note(Ended(TurnEnding.INTERRUPTED))

    def follow(self, offset: int) -> None:
        """Starts reading the transcript at this offset, and forgets what was read before."""
        self.tail.offset = offset
        self.is_followed = True
        self.items = []
        self.uncounted = []
        self.queue = []

    def catch_up(self) -> None:
        """Takes in the transcript's new lines."""
        if self.is_followed:
            for item in self.tail.read():
                self._take(item)

    def note(self, fact: Fact) -> None:
        """Adds what a hook has told, and the transcript may never."""
        self.catch_up()
        self._take(Item(f"@{self.tail.offset}.{time.time_ns()}", time.time(), fact))

    async def await_reply(self, text: str) -> None:
        """Waits a moment for the transcript to have the reply that ends with `text`.

        A Stop hook has only the last block of a reply, and a claim is read with all of it.
        """
        has_transcript = bool(self.tail.path.name)
        deadline = clock.awake() + (_LAG_SECONDS if has_transcript else 0)
        text = text.strip()
        self.catch_up()
        was_owed = self.is_stop_owed
        self.is_stop_owed = False
        if (
            was_owed
            and has_transcript
            and not any(isinstance(item.fact, _NEWS) for item in self.items)
        ):
            return  # the hook is asking again, and its reply must not pass for a new item
        while text and not self._ends_with(text) and clock.awake() < deadline:
            await asyncio.sleep(_LAG_POLL_SECONDS)
            self.catch_up()
        # After an empty reply the hook is given the item before it again.
        if text and text != self._last_reply and not self._ends_with(text):
            self.note(Said(text))
        self._last_reply = text
        self.note(Replied())

    def read(self, cursor: str, price: Callable[[Used], Usage]) -> TranscriptSlice:
        """Returns the turn that follows the cursor, and forgets the items before that."""
        self.catch_up()
        start = self._index_after(cursor)
        if start is None:
            if not self.rewind(cursor):
                return TranscriptSlice(found=False, turn=None)
            start = self._index_after(cursor) or 0
        following = self.items[start:]
        self.items = self.items[max(start - 1, 0) :]  # the cursor's own item stays
        turn = turn_of(following, price)
        if turn:
            background = tuple(self.background.values())
            turn = replace(turn, background=background, planning=self.planning)
            if turn.ending is TurnEnding.INTERRUPTED and self.rejected:
                turn = replace(turn, ending=TurnEnding.REJECTED, rejected=self.rejected)
        return TranscriptSlice(found=True, turn=turn)

    def rewind(self, cursor: str) -> bool:
        """Reads again from a place that an earlier service left. False if there is none."""
        item_id = re.match(r"@(\d+)", cursor)  # any other cursor is the id of a message
        if item_id:
            offset: int | None = int(item_id[1])
        else:
            offset = self.tail.offset_of(REFERENCE.format(cursor)) if cursor else None
        if offset is None:
            return False
        self.follow(offset)
        self.items.append(Item(cursor, 0, Ended()))
        self.catch_up()
        return True

    def _index_after(self, cursor: str) -> int | None:
        # The last: a message is noted as it is sent, and again where the transcript has it.
        for index, item in reversed(list(enumerate(self.items))):
            if item.id == cursor or item.fact == Delivered(cursor):
                return index + 1
        return None

    def _ends_with(self, text: str) -> bool:
        """Whether the agent's latest act that has been read is the end of this text."""
        for item in reversed(self.items):
            if isinstance(item.fact, Said):
                return text.endswith(item.fact.text.strip())
            if isinstance(item.fact, Called | Delivered | Replied):
                break
        return False

    def _take(self, item: Item) -> None:
        """Adds an item, and updates what is known of the session."""
        self.items.append(item)
        self.ended_calls.hear(item)
        match item.fact:
            case Said() | Delivered():
                self.rejected = ""
                self.set_working(True, item.at)
            case Called():
                self.blocks = 0
                self.rejected = ""
                self.set_working(True, item.at)
            case Returned() as returned:
                self._take_result(returned)
            case Used():
                self.uncounted.append(item)
                self.answered_at = item.at
                self.retry_at = 0
            case Retrying(seconds, cause):
                self.retry_at = item.at + seconds
                self.retry_cause = cause
            case Began(planning):
                self.planning = planning
            case Queued(None):
                del self.queue[:1]
            case Queued():
                self.queue.append(item)
            case Ended(ending):
                self.retry_at = 0
                self.was_escaped = ending is TurnEnding.INTERRUPTED
                if self.hung_up_at and self.was_escaped:
                    self.pending = None
                self.hung_up_at = 0
                self.set_working(False, item.at)

    def _take_result(self, returned: Returned) -> None:
        """Closes the prompt for a call that has returned, and notes if the person said no."""
        was_asked = bool(self.asking and self.asking.id == returned.id)
        if was_asked:
            self.asking = None
        if returned.was_rejected or (was_asked and returned.was_rejected is None):
            calls = (item.fact for item in self.items if isinstance(item.fact, Called))
            lines = (call_line(call.tool, call.given) for call in calls if call.id == returned.id)
            self.rejected = next(lines, "")

    @property
    def has_replied(self) -> bool:
        """Whether the agent's last act was a reply, and not a call whose result it awaits."""
        acts = (item.fact for item in reversed(self.items) if isinstance(item.fact, Said | Called))
        return not isinstance(next(acts, None), Called)  # a turn that is decided has been dropped

    @property
    def typed_ahead(self) -> list[tuple[float, str]]:
        """What the person has queued, each text with its time."""
        texts = ((item.at, item.fact.text) for item in self.queue if isinstance(item.fact, Queued))
        return [(at, text or "") for at, text in texts if not prompt.is_from_host(text or "")]

    def read_subagent(self, path: str) -> None:
        """Takes a subagent's new usage and calls, and forgets it if it was cut off."""
        tail = self.side_tails.setdefault(path, Tail(Path(path), self.tail.parse))
        items = tail.read()
        self.uncounted += (item for item in items if isinstance(item.fact, Used))
        for item in items:
            self.ended_calls.hear(item, subagent=path)
        last = items[-1].fact if items else None
        if isinstance(last, Ended) and last.ending is not TurnEnding.FINISHED:
            for subagent, transcript in self.subagent_transcripts.items():
                if transcript == path:
                    self.background.pop(subagent, None)
