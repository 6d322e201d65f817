"""How the caller of a run follows it and steers it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autoloop.core.notice import Notice
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState


class Observer:
    """Is called in the run's own thread, and by default does nothing."""

    # The number of the last notice in the record that it has been given.
    seen = 0

    def notice(self, notice: Notice) -> None: ...

    def activity(self, line: str) -> None: ...

    def update(self, state: LoopState) -> None: ...

    def catch_up(self, database: Database, loop: int) -> None:
        for number, _, notice in database.notices("", self.seen, loop):
            self.seen = number
            self.notice(notice)

    def begun(self) -> None:
        """Nothing can refuse the start any more. It may be called again."""


@dataclass
class Controls:
    """Plain flags, since an exception from a signal handler could land in mid-write."""

    # The process has no other work, so every child and orphan of it is the run's to end.
    owns_process: bool = False
    # Tells its processes from those of other runs in this process.
    job: str = ""
    is_interrupted: bool = False
    # Is called once, with all of the run's processes frozen until it returns.
    stand_still: Callable[[], None] | None = None

    def interrupt(self, *_: object) -> None:
        self.is_interrupted = True
