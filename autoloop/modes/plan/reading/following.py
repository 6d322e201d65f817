"""Tells which task of an edited plan is which of the earlier one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher

from autoloop.modes.plan.reading.model import Plan, Task
from autoloop.modes.plan.reading.source import plain

# How alike two titles must be, from 0 to 1: anywhere, and where one took the other's place.
_ALIKE = 0.7
_ALIKE_IN_PLACE = 0.45
# Past this many comparisons the plan was rewritten, not edited.
_MOST_COMPARISONS = 2500


def follow(old: Plan, new: Plan, key: str) -> Task | None:
    """The same task after it was reworded, renumbered or moved. None if it was deleted."""
    earlier, later = (sorted(plan.tasks, key=lambda task: task.line) for plan in (old, new))
    return pairs(earlier, later).get(key)


def pairs(
    old: Sequence[Task], new: Sequence[Task], in_place: float = _ALIKE_IN_PLACE
) -> dict[str, Task]:
    """By the old key. Both are in the file's order."""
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
            if task.key not in found and (same := waiting.get(sign(task))):
                found[task.key] = free.pop(same.pop().key)
    lost = [task for task in old if task.key not in found]
    if len(lost) * len(free) > _MOST_COMPARISONS:
        return found
    old_places = _places(old, {key: task.key for key, task in found.items()})
    new_places = _places(new, {task.key: task.key for task in found.values()})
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


def _places(tasks: Sequence[Task], known: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Each task's phase, and the nearest task above it that both plans have."""
    places = {}
    above = ""
    for task in tasks:
        places[task.key] = (task.phase, above)
        above = known.get(task.key, above)
    return places


def _likeness(one: Task, other: Task) -> float:
    first = plain(one.title)
    second = plain(other.title)
    score = SequenceMatcher(None, first, second, autojunk=False).ratio()
    details = [task.text.replace(task.title, "").partition("\n")[2] for task in (one, other)]
    has_same_details = details[0] == details[1] and sum(map(str.isalpha, details[0])) > 30
    shorter, longer = sorted((first, second), key=len)
    is_extended = longer.startswith(shorter) and not longer[len(shorter) :][:1].isalnum()
    return max(score, _ALIKE) if has_same_details or is_extended else score
