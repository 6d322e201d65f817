"""Reads a plan of any kind, and ticks a task in it."""

from __future__ import annotations

import re

from autoloop.core.errors import StateFileError
from autoloop.core.text import one_line
from autoloop.modes.plan.reading import json_plan, markdown
from autoloop.modes.plan.reading import written as ordering
from autoloop.modes.plan.reading.plan import Plan, Task
from autoloop.modes.plan.reading.written import WrittenPlan, WrittenTask, edited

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
    """Raises StateFileError, with the line and the fix."""
    source = parse(text)
    tasks = tuple(map(as_task, ordering.in_order(source.entries)))
    title = one_line(source.title, _TITLE_LENGTH)
    return Plan(source.kind, title, source.prose, tasks, tuple(source.remarks))


def ticked(text: str, key: str, done: bool = True) -> str:
    """Only the tick's own bytes differ. None do if the text has no such task."""
    entry = next((entry for entry in parse(text).entries if entry.key == key), None)
    if not entry or entry.done == done:
        return text
    return edited(text, entry.tick if done else entry.untick)


def looks_like_plan(text: str) -> bool:
    try:
        source = parse(text)
    except StateFileError:
        return False
    count = len(source.entries)
    if source.is_criteria or count < 2 or all(entry.done for entry in source.entries):
        return False
    if source.kind != "checklist" or count >= _LONG_LIST:
        return True
    lines = [line for line in source.prose.splitlines() if line.strip()]
    headings = [line for line in lines if line.startswith("#")]
    is_named = re.search(r"\b(plan|to-?do|tasks|backlog|roadmap)\b", " ".join(headings), re.I)
    return bool(is_named) or not lines


def parse(text: str) -> WrittenPlan:
    data = text.encode(errors="replace")
    if len(data) > MOST_BYTES:
        problem = f"the plan passes {MOST_BYTES // 1024**2} MiB here. Split it into several."
        raise StateFileError(data.count(b"\n", 0, MOST_BYTES) + 1, problem)
    try:
        source = json_plan.read(text) if json_plan.is_json(text) else markdown.read(text)
    except RecursionError:
        raise StateFileError(1, "this JSON is nested too deeply. Flatten it.") from None
    if not source.entries and text.lstrip().startswith("```json"):
        raise StateFileError(1, "this JSON is in a code fence. Delete the two ``` lines.")
    if not source.entries:
        raise StateFileError(1, _NO_TASK)
    if len(source.entries) > MOST_TASKS:
        problem = f"the plan passes {MOST_TASKS:,} tasks here. Split it into several."
        raise StateFileError(source.entries[MOST_TASKS].line, problem)
    ordering.name_tasks(source.entries)
    return source


def as_task(entry: WrittenTask) -> Task:
    return Task(
        id=entry.id,
        key=entry.key,
        title=one_line(entry.title, _TITLE_LENGTH),
        text=entry.text,
        done=entry.done,
        depends_on=tuple(entry.needs),
        phase=one_line(entry.group, _TITLE_LENGTH),
        line=entry.line,
        stage=entry.stage,
        blocks=entry.blocks,
    )
