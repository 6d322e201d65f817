"""Plans as people have them, in markdown or JSON. A command in a plan is only text."""

from autoloop.modes.plan.reading.following import follow
from autoloop.modes.plan.reading.model import Plan, Task
from autoloop.modes.plan.reading.reading import (
    MOST_BYTES,
    MOST_TASKS,
    looks_like_plan,
    read,
    ticked,
)
from autoloop.modes.plan.reading.trespass import undo_trespass

__all__ = [
    "MOST_BYTES",
    "MOST_TASKS",
    "Plan",
    "Task",
    "follow",
    "looks_like_plan",
    "read",
    "ticked",
    "undo_trespass",
]
