"""A notice: one thing that the person is told."""

from __future__ import annotations

from enum import StrEnum

from autoloop.core.lazy import dataclass

# The loop has been started or resumed.
START = "start"
# The loop has stopped, or ended.
STOP = "stop"
# An attempt's work has been kept, discarded or left as it is.
ATTEMPT_ENDED = "attempt-ended"
# A task's saved work has been brought back, or can't be.
SAVED_WORK = "saved-work"
# A checkpoint has failed, or does not hold every file.
CHECKPOINT_WARNING = "checkpoint-warning"
# The host's own sandbox refuses more than autoloop's.
HOST_LIMITS = "host-limits"
# A check fails at a baseline, and so could get worse unnoticed or will refuse every claim.
UNREAD_FAILURE = "unread-failure"


class Level(StrEnum):
    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Notice:
    """Words for the person, with what a host needs in order to show them."""

    text: str
    level: Level = Level.INFO
    # Worth a line in the transcript, since toasts fade.
    lasting: bool = False
    # What it tells of, for code that has to know: a constant above, or a kind of wait.
    kind: str = ""
