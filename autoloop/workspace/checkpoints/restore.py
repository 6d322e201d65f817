"""Puts files back as a checkpoint has them. All that it overwrites or deletes is saved first."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.system.retry import while_refused
from autoloop.workspace.checkpoints import compare, held_files, project_files, take
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK, NO_FILE, Difference
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import paths_in
from autoloop.workspace.ignored import rescue
from autoloop.workspace.ignored.ledger import Ledger
from autoloop.workspace.ignored.rescue import Move, SavedCopy
from autoloop.workspace.paths import Spelling, as_held, fold, name_of, parent_of, way_to

# This file in the store has an entry for each restore that can be undone, the latest last.
_UNDO_LOG = "restores"
# From this many files on, git is asked for a checkpoint's whole tree, and not for each by name.
_MOST_NAMED = 100


@dataclass(frozen=True)
class Restored:
    # The checkpoints of the files just before, and just after.
    before: str
    after: str
    changed: tuple[Difference, ...]
    # These are left as they are, since no checkpoint can hold what is there or what should be.
    passed_over: tuple[str, ...]
    # After an undo, this is what the caller had given to the restore that it takes back.
    note: Any = None
    # The ignored files that went with their folders, each from and to.
    moved: tuple[tuple[str, str], ...] = ()
    # The ignored files that were written from their saved copies.
    rescued: tuple[str, ...] = ()
    # Whether an undo has something to do for ignored files. It deletes none that has come back.
    has_undo: bool = False


def to_checkpoint(store: Store, name: str, paths: Sequence[str] = (), note: Any = None) -> Restored:
    """Restores the project, or only the files and folders in `paths`.

    Raises AutoloopError before any change if a path is unknown.
    """
    with store.locked():
        restore = _Restore(store, name, paths, is_exact=False)
        copies = rescue.wanted(store, store.point(name), paths, is_start=restore.is_to_start)
        restore.add_copies(copies)
        _refuse_unknown(store, name, [path for path in paths if not restore.brings_ignored(path)])
        return _carry_out_with_undo(store, restore, note)


def put_locked(store: Store, name: str, files: Sequence[str], *, can_undo: bool) -> Restored:
    """Restores exactly these files, for a caller that holds the lock."""
    restore = _Restore(store, name, files, is_exact=True)
    if can_undo:
        return _carry_out_with_undo(store, restore, None)
    return restore.carry_out(spares_ignored=True)


def undo(store: Store) -> Restored:
    """Takes back the latest restore that is not yet undone, in the files that it changed."""
    with store.locked():
        log = store.read(_UNDO_LOG, [])
        if not log:
            raise AutoloopError("This loop has no restore to undo.")
        last = log.pop()
        restore = _Restore(store, last["before"], last["paths"], is_exact=True)
        restore.add_copies([SavedCopy(**copy) for copy in last.get("overwritten", ())])
        restored = restore.carry_out(spares_ignored=False)
        store.write_json(_UNDO_LOG, log)
        return replace(restored, note=last["note"])


def push_note(store: Store, note: dict[str, Any]) -> None:
    """Puts something in line to be undone that only the caller knows how to take back."""
    with store.locked():
        store.write_json(_UNDO_LOG, [*store.read(_UNDO_LOG, []), {"own": note}])


def last_note(store: Store) -> dict[str, Any]:
    """Returns what was given to `push_note`, if that is next in line. Otherwise it is empty."""
    log = store.read(_UNDO_LOG, [])
    return dict(log[-1].get("own", {})) if log else {}


def pop_note(store: Store) -> dict[str, Any]:
    with store.locked():
        *rest, last = store.read(_UNDO_LOG, [])
        store.write_json(_UNDO_LOG, rest)
        return dict(last["own"])


def _carry_out_with_undo(store: Store, restore: _Restore, note: Any) -> Restored:
    log = store.read(_UNDO_LOG, [])
    entry = {
        "before": restore.before,
        "goal": restore.goal,
        "paths": [one.path for one in restore.plan] + [move.new for move in restore.moves],
        "note": note,
        "overwritten": [vars(copy) for copy in restore.overwritten],
    }
    # A restore that was cut off and this one are taken back together.
    if log and log[-1].get("is_open") and _is_as_left(store, log[-1], entry):
        cut_off = log.pop()
        entry = cut_off | {
            "goal": restore.goal,
            "paths": sorted({*entry["paths"], *cut_off["paths"]}),
            "overwritten": [*entry["overwritten"], *cut_off.get("overwritten", ())],
        }
    if not (entry["paths"] or entry["overwritten"] or note):
        return restore.carry_out(spares_ignored=True)
    store.write_json(_UNDO_LOG, [*log, entry | {"is_open": True}])
    restored = restore.carry_out(spares_ignored=True)
    store.write_json(_UNDO_LOG, [*log, entry | {"is_open": False}])
    return restored


def _is_as_left(store: Store, cut_off: dict[str, Any], entry: dict[str, Any]) -> bool:
    """False if the person has worked on a file of either restore since the first was cut off."""
    now = entry["before"]
    pairs = [(cut_off["before"], now), (cut_off["goal"], now)]
    changed_since, unlike_goal = compare.between_each(store, pairs)
    strays = {one.path for one in unlike_goal if one.status != "deleted" and one.new != one.old}
    earlier_paths = set(cut_off["paths"])
    suspects = (set(entry["paths"]) - earlier_paths) | (strays & earlier_paths)
    return not any(one.new_kind and one.path in suspects for one in changed_since)


def write_out(store: Store, point: Point, files: Sequence[Difference], root: Path) -> None:
    """Writes the new side of each file below `root`, where nothing but a file may be in its way."""
    modes = store.modes(point)
    with _making_folders(store, point, (one.path for one in files), root):
        for one, data in zip(files, store.blobs([one.new for one in files]), strict=True):
            if one.new_kind == LINK:
                mode = stat.S_IFLNK
            else:
                mode = modes.get(one.path, point.usual(is_executable=one.new_kind == EXECUTABLE))
            project_files.write_whole(root / one.path, data, mode)


def files_in_the_way(store: Store, paths: Iterable[str]) -> dict[str, list[str]]:
    """Returns for each path the files that are at its place, or at that of a folder above it.

    They are named as checkpoints name them, which may be in another case than the path has.
    """
    files = Files(store.root)
    spelling = Spelling(store.root)
    mismatches = take.memo_of(store).mismatches or {}
    return {
        path: [
            as_held(spelling.on_disk(place), mismatches)
            for place in way_to(path)
            if files.size(place) is not None
        ]
        for path in paths
    }


class _Restore:
    """One restore. Making it takes a checkpoint and draws up a plan, and `carry_out` does that."""

    def __init__(self, store: Store, name: str, paths: Sequence[str], *, is_exact: bool) -> None:
        """Unless `is_exact`, a path also stands for what is below it, and no path for all."""
        self._store = store
        self._point = store.point(name)
        self._paths = set(paths)
        self._is_exact = is_exact
        self.goal = name
        self.before = take.checkpoint_locked(store)
        self.is_to_start = name == take.memo_of(store).first
        self._ledger = Ledger(store)

        # What is to happen to ignored files, and what has.
        moves = rescue.moves_between(store.point(self.before), self._point)
        self.moves = [one for one in moves if self._is_named(one.old) or self._is_named(one.new)]
        self._moves_done: list[Move] = []
        self._copies: list[SavedCopy] = []
        self.overwritten: list[SavedCopy] = []

        # What is to happen to held files. Some change only to make room for the named ones.
        self.plan: list[Difference] = []
        self._making_room: set[str] = set()
        self._passed_over: list[str] = []
        unsaved = self._make_plan()
        if unsaved:
            self.before = take.checkpoint_locked(store, unsaved)
            self._make_plan()

    def _is_named(self, path: str) -> bool:
        if self._is_exact:
            return path in self._paths
        return not self._paths or not self._paths.isdisjoint(way_to(path.removesuffix("/")))

    def _make_plan(self) -> set[str]:
        """Draws up the plan, and returns the files that it would overwrite and that none holds."""
        differences = compare.between(self._store, self.before, self.goal)
        named = [one for one in differences if self._is_named(one.path)]
        added = (one.path for one in named if one.status == "added")
        in_the_way = files_in_the_way(self._store, added)
        held = {one.path for one in differences if one.status == "deleted"}
        leaving = {move.old for move in self.moves}
        unsaved = set()
        occupied = set()
        for path, others in in_the_way.items():
            for other in set(others) - held:
                holder = self._ledger.holder_of(other)
                if holder is None or other in self._paths:
                    unsaved.add(other)
                elif holder not in leaving:  # one of the person's ignored files stays there
                    occupied.add(path)

        written = {one.path for one in named if one.status != "deleted"} - occupied
        above = {place for path in written for place in (*way_to(path), *in_the_way.get(path, ()))}
        at_or_below = {one.path for one in differences if not written.isdisjoint(way_to(one.path))}
        self._making_room = (above - written) | at_or_below
        chosen = [
            one for one in differences if self._is_named(one.path) or one.path in self._making_room
        ]
        self._passed_over = [one.path for one in chosen if not one.is_held or one.path in occupied]
        blocked = set(self._passed_over)
        self.plan = [one for one in chosen if blocked.isdisjoint(way_to(one.path))]
        return unsaved

    def add_copies(self, copies: Collection[SavedCopy]) -> None:
        """Adds ignored files to the plan, and saves what they will overwrite."""
        store = self._store
        paths = [copy.path for copy in copies]
        asked = paths if len(paths) < _MOST_NAMED else None
        skipped = {
            one.path
            for name in (self.before, self.goal)
            for one in held_files.files(store, name, asked)
        }
        # A file that is asked for by name gets its saved lines, not those of what it has become.
        by_name = self._paths.intersection(paths) - skipped
        if by_name and self.moves:
            by_name &= {entry.origin for entry in rescue.overwritten(store, self._ledger)}
            self.moves = [move for move in self.moves if move.new not in by_name]
        # Any other that is about to move there is as it was found, and is not rolled back as well.
        skipped |= {move.new for move in self.moves if os.path.lexists(store.root / move.old)}
        prepared = rescue.prepare(store, [copy for copy in copies if copy.path not in skipped])
        self._copies = prepared.to_write
        self.overwritten = prepared.overwritten
        self._passed_over += prepared.passed_over

    def brings_ignored(self, path: str) -> bool:
        """Whether an ignored file comes to this place, or into this folder."""
        places = [copy.path for copy in self._copies] + [move.new for move in self.moves]
        return any(path in way_to(place) for place in places)

    def carry_out(self, *, spares_ignored: bool) -> Restored:
        spared = self._once_ignored() if spares_ignored else set()
        self._apply([one for one in self.plan if one.path not in spared])
        rescued = self._write_copies()
        self._passed_over += self._unmoved()
        untouched = spared.union(self._passed_over)
        changed = [one for one in self.plan if one.path not in untouched]
        written = [one.path for one in changed if one.status != "deleted"]
        return Restored(
            before=self.before,
            after=take.checkpoint_locked(self._store, written),
            changed=tuple(changed),
            passed_over=tuple(sorted(set(self._passed_over))),
            moved=tuple((move.old, move.new) for move in self._moves_done),
            rescued=rescued,
            has_undo=bool(self._moves_done or self.overwritten),
        )

    def _once_ignored(self) -> set[str]:
        """Returns the files that the goal lacks, and that may only have been ignored at its time.

        To find that out, it may put the goal's ignore rules in place first.
        """
        store = self._store
        rules = {one.path for one in self.plan if name_of(one.path) == ".gitignore"}
        deleting = {one.path for one in self.plan if one.status == "deleted"} - self._making_room
        by_goals_rules: set[str] = set()
        # What was ignored at the start, or as an attempt began, is known and is in no checkpoint.
        is_known = self._ledger.is_complete and (self.is_to_start or self._is_exact)
        if rules and deleting and not is_known:
            first = rules | self._making_room
            self._apply([one for one in self.plan if one.path in first])
            memo = take.memo_of(store)
            listed = paths_in(project_files.list_files(store, memo.nested, memo.crowded))
            by_goals_rules = deleting - set(listed) - rules
        if self._ledger.is_complete:
            persons = {path for path in deleting if self._ledger.holder_of(path)}
        else:
            persons = set(take.were_ignored(store, deleting))
        self._passed_over += persons - by_goals_rules
        return by_goals_rules | persons

    def _apply(self, plan: Collection[Difference]) -> None:
        places = [one.path for one in plan]
        places += [path.removesuffix("/") for move in self.moves for path in (move.old, move.new)]
        with _writable_folders(self._store.root, places):
            rescue.announce(self._store, self.moves)
            # Deletions come first, so that a file can take a folder's place, or another case.
            self._delete(plan)
            self._move_ignored()
            self._write(plan)

    def _delete(self, plan: Collection[Difference]) -> None:
        root = self._store.root
        deleting = [one.path for one in plan if one.new_kind == NO_FILE]
        present = files_in_the_way(self._store, deleting)
        for path in deleting:
            if path in present[path]:
                project_files.remove_file(root / path)
                _remove_empty_folders(root, path)
        _respell_folders(root, deleting, [one.path for one in plan if one.status == "added"])

    def _write(self, plan: Collection[Difference]) -> None:
        store = self._store
        unmoved = self._unmoved()
        modes = store.modes(self._point)
        to_write = []
        for one in plan:
            if one.new_kind == NO_FILE:
                continue
            place = store.root / one.path
            if not one.new_kind:  # only its mode differs
                is_executable = bool(place.stat().st_mode & stat.S_IXUSR)
                place.chmod(modes.get(one.path, self._point.usual(is_executable=is_executable)))
            elif unmoved.isdisjoint(way_to(one.path)) and _clear_way(place):
                to_write.append(one)
            else:
                self._passed_over.append(one.path)
        with project_files.noting_drafts(store, (one.path for one in to_write)):
            write_out(store, self._point, to_write, store.root)

    def _move_ignored(self) -> None:
        """Moves each ignored file as it is now, and only to a place where nothing is."""
        for move in self.moves:
            if move in self._moves_done:
                continue
            old = move.old.removesuffix("/")
            new = move.new.removesuffix("/")
            if not self._is_there(old):
                if self._is_there(new):  # it has gone along with its folder
                    self._moves_done.append(move)
            elif self._can_move(old, new):
                self._move(old, new)
                self._moves_done.append(move)

    def _can_move(self, old: str, new: str) -> bool:
        root = self._store.root
        is_change_of_case = fold(old) == fold(new) and not self._is_there(new)
        is_free = is_change_of_case or not os.path.lexists(root / new)
        return is_free and rescue.has_room(Files(root), new)

    def _move(self, old: str, new: str) -> None:
        root = self._store.root
        makes_folder = not (root / new).parent.exists()
        with _making_folders(self._store, self._point, [new], root):
            while_refused((root / old).rename, root / new)
        if makes_folder and parent_of(old):  # a folder of keys stays private
            shutil.copymode((root / old).parent, (root / new).parent)
        _remove_empty_folders(root, old)

    def _unmoved(self) -> set[str]:
        """Returns the ignored files that were to move, and could not."""
        waiting = (move.old for move in self.moves if move not in self._moves_done)
        return {path for path in waiting if self._is_there(path)}

    def _is_there(self, path: str) -> bool:
        root = self._store.root
        path = path.removesuffix("/")
        return bool(Files(root).status(path)) and Spelling(root).is_exact(path)

    def _write_copies(self) -> tuple[str, ...]:
        """Writes the saved ignored files, but not where this restore has just put something."""
        files = Files(self._store.root)
        saved = {copy.path for copy in self.overwritten}
        copies = [
            copy
            for copy in self._copies
            if rescue.has_room(files, copy.path)
            if copy.path in saved or not files.status(copy.path)
        ]
        with _writable_folders(self._store.root, (copy.path for copy in copies)):
            rescue.write(self._store, copies)
        return tuple(sorted(copy.path for copy in copies))


def _refuse_unknown(store: Store, name: str, paths: Sequence[str]) -> None:
    point = store.point(name)
    for path in paths:
        held = store.git("--literal-pathspecs", "ls-tree", point.tree, "--", path)
        if not (held or os.path.lexists(store.root / path)):
            raise AutoloopError(f"{one_line(path, 200)} is neither in that checkpoint nor here.")


def _folders_of(paths: Iterable[str]) -> list[str]:
    """Returns every folder above these files, each ahead of the folders in it."""
    return sorted({folder for path in paths for folder in way_to(parent_of(path))})


@contextmanager
def _making_folders(store: Store, point: Point, paths: Iterable[str], root: Path) -> Iterator[None]:
    """Makes the folders that these files lack. Their modes come last, as one may be read-only."""
    modes = store.modes(point)
    made = []
    for folder in _folders_of(paths):
        if not (root / folder).is_dir():
            mode = modes.get(f"{folder}/", point.usual(is_executable=True))
            (root / folder).mkdir(mode | stat.S_IRWXU)
            made.append((root / folder, mode))
    yield
    for path, mode in reversed(made):
        path.chmod(mode)


@contextmanager
def _writable_folders(root: Path, paths: Iterable[str]) -> Iterator[None]:
    """Makes the read-only folders above these files writable for a while."""
    folders = [root / folder for folder in _folders_of(paths)]
    modes = {folder: folder.lstat().st_mode for folder in folders if folder.is_dir()}
    read_only = {folder: mode for folder, mode in modes.items() if not mode & stat.S_IWUSR}
    try:
        for folder, mode in read_only.items():
            folder.chmod(mode | stat.S_IWUSR)
        yield
    finally:
        for folder, mode in read_only.items():
            with suppress(FileNotFoundError):
                folder.chmod(mode)


def _remove_empty_folders(root: Path, path: str) -> None:
    with suppress(OSError):  # up to the first folder that still has something in it
        for folder in way_to(parent_of(path)):
            (root / folder).rmdir()


def _respell_folders(root: Path, deleted: Iterable[str], added: Iterable[str]) -> None:
    """Where case does not count, renames a folder that ignored files have kept from going."""
    emptied = {fold(folder) for folder in _folders_of(deleted)}
    for folder in _folders_of(added):
        if fold(folder) in emptied:
            real = Spelling(root).on_disk(folder)
            if name_of(real) != name_of(folder):
                while_refused((root / real).rename, root / folder)


def _clear_way(path: Path) -> bool:
    """Removes empty folders at a file's place. False if one has something that none holds."""
    if path.is_symlink() or not path.is_dir():
        return True
    with suppress(OSError):
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()
    return not path.exists()
