"""How a run has ended."""

from __future__ import annotations

from dataclasses import dataclass

from autoloop.core.loop import Reason
from autoloop.loop.state import LoopState

INTERRUPTED = 130
_NEEDS_PERSON = 4
# Any other stop needs a person.
_STOPS_BY_CODE = {
    0: (Reason.DONE,),
    1: (Reason.ERROR, Reason.HOST_RESTARTED),
    2: (Reason.REFUSED,),
    3: (
        Reason.MAX_ITERATIONS,
        Reason.MAX_TOKENS,
        Reason.MAX_COST,
        Reason.MAX_DURATION,
        Reason.NO_GAIN,
    ),
    5: (Reason.STALLED, Reason.REPEATING, Reason.POLLING, Reason.COMPACTING),
    INTERRUPTED: (Reason.CANCELLED, Reason.INTERRUPTED, Reason.PAUSED, Reason.SESSION_DELETED),
}
EXIT_CODES = dict.fromkeys(Reason, _NEEDS_PERSON)
EXIT_CODES |= {reason: code for code, reasons in _STOPS_BY_CODE.items() for reason in reasons}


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
