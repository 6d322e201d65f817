"""Compares two versions of a plan.

`follow` tells which task of an edited plan is which of the earlier one, and `undo_trespass` undoes
what an agent did to a plan beyond its own task.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher

from autoloop.core.errors import StateFileError
from autoloop.core.text import one_line
from autoloop.modes.plan.reading.formats import as_task, parse
from autoloop.modes.plan.reading.plan import Plan, Task
from autoloop.modes.plan.reading.written import (
    TextEdit,
    WrittenPlan,
    WrittenTask,
    edited,
    in_order,
    plain,
)

# How alike two titles must be, from 0 to 1: anywhere, and where one took the other's place.
_ALIKE = 0.7
_ALIKE_IN_PLACE = 0.45
# Past this many comparisons the plan was rewritten, not edited.
_MOST_COMPARISONS = 2500


def follow(old: Plan, new: Plan, key: str) -> Task | None:
    """Returns a task after it was reworded, renumbered or moved, or None if it was deleted."""
    return follow_all(old, new).get(key)


def follow_all(old: Plan, new: Plan) -> dict[str, Task]:
    """Returns what has become of each task that was not deleted, by its old key."""
    earlier = sorted(old.tasks, key=lambda task: task.line)
    later = sorted(new.tasks, key=lambda task: task.line)
    return _pair_tasks(earlier, later)


def _pair_tasks(
    old: Sequence[Task], new: Sequence[Task], in_place: float = _ALIKE_IN_PLACE
) -> dict[str, Task]:
    """Returns the new task that each old one has become, by the old key.

    Both lists are in the file's order. `in_place` is how alike two titles must be where one task
    took the other's place.
    """
    found = _pair_by_title_or_key(old, new)
    taken = {task.key for task in found.values()}
    free = {task.key: task for task in new if task.key not in taken}
    lost = [task for task in old if task.key not in found]
    if len(lost) * len(free) > _MOST_COMPARISONS:
        return found
    old_places = _places(old, {key: task.key for key, task in found.items()})
    new_places = _places(new, {key: key for key in taken})
    scores = []
    for task in lost:
        for other in free.values():
            is_in_place = old_places[task.key] == new_places[other.key]
            score = _likeness(task, other)
            if score >= (in_place if is_in_place else _ALIKE):
                scores.append((score, task.key, other.key))
    for _, key, other_key in sorted(scores, reverse=True):
        if key not in found and other_key in free:
            found[key] = free.pop(other_key)
    return found


def _pair_by_title_or_key(old: Sequence[Task], new: Sequence[Task]) -> dict[str, Task]:
    found: dict[str, Task] = {}
    free = {task.key: task for task in new}
    # The title outranks the id, since an insertion often renumbers all that follows.
    signs: tuple[Callable[[Task], Hashable], ...] = (
        lambda task: (task.key, plain(task.title)),
        lambda task: (plain(task.title), task.phase),
        lambda task: plain(task.title),
        lambda task: task.key,
    )
    for sign in signs:
        waiting: dict[Hashable, list[Task]] = {}
        for task in reversed(free.values()):
            waiting.setdefault(sign(task), []).append(task)
        for task in old:
            same = waiting.get(sign(task))
            if same and task.key not in found:
                found[task.key] = free.pop(same.pop().key)
    return found


def _places(tasks: Sequence[Task], known: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Returns each task's phase, and the nearest task above it that both plans have."""
    places = {}
    above = ""
    for task in tasks:
        places[task.key] = (task.phase, above)
        above = known.get(task.key, above)
    return places


def _likeness(earlier: Task, later: Task) -> float:
    """Returns how alike two tasks are, from 0 to 1."""
    first = plain(earlier.title)
    second = plain(later.title)
    score = SequenceMatcher(None, first, second, autojunk=False).ratio()
    details = [task.text.replace(task.title, "").partition("\n")[2] for task in (earlier, later)]
    has_same_details = details[0] == details[1] and sum(map(str.isalpha, details[0])) > 30
    shorter, longer = sorted((first, second), key=len)
    is_extended = longer.startswith(shorter) and not longer[len(shorter) :][:1].isalnum()
    return max(score, _ALIKE) if has_same_details or is_extended else score


def undo_trespass(before: str, after: str, key: str, tag: str = "") -> tuple[str, tuple[str, ...]]:
    """Returns `after`, mended, and a phrase such as "ticked task 3" for each thing that was undone.

    The agent's own task is left open with no phrase: to tick it is no offence, only too early.
    """
    if after == before:
        return after, ()
    old = parse(before, tag)
    try:
        new = _checked(after, tag)
    except StateFileError as error:
        return before, (f"left the plan unreadable ({error})",)
    edits, phrases = _mending(before, old, after, new, key)
    if not edits:
        return after, ()
    mended = edited(after, edits)
    try:
        remaining, _ = _mending(before, old, mended, _checked(mended, tag), key)
    except StateFileError:
        return before, tuple(phrases)
    if remaining:
        return before, tuple(phrases)
    return mended, tuple(phrases)


def _checked(text: str, tag: str) -> WrittenPlan:
    """Parses a plan, and raises StateFileError also if its tasks wait for each other."""
    written = parse(text, tag)
    in_order(written.entries)
    return written


def _mending(
    before: str, old: WrittenPlan, after: str, new: WrittenPlan, key: str
) -> tuple[list[TextEdit], list[str]]:
    """Returns the edits to `after` that undo the trespass, and a phrase for each deed."""
    by_key = {entry.key: entry for entry in new.entries}
    found = _pair_tasks([*map(as_task, old.entries)], [*map(as_task, new.entries)], in_place=0)
    now = {earlier: by_key[task.key] for earlier, task in found.items()}
    edits = _put_back(before, old, after, now)
    phrases = []
    for was in old.entries:
        entry = now.get(was.key)
        if not entry:
            phrases.append(f"deleted {_named(was)}")
            continue
        deed = _deed(was, entry, is_own=was.key == key, is_data=old.is_data and new.is_data)
        if deed:
            edits.append(TextEdit(entry.start, entry.end, before[was.start : was.end]))
            phrases.append(f"{deed} {_named(was)}")
        elif entry.done != was.done:
            edits += entry.reopen if entry.done else entry.tick
    kept = {entry.key for entry in now.values()}
    for entry in new.entries:
        if entry.done and entry.key not in kept:
            edits += entry.reopen
            phrases.append(f"ticked the new {_named(entry)}")
    return edits, phrases


def _named(entry: WrittenTask) -> str:
    return f'task {entry.id} "{one_line(entry.title, 50)}"'


def _deed(was: WrittenTask, now: WrittenTask, *, is_own: bool, is_data: bool) -> str:
    """Returns the verb for what the agent should not have done to a task, if it did."""
    is_kept = (was.own_id, was.title) == (now.own_id, now.title) and was.words <= now.words
    if is_own:
        return "" if is_kept else "reworded"
    if was.done != now.done:
        return "ticked" if now.done else "unticked"
    if not is_kept:
        return "reworded"
    if is_data:  # a tool may have written the whole file anew
        return (
            ""
            if was.text == now.text or json.loads(was.text) == json.loads(now.text)
            else "changed"
        )
    return "" if was.text.split() == now.text.split() else "changed"


def _put_back(
    before: str, old: WrittenPlan, after: str, now: dict[str, WrittenTask]
) -> list[TextEdit]:
    """Returns the edits that put each deleted task beside a neighbour, in its phase if it can."""
    edits = []
    above = None
    # The deleted tasks since `above`, the last that is left. None stands for the plan's end.
    run = []
    for was in (*old.entries, None):
        if was and was.key not in now:
            run.append(was)
            continue
        for lost in run:
            text = before[lost.start : lost.end]
            gap = _gap(before, old, lost)
            if above and (not was or above.phase == lost.phase or was.phase != lost.phase):
                edits.append(TextEdit(now[above.key].end, now[above.key].end, gap + text))
            elif was:
                edits.append(TextEdit(now[was.key].start, now[was.key].start, text + gap))
            else:
                return [TextEdit(0, len(after), before)]
        above = was
        run = []
    return edits


def _gap(text: str, written: WrittenPlan, entry: WrittenTask) -> str:
    """Returns the text that stands between two tasks in this plan."""
    lead = text[max(0, entry.start - 80) : entry.start]
    if written.is_data and text[entry.start] == "{":
        return "," + lead[len(lead.rstrip()) :]
    found = re.search(r"\r\n|\r|\n", text)
    ending = found[0] if found else "\n"
    if written.is_data:  # the dash of an entry in YAML
        return ending + lead.rpartition("\n")[2]
    return ending * 2 if text[entry.start] == "#" else ending
