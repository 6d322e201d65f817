"""Names a process in a way that a later one with the same number can't be mistaken for."""

from __future__ import annotations

from dataclasses import dataclass

import psutil

# Linux derives start times from the wall clock, which may be stepped between two readings.
_CLOCK_SLACK_SECONDS = 5


@dataclass(frozen=True)
class Process:
    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> Process:
        return cls(pid, psutil.Process(pid).create_time())

    def is_same(self, other: Process) -> bool:
        return self.pid == other.pid and abs(self.started - other.started) < _CLOCK_SLACK_SECONDS

    def is_alive(self) -> bool:
        try:
            is_zombie = psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
            return not is_zombie and self.is_same(Process.of(self.pid))
        except psutil.Error:
            return False
