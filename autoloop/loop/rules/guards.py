"""Notices a loop that turns without getting anywhere. `circles` looks inside a turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autoloop.core.loop import Loop, Reason
from autoloop.core.text import digest
from autoloop.core.turn import Mark, Turn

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
        if Mark.INPUT in turn.events:  # a person or a background job has brought something new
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
