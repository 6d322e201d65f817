"""Notices an agent that goes round in circles within one turn, where no guard on turns can.

A circle is a run of calls that were all made before in the turn, while no file changes. How long
a run is allowed depends on what its calls do:

- If they return what they returned before, and at once, nothing can come of them.
- If they take time or their results differ, the agent may be waiting for a slow job. A timestamp
  in the output or a slow test suite looks just the same, so such a run is only allowed longer.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from autoloop.core.text import digest
from autoloop.core.turn import Call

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
