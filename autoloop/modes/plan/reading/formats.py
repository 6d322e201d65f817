"""Reads a plan of any format, and ticks a task in it.

To add a format, write a module like json_plan.py whose `read(text)` returns a WrittenPlan, and pick
it in `_read_any_format`. Naming, ordering, ticking and undoing an agent's edits then work from the
WrittenTasks that it found.
"""

from __future__ import annotations

import re

from autoloop.core.errors import StateFileError
from autoloop.core.text import one_line
from autoloop.modes.plan.reading import json_plan, markdown
from autoloop.modes.plan.reading.plan import Plan, Task
from autoloop.modes.plan.reading.written import (
    WrittenPlan,
    WrittenTask,
    edited,
    in_order,
    name_tasks,
)

MOST_TASKS = 5000
MOST_BYTES = 4 * 1024**2
_TITLE_LENGTH = 200
# A list of boxes this long is a plan, whatever stands around it.
_LONG_LIST = 6
_NO_TASK = (
    'there is no task. Write each as a line like "- [ ] Add the parser", or as a section like '
    '"### Task 1: Add the parser", outside code, comments and quotes.'
)


def read(text: str) -> Plan:
    """Returns the plan in a text, or raises StateFileError with the line and the fix."""
    written = parse(text)
    return Plan(
        kind=written.kind,
        title=one_line(written.title, _TITLE_LENGTH),
        prose=written.prose,
        tasks=tuple(map(as_task, in_order(written.entries))),
        remarks=tuple(written.remarks),
    )


def ticked(text: str, key: str, done: bool = True) -> str:
    """Returns the text with a task ticked or unticked, and no other byte changed.

    If the text has no such task, it stays as it is.
    """
    entry = next((entry for entry in parse(text).entries if entry.key == key), None)
    if not entry or entry.done == done:
        return text
    return edited(text, entry.tick if done else entry.untick)


def looks_like_plan(text: str) -> bool:
    """Whether a text is a list of open tasks, and not just a task that has a few boxes."""
    try:
        written = parse(text)
    except StateFileError:
        return False
    count = len(written.entries)
    if written.is_criteria or count < 2 or all(entry.done for entry in written.entries):
        return False
    if written.kind != "checklist" or count >= _LONG_LIST:
        return True
    lines = [line for line in written.prose.splitlines() if line.strip()]
    headings = [line for line in lines if line.startswith("#")]
    is_named = re.search(r"\b(plan|to-?do|tasks|backlog|roadmap)\b", " ".join(headings), re.I)
    return bool(is_named) or not lines


def parse(text: str) -> WrittenPlan:
    """Returns a plan as it is written, with its tasks named. Raises StateFileError."""
    data = text.encode(errors="replace")
    if len(data) > MOST_BYTES:
        problem = f"the plan passes {MOST_BYTES // 1024**2} MiB here. Split it into several."
        raise StateFileError(data.count(b"\n", 0, MOST_BYTES) + 1, problem)
    written = _read_any_format(text)
    if not written.entries and text.lstrip().startswith("```json"):
        raise StateFileError(1, "this JSON is in a code fence. Delete the two ``` lines.")
    if not written.entries:
        raise StateFileError(1, _NO_TASK)
    if len(written.entries) > MOST_TASKS:
        problem = f"the plan passes {MOST_TASKS:,} tasks here. Split it into several."
        raise StateFileError(written.entries[MOST_TASKS].line, problem)
    name_tasks(written.entries)
    return written


def _read_any_format(text: str) -> WrittenPlan:
    if not json_plan.is_json(text):
        return markdown.read(text)
    try:
        return json_plan.read(text)
    except RecursionError:
        raise StateFileError(1, "this JSON is nested too deeply. Flatten it.") from None


def as_task(entry: WrittenTask) -> Task:
    return Task(
        id=entry.id,
        key=entry.key,
        title=one_line(entry.title, _TITLE_LENGTH),
        text=entry.text,
        done=entry.done,
        depends_on=tuple(entry.needs),
        phase=one_line(entry.phase, _TITLE_LENGTH),
        line=entry.line,
        stage=entry.stage,
        blocks=entry.blocks,
    )
