"""Undoes what an agent did to a plan beyond its own task."""

from __future__ import annotations

import json
import re

from autoloop.core.errors import StateFileError
from autoloop.core.text import one_line
from autoloop.modes.plan.reading import following, ordering
from autoloop.modes.plan.reading.reading import as_task, parse
from autoloop.modes.plan.reading.source import Edit, Entry, Source, edited


def undo_trespass(before: str, after: str, key: str) -> tuple[str, tuple[str, ...]]:
    """`after`, mended, and a phrase such as "ticked task 3" for each thing that was undone.

    The agent's own task is left open with no phrase: to tick it is no offence, only too early.
    """
    if after == before:
        return after, ()
    old = parse(before)
    try:
        new = _checked(after)
    except StateFileError as error:
        return before, (f"left the plan unreadable ({error})",)
    edits, phrases = _mending(before, old, after, new, key)
    if not edits:
        return after, ()
    mended = edited(after, edits)
    try:
        is_mended = not _mending(before, old, mended, _checked(mended), key)[0]
    except StateFileError:
        is_mended = False
    return mended if is_mended else before, tuple(phrases)


def _checked(text: str) -> Source:
    ordering.in_order((source := parse(text)).entries)
    return source


def _mending(
    before: str, old: Source, after: str, new: Source, key: str
) -> tuple[list[Edit], list[str]]:
    by_key = {entry.key: entry for entry in new.entries}
    found = following.pairs([*map(as_task, old.entries)], [*map(as_task, new.entries)], in_place=0)
    now = {earlier: by_key[task.key] for earlier, task in found.items()}
    edits = _put_back(before, old, after, now)
    phrases = []
    for was in old.entries:
        entry = now.get(was.key)
        if not entry:
            phrases.append(f"deleted {_named(was)}")
        elif deed := _deed(was, entry, is_own=was.key == key, is_json=old.is_json and new.is_json):
            edits.append(Edit(entry.start, entry.end, before[was.start : was.end]))
            phrases.append(f"{deed} {_named(was)}")
        elif entry.done != was.done:
            edits += entry.reopen if entry.done else entry.tick
    kept = {entry.key for entry in now.values()}
    for entry in new.entries:
        if entry.done and entry.key not in kept:
            edits += entry.reopen
            phrases.append(f"ticked the new {_named(entry)}")
    return edits, phrases


def _named(entry: Entry) -> str:
    return f'task {entry.id} "{one_line(entry.title, 50)}"'


def _deed(was: Entry, now: Entry, *, is_own: bool, is_json: bool) -> str:
    is_kept = (was.own_id, was.title) == (now.own_id, now.title) and was.words <= now.words
    if is_own:
        return "" if is_kept else "reworded"
    if was.done != now.done:
        return "ticked" if now.done else "unticked"
    if not is_kept:
        return "reworded"
    if is_json:  # a tool may have written the whole file anew
        return "" if was.text == now.text or _is_same_json(was.text, now.text) else "changed"
    return "" if was.text.split() == now.text.split() else "changed"


def _is_same_json(one: str, other: str) -> bool:
    return bool(json.loads(one) == json.loads(other))


def _put_back(before: str, old: Source, after: str, now: dict[str, Entry]) -> list[Edit]:
    """Each deleted task goes beside a neighbour that is left, in its own phase if it can."""
    edits = []
    above = None
    run = []
    for was in (*old.entries, None):
        if was and was.key not in now:
            run.append(was)
            continue
        for lost in run:
            text = before[lost.start : lost.end]
            gap = _gap(before, old, lost)
            if above and (not was or above.group == lost.group or was.group != lost.group):
                edits.append(Edit(now[above.key].end, now[above.key].end, gap + text))
            elif was:
                edits.append(Edit(now[was.key].start, now[was.key].start, text + gap))
            else:
                return [Edit(0, len(after), before)]
        above = was
        run = []
    return edits


def _gap(text: str, source: Source, entry: Entry) -> str:
    """What stands between two tasks."""
    lead = text[max(0, entry.start - 80) : entry.start]
    if source.is_json:
        return "," + lead[len(lead.rstrip()) :]
    found = re.search(r"\r\n|\r|\n", text)
    ending = found[0] if found else "\n"
    return ending * 2 if source.kind == "task sections" else ending
