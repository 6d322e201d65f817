"""The part of a loop's state that knows its checkpoints, each by its name in their store."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from autoloop.core.attempt import Position, Taken
from autoloop.core.text import one_line
from autoloop.core.world import Process

_NAMED = 5
_MOST_LEFT_OUT = 50


class Author(StrEnum):
    """Of what changes between two checkpoints."""

    CHECKS = "checks"
    PERSON = "person"
    # The person, or something that an agent has left running.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Span:
    """From one checkpoint to the next."""

    at: float
    # None for what has changed between turns, by the person's hand or by the checks.
    iteration: int | None
    before: str
    after: str
    # Of the state file, which has the lists as they were then.
    revision: int


@dataclass
class Saving:
    start: str = ""
    # HEAD at `start` and at the last stop, which tell what the person had not committed.
    # Empty before the first commit, and None with no repository.
    first_head: str | None = None
    last_head: str | None = None
    latest: str = ""
    latest_at: float = 0
    # Where the repository stood at `latest`, in a loop that makes attempts.
    position: Position | None = None
    # The files as the agent found them in this turn, and as it left them in its last.
    found: str = ""
    worked: str = ""
    # The turn after which `latest` was taken.
    turn: str = ""
    is_in_turn: bool = False
    # The turn's checkpoint has been taken, so no agent is at work while the turn is weighed.
    is_turn_saved: bool = False
    # Nobody saw the turn end, so what has changed since `latest` may be anyone's doing.
    is_unwatched: bool = False
    # Checks have run since `latest`, or enough time has passed for a person to edit.
    is_stale: bool = True
    # Of whatever has changed between turns since `latest`.
    author: Author = Author.CHECKS
    # A turn's checkpoint has failed, so the next one holds that turn's work.
    is_owed: bool = False
    # The files that checks have made, which belong in no commit.
    byproducts: tuple[str, ...] = ()
    # Of the latest try.
    problem: str = ""
    left_out: tuple[str, ...] = ()
    # While there are no checkpoints: a digest of the last turn's calls that may have written.
    last_calls: str = ""
    # It is restoring files, so no turn may begin.
    restorer: Process | None = None

    @property
    def outset(self) -> tuple[str, str] | None:
        return None if self.first_head is None else (self.start, self.first_head)

    @property
    def is_agent_at_work(self) -> bool:
        return self.is_in_turn and not self.is_turn_saved

    @property
    def is_due(self) -> bool:
        return self.is_stale and not self.is_off

    @property
    def is_off(self) -> bool:
        """What kept the first from being taken is unlikely to pass. A resume tries again."""
        return bool(self.problem and not self.start)

    @property
    def warnings(self) -> list[str]:
        if self.is_off:
            lack = "No checkpoints, so weakened tests go unnoticed and nothing can be restored"
            return [f"{lack}: {self.problem}."]
        failure = [f"The last checkpoint failed: {self.problem}."] if self.problem else []
        more = f", and {len(self.left_out) - _NAMED} more" if self.left_out[_NAMED:] else ""
        names = ", ".join(one_line(name, 200) for name in self.left_out[:_NAMED])
        return [*failure, f"Checkpoints leave out {names}{more}."] if names else failure

    def take(self, taken: Taken, now: float) -> None:
        self.start = self.start or taken.name
        self.worked = self.worked or taken.name
        self.latest = taken.name
        self.latest_at = now
        self.position = taken.position
        self.left_out = taken.left_out[:_MOST_LEFT_OUT]
        self.author = Author.CHECKS
        self.is_owed = False
        self.is_unwatched = False

    def begin_turn(self) -> None:
        self.is_in_turn = True
        self.is_turn_saved = False

    def lose_sight(self) -> None:
        """For a loop whose host is found to have gone, perhaps days ago."""
        self.is_unwatched = self.is_agent_at_work
        if self.author is Author.CHECKS:
            self.author = Author.UNKNOWN

    def reset_for_resume(self) -> None:
        self.is_stale = True
        self.author = Author.PERSON
        self.problem = ""
