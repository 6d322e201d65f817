"""Takes an agent's work out of the files as they are now, or brings it back into them."""

from __future__ import annotations

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from autoloop.workspace.checkpoints import restore, take
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.commits import versions
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Objects, Span, Version
from autoloop.workspace.ignored import rescue
from autoloop.workspace.ignored.ledger import Ledger
from autoloop.workspace.ignored.rescue import Move

# The latest carry, by which a second try knows what the first has done.
_JOURNAL = "carrying"


@dataclass(frozen=True)
class Applied:
    # The checkpoints of the files just before, and just after.
    before: str
    after: str
    changed: tuple[str, ...]
    # Left as they are.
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
) -> Applied:
    """Spans go in the order of time. With `can_undo`, `restoring.undo` reverses it.

    With `all_or_nothing`, no file is changed if any conflicts.
    """
    if backwards:
        spans = [(new, old) for old, new in reversed(spans)]
    with store.locked():
        steps, conflicts = versions.steps_of(store, spans)
        steps = {path: each for path, each in steps.items() if path not in sparing}
        present, files = _present(store, steps)
        asked = json.dumps(list(spans))
        objects = Objects(store.git, store.folder)
        journal = store.read(_JOURNAL, {})
        begun = _begun(journal, files) if journal.get("asked") == asked else {}
        point = store.point(present)
        goals = {}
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
        moves = _moves(store, spans, point)
        conflicts |= _crowded_out(files, goals) | _occupied(store, files, goals, moves)
        if all_or_nothing and conflicts - {*sparing}:
            return Applied(present, present, (), tuple(sorted(conflicts - {*sparing})))
        goals = {path: goal for path, goal in goals.items() if path not in conflicts}
        moves = [move for move in moves if move.old not in conflicts]
        before = journal["before"] if begun else present
        journal = {"asked": asked, "before": before, "goals": goals}
        store.write(_JOURNAL, json.dumps(journal).encode())
        target = _with_files(store, point, files, goals, spans)
        target_name = store.keep_point(replace(target, moved=rescue.with_moves(point, moves)))
        paths = [*goals, *(move.new for move in moves)]
        put = restore.put_locked(store, target_name, paths, can_undo=can_undo)
    conflicts = (conflicts | {*put.passed_over}) - {*sparing}
    changed = {one.path for one in put.changed} | (begun.keys() & goals.keys())
    return Applied(before, put.after, tuple(sorted(changed)), tuple(sorted(conflicts)), put.moved)


def _present(store: Store, paths: Collection[str]) -> tuple[str, dict[str, Version]]:
    """With those of `paths` that git ignores by now, unless they are the person's."""

    def taken(also: Collection[str]) -> tuple[str, dict[str, Version]]:
        name = take.checkpoint_locked(store, also)
        return name, versions.tree_entries(store.git("ls-tree", "-rz", store.point(name).tree))

    name, files = taken(())
    ledger = Ledger(store)
    standing = {path for found in restore.standing_at(store, paths).values() for path in found}
    unsaved = [path for path in standing - files.keys() if not ledger.holder_of(path)]
    return taken(unsaved) if unsaved else (name, files)


def _moves(store: Store, spans: Sequence[Span], present: Point) -> list[Move]:
    """Where the spans took the person's ignored files, unless someone has moved them since."""
    goal = present
    for old, new in spans:
        for move in rescue.moves_between(store.point(old), store.point(new)):
            if goal.moved.get(move.number, [move.origin])[-1] == move.old:
                goal = replace(goal, moved=rescue.with_moves(goal, [move]))
    return rescue.moves_between(present, goal)


def _occupied(
    store: Store, files: Mapping[str, Version], goals: Mapping[str, Version], moves: list[Move]
) -> set[str]:
    """Those whose place an ignored file has, or a file whose name differs only in case."""
    arriving = {path: path for path in goals.keys() - files.keys() if goals[path] != ABSENT}
    arriving |= {move.new.removesuffix("/"): move.old for move in moves}
    leaving = {path for path, goal in goals.items() if goal == ABSENT}
    leaving |= {move.old for move in moves}
    standing = restore.standing_at(store, arriving)
    return {arriving[path] for path, found in standing.items() if not leaving.issuperset(found)}


def _begun(journal: Mapping[str, Any], files: Mapping[str, Version]) -> dict[str, Version]:
    """The files that an earlier try has written."""
    goals = {path: Version(*stored) for path, stored in journal["goals"].items()}
    return {path: goal for path, goal in goals.items() if files.get(path, ABSENT) == goal}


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
    point: Point,
    files: Mapping[str, Version],
    goals: Mapping[str, Version],
    spans: Sequence[Span],
) -> Point:
    """A checkpoint that is `point` but for `goals`. A file that comes back has its old mode."""
    if not goals:
        return point
    index = secrets.token_hex(6)  # the next checkpoint deletes it
    store.git("read-tree", point.tree, index=index)
    store.git(
        "update-index", "-z", "--index-info", index=index, given=versions.index_info(goals, 40)
    )
    tree = store.git("write-tree", index=index).decode().strip()
    modes = store.modes(point)
    old_modes = store.modes(store.point(spans[-1][1]))
    for path, goal in goals.items():
        if goal.mode != files.get(path, ABSENT).mode:
            modes.pop(path, None)
            if goal != ABSENT and path in old_modes:
                modes[path] = old_modes[path]
    return replace(point, tree=tree, modes=store.keep(modes) if modes else "")
