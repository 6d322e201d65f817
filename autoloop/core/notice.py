"""A notice: one thing that the person is told."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Notice:
    text: str
    level: Level = Level.INFO
    # Worth a line in the transcript, since toasts fade.
    lasting: bool = False
    # The key in `WAITS` of the wait that it tells of.
    wait: str = ""
