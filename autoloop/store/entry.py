"""All that the private record knows about one loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from autoloop.core.loop import Loop
from autoloop.core.progress import Shown
from autoloop.core.rules import Why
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
    # How many more iterations a resume at the limit grants.
    allowance: int = 0
    # What goes with `loop.reason`.
    detail: str = ""
    # Why the file can't be read. While there is one, the loop is on hold.
    problem: str = ""
    reminded: bool = False
    # For good: the file is deleted and the entry is history.
    ended: bool = False

    phase: Phase = Phase.ASKED
    # The host's id of the message after which the next turn begins.
    cursor: str = ""
    why: Why | None = None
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

    jobs: tuple[Job, ...] = ()
    wait_until: float = 0
    # Each job is waited for once: a dev server would otherwise delay every turn.
    outwaited: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return Path(self.root, self.file)
