"""Takes an agent's work out of the files as they are now, or brings it back into them."""

from __future__ import annotations

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from autoloop.workspace.checkpoints import restoring, taking
from autoloop.workspace.checkpoints.files import Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import merging
from autoloop.workspace.commits.merging import ABSENT, ConflictError, Objects, Span, Version

# The latest carry, by which a second try knows what the first has done.
_JOURNAL = "carrying"


@dataclass(frozen=True)
class Carried:
    # The checkpoints of the files just before, and just after.
    before: str
    after: str
    changed: tuple[str, ...]
    # Left as they are.
    conflicts: tuple[str, ...]


def carry(
    store: Store,
    spans: Sequence[Span],
    *,
    backwards: bool,
    sparing: Collection[str] = (),
    can_undo: bool = False,
    all_or_nothing: bool = False,
) -> Carried:
    """Spans go in the order of time. With `can_undo`, `restoring.undo` reverses it.

    With `all_or_nothing`, no file is changed if any conflicts.
    """
    if backwards:
        spans = [(new, old) for old, new in reversed(spans)]
    with store.locked():
        steps, conflicts = merging.steps_of(store, spans)
        steps = {path: each for path, each in steps.items() if path not in sparing}
        present, files = _present(store, steps)
        asked, objects = json.dumps(list(spans)), Objects(store.git, store.folder)
        journal = store.read(_JOURNAL, {})
        begun = _begun(objects, journal, files) if journal.get("asked") == asked else {}
        point, goals = store.point(present), {}
        for path, each in steps.items():
            now = files.get(path, ABSENT)
            try:
                if point.lacks(path):
                    raise ConflictError
                if path in begun:
                    goals[path] = begun[path]
                elif now != each[-1][1] and (goal := objects.applied(now, each)) != now:
                    goals[path] = goal
            except ConflictError:
                conflicts.add(path)
        conflicts |= _crowded_out(files, goals)
        if all_or_nothing and conflicts - {*sparing}:
            return Carried(present, present, (), tuple(sorted(conflicts - {*sparing})))
        goals = {path: goal for path, goal in goals.items() if path not in conflicts}
        before = journal["before"] if begun else present
        journal = {"asked": asked, "before": before, "goals": goals, "is_open": True}
        store.write(_JOURNAL, json.dumps(journal).encode())
        # A file that was cut short has not got its mode yet.
        whole = {path: one for path, one in files.items() if path not in begun}
        target = _with_files(store, present, whole, goals, spans)
        put = restoring.put_locked(store, target, list(goals), can_undo=can_undo)
        store.write(_JOURNAL, json.dumps(journal | {"is_open": False}).encode())
    conflicts = (conflicts | {*put.passed_over}) - {*sparing}
    changed = {one.path for one in put.changed} | (begun.keys() & goals.keys())
    return Carried(before, put.after, tuple(sorted(changed)), tuple(sorted(conflicts)))


def _present(store: Store, paths: Collection[str]) -> tuple[str, dict[str, Version]]:
    """With those of `paths` that git ignores by now."""

    def taken(also: Collection[str]) -> tuple[str, dict[str, Version]]:
        name = taking.take_locked(store, also)
        return name, merging.tree_entries(store.git("ls-tree", "-rz", store.point(name).tree))

    (name, files), disk = taken(()), Files(store.root)
    ways = {str(up) for path in paths for up in (path, *PurePosixPath(path).parents[:-1])}
    unsaved = [path for path in ways - files.keys() if disk.size(path) is not None]
    return taken(unsaved) if unsaved else (name, files)


def _begun(
    objects: Objects, journal: Mapping[str, Any], files: Mapping[str, Version]
) -> dict[str, Version]:
    """The files that an earlier try has written, or was cut off in, each with its goal."""
    found = {}
    for path, stored in journal["goals"].items():
        goal, now = Version(*stored), files.get(path, ABSENT)
        if now == goal or (journal["is_open"] and _is_cut_short(objects, now, goal)):
            found[path] = goal
    return found


def _is_cut_short(objects: Objects, now: Version, goal: Version) -> bool:
    return objects.read(goal).startswith(objects.read(now))


def _crowded_out(files: Mapping[str, Version], goals: Mapping[str, Version]) -> set[str]:
    """Those that need a folder where someone's file is, or the place of someone's folder."""
    staying = {path for path, one in {**files, **goals}.items() if one != ABSENT}
    folders = {path.rpartition("/")[0] for path in staying}
    folders |= {str(up) for folder in folders for up in PurePosixPath(folder).parents}
    return {
        path
        for path in goals.keys() & staying
        if path in folders or any(str(up) in staying for up in PurePosixPath(path).parents)
    }


def _with_files(
    store: Store,
    name: str,
    files: Mapping[str, Version],
    goals: Mapping[str, Version],
    spans: Sequence[Span],
) -> str:
    """A checkpoint that is `name` but for `goals`. A file that comes back has its old mode."""
    if not goals:
        return name
    point, index = store.point(name), secrets.token_hex(6)  # the next checkpoint deletes it
    store.git("read-tree", point.tree, index=index)
    store.git(
        "update-index", "-z", "--index-info", index=index, given=merging.index_info(goals, 40)
    )
    tree = store.git("write-tree", index=index).decode().strip()
    modes, old_modes = store.modes(point), store.modes(store.point(spans[-1][1]))
    for path, goal in goals.items():
        if goal.mode != files.get(path, ABSENT).mode:
            modes.pop(path, None)
            if goal != ABSENT and path in old_modes:
                modes[path] = old_modes[path]
    return store.keep(vars(replace(point, tree=tree, modes=store.keep(modes) if modes else "")))
