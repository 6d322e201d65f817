"""How the caller of a run follows it and steers it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autoloop.core.notices import Notice
from autoloop.core.state import LoopState


class Observer:
    """Is called in the run's own thread, and by default does nothing."""

    def notice(self, notice: Notice) -> None: ...

    def activity(self, line: str) -> None: ...

    def update(self, state: LoopState) -> None: ...


@dataclass
class Controls:
    """Plain flags, since an exception from a signal handler could land in mid-write."""

    # The process has no other work, so every child and orphan of it is the run's to end.
    owns_process: bool = False
    is_interrupted: bool = False
    # Is called once, with all of the run's processes frozen until it returns.
    stand_still: Callable[[], None] | None = None

    def interrupt(self, *_: object) -> None:
        self.is_interrupted = True
