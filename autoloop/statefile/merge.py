"""Works out what a person changed in a saved file, and applies only that."""

from __future__ import annotations

from dataclasses import fields, replace
from difflib import SequenceMatcher
from typing import Any

from autoloop.core.loop import Loop

# Two items that are more alike than this are one item, reworded.
_REWORDED = 0.7


def merge(opened: Loop, saved: Loop, current: Loop) -> Loop:
    """Returns `current` with the changes that lead from `opened` to `saved`."""
    changes: dict[str, Any] = {}
    for field in fields(Loop):
        before = getattr(opened, field.name)
        after = getattr(saved, field.name)
        now = getattr(current, field.name)
        if before == after:
            continue
        if isinstance(after, tuple) and before != now:
            removed = set(before) - set(after)
            known = {*before, *now}
            kept = [item for item in now if item not in removed]
            after = (*kept, *(item for item in after if item not in known))
        changes[field.name] = after
    return replace(current, **changes)


def starting_point(written: Loop, earlier_save: Loop, saved: Loop) -> Loop:
    """Returns the version that a save grew from, when its revision was saved by hand before.

    An editor that does not reload saves the same revision again and again, and each save has to
    be compared with the one before it, or taking an edit back would do nothing. A save that has
    changes of its own and none of the earlier ones comes from another buffer.
    """
    earlier = _changes(written, earlier_save)
    now = _changes(written, saved)
    return written if now and not _carries_on(earlier, now) else earlier_save


def _carries_on(earlier: set[tuple[str, str]], now: set[tuple[str, str]]) -> bool:
    """Whether an earlier change is still there, or has only been reworded."""
    return bool(earlier & now) or any(
        name == other and SequenceMatcher(None, old[:200], new[:200]).ratio() > _REWORDED
        for name, old in sorted(earlier)[:20]
        for other, new in sorted(now)[:20]
    )


def _changes(before: Loop, after: Loop) -> set[tuple[str, str]]:
    """Returns each field that differs, and for a list each item that does."""
    changes: set[tuple[str, str]] = set()
    for field in fields(Loop):
        old = getattr(before, field.name)
        new = getattr(after, field.name)
        if isinstance(old, tuple):
            changes |= {(field.name, str(item)) for item in set(old) ^ set(new)}
        elif old != new:
            changes.add((field.name, ""))
    return changes
