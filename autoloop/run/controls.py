"""How the caller of a run follows it, steers it, and learns how it has ended."""

from __future__ import annotations

from collections.abc import Callable

from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState

INTERRUPTED = 130
_NEEDS_PERSON = 4
# The exit codes of `autoloop run`. Any other stop needs a person.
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


class Observer:
    """Is told what happens in a run, in the run's own thread. By default it does nothing."""

    # The number of the last notice in the record that it has been given.
    seen = 0

    def notice(self, notice: Notice) -> None:
        """Is given each thing that the person should be told."""

    def activity(self, line: str) -> None:
        """Is given a line for each of the agent's tool calls."""

    def update(self, state: LoopState) -> None:
        """Is given the loop's state several times a second, changed or not."""

    def begun(self) -> None:
        """Is called once nothing can refuse the start any more, and perhaps again later."""

    def catch_up(self, database: Database, loop: int) -> None:
        """Gives `notice` those of the loop's notices that it has not seen."""
        for number, _, notice in database.notices("", self.seen, loop):
            self.seen = number
            self.notice(notice)


@dataclass
class RunControls:
    """The flags by which a run is steered.

    A signal's handler only sets one, since an exception could land in the middle of a write.
    """

    # The process has no other work, so every child and orphan of it is the run's to end.
    owns_process: bool = False
    # Tells its processes from those of other runs in this process.
    job: str = ""
    is_interrupted: bool = False
    # Is called once, with all of the run's processes frozen until it returns.
    stand_still: Callable[[], None] | None = None

    def interrupt(self, *_: object) -> None:
        self.is_interrupted = True


@dataclass(frozen=True)
class RunResult:
    """How a run has ended."""

    # The loop as it stopped, or None if it was interrupted before it began.
    state: LoopState | None

    @property
    def reason(self) -> Reason:
        return Reason(self.state.loop.reason) if self.state else Reason.INTERRUPTED

    @property
    def exit_code(self) -> int:
        if self.state and self.reason is Reason.MAX_ITERATIONS and self.state.loop.ralph:
            return 0  # using every iteration is what --ralph asks for
        if self.state and self.reason is Reason.PAUSED and self.state.document.problem:
            return _NEEDS_PERSON  # its state file has to be mended
        return EXIT_CODES[self.reason]
