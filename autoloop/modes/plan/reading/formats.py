"""Reads a plan of any format, and ticks a task in it.

The reader of a format returns a WrittenPlan, and is picked in `_read_any_format`. Naming, ordering,
ticking and undoing an agent's edits then work from the WrittenTasks that it found.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from autoloop.core.errors import StateFileError
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import names, one_line
from autoloop.modes.plan.reading.plan import Plan, Task
from autoloop.modes.plan.reading.surroundings import prose_of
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
_NO_TASK = "there is no task: no box, no numbered phases or steps, and no table with a status."
_NO_DATA = "there is no task: no list of entries with a title and a status."
_REWRITE = (
    'To have it rewritten, tell the agent: "Rewrite this plan for autoloop, with one '
    "'- [ ] T1 Title' line for each task, its details indented below it, and no other box.\""
)
# Stands between a task's id and its tag in a key, since each tag counts its tasks from 1.
_IN_TAG = " in the tag "
# How JSON starts, as opposed to markdown that opens with a link or a template's braces.
_JSON = lazy_regex(r'\ufeff?\s*(?:(?://.*\n\s*)*(?:\{(?![{%])|\[\s*[{"])|\[\s*\]\s*$)')
_FRONTMATTER = lazy_regex(r"\ufeff?---[ \t]*\n.*?\n(?=---[ \t]*$)", re.S | re.M)
# YAML has a key within an entry, and no line at the margin but a key, an entry or a comment.
_INNER_KEY = lazy_regex(r"^[ \t-]+[a-z_]+:(?:\s|$)", re.M)
_NOT_YAML = lazy_regex(r"^(?![\s#\ufeff]|---|(?:- +)?[\w\"'-]+:(?:\s|$)|- +\{|$)", re.M)
_ENTRY = lazy_regex(r"^[ \t]*- +(?:title|name|id):", re.M)
_BOX = lazy_regex(r"^[ \t]*[-*+] \[[ xX]\]", re.M)


# Closing a task asks about the same two texts many times.
@lru_cache(maxsize=3)
def read(text: str, tag: str = "") -> Plan:
    """Returns the plan in a text, or raises StateFileError with the line and the fix.

    `tag` is the one of Task Master's tags that is to be read.
    """
    written = parse(text, tag)
    doubt = ""
    if written.doubt:
        line, problem = written.doubt
        doubt = str(StateFileError(line, f"{problem} {_REWRITE}"))
    return Plan(
        kind=written.kind,
        title=one_line(written.title, _TITLE_LENGTH),
        prose=written.prose,
        tasks=tuple(map(as_task, in_order(written.entries))),
        remarks=(*written.remarks, *_remarks_on_statuses(written.entries)),
        doubt=doubt,
    )


def _remarks_on_statuses(entries: list[WrittenTask]) -> Iterator[str]:
    undone = [entry for entry in entries if not entry.done]
    held = [f"{entry.id} ({entry.held})" for entry in undone if entry.held]
    if held:
        yield f"Not run, for its status: {names(held)}."
    unknown = dict.fromkeys(f'"{entry.unknown_status}"' for entry in undone if entry.unknown_status)
    if unknown:
        yield f"Not understood as a status, and so taken as open: {names(list(unknown))}."
    partly = [entry.id for entry in entries if entry.done and entry.has_open_parts]
    if partly:
        yield f"Ticked, and so not run, but with an open part: {names(partly)}."


def id_in(key: str) -> str:
    """Returns a key without its tag, which is the task's own id if it has one."""
    return key.partition(_IN_TAG)[0]


def tag_of(key: str) -> str:
    """Returns the tag with which a plan has to be read for it to have the task with this key."""
    return key.partition(_IN_TAG)[2]


@lru_cache(maxsize=3)
def ticked(text: str, key: str, done: bool = True) -> str:
    """Returns the text with a task and its parts ticked or unticked, and no other byte changed.

    If the text has no such task, it stays as it is.
    """
    entry = next((entry for entry in parse(text, tag_of(key)).entries if entry.key == key), None)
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
    if written.doubt or count < 2 or all(entry.done for entry in written.entries):
        return False
    if written.kind not in ("checklist", "outline") or count >= _LONG_LIST:
        return True
    lines = [line for line in written.prose.splitlines() if line.strip()]
    headings = [line for line in lines if line.startswith("#")]
    is_named = re.search(r"\b(plan|to-?do|tasks|backlog|roadmap)\b", " ".join(headings), re.I)
    return bool(is_named) or not lines


def parse(text: str, tag: str = "") -> WrittenPlan:
    """Returns a plan as it is written, with its tasks named. Raises StateFileError."""
    encoded = text.encode(errors="replace")
    if len(encoded) > MOST_BYTES:
        problem = f"the plan passes {MOST_BYTES // 1024**2} MiB here. Split it into several."
        raise StateFileError(encoded.count(b"\n", 0, MOST_BYTES) + 1, problem)
    try:
        written = _read_any_format(text, tag)
    except RecursionError:
        raise StateFileError(1, "this plan is nested too deeply. Flatten it.") from None
    fence = re.match(r"\s*```(json|yaml)", text)
    if fence and not written.entries:
        problem = f"this {fence[1].upper()} is in a code fence. Delete the two ``` lines."
        raise StateFileError(1, problem)
    if not written.entries:
        line, problem = written.doubt or (1, _NO_DATA if written.is_data else _NO_TASK)
        advice = " ".join(written.remarks) if written.is_data else ""
        raise StateFileError(line, f"{problem} {advice or _REWRITE}")
    if len(written.entries) > MOST_TASKS:
        problem = f"the plan passes {MOST_TASKS:,} tasks here. Split it into several."
        raise StateFileError(written.entries[MOST_TASKS].line, problem)
    name_tasks(written.entries)
    for entry in written.entries if written.tag else ():
        entry.key += _IN_TAG + written.tag
    return written


def _read_any_format(text: str, tag: str) -> WrittenPlan:
    # These are imported late, since a plan's status needs no reader.
    from autoloop.modes.plan.reading import data, markdown
    from autoloop.modes.plan.reading.data_nodes import parse_json, parse_yaml

    if _JSON.match(text):
        return data.read(parse_json(text), tag)
    shape = text.replace("\r\n", " \n").replace("\r", "\n")  # each character keeps its place
    frontmatter = _FRONTMATTER.match(shape)
    if frontmatter and _INNER_KEY.search(frontmatter[0]):
        return _with_frontmatter(text, text[: frontmatter.end()])
    if not _INNER_KEY.search(shape) or _NOT_YAML.search(shape):
        return markdown.read(text)
    # "Todo:" over indented boxes has the shape of YAML too.
    if _BOX.search(shape) and not _ENTRY.search(shape):
        return markdown.read(text)
    return data.read(parse_yaml(text), tag)


def _with_frontmatter(text: str, frontmatter: str) -> WrittenPlan:
    """Reads the tasks in the frontmatter, as Cursor has them, or else those in the markdown."""
    from autoloop.modes.plan.reading import data, markdown
    from autoloop.modes.plan.reading.data_nodes import parse_yaml

    try:
        written = data.read(parse_yaml(frontmatter), "", done_word="completed")
    except StateFileError:
        if re.search(r"^\s+status:", frontmatter, re.M):
            raise
        return markdown.read(text)
    if not written.entries:
        return markdown.read(text)
    written.kind = "frontmatter"
    written.prose = prose_of(text, written.entries)
    return written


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
        held="" if entry.done else entry.held,
    )
