"""Finds the tasks in JSON or YAML: entries with a title and a status, in phases or not."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from autoloop.core.errors import StateFileError
from autoloop.core.text import names, one_line
from autoloop.modes.plan.reading import words
from autoloop.modes.plan.reading.data_nodes import Node
from autoloop.modes.plan.reading.words import State
from autoloop.modes.plan.reading.written import TextEdit, WrittenPlan, WrittenTask, plain

# Keys are compared in lower case with no separators. Of several, the first here counts. Under the
# first two, the entries need no status.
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


class _Entry(NamedTuple):
    node: Node
    phase: str = ""
    # Its key, where the tasks are the members of an object.
    name: str = ""


def read(root: Node, tag: str, *, done_word: str = "done") -> WrittenPlan:
    """`tag` is Task Master's current one. `done_word` is for a plan that has none of its own."""
    holder, tag, remarks = _holder(root, tag)
    found = list(_entries(holder, "", remarks))
    values = [_by_name(entry.node.value) for entry in found]
    is_task_master = any("teststrategy" in task or "subtasks" in task for task in values)
    listed = _by_name(holder.value).get("phases")
    phases = list(map(_by_name, listed)) if isinstance(listed, list) else []
    if any("subtasks" in phase for phase in phases):
        done_word = "completed"  # as Auto-Claude has it
    done_word = "done" if is_task_master else _done_word(values) or done_word
    flag = next((name for task in values for name in (*_FLAGS, "status") if name in task), "passes")
    entries = []
    line = 1
    at = 0
    for entry in found:
        line += root.text.count("\n", at, entry.node.start)
        at = entry.node.start
        task = _task(entry, line=line, flag=flag, done_word=done_word)
        # Other tools call a task blocked while it waits for its dependencies.
        if task.needs and plain(task.held) == "blocked" and not is_task_master:
            task.held = ""
        put_off = words.aside_in_name(entry.phase) or words.put_off_in_title(entry.phase)
        task.held = task.held or put_off
        entries.append(task)
    _rank_the_rest(entries, values)
    if any(phase.get(name) for phase in phases for name in _NEEDS):  # so each waits for the last
        order = {
            phase: at for at, phase in enumerate(dict.fromkeys(task.phase for task in entries))
        }
        for task in entries:
            task.stage = order[task.phase]
            task.blocks = bool(task.phase)
    about = _by_name(root.value)
    if "userstories" in about or "stories" in about:
        kind = "prd.json"
    elif is_task_master:
        kind = "Task Master"
    else:
        kind = "feature list"
    rest = _without(holder, {entry.node.start for entry in found})
    return WrittenPlan(
        kind=kind,
        title=_first_text(about, ("title", "project", "projectname", "name")),
        prose=_shown(rest) if about else "",
        entries=entries,
        remarks=remarks,
        is_data=True,
        tag=tag,
    )


def _without(node: Node, tasks: set[int]) -> object:
    """Returns a value without the tasks, which are given by where they start."""
    if isinstance(node.value, dict):
        kept = ((key, inner) for key, inner in node.members.items() if inner.start not in tasks)
        return {key: _without(inner, tasks) for key, inner in kept}
    if isinstance(node.value, list):
        return [_without(inner, tasks) for inner in node.items if inner.start not in tasks]
    return node.value


def _done_word(tasks: list[dict[str, Any]]) -> str:
    """Returns the status that this plan gives a task that is done, if it has one."""
    statuses = (task.get(_state_key(task)) for task in tasks)
    said = (status for status in statuses if isinstance(status, str))
    return next((status for status in said if words.DONE.fullmatch(status)), "")


@lru_cache(maxsize=1024)
def _name(key: str) -> str:
    return re.sub("[_ -]", "", key.lower())


def _by_name(members: object) -> dict[str, Any]:
    """Returns an object's members with their keys in lower case and without separators."""
    if not isinstance(members, dict):
        return {}
    return {_name(key): value for key, value in members.items()}


def _first_text(values: Mapping[str, Any], names: tuple[str, ...]) -> str:
    found = (values.get(name) for name in names)
    return next((value for value in found if isinstance(value, str) and value.strip()), "")


def _state_key(values: Mapping[str, Any]) -> str:
    """Returns the key of an entry's status: a usual one, or the like in another language."""
    keys = [key for key, value in values.items() if not isinstance(value, list | dict)]
    usual = (name for name in _STATES if name in keys)
    other = (key for key in keys if words.STATUS.fullmatch(key) or words.DONE.fullmatch(key))
    return next(usual, "") or next(other, "")


def _title(values: Mapping[str, Any]) -> str:
    """Returns what a usual key has, or in an entry with a status the first text with a space."""
    title = _first_text(values, _TITLES)
    state = "" if title else _state_key(values)
    if not state:
        return title
    texts = [text for key, text in values.items() if isinstance(text, str) and key != state]
    return next((text for text in texts if " " in text or not text.isascii()), "")


def _has_tasks(value: object, name: str = "") -> bool:
    """Whether a value is a list of tasks or of phases, or has one somewhere within."""
    if not isinstance(value, list | dict):
        return False
    inner = value.values() if isinstance(value, dict) else value
    entries = [_by_name(item) for item in inner if isinstance(item, dict)]
    if entries and isinstance(value, list) and name in (*_LISTS, *_GROUPS):
        return True
    if _is_list_of_tasks(value):
        return True
    members = _by_name(value).items() if isinstance(value, dict) else (("", e) for e in entries)
    return any(_has_tasks(member, key) for key, member in members)


def _is_list_of_tasks(value: list[Any] | dict[str, Any]) -> bool:
    inner = [_by_name(item) for item in (value.values() if isinstance(value, dict) else value)]
    tasks = sum(bool(_state_key(entry) and _title(entry)) for entry in inner)
    return 2 * tasks > len(inner)


def _holder(root: Node, tag: str) -> tuple[Node, str, list[str]]:
    """Returns the value that holds the tasks, its tag unless that is the usual one, and remarks.

    It is the root, except for Task Master, which keeps a list under each tag.
    """
    tags = {
        name: node
        for name, node in root.members.items()
        if isinstance(_by_name(node.value).get("tasks"), list)
    }
    has_own_list = any(_has_tasks(_by_name(root.value).get(name), name) for name in _LISTS)
    is_tagged = "master" in tags or any("metadata" in node.value for node in tags.values())
    if has_own_list or not is_tagged:
        return root, "", []
    filled = [name for name, node in tags.items() if _has_tasks(node.value)] or list(tags)
    usual = "master" if "master" in filled else filled[0]
    chosen = tag if tag in tags else usual
    others = ", ".join(name for name in filled if name != chosen)
    remarks = []
    if others:
        remarks.append(one_line(f"Only the tasks under {chosen} are read, not: {others}.", 300))
    return tags[chosen], "" if chosen == usual else chosen, remarks


def _entries(holder: Node, phase: str, remarks: list[str]) -> Iterator[_Entry]:
    """Yields the tasks in a value. Adds a remark on any list of tasks that it passes over."""
    if isinstance(holder.value, list):
        yield from _listed(holder, "", phase, remarks)
        return
    # Beside an empty list of tasks, a name such as "phases" does not make a list the tasks.
    is_empty = _by_name(holder.value).get("tasks") == []
    lists = {
        key: node
        for key, node in holder.members.items()
        if _has_tasks(node.value, "" if is_empty else _name(key))
    }
    usual = [key for name in (*_LISTS, *_GROUPS) for key in lists if _name(key) == name]
    if usual:
        others = [key for key, node in lists.items() if key != usual[0] and _has_tasks(node.value)]
        if others and not phase:
            remarks.append(one_line(f"Only {usual[0]} is read, not: {names(others)}.", 300))
        lists = {usual[0]: lists[usual[0]]}
    for key, node in lists.items():
        inner_phase = key if len(lists) > 1 else phase
        if isinstance(node.value, list) or _is_list_of_tasks(node.value):
            yield from _listed(node, _name(key), inner_phase, remarks)
        else:
            yield from _entries(node, inner_phase, remarks)


def _listed(listing: Node, name: str, phase: str, remarks: list[str]) -> Iterator[_Entry]:
    """Yields a list's entries, or for each that is a phase the tasks in it."""
    named = listing.members.items() or [("", node) for node in listing.items]
    for key, node in named:
        values = _by_name(node.value)
        # In a list of tasks, what an entry holds is its subtasks.
        is_task = name in _LISTS or (
            name not in _GROUPS and "tasks" not in values and _state_key(values)
        )
        if not is_task and _has_tasks(node.value):
            yield from _entries(node, _first_text(values, (*_TITLES, "id")) or key, remarks)
        else:
            yield _Entry(node, phase, key)


def _task(entry: _Entry, *, line: int, flag: str, done_word: str) -> WrittenTask:
    """Reads one task. `flag` is the key that a tick adds to a task that has no state yet."""
    node = entry.node
    values = _by_name(node.value)
    title = _title(values)
    if not title:
        raise StateFileError(line, 'this task has no title. Write it as {"title": "…"}.')
    fields = _by_name(node.members)
    status = fields.get(_state_key(values))
    state = _state(status.value) if status else State.OPEN
    if status:
        tick, untick = _ticks(status, done_word)
    else:
        tick = node.added(flag, done_word if flag == "status" else True)
        untick = tick._replace(text="")
    parts = [(_state(part.value), *_ticks(part, done_word)) for part in _statuses_of_parts(node)]
    part_ticks = [edit for of_part, edit, _ in parts if of_part in (State.OPEN, State.UNKNOWN)]
    part_unticks = [edit for of_part, _, edit in parts if of_part is State.DONE]
    id_field = fields.get("id") or fields.get("taskid")
    own_id = _id(id_field) if id_field else one_line(entry.name, 200)
    subtasks = values["subtasks"] if isinstance(values.get("subtasks"), list) else []
    inner = (str(subtask.get("id")) for subtask in subtasks if isinstance(subtask, dict))
    own_phase = str(values["phase"]) if isinstance(values.get("phase"), str | int) else ""
    said = one_line(str(status.value), 30) if status else ""
    return WrittenTask(
        own_id=own_id,
        title=title,
        text=_shown(node.value),
        done=state is State.DONE,
        line=line,
        start=node.start,
        end=node.end,
        tick=[tick, *part_ticks],
        untick=[untick, *part_unticks],
        reopen=[untick],
        words=frozenset(_leaves("", node.value)),
        phase=entry.phase or own_phase,
        priority=_priority(values),
        needs=[need for name in _NEEDS if name in fields for need in _needs(fields[name])],
        parts=[part if "." in part else f"{own_id}.{part}" for part in inner],
        held=said if state is State.HELD else "",
        unknown_status=said if state is State.UNKNOWN else "",
        has_open_parts=bool(part_ticks),
    )


def _state(value: object) -> State:
    if not isinstance(value, str):
        return State.DONE if value == 1 else State.OPEN
    return words.state_of(value)


def _statuses_of_parts(task: Node) -> Iterator[Node]:
    """Yields the status of each subtask, step or criterion, but for one that was called off."""
    lists = (node for node in task.members.values() if isinstance(node.value, list))
    for part in (item for node in lists if _is_list_of_tasks(node.value) for item in node.items):
        status = _by_name(part.members).get(_state_key(_by_name(part.value)))
        if status and not str(status.value).startswith(("cancel", "skip")):
            yield status
            yield from _statuses_of_parts(part)


def _ticks(status: Node, word: str) -> tuple[TextEdit, TextEdit]:
    """Returns the edits that make a status done and open, in the type that it has now."""
    value = status.value
    yes: object = 1 if type(value) is int else True
    no: object = 0 if type(value) is int else False
    if isinstance(value, str):
        pairs = (("true", "false"), ("yes", "no"), ("passing", "failing"), ("pass", "fail"))
        yes, no = next((pair for pair in pairs if plain(value) in pair), (word, "pending"))
    return status.replaced(yes), status.replaced(no)


def _id(node: Node) -> str:
    """Returns a value as an id. A number is taken as it is written, or 1.10 would be 1.1."""
    if type(node.value) in (int, float):
        return node.text[node.start : node.end]
    return one_line(node.value, 200) if isinstance(node.value, str) else ""


def _needs(node: Node) -> list[str]:
    """Returns the ids in a list of dependencies, or in one string with commas."""
    if not isinstance(node.value, list):
        ids = (name.strip() for name in _id(node).split(","))
        return [name for name in ids if name.lower() not in ("", "none")]
    ids = (_id(item.members.get("id", item)) for item in node.items)
    return [own_id for own_id in ids if own_id]


def _priority(values: Mapping[str, Any]) -> float:
    """Returns a task's priority, of which the lowest runs first, or NaN if it has none."""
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
