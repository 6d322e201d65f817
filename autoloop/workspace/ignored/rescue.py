"""A restore's part in ignored files: they move with their folders, and lost ones come back."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable
from dataclasses import field

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.workspace.checkpoints import project_files
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.ignored import scan
from autoloop.workspace.ignored.ledger import (
    Entry,
    Ledger,
    Presence,
    content_of,
    distinct_lines,
    read_copy,
    save_copy,
    status_of,
)
from autoloop.workspace.paths import parent_of, way_to

# SQLite makes and deletes these by itself. An old one beside a newer database would corrupt it.
_COMPANION = lazy_regex(r"-(wal|shm|journal)$")


@dataclass(frozen=True)
class Move:
    """An ignored file or folder that goes from the path `old` to the path `new`."""

    # These two are those of its entry in the ledger.
    number: str
    origin: str
    old: str
    new: str


@dataclass(frozen=True)
class SavedCopy:
    """A saved copy, with the path and the mode that it is to be written with."""

    path: str
    name: str
    mode: int


@dataclass
class Prepared:
    to_write: list[SavedCopy] = field(default_factory=list)
    # What those will overwrite, which is saved by now.
    overwritten: list[SavedCopy] = field(default_factory=list)
    # The paths at which something stands that can't be saved.
    passed_over: list[str] = field(default_factory=list)


def moves_between(old: Point, new: Point) -> list[Move]:
    """Returns what has moved from one checkpoint to another. Folders come before their files."""
    moves = []
    for number, (origin, _) in (old.moved | new.moved).items():
        move = Move(number, origin, old.place_of(number, origin), new.place_of(number, origin))
        if move.old != move.new:
            moves.append(move)
    return sorted(moves, key=lambda move: move.old)


def with_moves(point: Point, moves: Iterable[Move]) -> dict[str, list[str]]:
    """Returns what `point.moved` is after these moves."""
    moved = point.moved | {move.number: [move.origin, move.new] for move in moves}
    return {number: [origin, place] for number, (origin, place) in moved.items() if origin != place}


def announce(store: Store, moves: Collection[Move]) -> None:
    """Tells the next checkpoint where to look, which holds also if the restore is killed."""
    ledger = Ledger(store)
    for move in moves:
        if move.old in ledger.entries:
            ledger.entries[move.old].bound_for = move.new
    ledger.write()


def lost(store: Store, ledger: Ledger) -> list[Entry]:
    """Returns the entries of the start that have been deleted, but for installed or built ones."""
    absent = []
    for path, entry in ledger.entries.items():
        if not entry.was_at_start or entry.presence == Presence.HERE:
            continue
        if scan.is_generated(path) or scan.TOOLS_MARKS.intersection(entry.children or ()):
            continue
        if not any(os.path.lexists(store.root / place) for place in (path, entry.origin)):
            absent.append(entry)
    # A database's companion is lost only together with that database.
    origins = {entry.origin for entry in absent}
    return [entry for entry in absent if _COMPANION.sub("", entry.origin) in origins]


def overwritten(store: Store, ledger: Ledger) -> list[Entry]:
    """Returns the saved files of the start that have lost lines, and that `lost` does not name.

    It asks only whether the lines are there. So it holds for a new file in the place of a deleted
    one, and for a file that was wrongly taken for one that had moved.
    """
    files = Files(store.root)
    found = []
    for path, entry in ledger.entries.items():
        if not (entry.was_at_start and entry.first_copy) or _COMPANION.search(entry.origin):
            continue
        places = [place for place in {path, entry.origin} if status_of(files, place)]
        if places and all(_has_lost_lines(store, entry, place) for place in places):
            found.append(entry)
    return found


def _has_lost_lines(store: Store, entry: Entry, path: str) -> bool:
    """Whether the file at this path lacks a line of the entry's first copy."""
    try:
        status = (store.root / path).lstat()
        if entry.content == entry.first_copy and entry.is_as_noted(status):
            return False
        if status.st_size > project_files.MOST_FILE_BYTES:  # no restore would write over it
            return False
        first = read_copy(store, entry.first_copy)
        now = content_of(store.root / path)
    except OSError:
        return False
    return not distinct_lines(first) <= distinct_lines(now)


def wanted(store: Store, goal: Point, paths: Collection[str], *, is_start: bool) -> list[SavedCopy]:
    """Returns the copies that a restore is to write.

    They are the lost files, within `paths` if there are any, and each file that `paths` names.
    """
    ledger = Ledger(store)
    lost_numbers = {entry.number for entry in lost(store, ledger)}
    copies = []
    for entry in ledger.entries.values():
        place = goal.place_of(str(entry.number), entry.origin)
        is_named = place in paths or _COMPANION.sub("", place) in paths
        is_within = not paths or any(folder in paths for folder in way_to(parent_of(place)))
        name = entry.first_copy if is_start else entry.newest_copy
        if name and (is_named or (is_within and entry.number in lost_numbers)):
            copies.append(SavedCopy(place, name, entry.mode))
    return copies


def prepare(store: Store, copies: Iterable[SavedCopy]) -> Prepared:
    """Finds out which of the copies can be written, and saves what they will overwrite."""
    files = Files(store.root)
    prepared = Prepared()
    for copy in copies:
        status = status_of(files, copy.path)
        if status and status.st_size <= project_files.MOST_FILE_BYTES:
            present = save_copy(store, content_of(store.root / copy.path))
            if present != copy.name:
                prepared.overwritten.append(SavedCopy(copy.path, present, status.st_mode))
                prepared.to_write.append(copy)
        elif files.status(copy.path) or not has_room(files, copy.path):
            prepared.passed_over.append(copy.path)
        else:
            prepared.to_write.append(copy)
    return prepared


def has_room(files: Files, path: str) -> bool:
    """False if a file or a link stands where one of the path's folders has to be."""
    above = (files.status(folder) for folder in way_to(parent_of(path)))
    return all(stat.S_ISDIR(status.st_mode) for status in above if status)


def write(store: Store, copies: Collection[SavedCopy]) -> None:
    with project_files.noting_drafts(store, (copy.path for copy in copies)):
        for copy in copies:
            path = store.root / copy.path
            path.parent.mkdir(parents=True, exist_ok=True)
            project_files.write_whole(path, read_copy(store, copy.name), copy.mode)
