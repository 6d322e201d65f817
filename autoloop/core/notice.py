"""A notice: one thing that the person is told."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

# The loop has been started or resumed.
START = "start"
ATTEMPT_ENDED = "attempt-ended"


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
    # What it tells of, for code that has to know: `START`, `ATTEMPT_ENDED` or a kind of wait.
    kind: str = ""
