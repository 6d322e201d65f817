"""All that the private record knows about one loop."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from autoloop.core import notices, tampering
from autoloop.core.budget import Spent, Usage
from autoloop.core.decisions import Why
from autoloop.core.evidence import Evidence, Finding, Result, Ruling
from autoloop.core.failures import Failing
from autoloop.core.guards import Streaks
from autoloop.core.loop import Loop, Reason
from autoloop.core.permissions import Refusal
from autoloop.core.progress import Shown
from autoloop.core.settings import OPTIONS
from autoloop.core.turn import Job, Todo
from autoloop.store.changes import Changes, Outset
from autoloop.store.process import Process

# Values of some of a Loop's fields, by name.
LoopFields = dict[str, Any]


class Phase(StrEnum):
    # The person started or resumed the loop: its message goes out at once, even to a busy session.
    ASKED = "asked"
    # A continuation goes out when the session is idle and the debounce has passed.
    DUE = "due"
    # A turn is under way. A loop that is paused stays here until the turn ends.
    WORKING = "working"
    WAITING = "waiting"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Seat:
    """One running host, open in one directory. Only the seat that a loop names may drive it."""

    host: Process
    directory: str
    # Its name in the catalog of hosts.
    kind: str = ""
    # The `autoloop run` that started the host, and whether that passes on the host's own costs.
    runner: Process | None = None
    reports_cost: bool = False

    def is_same(self, other: Seat) -> bool:
        return self.directory == other.directory and self.host == other.host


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


@dataclass(frozen=True)
class Delay:
    """Something that an active loop is waiting for."""

    # A key of `notices.WAITS`.
    kind: str
    detail: str
    until: float


@dataclass(frozen=True)
class Checked:
    """When the checks last ran."""

    at: float
    # None before the first turn.
    iteration: int | None
    # Files have changed since, or may have.
    is_stale: bool = False


@dataclass(frozen=True)
class HostCost:
    """What one host process has cost. Its own figure lags, so the larger of the two counts."""

    host: Process | None = None
    listed: float = 0
    reported: float = 0

    @property
    def usage(self) -> Usage:
        is_estimate = self.listed > self.reported + 0.01  # the host rounds to cents
        return Usage(cost=max(self.listed, self.reported), estimated_cost=self.listed * is_estimate)


@dataclass
class Entry:
    id: int
    root: str
    file: str
    seat: Seat
    loop: Loop
    # The newest good text of the state file, and the revision that autoloop last wrote.
    text: str
    revision: int = 0
    # Unlike `id`, it stays the same in a new record, and no other record has it.
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    # By the name of the Loop field: how much more a resume at that limit grants, where each
    # value came from, and the commands and permissions that count whatever the file says.
    allowances: LoopFields = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    lock: LoopFields = field(default_factory=dict)
    # What goes with `loop.reason`.
    detail: str = ""
    # Why the file can't be read. While there is one, the loop is on hold.
    problem: str = ""
    # A digest of the last content of the file that was found to be git's doing.
    gits_copy: str = ""
    reminded: bool = False
    # The stop did not let the turn finish.
    is_cut_short: bool = False
    # For good: the file is deleted and the entry is history.
    ended: bool = False
    # The person ended it with `cancel --as`.
    on_persons_word: bool = False
    # The stopped loop that this one took the place of, which returns if the baseline refuses it.
    replaces: int = 0
    may_return: bool = False

    phase: Phase = Phase.ASKED
    # Where a host with hooks keeps the session, for an engine that starts with no hook to say so.
    transcript: str = ""
    # The host's id of the message after which the next turn begins.
    cursor: str = ""
    why: Why | None = None
    nudge: Reason | None = None
    # The newest message, until the host is known to have it.
    unconfirmed: Send | None = None
    tries: int = 0
    sent_at: float = 0
    first_turn: bool = True
    started_planning: bool = False

    # Digests of the current turn's replies whose progress is in the lists.
    replies_saved: tuple[str, ...] = ()
    own_steps: tuple[str, ...] = ()
    # What this turn has added to Completed, and which of the person's steps it has closed. While
    # its claim is in doubt, and after a refusal, the items are `unproven` and not in the list.
    added: tuple[str, ...] = ()
    closed_steps: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()
    # The steps for which the last claim was refused, and those that the agent has not done.
    unchecked: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    shown: Shown = field(default_factory=Shown)
    # Added to every request since the last compaction. It never changes, so the cache holds.
    recap: str = ""

    todos: tuple[Todo, ...] = ()
    # A fresh iteration is due, and has no session yet.
    awaits_session: bool = False
    # It left a session by itself, so commands that are typed there still mean it.
    has_moved: bool = False
    # What `autoloop run` was given, for the sessions that it opens.
    run_host: str = ""
    run_agent: str = ""
    run_model: str = ""
    outset: Outset = field(default_factory=Outset)
    # As they were when it last stopped, unless the person had asked for that.
    changes: Changes | None = None

    delay: Delay | None = None
    awaited_prompt: str = ""
    prompt_until: float = 0
    # Being waited for, or in a stopped loop left running.
    jobs: tuple[Job, ...] = ()
    jobs_until: float = 0
    # Background shells that have had their time.
    outwaited: tuple[str, ...] = ()

    usage: Usage = field(default_factory=Usage)
    host_cost: HostCost = field(default_factory=HostCost)
    unpriced: bool = False
    started_at: float = 0
    # The last time that the loop was seen to do anything.
    touched_at: float = 0
    # Active time up to `active_since`, which is 0 once the loop and its turn have stopped.
    active_seconds: float = 0
    active_since: float = 0
    # By `time.monotonic`: no sleep of the machine before this is left to allow for.
    woke_at: float = 0
    spent_at_send: Spent = field(default_factory=Spent)

    streaks: Streaks = field(default_factory=Streaks)
    failing: Failing = field(default_factory=Failing)
    # The latest call of the turns that `streaks.refused` counts.
    refused: Refusal | None = None
    # In a row, with no work between them.
    compactions: int = 0
    # What autoloop itself did to this turn, so that it isn't taken for the person's doing.
    refused_prompt: str = ""
    broke_silence_at: float = 0

    # The goal file that the loop was started from.
    goal: str = ""
    # The paths and globs whose hashes the record holds, and how those files differ now.
    pinned: tuple[str, ...] = ()
    changed_pins: str = ""
    # The checks before the first turn. None until they have run.
    baseline: tuple[Result, ...] | None = None
    # Whether there is a copy of the tests as they were at the start. None until that was tried.
    has_test_copy: bool | None = None
    # On the turn being decided or else the last one, and a digest of that turn and its terms.
    evidence: Evidence = field(default_factory=Evidence)
    evidence_for: str = ""
    # The newest of each, from whichever turn.
    results: tuple[Result, ...] = ()
    checked: Checked | None = None
    ruling: Ruling | None = None
    weakened: tuple[Finding, ...] = ()
    # The keys of the findings that the person has agreed to.
    accepted_findings: tuple[str, ...] = ()
    judge_refusals: int = 0
    judge_failures: int = 0
    judge_failing: Failing = field(default_factory=Failing)

    # When a tool call of this turn last reached for the state file.
    agent_wrote_at: float = 0
    # The values from before edits loosened them: in this turn, and waiting to be accepted.
    loosened: LoopFields = field(default_factory=dict)
    disputed: LoopFields = field(default_factory=dict)

    def spent(self, now: float) -> Spent:
        running = max(now - self.active_since, 0) if self.active_since else 0
        return Spent(self.usage.tokens, self.usage.cost, self.active_seconds + running)

    @property
    def options(self) -> dict[str, Any]:
        """The values that count: the file's, apart from those that are locked."""
        return {name: getattr(self.loop, name) for name in OPTIONS} | self.lock

    @property
    def as_locked(self) -> Loop:
        return replace(self.loop, **self.lock)

    @property
    def unaccepted(self) -> str:
        """What the person has to agree to, or undo, before the loop can go on."""
        disputed = tampering.still_loosened(self.disputed, self.loop).values()
        in_file = notices.unaccepted(vars(self.loop), self.lock, *disputed)
        return ". ".join(filter(None, (in_file, self.changed_pins)))

    @property
    def acceptable_findings(self) -> tuple[Finding, ...]:
        """Only the stop that they caused shows them whole."""
        return self.weakened if self.loop.reason == Reason.TESTS_WEAKENED else ()

    @property
    def acceptable(self) -> str:
        """All that `resume --accept` agrees to."""
        weakened = "; ".join(map(str, self.acceptable_findings))
        return ". ".join(filter(None, (self.unaccepted, weakened and f"Weaker tests: {weakened}")))

    @property
    def path(self) -> Path:
        return Path(self.root, self.file)
