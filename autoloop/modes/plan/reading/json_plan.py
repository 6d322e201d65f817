"""Finds the tasks in JSON: prd.json, feature lists and Task Master's tasks.json."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from autoloop.core.errors import StateFileError
from autoloop.core.text import one_line
from autoloop.modes.plan.reading.written import (
    CLOSED_WORDS,
    DONE_WORDS,
    TextEdit,
    WrittenPlan,
    WrittenTask,
    edited,
    plain,
)

# Keys are compared in lower case with no separators. Of several, the first here counts.
_LISTS = ("userstories", "stories", "features", "tasks", "items", "todos", "tests", "requirements")
_GROUPS = ("phases", "epics", "milestones", "categories")
_TITLES = ("title", "name", "task", "feature", "description", "summary", "story", "text", "content")
_FLAGS = ("passes", "passed", "passing", "done", "complete", "completed", "implemented")
_STATES = (*_FLAGS, "status", "state")
_NEEDS = ("dependson", "dependencies", "blockedby", "deps")
# What an agent may fill in on its own task.
_PROGRESS = {*_STATES, "notes", "started", "tested", "lastrun", "updatedat", "completionnotes"}
# The priority that each word stands for. The lowest runs first.
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "must": 1, "medium": 2, "normal": 2}
_RANKS |= {"should": 2, "low": 3, "could": 3, "lowest": 4}
# How JSON starts, as opposed to markdown that opens with a link or a template's braces.
_START = re.compile(r'\ufeff?\s*(?:(?://.*\n\s*)*(?:\{(?![{%])|\[\s*[{"])|\[\s*\]\s*$)')


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def read(text: str) -> WrittenPlan:
    root = _parse(text)
    holder, remarks = _holder(text, root)
    lists = list(_lists(text, holder))
    found = [(phase, node) for phase, tasks in lists for node in _items(text, tasks)]
    values = [_by_name(node.value) for _, node in found if isinstance(node.value, dict)]
    is_task_master = any("teststrategy" in task or "subtasks" in task for task in values)
    done_word = "done" if is_task_master else _done_word(values)
    flag = next((name for task in values for name in (*_FLAGS, "status") if name in task), "passes")
    entries = []
    line = 1
    at = 0
    for phase, node in found:
        line += text.count("\n", at, node.start)
        at = node.start
        entry = _entry(text, node, line=line, flag=flag, done_word=done_word)
        entry.phase = phase or entry.phase
        entries.append(entry)
    _rank_the_rest(entries, values)
    about = _by_name(root.value) if isinstance(root.value, dict) else {}
    prose = ""
    if about:
        rest = edited(text, (TextEdit(tasks.start, tasks.end, "[]") for _, tasks in lists))
        prose = _shown(_DECODER.raw_decode(rest, holder.start)[0])
    if "userstories" in about or "stories" in about:
        kind = "prd.json"
    elif is_task_master:
        kind = "Task Master"
    else:
        kind = "feature list"
    title = _first_text(about, ("title", "project", "projectname", "name"))
    return WrittenPlan(
        kind=kind, title=title, prose=prose, entries=entries, remarks=remarks, is_json=True
    )


def _done_word(tasks: list[dict[str, Any]]) -> str:
    """Returns the status that this plan gives a task that is done."""
    for task in tasks:
        status = task.get("status")
        if isinstance(status, str) and plain(status) in DONE_WORDS:
            return status
    return "done"


def _by_name(members: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an object's members with their keys in lower case and without separators."""
    return {re.sub("[_ -]", "", key.lower()): value for key, value in members.items()}


def _first_text(values: Mapping[str, Any], names: tuple[str, ...]) -> str:
    found = (values.get(name) for name in names)
    return next((value for value in found if isinstance(value, str) and value.strip()), "")


def _list_name(value: object) -> str:
    """Returns the key under which an object has a list of tasks or of groups, if it has one."""
    members = _by_name(value) if isinstance(value, dict) else {}
    for name in (*_LISTS, *_GROUPS):
        items = members.get(name)
        if isinstance(items, list) and any(isinstance(item, dict) for item in items):
            return name
    return ""


def _holder(text: str, root: _JsonNode) -> tuple[_JsonNode, list[str]]:
    """Returns the value that holds the tasks, and any remark on tasks that are passed over.

    It is the root, except for Task Master, which keeps a list under each tag.
    """
    if isinstance(root.value, list) or _list_name(root.value):
        return root, []
    tags = {tag: node for tag, node in _members(text, root).items() if _list_name(node.value)}
    if not tags:
        problem = 'there is no task. List them under "tasks", as {"title": "…", "passes": false}.'
        raise StateFileError(1, problem)
    chosen = "master" if "master" in tags else next(iter(tags))
    others = ", ".join(tag for tag in tags if tag != chosen)
    remarks = []
    if others:
        remarks.append(one_line(f"Only the tasks under {chosen} are read, not: {others}.", 300))
    return tags[chosen], remarks


def _lists(text: str, holder: _JsonNode) -> Iterator[tuple[str, _JsonNode]]:
    """Yields each list of tasks, with the name of its phase."""
    if isinstance(holder.value, list):
        yield "", holder
        return
    name = _list_name(holder.value)
    outer = _by_name(_members(text, holder))[name]
    if name not in _GROUPS or not any(map(_list_name, outer.value)):
        yield "", outer
        return
    for group in _items(text, outer):
        inner = _list_name(group.value)
        if inner:
            phase = _first_text(_by_name(group.value), (*_TITLES, "id"))
            yield phase, _by_name(_members(text, group))[inner]


def _entry(text: str, node: _JsonNode, *, line: int, flag: str, done_word: str) -> WrittenTask:
    """Reads one task. `flag` is the key that a tick adds to a task that has no state yet."""
    values = _by_name(node.value) if isinstance(node.value, dict) else {}
    title = _first_text(values, _TITLES)
    if not title:
        raise StateFileError(line, 'this task has no title. Write it as {"title": "…"}.')
    fields = _by_name(_members(text, node))
    states = (fields[name] for name in _STATES if name in fields)
    state = next((field for field in states if not isinstance(field.value, list | dict)), None)
    if state:
        done = state.value == 1 or plain(str(state.value)) in CLOSED_WORDS
        yes, no = _spellings(state.value, done_word)
        tick = TextEdit(state.start, state.end, yes)
        untick = TextEdit(state.start, state.end, no)
    else:
        done = False
        end = max(field.end for field in fields.values())
        gap = text[node.start + 1 : text.index('"', node.start)]
        value = json.dumps(done_word) if flag == "status" else "true"
        tick = TextEdit(end, end, f',{gap}"{flag}": {value}')
        untick = TextEdit(end, end, "")
    own_id = _id(text, fields["id"]) if "id" in fields else ""
    subtasks = values["subtasks"] if isinstance(values.get("subtasks"), list) else []
    inner = (str(subtask.get("id")) for subtask in subtasks if isinstance(subtask, dict))
    return WrittenTask(
        own_id=own_id,
        title=title,
        text=_shown(node.value),
        done=done,
        line=line,
        start=node.start,
        end=node.end,
        tick=[tick],
        untick=[untick],
        reopen=[untick],
        words=frozenset(_leaves("", node.value)),
        phase=str(values["phase"]) if isinstance(values.get("phase"), str | int) else "",
        priority=_priority(values),
        needs=[need for name in _NEEDS if name in fields for need in _needs(text, fields[name])],
        parts=[part if "." in part else f"{own_id}.{part}" for part in inner],
    )


def _spellings(value: object, word: str) -> tuple[str, str]:
    """Returns the JSON for done and for open, in the type that the field has now."""
    if isinstance(value, str):
        pairs = (("true", "false"), ("yes", "no"), ("passing", "failing"), ("pass", "fail"))
        yes, no = next((pair for pair in pairs if plain(value) in pair), (word, "pending"))
        return json.dumps(yes), json.dumps(no)
    return ("1", "0") if type(value) is int else ("true", "false")


def _id(text: str, node: _JsonNode) -> str:
    """Returns a value as an id. A number is taken as it is written, or 1.10 would be 1.1."""
    if type(node.value) in (int, float):
        return text[node.start : node.end]
    return one_line(node.value, 200) if isinstance(node.value, str) else ""


def _needs(text: str, node: _JsonNode) -> list[str]:
    """Returns the ids in a list of dependencies, or in one string with commas."""
    if not isinstance(node.value, list):
        names = (name.strip() for name in _id(text, node).split(","))
        return [name for name in names if name.lower() not in ("", "none")]
    ids = []
    for item in _items(text, node):
        named = _members(text, item).get("id", item) if isinstance(item.value, dict) else item
        ids.append(_id(text, named))
    return [own_id for own_id in ids if own_id]


def _priority(values: Mapping[str, Any]) -> float:
    """Returns a task's priority, of which the lowest runs first, or NaN if it has none."""
    if values.get("status") == "deferred":
        return math.inf
    word = plain(str(values.get("priority")))
    number = re.fullmatch(r"p?(-?\d{1,9}(?:\.\d+)?)", word)
    if number:
        return float(number[1])
    return _RANKS.get(word, math.nan)


def _rank_the_rest(entries: list[WrittenTask], values: list[dict[str, Any]]) -> None:
    """Gives a task with no priority a medium one among words, and the last among numbers."""
    has_words = any(plain(str(task.get("priority"))) in _RANKS for task in values)
    for entry in entries:
        if math.isnan(entry.priority):
            entry.priority = _RANKS["medium"] if has_words else 1e10


def _leaves(path: str, value: object) -> Iterator[str]:
    """Yields `path=value` for each plain value in a task, but for those on its progress."""
    if isinstance(value, dict):
        for name, inner in _by_name(value).items():
            if name not in _PROGRESS:
                yield from _leaves(f"{path}/{name}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(path, inner)
    elif value not in ("", None):
        yield f"{path}={value}"


def _shown(value: object) -> str:
    """Returns a value as JSON. Half of a surrogate pair can't be stored, so it stays escaped."""
    return (
        json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()
    )


_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:\ufeff]*")


@dataclass(frozen=True)
class _JsonNode:
    """A JSON value with its place in the text, so that it can change and no other byte."""

    value: Any
    start: int
    end: int


def _parse(text: str) -> _JsonNode:
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"this is not JSON at column {error.colno} ({error.msg.removesuffix(' at')})"
        fix = "Look there for a missing or extra comma, quote or bracket, or a comment."
        raise StateFileError(error.lineno, f"{cause}. {fix}") from None
    except ValueError:
        raise StateFileError(1, "a number in this JSON is too long. Put it in quotes.") from None
    return _JsonNode(value, _skip(text, 0), len(text.rstrip()))


def _items(text: str, node: _JsonNode) -> Iterator[_JsonNode]:
    """Yields the items of a list, or the keys and values of an object in turn."""
    at = _skip(text, node.start + 1)
    while at < node.end - 1:
        value, end = _DECODER.raw_decode(text, at)
        yield _JsonNode(value, at, end)
        at = _skip(text, end)


def _members(text: str, node: _JsonNode) -> dict[str, _JsonNode]:
    inner = _items(text, node)
    return {key.value: value for key, value in zip(inner, inner, strict=True)}


def _skip(text: str, at: int) -> int:
    """Returns where the next value starts."""
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
