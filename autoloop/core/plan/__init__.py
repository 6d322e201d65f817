"""Plans as people have them, in markdown or JSON. A command in a plan is only text."""

from autoloop.core.plan.following import follow
from autoloop.core.plan.model import Plan, Task
from autoloop.core.plan.reading import MOST_BYTES, MOST_TASKS, looks_like_plan, read, ticked
from autoloop.core.plan.trespass import undo_trespass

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
