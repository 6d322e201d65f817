"""How a run has ended."""

from __future__ import annotations

from dataclasses import dataclass

from autoloop.core.loop import Reason
from autoloop.core.state import LoopState

INTERRUPTED = 130
_NEEDS_PERSON = 4
EXIT_CODES = {
    Reason.DONE: 0,
    Reason.ERROR: 1,
    Reason.HOST_RESTARTED: 1,
    Reason.REFUSED: 2,
    Reason.MAX_ITERATIONS: 3,
    Reason.MAX_TOKENS: 3,
    Reason.MAX_COST: 3,
    Reason.MAX_DURATION: 3,
    Reason.STALLED: 5,
    Reason.REPEATING: 5,
    Reason.POLLING: 5,
    Reason.COMPACTING: 5,
    Reason.NO_PRICES: _NEEDS_PERSON,
    Reason.NEEDS_PERMISSION: _NEEDS_PERSON,
    Reason.CONTRACT_CHANGED: _NEEDS_PERSON,
    Reason.TESTS_WEAKENED: _NEEDS_PERSON,
    Reason.JUDGE_DISAGREES: _NEEDS_PERSON,
    Reason.BLOCKED: _NEEDS_PERSON,
    Reason.FILE_REMOVED: _NEEDS_PERSON,
    Reason.PLAN_MODE: _NEEDS_PERSON,
    Reason.CANCELLED: INTERRUPTED,
    Reason.INTERRUPTED: INTERRUPTED,
    Reason.PAUSED: INTERRUPTED,
    Reason.SESSION_DELETED: INTERRUPTED,
}


@dataclass(frozen=True)
class Outcome:
    # The loop as it stopped, or None if it was interrupted before it began.
    state: LoopState | None

    @property
    def reason(self) -> Reason:
        return Reason(self.state.loop.reason) if self.state else Reason.INTERRUPTED

    @property
    def exit_code(self) -> int:
        if self.state and self.reason is Reason.MAX_ITERATIONS and self.state.loop.ralph:
            return 0
        if self.state and self.reason is Reason.PAUSED and self.state.document.problem:
            return _NEEDS_PERSON
        return EXIT_CODES[self.reason]
