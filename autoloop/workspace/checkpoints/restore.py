"""Puts files back as a checkpoint has them. All that it overwrites or deletes is saved first."""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.system.retry import while_refused
from autoloop.workspace import paths as spelling
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints import project_files as listing
from autoloop.workspace.checkpoints import project_files as writing
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK, NO_FILE, Difference
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import paths_in
from autoloop.workspace.ignored import rescue
from autoloop.workspace.ignored.ledger import Ledger
from autoloop.workspace.ignored.rescue import Copy, Move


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
    # Of the files that git ignored: those that went with their folders, each from and to, and
    # those that were written from their saved copies.
    moved: tuple[tuple[str, str], ...] = ()
    rescued: tuple[str, ...] = ()
    # An undo has something to do for those. It does not delete one that was merely brought back.
    has_undo: bool = False


def to_checkpoint(store: Store, name: str, paths: Sequence[str] = (), note: Any = None) -> Restored:
    """With `paths`, only those files and folders. Raises before any change if one is unknown."""
    with store.locked():
        work = _Restoring(store, name, paths)
        work.rescue(rescue.wanted(store, store.point(name), paths, is_start=work.is_to_start))
        _refuse_unknown(store, name, [path for path in paths if not work.touches(path)])
        return _undoably(store, work, note)


def put_locked(store: Store, name: str, files: Sequence[str], *, can_undo: bool) -> Restored:
    """Restores exactly these files, for a caller that holds the lock."""
    work = _Restoring(store, name, files or ["\0"], is_exact=True)
    return _undoably(store, work, None) if can_undo else work.carry_out(spares_ignored=True)


def _undoably(store: Store, work: _Restoring, note: Any) -> Restored:
    done = store.read("restores", [])
    paths = [one.path for one in work.plan]
    paths += (move.new for move in work.moves)
    entry = {"before": work.before, "goal": work.goal, "paths": paths, "note": note}
    entry["overwritten"] = [vars(copy) for copy in work.overwritten]
    # A restore that was cut off and this one are taken back together.
    if done and done[-1].get("is_open") and _is_as_left(store, done[-1], entry):
        cut_off = done.pop()
        entry = cut_off | {
            "goal": work.goal,
            "paths": sorted({*entry["paths"], *cut_off["paths"]}),
            "overwritten": [*entry["overwritten"], *cut_off.get("overwritten", ())],
        }
    if not (entry["paths"] or entry["overwritten"] or note):
        return work.carry_out(spares_ignored=True)
    store.write("restores", json.dumps([*done, entry | {"is_open": True}]).encode())
    restored = work.carry_out(spares_ignored=True)
    store.write("restores", json.dumps([*done, entry | {"is_open": False}]).encode())
    return restored


def note_for_undo(store: Store, before: str, paths: Sequence[str]) -> None:
    """For files that the caller has changed itself since the checkpoint `before`."""
    with store.locked():
        now = store.point(take.memo_of(store).point)
        paths = [*paths, *(move.new for move in rescue.moves_between(store.point(before), now))]
        entry = {"before": before, "paths": paths, "note": None, "is_open": False}
        store.write("restores", json.dumps([*store.read("restores", []), entry]).encode())


def _is_as_left(store: Store, cut_off: dict[str, Any], entry: dict[str, Any]) -> bool:
    """False if the person has since worked on a file that the two restores touch."""
    pairs = [(cut_off[name], entry["before"]) for name in ("before", "goal")]
    since, off_goal = compare.between_each(store, pairs)
    strays = {one.path for one in off_goal if one.status != "deleted" and one.new != one.old}
    suspects = ({*entry["paths"]} - {*cut_off["paths"]}) | (strays & {*cut_off["paths"]})
    return not any(one.new_kind and one.path in suspects for one in since)


def undo(store: Store) -> Restored:
    """Takes back the latest restore, in the files that it changed. Again, the one before that."""
    with store.locked():
        done = store.read("restores", [])
        if not done:
            raise AutoloopError("This loop has no restore to undo.")
        last = done.pop()
        work = _Restoring(store, last["before"], last["paths"] or ["\0"], is_exact=True)
        work.rescue([Copy(**copy) for copy in last.get("overwritten", ())])
        restored = work.carry_out(spares_ignored=False)
        store.write("restores", json.dumps(done).encode())
        return Restored(**vars(restored) | {"note": last["note"]})


def write_out(store: Store, point: Point, files: Sequence[Difference], root: Path) -> None:
    """Writes the new side of each below `root`, where nothing but a file may be in its way."""
    modes = store.modes(point)
    with _folders_for(store, point, (one.path for one in files), root):
        for one, data in zip(files, store.blobs([one.new for one in files]), strict=True):
            mode = modes.get(one.path, point.usual(is_executable=one.new_kind == EXECUTABLE))
            writing.write_whole(
                root / one.path, data, stat.S_IFLNK if one.new_kind == LINK else mode
            )


@contextmanager
def _folders_for(store: Store, point: Point, paths: Iterable[str], root: Path) -> Iterator[None]:
    """Makes those that are missing. They get their modes last, since one may be read-only."""
    modes = store.modes(point)
    made = []
    for folder in sorted({up for path in paths for up in PurePosixPath(path).parents[:-1]}):
        if not (root / folder).is_dir():
            mode = modes.get(f"{folder}/", point.usual(is_executable=True))
            (root / folder).mkdir(mode | stat.S_IRWXU)
            made.append((root / folder, mode))
    yield
    for path, mode in reversed(made):
        path.chmod(mode)


def standing_at(store: Store, paths: Iterable[str]) -> dict[str, list[str]]:
    """For each path, the files that are at its place or at that of a folder above it.

    They are named as checkpoints name them, which may be in another case than the path has.
    """
    files = Files(store.root)
    disk = spelling.Spelling(store.root)
    mismatches = take.memo_of(store).mismatches or {}
    return {
        path: [
            spelling.as_held(disk.on_disk(way), mismatches)
            for way in _way_to(path)
            if files.size(way) is not None
        ]
        for path in paths
    }


class _Restoring:
    def __init__(
        self, store: Store, name: str, paths: Sequence[str], *, is_exact: bool = False
    ) -> None:
        self._store = store
        self._point = store.point(name)
        self._paths = set(paths)
        self._is_exact = is_exact
        self.goal = name
        self.before = take.checkpoint_locked(store)
        self.is_to_start = name == take.memo_of(store).first
        self._ledger = Ledger(store)
        moves = rescue.moves_between(store.point(self.before), self._point)
        self.moves = [one for one in moves if self._is_named(one.old) or self._is_named(one.new)]
        self._moved: list[Move] = []
        self._copies: list[Copy] = []
        self.overwritten: list[Copy] = []
        # Something that git ignores may stand where a file is to go.
        unsaved = self._make_plan()
        if unsaved:
            self.before = take.checkpoint_locked(store, unsaved)
            self._make_plan()

    def _is_named(self, path: str) -> bool:
        ways = [path] if self._is_exact else _way_to(path.removesuffix("/"))
        return not self._paths or not self._paths.isdisjoint(ways)

    def _make_plan(self) -> set[str]:
        """Returns the files that it would overwrite, and that no checkpoint holds."""
        differences = compare.between(self._store, self.before, self.goal)
        named = [one for one in differences if self._is_named(one.path)]
        written = {one.path for one in named if one.status != "deleted"}
        held = {one.path for one in differences if one.status == "deleted"}
        standing = standing_at(self._store, (one.path for one in named if one.status == "added"))
        leaving = tuple(move.old for move in self.moves)
        unsaved = set()
        occupied = set()
        for path, found in standing.items():
            for other in set(found) - held:
                holder = self._ledger.holder_of(other)
                if holder is None or other in self._paths:
                    unsaved.add(other)
                elif holder not in leaving:
                    occupied.add(path)
        written -= occupied
        in_the_way = {up for path in written for up in (*_way_to(path), *standing.get(path, ()))}
        self._in_the_way = in_the_way - written
        self._in_the_way |= {one.path for one in differences if written & {*_way_to(one.path)}}
        chosen = [
            one for one in differences if self._is_named(one.path) or one.path in self._in_the_way
        ]
        self.passed_over = [one.path for one in chosen if not one.is_held or one.path in occupied]
        blocked = set(self.passed_over)
        self.plan = [one for one in chosen if not blocked & {*_way_to(one.path)}]
        return unsaved

    def rescue(self, copies: Collection[Copy]) -> None:
        """Adds ignored files to the plan, and saves what they will overwrite."""
        paths = [copy.path for copy in copies]
        held = {
            one.path
            for name in (self.before, self.goal)
            for one in held_files.files(self._store, name, paths if len(paths) < 100 else None)
        }
        # A file that is asked for by name gets its saved lines, not those of what it has become.
        by_name = self._paths.intersection(paths) - held
        if by_name and self.moves:
            spoilt = rescue.overwritten(self._store, self._ledger)
            by_name &= {entry.origin for entry in spoilt}
            self.moves = [move for move in self.moves if move.new not in by_name]
        # One that is about to move there is as it was found, and is not rolled back as well.
        held |= {move.new for move in self.moves if os.path.lexists(self._store.root / move.old)}
        wanted = [copy for copy in copies if copy.path not in held]
        self._copies, self.overwritten, passed_over = rescue.save_present(self._store, wanted)
        self.passed_over += passed_over

    def touches(self, path: str) -> bool:
        """Whether an ignored file comes to this place, or into this folder."""
        places = [*(copy.path for copy in self._copies), *(move.new for move in self.moves)]
        return any(path in _way_to(place) for place in places)

    def carry_out(self, *, spares_ignored: bool) -> Restored:
        store = self._store
        spared = self._spare_ignored() if spares_ignored else set()
        self._apply([one for one in self.plan if one.path not in spared])
        rescued = self._write_copies()
        self.passed_over += self._stuck()
        changed = [one for one in self.plan if one.path not in {*spared, *self.passed_over}]
        after = take.checkpoint_locked(
            store, [one.path for one in changed if one.status != "deleted"]
        )
        return Restored(
            self.before,
            after,
            tuple(changed),
            tuple(sorted(set(self.passed_over))),
            moved=tuple((move.old, move.new) for move in self._moved),
            rescued=rescued,
            has_undo=bool(self._moved or self.overwritten),
        )

    def _spare_ignored(self) -> set[str]:
        """The files that the goal lacks, and that may only have been ignored at its time."""
        store = self._store
        rules = [one for one in self.plan if PurePosixPath(one.path).name == ".gitignore"]
        deleting = {one.path for one in self.plan if one.status == "deleted"} - self._in_the_way
        spared: set[str] = set()
        # What was ignored at the start, or as an attempt began, is known and is in no checkpoint.
        is_known = self._ledger.is_complete and (self.is_to_start or self._is_exact)
        if rules and deleting and not is_known:
            first = [one for one in self.plan if one in rules or one.path in self._in_the_way]
            self._apply(first)
            memo = take.memo_of(store)
            listed = paths_in(listing.list_files(store, memo.nested, memo.crowded))
            spared = deleting - {*listed, *(one.path for one in rules)}
        if not self._ledger.is_complete:
            unseen = set(take.were_ignored(store, deleting))
        else:
            unseen = {path for path in deleting if self._ledger.holder_of(path)}
        self.passed_over += unseen - spared
        return spared | unseen

    def _apply(self, plan: Collection[Difference]) -> None:
        places = [one.path for one in plan]
        places += (path.removesuffix("/") for move in self.moves for path in (move.old, move.new))
        with _unlocked(self._store.root, places):
            self._write(plan)

    def _write(self, plan: Collection[Difference]) -> None:
        """Deletes first, so that a file can take a folder's place, or another case of its name."""
        store = self._store
        root = store.root
        rescue.announce(store, self.moves)
        deleting = [one.path for one in plan if one.new_kind == NO_FILE]
        standing = standing_at(store, deleting)
        for path in deleting:
            if path in standing[path]:
                writing.remove_file(root / path)
                _remove_empty_folders(root, path)
        adding = [one.path for one in plan if one.status == "added"]
        _respell_folders(root, deleting, adding)
        self._move_ignored()
        stuck = self._stuck()
        to_write = []
        modes = store.modes(self._point)
        for one in (one for one in plan if one.new_kind != NO_FILE):
            if not one.new_kind:
                is_executable = bool((root / one.path).stat().st_mode & stat.S_IXUSR)
                usual = self._point.usual(is_executable=is_executable)
                (root / one.path).chmod(modes.get(one.path, usual))
            elif stuck.isdisjoint(_way_to(one.path)) and _clear_way(root / one.path):
                to_write.append(one)
            else:
                self.passed_over.append(one.path)
        with writing.noting_drafts(store, (one.path for one in to_write)):
            write_out(store, self._point, to_write, root)

    def _move_ignored(self) -> None:
        """Each goes as it is now, and only to a place where nothing is."""
        root = self._store.root
        for move in (move for move in self.moves if move not in self._moved):
            old = move.old.removesuffix("/")
            new = move.new.removesuffix("/")
            is_there = self._is_there(old)
            if not is_there and self._is_there(new):  # it has gone along with its folder
                self._moved.append(move)
            is_free = spelling.fold(old) == spelling.fold(new) and not self._is_there(new)
            is_free = is_free or not os.path.lexists(root / new)
            if is_there and is_free and rescue.has_room(Files(root), new):
                makes_folder = not (root / new).parent.exists()
                with _folders_for(self._store, self._point, [new], root):
                    while_refused((root / old).rename, root / new)
                if makes_folder and "/" in old:  # a folder of keys stays private
                    shutil.copymode((root / old).parent, (root / new).parent)
                _remove_empty_folders(root, old)
                self._moved.append(move)

    def _stuck(self) -> set[str]:
        """The ignored files that were to move, and could not."""
        return {one.old for one in self.moves if one not in self._moved and self._is_there(one.old)}

    def _is_there(self, path: str) -> bool:
        root = self._store.root
        path = path.removesuffix("/")
        return bool(Files(root).status(path)) and spelling.Spelling(root).is_exact(path)

    def _write_copies(self) -> tuple[str, ...]:
        """Not where the rest of the restore has just put something."""
        files = Files(self._store.root)
        saved = {copy.path for copy in self.overwritten}
        copies = [
            copy
            for copy in self._copies
            if rescue.has_room(files, copy.path)
            if copy.path in saved or not files.status(copy.path)
        ]
        with _unlocked(self._store.root, (copy.path for copy in copies)):
            rescue.write(self._store, copies)
        return tuple(sorted(copy.path for copy in copies))


def _remove_empty_folders(root: Path, path: str) -> None:
    with suppress(OSError):  # up to the first folder that still has something in it
        for folder in PurePosixPath(path).parents[:-1]:
            (root / folder).rmdir()


def _respell_folders(root: Path, deleted: Iterable[str], added: Iterable[str]) -> None:
    """Where case does not count, renames a folder that ignored files have kept from going."""
    emptied = {up for path in deleted for up in _way_to(path.rpartition("/")[0])}
    emptied = {spelling.fold(folder) for folder in emptied}
    for folder in sorted({up for path in added for up in _way_to(path.rpartition("/")[0])}):
        if spelling.fold(folder) in emptied:
            real = spelling.Spelling(root).on_disk(folder)
            if PurePosixPath(real).name != PurePosixPath(folder).name:
                while_refused((root / real).rename, root / folder)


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
