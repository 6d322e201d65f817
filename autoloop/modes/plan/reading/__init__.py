"""Reads plans as people have them, in markdown, JSON or YAML. A command in a plan is only text.

formats.py picks the reader for a text, and says how to add one.
"""

from autoloop.modes.plan.reading.formats import (
    MOST_BYTES,
    MOST_TASKS,
    id_in,
    looks_like_plan,
    read,
    tag_of,
    ticked,
)
from autoloop.modes.plan.reading.plan import Plan, Task
from autoloop.modes.plan.reading.versions import follow, follow_all, undo_trespass

__all__ = [
    "MOST_BYTES",
    "MOST_TASKS",
    "Plan",
    "Task",
    "follow",
    "follow_all",
    "id_in",
    "looks_like_plan",
    "read",
    "tag_of",
    "ticked",
    "undo_trespass",
]
