"""All that the private record knows about one loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from autoloop.core import notices
from autoloop.core.budget import Spent, Usage
from autoloop.core.guards import Streaks
from autoloop.core.loop import Loop, Reason
from autoloop.core.progress import Shown
from autoloop.core.rules import Why
from autoloop.core.settings import OPTIONS
from autoloop.core.turn import Job
from autoloop.store.process import Process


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

    def is_same(self, other: Seat) -> bool:
        return self.directory == other.directory and self.host.is_same(other.host)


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

    # background, permission, question, rate-limit, outage or host-retry
    kind: str
    detail: str
    until: float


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
    # By the name of the Loop field: how much more a resume at that limit grants, where each
    # value came from, and the commands and permissions that count whatever the file says.
    allowances: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    lock: dict[str, str] = field(default_factory=dict)
    # What goes with `loop.reason`.
    detail: str = ""
    # Why the file can't be read. While there is one, the loop is on hold.
    problem: str = ""
    reminded: bool = False
    # For good: the file is deleted and the entry is history.
    ended: bool = False
    # The person ended it with `cancel --as`.
    on_persons_word: bool = False

    phase: Phase = Phase.ASKED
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
    shown: Shown = field(default_factory=Shown)
    # Added to every request since the last compaction. It never changes, so the cache holds.
    recap: str = ""

    delay: Delay | None = None
    awaited_prompt: str = ""
    prompt_until: float = 0
    # Being waited for, or in a stopped loop left running.
    jobs: tuple[Job, ...] = ()
    jobs_until: float = 0
    # Background shells that have had their time.
    outwaited: tuple[str, ...] = ()

    usage: Usage = field(default_factory=Usage)
    unpriced: bool = False
    started_at: float = 0
    # The last time that the loop was seen to do anything.
    touched_at: float = 0
    # Active time up to `active_since`, which is 0 once the loop and its turn have stopped.
    active_seconds: float = 0
    active_since: float = 0
    spent_at_send: Spent = field(default_factory=Spent)

    streaks: Streaks = field(default_factory=Streaks)
    # Each counts how many there have been in a row.
    retries: int = 0
    compactions: int = 0
    # What autoloop itself did to this turn, so that it isn't taken for the person's doing.
    refused_prompt: str = ""
    broke_silence_at: float = 0

    def spent(self, now: float) -> Spent:
        running = max(now - self.active_since, 0) if self.active_since else 0
        return Spent(self.usage.tokens, self.usage.cost, self.active_seconds + running)

    @property
    def options(self) -> dict[str, Any]:
        """The values that count: the file's, apart from those that are locked."""
        return {name: getattr(self.loop, name) for name in OPTIONS} | self.lock

    @property
    def unaccepted(self) -> str:
        """The commands and permissions in the file that the person has not agreed to."""
        return notices.unaccepted(vars(self.loop), self.lock)

    @property
    def path(self) -> Path:
        return Path(self.root, self.file)
