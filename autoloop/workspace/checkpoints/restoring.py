"""Puts files back as a checkpoint has them. All that it overwrites or deletes is saved first."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.system.retry import while_refused
from autoloop.workspace.checkpoints import comparing, listing, taking
from autoloop.workspace.checkpoints.comparing import EXECUTABLE, LINK, NO_FILE, Difference
from autoloop.workspace.checkpoints.files import Files
from autoloop.workspace.checkpoints.store import Point, Store, paths_in

# git's name for an empty file, which is what a kill leaves of one that was being written.
_EMPTY = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


@dataclass(frozen=True)
class Restored:
    # The checkpoints of the files just before, and just after.
    before: str
    after: str
    changed: tuple[Difference, ...]
    # Left as they are, since no checkpoint can hold what is there or what should be.
    passed_over: tuple[str, ...]
    # Of an undo: what the caller had given to the restore that it takes back.
    note: Any = None


def restore(store: Store, name: str, paths: Sequence[str] = (), note: Any = None) -> Restored:
    """With `paths`, only those files and folders. Raises before any change if one is unknown."""
    with store.locked():
        _refuse_unknown(store, name, paths)
        return _undoably(store, _Restoring(store, name, paths), note)


def put_locked(store: Store, name: str, files: Sequence[str], *, can_undo: bool) -> Restored:
    """Restores exactly these files, for a caller that holds the lock."""
    work = _Restoring(store, name, files or ["\0"], is_exact=True)
    return _undoably(store, work, None) if can_undo else work.carry_out(spares_ignored=True)


def _undoably(store: Store, work: _Restoring, note: Any) -> Restored:
    done = store.read("restores", [])
    paths = [one.path for one in work.plan]
    entry = {"before": work.before, "goal": work.goal, "paths": paths, "note": note}
    # A restore that was cut off and this one are taken back together.
    if done and done[-1].get("is_open") and _is_as_left(store, done[-1], entry):
        cut_off = done.pop()
        entry = cut_off | {"goal": work.goal, "paths": sorted({*entry["paths"], *cut_off["paths"]})}
    if not (entry["paths"] or note):
        return work.carry_out(spares_ignored=True)
    store.write("restores", json.dumps([*done, entry | {"is_open": True}]).encode())
    restored = work.carry_out(spares_ignored=True)
    store.write("restores", json.dumps([*done, entry | {"is_open": False}]).encode())
    return restored


def note_for_undo(store: Store, before: str, paths: Sequence[str]) -> None:
    """For files that the caller has changed itself since the checkpoint `before`."""
    with store.locked():
        entry = {"before": before, "paths": paths, "note": None, "is_open": False}
        store.write("restores", json.dumps([*store.read("restores", []), entry]).encode())


def _is_as_left(store: Store, cut_off: dict[str, Any], entry: dict[str, Any]) -> bool:
    """False if the person has since worked on a file that the two restores touch."""
    pairs = [(cut_off[name], entry["before"]) for name in ("before", "goal")]
    since, off_goal = comparing.between_each(store, pairs)
    strays = {
        one.path for one in off_goal if one.status != "deleted" and one.new not in (_EMPTY, one.old)
    }
    suspects = ({*entry["paths"]} - {*cut_off["paths"]}) | (strays & {*cut_off["paths"]})
    return not any(one.new_kind and one.path in suspects for one in since)


def undo(store: Store) -> Restored:
    """Takes back the latest restore, in the files that it changed. Again, the one before that."""
    with store.locked():
        if not (done := store.read("restores", [])):
            raise AutoloopError("This loop has no restore to undo.")
        last = done.pop()
        work = _Restoring(store, last["before"], last["paths"] or ["\0"], is_exact=True)
        restored = work.carry_out(spares_ignored=False)
        store.write("restores", json.dumps(done).encode())
        return Restored(**vars(restored) | {"note": last["note"]})


def write_out(store: Store, point: Point, files: Sequence[Difference], root: Path) -> None:
    """Writes the new side of each below `root`, where nothing but a file may be in its way."""
    modes, made = store.modes(point), []
    for one, data in zip(files, store.blobs([one.new for one in files]), strict=True):
        for folder in reversed(PurePosixPath(one.path).parents[:-1]):
            if not (root / folder).is_dir():
                mode = modes.get(f"{folder}/", point.usual(is_executable=True))
                (root / folder).mkdir(mode | stat.S_IRWXU)
                made.append((root / folder, mode))
        _remove(path := root / one.path)
        if one.new_kind == LINK:
            path.symlink_to(os.fsdecode(data))
            continue
        # Nobody else may read it before it has its mode.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        path.chmod(modes.get(one.path, point.usual(is_executable=one.new_kind == EXECUTABLE)))
    for path, mode in reversed(made):  # last, since one may be read-only
        path.chmod(mode)


class _Restoring:
    def __init__(
        self, store: Store, name: str, paths: Sequence[str], *, is_exact: bool = False
    ) -> None:
        self._store, self._point, self.goal = store, store.point(name), name
        self.before = taking.take_locked(store)
        self._make_plan(name, set(paths), is_exact)
        # Something that git ignores may stand where a file is to go.
        files = Files(store.root)
        added = (one.path for one in self.plan if one.status == "added")
        if unsaved := {p for path in added for p in _way_to(path) if files.size(p) is not None}:
            self.before = taking.take_locked(store, unsaved)
            self._make_plan(name, set(paths), is_exact)

    def _make_plan(self, name: str, paths: set[str], is_exact: bool) -> None:
        def is_named(path: str) -> bool:
            return not paths or bool(paths & {*([path] if is_exact else _way_to(path))})

        differences = comparing.between(self._store, self.before, name)
        written = {
            one.path for one in differences if one.status != "deleted" and is_named(one.path)
        }
        self._in_the_way = {up for path in written for up in _way_to(path)} - written
        self._in_the_way |= {one.path for one in differences if written & {*_way_to(one.path)}}
        chosen = [one for one in differences if is_named(one.path) or one.path in self._in_the_way]
        self.passed_over = [one.path for one in chosen if not one.is_held]
        blocked = set(self.passed_over)
        self.plan = [one for one in chosen if not blocked & {*_way_to(one.path)}]

    def carry_out(self, *, spares_ignored: bool) -> Restored:
        store = self._store
        rules = [one for one in self.plan if PurePosixPath(one.path).name == ".gitignore"]
        deleting = [one for one in self.plan if one.status == "deleted"]
        spared: set[str] = set()
        if rules and deleting and spares_ignored:
            # A file that git ignored then is in no checkpoint of that time, but was there.
            self._apply([one for one in self.plan if one in rules or one.path in self._in_the_way])
            memo = taking.memo_of(store)
            listed = paths_in(listing.of_project(store, memo.nested, memo.crowded))
            spared = {one.path for one in deleting if one not in rules} - {
                *listed,
                *self._in_the_way,
            }
        if spares_ignored:  # also one that the agent has had git track since
            unseen = {*taking.were_ignored(store, (one.path for one in deleting))}
            unseen -= {*spared, *self._in_the_way}
            self.passed_over += unseen
            spared |= unseen
        self._apply([one for one in self.plan if one.path not in spared])
        changed = [one for one in self.plan if one.path not in {*spared, *self.passed_over}]
        after = taking.take_locked(store, [one.path for one in changed if one.status != "deleted"])
        return Restored(self.before, after, tuple(changed), tuple(sorted(set(self.passed_over))))

    def _apply(self, plan: Collection[Difference]) -> None:
        with _unlocked(self._store.root, (one.path for one in plan)):
            self._write(plan)

    def _write(self, plan: Collection[Difference]) -> None:
        """Deletes first, so that a file can take a folder's place, or another case of its name."""
        store, root, files = self._store, self._store.root, Files(self._store.root)
        for one in plan:
            if one.new_kind == NO_FILE and files.size(one.path) is not None:
                _remove(root / one.path)
                with suppress(OSError):  # up to the first folder that still has something in it
                    for folder in PurePosixPath(one.path).parents[:-1]:
                        (root / folder).rmdir()
        writing, modes = [], store.modes(self._point)
        for one in (one for one in plan if one.new_kind != NO_FILE):
            if not one.new_kind:
                is_executable = bool((root / one.path).stat().st_mode & stat.S_IXUSR)
                usual = self._point.usual(is_executable=is_executable)
                (root / one.path).chmod(modes.get(one.path, usual))
            elif _clear_way(root / one.path):
                writing.append(one)
            else:
                self.passed_over.append(one.path)
        write_out(store, self._point, writing, root)


@contextmanager
def _unlocked(root: Path, paths: Iterable[str]) -> Iterator[None]:
    """Makes the read-only folders above these files writable for a while."""
    folders = {root / up for path in paths for up in _way_to(path.rpartition("/")[0])}
    modes = {one: one.lstat().st_mode for one in folders if one.is_dir()}
    locked = {one: mode for one, mode in modes.items() if not mode & stat.S_IWUSR}
    try:
        for folder, mode in locked.items():
            folder.chmod(mode | stat.S_IWUSR)
        yield
    finally:
        for folder, mode in locked.items():
            with suppress(FileNotFoundError):
                folder.chmod(mode)


def _refuse_unknown(store: Store, name: str, paths: Sequence[str]) -> None:
    point = store.point(name)
    for path in paths:
        held = store.git("--literal-pathspecs", "ls-tree", point.tree, "--", path)
        if not (held or os.path.lexists(store.root / path)):
            raise AutoloopError(f"{one_line(path, 200)} is neither in that checkpoint nor here.")


def _way_to(path: str) -> Iterator[str]:
    """The path, and each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _clear_way(path: Path) -> bool:
    """False if a folder stands there with something in it that no checkpoint holds."""
    if path.is_symlink() or not path.is_dir():
        return True
    with suppress(OSError):
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()
    return not path.exists()


def _remove(path: Path) -> None:
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(stat.S_IWRITE)  # or Windows refuses
    while_refused(path.unlink, missing_ok=True)
