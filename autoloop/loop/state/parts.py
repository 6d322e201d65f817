"""The parts of a loop's state that follow its conversation: with the agent and with the person."""

from __future__ import annotations

from dataclasses import field, replace

from autoloop.core.failures import Failing
from autoloop.core.grounds import Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.loop import LoopFields, Reason
from autoloop.core.permissions import Refusal
from autoloop.core.settings import LOCKED
from autoloop.core.turn import Background, Todo
from autoloop.core.world import ChangedFiles
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.guards import Circling, Streaks
from autoloop.loop.rules.lists import Shown

# Kinds of wait. These are part of a loop's usual course, and so no cause for a warning.
VERIFYING = ("baseline", "checks", "judge", "review")
# These hold the next message back.
BEFORE_A_TURN = ("rate-limit", "quota", "outage", "idle")
# These end at a time of day, however long the machine sleeps meanwhile.
_BY_THE_CLOCK = ("rate-limit", "quota", "outage", "host-retry")


@dataclass
class Document:
    """The state file."""

    # Its newest good text, and the revision that autoloop last wrote.
    text: str = ""
    revision: int = 0
    # Why it can't be read. While there is a problem, the loop is on hold.
    problem: str = ""
    # A digest of the last content that was found to be git's doing.
    gits_copy: str = ""


@dataclass(frozen=True)
class Send:
    """A message to the agent. It is recorded before it is sent, so a crash can't lose it."""

    id: str
    text: str
    # The one line that the person sees in its place.
    label: str
    # What the agent will have seen once it has the message.
    shows: Shown
    # It is the first message that this session gets.
    opens: bool
    # If the label begins with the news of a start or a resume: the lines that follow that news,
    # which end with the checkpoints' warnings. A host that shows the news by itself needs no more.
    label_after_news: str | None = None


@dataclass
class Delivery:
    """The message that was sent last, or is owed next."""

    # The host's id of the message after which the next turn begins.
    cursor: str = ""
    # Where a host with hooks keeps the session, for a service that starts with no hook to say so.
    transcript: str = ""
    # Why the loop goes on, and the guard that the agent is warned of.
    why: Why | None = None
    nudge: Reason | None = None
    # The newest message, until the host is known to have it, and how often it has been sent.
    unconfirmed: Send | None = None
    tries: int = 0
    sent_at: float = 0
    # A fresh iteration is due, and has no session yet.
    awaits_session: bool = False
    # The host has ended the session while a task was being committed, so no message can go there.
    is_cleared: bool = False
    # The loop left a session by itself, so commands that are typed there still mean it.
    has_moved: bool = False

    @property
    def repeats_turn(self) -> bool:
        return bool(self.why and self.why.repeats_turn)

    @property
    def is_start(self) -> bool:
        """Whether the next message is the first of a loop that has never been stopped."""
        return self.why is None and not self.sent_at

    def reset_for_session(self) -> None:
        self.cursor = ""
        self.transcript = ""
        self.unconfirmed = None
        self.awaits_session = False
        self.is_cleared = False


@dataclass
class Briefing:
    """What the session's agent knows."""

    shown: Shown = field(default_factory=Shown)
    # Added to every request since the last compaction. It never changes, so the cache holds.
    recap: str = ""
    first_turn: bool = True
    # The loop was started in the host's plan mode, which is therefore no reason to stop.
    started_planning: bool = False
    # What the start said to the person. The first message shows it too, as a toast soon goes.
    start_notice: str = ""
    # The files that the person has restored, and those that got a task's saved work back.
    restored: str = ""
    brought_back: str = ""

    def reset_for_session(self) -> None:
        self.shown = Shown()
        self.recap = ""

    def forget_task(self) -> None:
        """Has the next message give the task and the rules again."""
        self.shown = replace(self.shown, task="")


@dataclass
class Progress:
    """What goes with the two lists in the state file."""

    # Digests of the current turn's replies whose progress is in the lists.
    replies_saved: tuple[str, ...] = ()
    # The next steps that the person has written.
    own_steps: tuple[str, ...] = ()
    # What this turn has added to Completed, and which of the person's steps it has closed.
    added: tuple[str, ...] = ()
    closed_steps: tuple[str, ...] = ()
    # If the last claim was refused: what it listed as done, and its unchecked steps.
    unproven: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    # What the agent has left out: in the whole loop, and in the work that it has yet to finish.
    left_out: tuple[str, ...] = ()
    left_out_now: tuple[str, ...] = ()
    # Of that work too: the summary in its last claim, and why no test can show it.
    summary: str = ""
    no_test: str = ""
    todos: tuple[Todo, ...] = ()
    assumptions: tuple[str, ...] = ()
    # What the agent has left for later tasks to know.
    handoff: tuple[str, ...] = ()

    def reset_for_turn(self) -> None:
        self.added = ()
        self.closed_steps = ()

    def reset_for_task(self) -> None:
        self.unproven = ()
        self.unchecked = ()
        self.left_out_now = ()
        self.summary = ""
        self.no_test = ""
        self.todos = ()


@dataclass(frozen=True)
class Delay:
    """A wait that the person is told of."""

    # A key of `notices.WAITS`.
    kind: str
    detail: str
    until: float


@dataclass
class Waiting:
    """What an active loop is waiting for."""

    delay: Delay | None = None
    # The id of the permission prompt or question that the person has to answer, and by when.
    awaited_prompt: str = ""
    prompt_until: float = 0
    # The background work that is being waited for, or that a stopped loop has left running.
    background: tuple[Background, ...] = ()
    background_until: float = 0
    # The ids of background shells that have been waited for once, and are not again.
    outwaited: tuple[str, ...] = ()

    def is_for(self, *kinds: str) -> bool:
        return bool(self.delay and self.delay.kind in kinds)

    def reset_for_turn(self) -> None:
        self.delay = None
        self.background = ()

    def postpone(self, seconds: float) -> None:
        self.prompt_until += seconds
        self.background_until += seconds
        if self.delay and not self.is_for(*_BY_THE_CLOCK):
            self.delay = replace(self.delay, until=self.delay.until + seconds)


@dataclass
class Guards:
    """The signs that the loop is getting nowhere."""

    streaks: Streaks = field(default_factory=Streaks)
    failing: Failing = field(default_factory=Failing)
    # The latest call of the turns that `streaks.refused` counts.
    refused: Refusal | None = None
    # Compactions in a row, with no work between them.
    compactions: int = 0
    # What autoloop itself did to this turn, so that it isn't taken for the person's doing.
    refused_prompt: str = ""
    broke_silence_at: float = 0
    circling: Circling | None = None

    def reset_for_turn(self) -> None:
        self.refused_prompt = ""
        self.broke_silence_at = 0

    def reset_for_resume(self) -> None:
        self.streaks = Streaks()
        self.failing = Failing()
        self.compactions = 0


@dataclass
class Terms:
    """What the person has agreed to, and how the files now differ from that."""

    # How much more a resume at each limit grants.
    allowances: LoopFields = field(default_factory=dict)
    # Where each option's value came from, by the name of its Loop field.
    sources: dict[str, str] = field(default_factory=dict)
    # The commands and permissions that count, whatever the file says.
    lock: LoopFields = field(default_factory=dict)
    # Where the start was typed, from the project's root. `Loop.measures` run there.
    folder: str = ""
    # The goal file that the loop was started from.
    goal: str = ""
    # The goal file whose checks it is to write, in its one turn.
    constructs: str = ""
    # The paths and globs whose hashes the record holds, and how those files differ now.
    pinned: tuple[str, ...] = ()
    changed_pins: str = ""
    # When a tool call of this turn last reached for the state file.
    agent_wrote_at: float = 0
    # The values from before edits loosened them: in this turn, and waiting to be accepted.
    loosened: LoopFields = field(default_factory=dict)
    disputed: LoopFields = field(default_factory=dict)
    # What `autoloop run` was given. The model is also what a fallback returns to in a TUI.
    run_host: str = ""
    run_acp: str = ""
    run_agent: str = ""
    run_model: str = ""
    is_detached: bool = False

    def __post_init__(self) -> None:
        """Locks a setting that is newer than the loop at its default."""
        if self.lock and len(self.lock) < len(LOCKED):
            self.lock = {setting.field: setting.default for setting in LOCKED} | self.lock

    def reset_for_turn(self) -> None:
        """Keeps an edit from being blamed on another turn's tools."""
        self.loosened = {}
        self.agent_wrote_at = 0

    def reset_for_resume(self) -> None:
        self.loosened = {}
        self.disputed = {}


@dataclass
class Stopping:
    """What goes with a stop."""

    # What explains `loop.reason`.
    detail: str = ""
    # What a loop that is done rests on. None if the person ended it, or if it did no work.
    grounds: Grounds | None = None
    # A mode's names for the remarks of its own that the detail has, so that none is said twice.
    mentions: tuple[str, ...] = ()
    # The person has been told that chatting does not revive the loop.
    reminded: bool = False
    # The stop did not let the turn finish.
    is_cut_short: bool = False
    # The stop is for good: the file is deleted and the loop is history.
    ended: bool = False
    # The person ended it with `cancel --as`.
    on_persons_word: bool = False
    # The stopped loop that this one took the place of, which returns if this one comes to nothing.
    replaces: int = 0
    may_return: bool = False
    # What has changed from the start to the end of the last iteration, as of the last stop.
    changes: ChangedFiles | None = None

    def reset_for_resume(self) -> None:
        self.detail = ""
        self.mentions = ()
        self.is_cut_short = False
