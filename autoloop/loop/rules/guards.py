"""Notices a loop that turns without getting anywhere. `circles` looks inside a turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from autoloop.core.loop import Loop, Reason
from autoloop.core.text import digest
from autoloop.core.turn import Call, Turn, TurnMark

REPEATS = 3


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
        changed_files = turn.changed_files
        if TurnMark.INPUT in turn.events:  # a person or a background job has brought something new
            return Streaks()
        texts = (event for event in turn.events if isinstance(event, str))
        words = " ".join(texts).casefold().split()
        said = digest(repr(words))
        results = digest(repr(sorted(set(turn.tool_results))))
        # An agent that works through its tools and says nothing is not repeating itself.
        is_mute_work = turn.used_tools and not words
        repeating = 0 if changed_files or is_mute_work else 1 + self.repeating * (said == self.said)
        is_poll = turn.used_tools and not changed_files
        polling = 1 + self.polling * (results == self.results) if is_poll else 0
        if turn.went_in_circles:
            polling = 1 if changed_files else self.polling + 1
        # A turn in which the agent only says that it was refused changes nothing about that.
        refused = self.refused + 1 if turn.refused else 0 if turn.used_tools else self.refused
        if results != self.results and len(set(turn.tool_results)) > 1:
            refused = min(refused, 1)  # its other calls still bring something new
        stalled = 0 if turn.used_tools else self.stalled + 1
        return Streaks(stalled, repeating, polling, 0 if changed_files else refused, said, results)

    def tripped(self, loop: Loop, *, was_nudged: bool) -> Reason | None:
        return self._first(loop, lambda count, limit: was_nudged and count >= limit)

    def near(self, loop: Loop) -> Reason | None:
        """The guard that one more such turn would trip."""
        return self._first(loop, lambda count, limit: count >= max(limit - 1, 1))

    def most_repeats(self, loop: Loop) -> int | None:
        """With `--poll off` the person wants an agent that keeps looking, and saying the same."""
        return None if loop.poll is None and not self.stalled else REPEATS

    def _first(self, loop: Loop, applies: Callable[[int, int], bool]) -> Reason | None:
        guards = (
            (Reason.NEEDS_PERMISSION, self.refused, REPEATS),
            (Reason.STALLED, self.stalled, loop.stall),
            (Reason.REPEATING, self.repeating, self.most_repeats(loop)),
            # It takes two turns to have the same results.
            (Reason.POLLING, self.polling, loop.poll and max(loop.poll, 2)),
        )
        found = (reason for reason, count, limit in guards if limit and applies(count, limit))
        return None if loop.ralph else next(found, None)


MOST_FRUITLESS_CALLS = 20
MOST_REPEATED_CALLS = 100
# The files are compared across so many calls at the end of a run.
CALLS_BETWEEN_LOOKS = 10
# Calls that take this long on average may be waiting for something.
WAITING_SECONDS = 0.5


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
