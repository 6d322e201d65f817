"""Takes an agent's work out of the files as they are now, or brings it back into them.

Unlike a restore, this merges, so what anyone has done to a file since then stays.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autoloop.core.lazy import dataclass
from autoloop.workspace.checkpoints import restore, take
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Objects, Span, Step, steps_of
from autoloop.workspace.git import Version
from autoloop.workspace.ignored import rescue
from autoloop.workspace.ignored.ledger import Ledger
from autoloop.workspace.ignored.rescue import Move
from autoloop.workspace.paths import parent_of, way_to

# This file in the store describes the latest call, so a second try knows what the first has done.
_JOURNAL = "carrying"


@dataclass(frozen=True)
class Applied:
    # The checkpoints of the files just before, and just after.
    before: str
    after: str
    changed: tuple[str, ...]
    # These are left as they are.
    conflicts: tuple[str, ...]
    # The ignored files that went with their folders, each from and to.
    moved: tuple[tuple[str, str], ...] = ()


def apply(
    store: Store,
    spans: Sequence[Span],
    *,
    backwards: bool,
    sparing: Collection[str] = (),
    can_undo: bool = False,
    all_or_nothing: bool = False,
    merges_neighbours: bool = False,
) -> Applied:
    """Makes the changes of these spans in the project, or with `backwards` reverses them.

    The spans are in the order of time, and the files in `sparing` are not touched. With `can_undo`,
    `restore.undo` takes it back. With `all_or_nothing`, no file changes if any conflicts.
    """
    if backwards:
        spans = [(new, old) for old, new in reversed(spans)]
    spared = set(sparing)
    with store.locked():
        steps, conflicts = steps_of(store, spans)
        steps = {path: steps[path] for path in steps if path not in spared}
        present, files = _checkpoint_with(store, steps)
        point = store.point(present)
        asked = json.dumps(list(spans))
        journal = store.read(_JOURNAL, {})
        written = _already_written(journal, files) if journal.get("asked") == asked else {}

        conflicts |= {path for path in steps if point.lacks(path)}
        remaining = {path: steps[path] for path in steps.keys() - conflicts - written.keys()}
        objects = Objects(store.git, store.folder, merges_neighbours=merges_neighbours)
        goals, unmerged = _merge(objects, remaining, files)
        goals |= {path: written[path] for path in (steps.keys() - conflicts) & written.keys()}
        moves = _moves(store, spans, point)
        conflicts |= unmerged | _crowded_out(files, goals) | _occupied(store, files, goals, moves)
        if all_or_nothing and conflicts - spared:
            return Applied(present, present, (), tuple(sorted(conflicts - spared)))

        goals = {path: goal for path, goal in goals.items() if path not in conflicts}
        moves = [move for move in moves if move.old not in conflicts]
        before = journal["before"] if written else present
        store.write_json(_JOURNAL, {"asked": asked, "before": before, "goals": goals})
        target = _with_goals(store, point, files, goals, spans)
        target_name = store.keep_point(replace(target, moved=rescue.with_moves(point, moves)))
        paths = [*goals, *(move.new for move in moves)]
        restored = restore.put_locked(store, target_name, paths, can_undo=can_undo)
    conflicts = conflicts.union(restored.passed_over) - spared
    changed = {one.path for one in restored.changed} | (written.keys() & goals.keys())
    return Applied(
        before, restored.after, tuple(sorted(changed)), tuple(sorted(conflicts)), restored.moved
    )


def _checkpoint_with(store: Store, paths: Collection[str]) -> tuple[str, dict[str, Version]]:
    """Takes a checkpoint, and returns its name and its files.

    It also holds those of `paths` that git ignores by now, unless they are the person's.
    """
    name = take.checkpoint_locked(store)
    files = store.files_in(store.point(name).tree)
    ledger = Ledger(store)
    on_disk = {path for found in restore.files_in_the_way(store, paths).values() for path in found}
    unsaved = [path for path in on_disk - files.keys() if not ledger.holder_of(path)]
    if unsaved:
        name = take.checkpoint_locked(store, unsaved)
        files = store.files_in(store.point(name).tree)
    return name, files


def _already_written(
    journal: Mapping[str, Any], files: Mapping[str, Version]
) -> dict[str, Version]:
    """Returns the files that an earlier try has written."""
    goals = {path: Version(*stored) for path, stored in journal["goals"].items()}
    return {path: goal for path, goal in goals.items() if files.get(path, ABSENT) == goal}


def _merge(
    objects: Objects, steps: Mapping[str, Sequence[Step]], files: Mapping[str, Version]
) -> tuple[dict[str, Version], set[str]]:
    """Returns the new version of each file that has to change, and the files that conflict."""
    goals = {}
    conflicts = set()
    for path, file_steps in steps.items():
        now = files.get(path, ABSENT)
        if now == file_steps[-1].new:
            continue
        try:
            goal = objects.applied(now, file_steps)
        except ConflictError:
            conflicts.add(path)
            continue
        if goal != now:
            goals[path] = goal
    return goals, conflicts


def _moves(store: Store, spans: Sequence[Span], present: Point) -> list[Move]:
    """Returns how the spans moved the person's ignored files, unless one has moved on since."""
    goal = present
    for old, new in spans:
        for move in rescue.moves_between(store.point(old), store.point(new)):
            if goal.place_of(move.number, move.origin) == move.old:
                goal = replace(goal, moved=rescue.with_moves(goal, [move]))
    return rescue.moves_between(present, goal)


def _occupied(
    store: Store, files: Mapping[str, Version], goals: Mapping[str, Version], moves: list[Move]
) -> set[str]:
    """Returns the files whose place has an ignored file, or one whose name differs only in case."""
    # By the place that each is to have, the name that it is known by.
    arriving = {path: path for path in goals.keys() - files.keys() if goals[path] != ABSENT}
    arriving |= {move.new.removesuffix("/"): move.old for move in moves}
    leaving = {path for path, goal in goals.items() if goal == ABSENT}
    leaving |= {move.old for move in moves}
    in_the_way = restore.files_in_the_way(store, arriving)
    return {arriving[place] for place, found in in_the_way.items() if not leaving.issuperset(found)}


def _crowded_out(files: Mapping[str, Version], goals: Mapping[str, Version]) -> set[str]:
    """Returns the files that need a folder where someone's file is, or the place of a folder."""
    staying = {path for path, version in {**files, **goals}.items() if version != ABSENT}
    parents = {parent_of(path) for path in staying}
    folders = {folder for parent in parents for folder in way_to(parent)}
    return {
        path
        for path in goals.keys() & staying
        if path in folders or not staying.isdisjoint(way_to(parent_of(path)))
    }


def _with_goals(
    store: Store,
    point: Point,
    files: Mapping[str, Version],
    goals: Mapping[str, Version],
    spans: Sequence[Span],
) -> Point:
    """Returns `point` with the `goals` in it. A file that comes back has its old mode."""
    if not goals:
        return point
    tree = store.edited_tree(point.tree, goals)
    modes = store.modes(point)
    _, end_of_spans = spans[-1]
    old_modes = store.modes(store.point(end_of_spans))
    for path, goal in goals.items():
        if goal.mode != files.get(path, ABSENT).mode:
            modes.pop(path, None)
            if goal != ABSENT and path in old_modes:
                modes[path] = old_modes[path]
    return replace(point, tree=tree, modes=store.keep(modes) if modes else "")
