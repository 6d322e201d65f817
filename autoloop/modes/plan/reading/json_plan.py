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
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "must": 1, "medium": 2, "normal": 2}
_RANKS |= {"should": 2, "low": 3, "could": 3, "lowest": 4}
_START = re.compile(r'\ufeff?\s*(?:(?://.*\n\s*)*(?:\{(?![{%])|\[\s*[{"])|\[\s*\]\s*$)')


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def read(text: str) -> WrittenPlan:
    root = _parse(text)
    remarks = list[str]()
    holder = _holder(text, root, remarks)
    lists = list(_lists(text, holder))
    found = [(phase, node) for phase, one in lists for node in _items(text, one)]
    values = [_by_name(node.value) for _, node in found if isinstance(node.value, dict)]
    is_task_master = any("teststrategy" in one or "subtasks" in one for one in values)
    words = (one.get("status") for one in values if not is_task_master)
    word = next((one for one in words if isinstance(one, str) and plain(one) in DONE_WORDS), "done")
    flag = next((name for one in values for name in (*_FLAGS, "status") if name in one), "passes")
    entries = []
    line = 1
    at = 0
    for phase, node in found:
        line = line + text.count("\n", at, node.start)
        at = node.start
        entries.append(entry := _entry(text, node, line, flag, word))
        entry.group = phase or entry.group
    _rank_the_rest(entries, values)
    about = _by_name(root.value) if isinstance(root.value, dict) else {}
    rest = edited(text, (TextEdit(one.start, one.end, "[]") for _, one in lists))
    prose = _shown(json.JSONDecoder().raw_decode(rest, holder.start)[0]) if about else ""
    is_prd = "userstories" in about or "stories" in about
    kind = "prd.json" if is_prd else "Task Master" if is_task_master else "feature list"
    title = _first_text(about, ("title", "project", "projectname", "name"))
    return WrittenPlan(kind, title, prose, entries, remarks, is_json=True)


def _by_name(members: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("[_ -]", "", key.lower()): value for key, value in members.items()}


def _first_text(values: Mapping[str, Any], names: tuple[str, ...]) -> str:
    found = (values.get(name) for name in names)
    return next((one for one in found if isinstance(one, str) and one.strip()), "")


def _list_name(value: object) -> str:
    values = _by_name(value) if isinstance(value, dict) else {}
    lists = ((name, values.get(name)) for name in (*_LISTS, *_GROUPS))
    full = (
        n for n, one in lists if isinstance(one, list) and any(isinstance(x, dict) for x in one)
    )
    return next(full, "")


def _holder(text: str, root: _JsonNode, remarks: list[str]) -> _JsonNode:
    """Task Master keeps a list under each tag."""
    if isinstance(root.value, list) or _list_name(root.value):
        return root
    tags = {k: one for k, one in _members(text, root).items() if _list_name(one.value)}
    if not tags:
        problem = 'there is no task. List them under "tasks", as {"title": "…", "passes": false}.'
        raise StateFileError(1, problem)
    chosen = "master" if "master" in tags else next(iter(tags))
    others = ", ".join(tag for tag in tags if tag != chosen)
    if others:
        remarks.append(one_line(f"Only the tasks under {chosen} are read, not: {others}.", 300))
    return tags[chosen]


def _lists(text: str, holder: _JsonNode) -> Iterator[tuple[str, _JsonNode]]:
    """Each with its phase."""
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


def _entry(text: str, node: _JsonNode, line: int, flag: str, word: str) -> WrittenTask:
    values = _by_name(node.value) if isinstance(node.value, dict) else {}
    title = _first_text(values, _TITLES)
    if not title:
        raise StateFileError(line, 'this task has no title. Write it as {"title": "…"}.')
    fields = _by_name(_members(text, node))
    states = (fields[name] for name in _STATES if name in fields)
    state = next((one for one in states if not isinstance(one.value, list | dict)), None)
    if state:
        done = state.value == 1 or plain(str(state.value)) in CLOSED_WORDS
        yes, no = _spellings(state.value, word)
        tick = TextEdit(state.start, state.end, yes)
        untick = TextEdit(state.start, state.end, no)
    else:
        done = False
        end = max(one.end for one in fields.values())
        gap = text[node.start + 1 : text.index('"', node.start)]
        value = json.dumps(word) if flag == "status" else "true"
        tick = TextEdit(end, end, f',{gap}"{flag}": {value}')
        untick = TextEdit(end, end, "")
    own_id = _id(text, fields["id"]) if "id" in fields else ""
    parts = values.get("subtasks") if isinstance(values.get("subtasks"), list) else []
    inner = (str(one.get("id")) for one in parts or () if isinstance(one, dict))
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
        group=str(values["phase"]) if isinstance(values.get("phase"), str | int) else "",
        priority=_priority(values),
        needs=[one for name in _NEEDS if name in fields for one in _needs(text, fields[name])],
        parts=[one if "." in one else f"{own_id}.{one}" for one in inner],
    )


def _spellings(value: object, word: str) -> tuple[str, str]:
    """Of done and of open, in the type that the field has now."""
    if isinstance(value, str):
        pairs = (("true", "false"), ("yes", "no"), ("passing", "failing"), ("pass", "fail"))
        yes, no = next((pair for pair in pairs if plain(value) in pair), (word, "pending"))
        return json.dumps(yes), json.dumps(no)
    return ("1", "0") if type(value) is int else ("true", "false")


def _id(text: str, node: _JsonNode) -> str:
    """A number is taken as it is written, or 1.10 would be 1.1."""
    if type(node.value) in (int, float):
        return text[node.start : node.end]
    return one_line(node.value, 200) if isinstance(node.value, str) else ""


def _needs(text: str, node: _JsonNode) -> list[str]:
    if isinstance(node.value, list):
        named = [
            _members(text, one).get("id", one) if isinstance(one.value, dict) else one
            for one in _items(text, node)
        ]
        return [own for one in named if (own := _id(text, one))]
    written = (one.strip() for one in _id(text, node).split(","))
    return [one for one in written if one.lower() not in ("", "none")]


def _priority(values: Mapping[str, Any]) -> float:
    """The lowest runs first."""
    if values.get("status") == "deferred":
        return math.inf
    word = plain(str(values.get("priority")))
    number = re.fullmatch(r"p?(-?\d{1,9}(?:\.\d+)?)", word)
    if number:
        return float(number[1])
    return _RANKS.get(word, math.nan)


def _rank_the_rest(entries: list[WrittenTask], values: list[dict[str, Any]]) -> None:
    """A task with no priority is a medium one among words, and comes last among numbers."""
    has_words = any(plain(str(one.get("priority"))) in _RANKS for one in values)
    for entry in entries:
        if math.isnan(entry.priority):
            entry.priority = _RANKS["medium"] if has_words else 1e10


def _leaves(path: str, value: object) -> Iterator[str]:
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
    """Half of a surrogate pair can't be sent or stored, so it stays escaped."""
    return (
        json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()
    )


_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:\ufeff]*")


@dataclass(frozen=True)
class _JsonNode:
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
    """Of an object, its keys and values in turn."""
    at = _skip(text, node.start + 1)
    while at < node.end - 1:
        value, end = _DECODER.raw_decode(text, at)
        yield _JsonNode(value, at, end)
        at = _skip(text, end)


def _members(text: str, node: _JsonNode) -> dict[str, _JsonNode]:
    inner = _items(text, node)
    return {key.value: value for key, value in zip(inner, inner, strict=True)}


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
