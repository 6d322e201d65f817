"""Notices an agent that gets nowhere: from turn to turn (`Streaks`), and within one (`Repeats`).

Within a turn, a circle is a run of calls that were all made before, while no file changes. How
long such a run may be depends on what its calls do:

- If they return what they returned before, and at once, nothing can come of them.
- If they take time or their results differ, the agent may be waiting for something slow. A
  timestamp in the output or a slow test suite looks just the same, so such a run is only allowed
  to be longer.
"""

from __future__ import annotations

from dataclasses import field

from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import digest
from autoloop.core.turn import Call, Turn, TurnMark

# Turns in a row with the same reply, or with a refused call, at which the loop stops.
REPEATS = 3
MOST_FRUITLESS_CALLS = 20
MOST_REPEATED_CALLS = 100
# The files are compared across so many calls at the end of a run.
CALLS_BETWEEN_LOOKS = 10
# Calls that take this long on average may be waiting for something.
WAITING_SECONDS = 0.5


@dataclass(frozen=True)
class Streaks:
    """How many turns in a row, up to the latest, have been alike in each way."""

    stalled: int = 0
    repeating: int = 0
    polling: int = 0
    refused: int = 0
    # Digests of the latest turn's text and of what its tools returned.
    said: str = ""
    results: str = ""

    def after(self, turn: Turn) -> Streaks:
        if TurnMark.INPUT in turn.events:  # a person or background work has brought something new
            return Streaks()
        words = " ".join(turn.texts).casefold().split()
        said = digest(repr(words))
        results = digest(repr(sorted(set(turn.tool_results))))
        # An agent that works through its tools and says nothing is not repeating itself.
        is_mute_work = turn.used_tools and not words
        return Streaks(
            stalled=0 if turn.used_tools else self.stalled + 1,
            repeating=0 if turn.changed_files or is_mute_work else self._repeating(said),
            polling=self._polling(turn, results),
            refused=self._refused(turn, results),
            said=said,
            results=results,
        )

    def _repeating(self, said: str) -> int:
        return self.repeating + 1 if said == self.said else 1

    def _polling(self, turn: Turn, results: str) -> int:
        if turn.went_in_circles:
            return 1 if turn.changed_files else self.polling + 1
        if turn.changed_files or not turn.used_tools:
            return 0
        return self.polling + 1 if results == self.results else 1

    def _refused(self, turn: Turn, results: str) -> int:
        if turn.changed_files or (turn.used_tools and not turn.refused):
            return 0
        # A turn in which the agent only says that it was refused changes nothing about that.
        refused = self.refused + 1 if turn.refused else self.refused
        other_calls_bring_news = results != self.results and len(set(turn.tool_results)) > 1
        return min(refused, 1) if other_calls_bring_news else refused

    def tripped(self, loop: Loop, *, was_nudged: bool) -> Reason | None:
        """Names the guard that stops the loop. None does before the agent has been warned."""
        for reason, count, limit in self._guards(loop):
            if was_nudged and count >= limit:
                return reason
        return None

    def near(self, loop: Loop) -> Reason | None:
        """Names the guard that one more such turn would trip."""
        for reason, count, limit in self._guards(loop):
            if count >= max(limit - 1, 1):
                return reason
        return None

    def most_repeats(self, loop: Loop) -> int | None:
        """With `--poll off` the person wants an agent that keeps looking, and saying the same."""
        return None if loop.poll is None and not self.stalled else REPEATS

    def _guards(self, loop: Loop) -> list[tuple[Reason, int, int]]:
        """Lists each guard that is on, with its streak and its limit."""
        if loop.ralph:
            return []
        guards = (
            (Reason.NEEDS_PERMISSION, self.refused, REPEATS),
            (Reason.STALLED, self.stalled, loop.stall),
            (Reason.REPEATING, self.repeating, self.most_repeats(loop)),
            # It takes two turns to have the same results.
            (Reason.POLLING, self.polling, max(loop.poll, 2) if loop.poll else None),
        )
        return [(reason, count, limit) for reason, count, limit in guards if limit]


@dataclass(frozen=True)
class Circling:
    """A turn that autoloop has tried to interrupt because it went in circles."""

    # The id of the message after which the turn began.
    cursor: str
    interrupts: int = 1


@dataclass
class _Run:
    """Calls in a row, each of which is like one that came earlier in the turn."""

    length: int = 0
    seconds: float = 0
    different_calls: set[str] = field(default_factory=set)

    def add(self, call: str, seconds: float) -> None:
        self.length += 1
        self.seconds += seconds
        self.different_calls.add(call)

    def is_near(self, limit: int) -> bool:
        """Reading many files once more is no circle, so the run has to repeat itself too."""
        repeats_itself = self.length >= 2 * len(self.different_calls)
        return repeats_itself and self.length >= limit - CALLS_BETWEEN_LOOKS


class Repeats:
    """The calls of one agent in one turn, as far as they repeat."""

    def __init__(self) -> None:
        self._calls: set[str] = set()
        self._calls_with_results: set[str] = set()
        self._repeated = _Run()
        self._fruitless = _Run()
        self._files_seen: set[str] = set()
        self._calls_since_look = 0

    def add(self, call: Call, seconds: float) -> None:
        asked = digest(ascii((call.tool, call.given)))
        answered = digest(ascii((asked, call.result)))
        if asked in self._calls:
            self._repeated.add(asked, seconds)
        else:
            self._repeated = _Run()
            self._files_seen.clear()
        if answered in self._calls_with_results:
            self._fruitless.add(answered, seconds)
        else:
            self._fruitless = _Run()
        self._calls.add(asked)
        self._calls_with_results.add(answered)
        self._calls_since_look += 1

    @property
    def needs_look_at_files(self) -> bool:
        if self._calls_since_look < CALLS_BETWEEN_LOOKS:
            return False
        fruitless = self._fruitless
        is_waiting = fruitless.seconds >= WAITING_SECONDS * fruitless.length
        if fruitless.is_near(MOST_FRUITLESS_CALLS) and not is_waiting:
            return True
        return self._repeated.is_near(MOST_REPEATED_CALLS)

    def is_circle(self, files: str) -> bool:
        """Takes in a look at the files, given by a name that follows from their content.

        An edit that is made and undone by turns brings back files that were seen before.
        """
        were_seen = files in self._files_seen
        self._files_seen.add(files)
        self._calls_since_look = 0
        return were_seen
