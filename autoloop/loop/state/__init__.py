"""All that is known of one loop, in parts. Only the controller changes it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from autoloop.core.evidence import Finding
from autoloop.core.failures import Failing
from autoloop.core.loop import DOUBTS, PLAN_TASK, Loop, Reason
from autoloop.core.permissions import Refusal
from autoloop.core.settings import OPTIONS
from autoloop.core.turn import Background, Todo
from autoloop.core.world import Changes, Owner, Worktree
from autoloop.loop.rules import tampering
from autoloop.loop.rules.decisions import Fate, Why
from autoloop.loop.rules.guards import Circling, Streaks
from autoloop.loop.rules.lists import Shown
from autoloop.loop.state import phases
from autoloop.loop.state.files import Proof, Saving, Work
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST, Meter, Models, host_and_model
from autoloop.loop.wording import notices
from autoloop.modes.score.state import Scores

# Values of some of a Loop's fields, by name.
LoopFields = dict[str, Any]


@dataclass
class Document:
    """The state file."""

    # Its newest good text, and the revision that autoloop last wrote.
    text: str = ""
    revision: int = 0
    # Why it can't be read. While there is one, the loop is on hold.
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
    shows: Shown
    # It is the first that this session gets.
    opens: bool


@dataclass
class Delivery:
    """The message that was sent last, or is owed next."""

    # The host's id of the message after which the next turn begins.
    cursor: str = ""
    # Where a host with hooks keeps the session, for a service that starts with no hook to say so.
    transcript: str = ""
    why: Why | None = None
    nudge: Reason | None = None
    # The newest message, until the host is known to have it.
    unconfirmed: Send | None = None
    tries: int = 0
    sent_at: float = 0
    # A fresh iteration is due, and has no session yet.
    awaits_session: bool = False
    # It left a session by itself, so commands that are typed there still mean it.
    has_moved: bool = False

    @property
    def repeats_turn(self) -> bool:
        return bool(self.why and self.why.repeats_turn)

    def reset_for_session(self) -> None:
        self.cursor = ""
        self.transcript = ""
        self.unconfirmed = None
        self.awaits_session = False


@dataclass
class Briefing:
    """What the session's agent knows."""

    shown: Shown = field(default_factory=Shown)
    # Added to every request since the last compaction. It never changes, so the cache holds.
    recap: str = ""
    first_turn: bool = True
    started_planning: bool = False
    # What the start said to the person. The first message shows it too, as a toast soon goes.
    start_notice: str = ""
    # What the person has done to the files, for the next message.
    restored: str = ""

    def reset_for_session(self) -> None:
        self.shown = Shown()
        self.recap = ""


@dataclass
class Progress:
    """What goes with the two lists in the state file."""

    # Digests of the current turn's replies whose progress is in the lists.
    replies_saved: tuple[str, ...] = ()
    own_steps: tuple[str, ...] = ()
    # What this turn has added to Completed, and which of the person's steps it has closed.
    added: tuple[str, ...] = ()
    closed_steps: tuple[str, ...] = ()
    # Of the last claim, if it was refused: what it listed as done, and its unchecked steps.
    unproven: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    todos: tuple[Todo, ...] = ()
    assumptions: tuple[str, ...] = ()

    def reset_for_turn(self) -> None:
        self.added = self.closed_steps = ()

    def reset_for_task(self) -> None:
        self.unproven = ()
        self.unchecked = ()
        self.todos = ()


@dataclass(frozen=True)
class Delay:
    # A key of `notices.WAITS`.
    kind: str
    detail: str
    until: float


@dataclass
class Waiting:
    """What an active loop is waiting for."""

    delay: Delay | None = None
    awaited_prompt: str = ""
    prompt_until: float = 0
    # Being waited for, or in a stopped loop left running.
    background: tuple[Background, ...] = ()
    background_until: float = 0
    # Background shells that have been waited for once, and are not again.
    outwaited: tuple[str, ...] = ()

    def is_for(self, *kinds: str) -> bool:
        return bool(self.delay and self.delay.kind in kinds)

    def reset_for_turn(self) -> None:
        self.delay = None
        self.background = ()

    def postpone(self, seconds: float) -> None:
        self.prompt_until, self.background_until = (
            self.prompt_until + seconds,
            self.background_until + seconds,
        )
        if self.delay and not self.is_for(*notices.BY_THE_CLOCK):
            self.delay = replace(self.delay, until=self.delay.until + seconds)


@dataclass
class Guards:
    """The signs that the loop is getting nowhere."""

    streaks: Streaks = field(default_factory=Streaks)
    failing: Failing = field(default_factory=Failing)
    # The latest call of the turns that `streaks.refused` counts.
    refused: Refusal | None = None
    # In a row, with no work between them.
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

    # By the name of the Loop field: how much more a resume at that limit grants, where each
    # value came from, and the commands and permissions that count whatever the file says.
    allowances: LoopFields = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    lock: LoopFields = field(default_factory=dict)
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

    def reset_for_turn(self) -> None:
        """So that no edit is laid at the door of another turn's tools."""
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
    # The person has been told that chatting does not revive it.
    reminded: bool = False
    # The stop did not let the turn finish.
    is_cut_short: bool = False
    # For good: the file is deleted and the loop is history.
    ended: bool = False
    # The person ended it with `cancel --as`.
    on_persons_word: bool = False
    # The stopped loop that this one took the place of, which returns if this one comes to nothing.
    replaces: int = 0
    may_return: bool = False
    # From the start to the end of the last iteration, as of the last stop.
    changes: Changes | None = None

    def reset_for_resume(self) -> None:
        self.detail = ""
        self.is_cut_short = False


@dataclass
class LoopState:
    id: int
    # Unlike `id`, it stays the same in a new record, and no other record has it.
    token: str
    root: str
    file: str
    owner: Owner
    # What the state file says.
    loop: Loop
    phase: Phase = Phase.ASKED
    document: Document = field(default_factory=Document)
    delivery: Delivery = field(default_factory=Delivery)
    briefing: Briefing = field(default_factory=Briefing)
    progress: Progress = field(default_factory=Progress)
    waiting: Waiting = field(default_factory=Waiting)
    meter: Meter = field(default_factory=Meter)
    guards: Guards = field(default_factory=Guards)
    proof: Proof = field(default_factory=Proof)
    saving: Saving = field(default_factory=Saving)
    work: Work = field(default_factory=Work)
    terms: Terms = field(default_factory=Terms)
    scores: Scores = field(default_factory=Scores)
    models: Models = field(default_factory=Models)
    ending: Stopping = field(default_factory=Stopping)
    worktree: Worktree | None = None

    def go(self, event: Event) -> None:
        self.phase = phases.after(self.phase, event)

    def copy(self) -> LoopState:
        """A part's own fields are replaced and never changed, so they can be shared."""
        parts = ((name, getattr(self, name)) for name in PARTS)
        return replace(self, **{name: type(part)(**vars(part)) for name, part in parts})

    @property
    def options(self) -> dict[str, Any]:
        """The values that count: the file's, apart from those that are locked."""
        return {name: getattr(self.loop, name) for name in OPTIONS} | self.terms.lock

    @property
    def is_one_off(self) -> bool:
        """Any stop ends it, and it may run beside its session's stopped loop."""
        return bool(self.terms.constructs)

    @property
    def has_score(self) -> bool:
        return bool(self.terms.lock["minimize"] or self.terms.lock["maximize"])

    @property
    def makes_attempts(self) -> bool:
        """Whether it ever commits work or takes work out."""
        return bool(self.loop.plan) or self.has_score or self.terms.lock["commit"] == "on"

    @property
    def title(self) -> str:
        """The present task, in the person's words."""
        return (
            str(self.work.attempt.task) if self.loop.plan and self.work.attempt else self.loop.task
        )

    @property
    def project(self) -> str:
        return self.worktree.project if self.worktree else self.root

    @property
    def plan_loop(self) -> int:
        """If it does one task for a plan that runs several side by side."""
        return self.worktree.plan_loop if self.worktree else 0

    @property
    def choices(self) -> tuple[str, ...]:
        """Its own model, and the fallbacks that it can reach from where it runs."""

        def is_in_reach(choice: str) -> bool:
            host, model = host_and_model(choice)
            return bool(self.models.can_change and model and host == self.owner.kind)

        listed = self.terms.lock["fallbacks"]
        return (FIRST, *(one for one in listed if self.owner.runner or is_in_reach(one)))

    @property
    def as_locked(self) -> Loop:
        return replace(self.as_told, **self.terms.lock)

    @property
    def as_told(self) -> Loop:
        """In a plan the agent's task is the present one, with any words that came with the plan."""
        if not (self.loop.plan and (attempt := self.work.attempt)):
            return self.loop
        words = "" if self.loop.task == PLAN_TASK else f"\n\nFor every task: {self.loop.task}"
        return replace(self.loop, task=attempt.text + words)

    @property
    def unaccepted(self) -> str:
        """What the person has to agree to, or undo, before the loop can go on."""
        disputed = tampering.still_loosened(self.terms.disputed, self.loop).values()
        in_file = notices.unaccepted(vars(self.loop), self.terms.lock, *disputed)
        return ". ".join(filter(None, (in_file, self.terms.changed_pins)))

    @property
    def acceptable_findings(self) -> tuple[Finding, ...]:
        """Only the stop that they caused shows them whole."""
        return self.proof.weakened if self.loop.reason in DOUBTS else ()

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        """A claim was refused for them, and no later one has settled it."""
        return () if self.acceptable_findings else self.proof.weakened

    @property
    def acceptable(self) -> str:
        """All that `resume --accept` agrees to."""
        weakened = "; ".join(map(str, self.acceptable_findings))
        unchanged = "; ".join(
            f"{one.task} ({one.detail})" for one in self.work.waiting if one.fate is Fate.UNCHANGED
        )
        doubts = weakened and f"In spite of: {weakened}"
        ticks = unchanged and f"To tick with no change: {unchanged}"
        return ". ".join(filter(None, (self.unaccepted, self.work.off_course, doubts, ticks)))

    @property
    def is_verified(self) -> bool:
        """It is done, by checks that autoloop ran."""
        is_done = self.loop.reason == Reason.DONE and not self.ending.on_persons_word
        is_unproved = self.work.unproved or self.work.has_unproved_commit
        results = () if is_unproved else self.proof.results
        return bool(is_done and results and not any(result.failure for result in results))

    @property
    def interrupts_for_circles(self) -> int:
        """How often autoloop has tried to end the present turn because it goes in circles."""
        circling = self.guards.circling
        return circling.interrupts if circling and circling.cursor == self.delivery.cursor else 0

    @property
    def is_preparing(self) -> bool:
        """A message that the person has asked for has to wait."""
        lacks_task = self.loop.plan and (self.work.is_withdrawn or not self.work.attempt)
        lacks_score = self.has_score and self.scores.is_outdated
        is_owed = self.saving.is_due or self.work.closing or lacks_task or lacks_score
        return self.needs_baseline or (self.phase is Phase.ASKED and bool(is_owed))

    @property
    def needs_baseline(self) -> bool:
        is_due = self.terms.lock["checks"] and self.proof.baseline is None
        # Only with no try in the files.
        is_due = is_due or (self.has_score and self.scores.is_outdated and not self.proof.origin)
        return bool(is_due and self.loop.active and not self.document.problem)


PARTS = (
    *("document", "delivery", "briefing", "progress", "waiting"),
    *("meter", "guards", "proof", "saving", "work", "terms", "scores", "models", "ending"),
)
