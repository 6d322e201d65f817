"""A restore's part in ignored files: they move with their folders, and lost ones come back."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from autoloop.workspace.checkpoints import project_files as limits
from autoloop.workspace.checkpoints import project_files as writing
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.ignored import ledger as copies
from autoloop.workspace.ignored import scan
from autoloop.workspace.ignored.ledger import Entry, Ledger, Presence, folders_above, status_of

# SQLite makes and deletes these by itself. An old one beside a newer database would corrupt it.
_COMPANION = re.compile(r"-(wal|shm|journal)$")


@dataclass(frozen=True)
class Move:
    # The number of the ledger's entry.
    number: str
    origin: str
    old: str
    new: str


@dataclass(frozen=True)
class Copy:
    """A saved file that is to be written."""

    path: str
    name: str
    mode: int


def moves_between(old: Point, new: Point) -> list[Move]:
    """Folders come before what is in them."""
    found = []
    for number, (origin, _) in (old.moved | new.moved).items():
        was_at = old.moved.get(number, [origin])[-1]
        is_at = new.moved.get(number, [origin])[-1]
        if was_at != is_at:
            found.append(Move(number, origin, was_at, is_at))
    return sorted(found, key=lambda move: move.old)


def announce(store: Store, moves: Collection[Move]) -> None:
    """Tells the next checkpoint where to look, which holds also if the restore is killed."""
    ledger = Ledger(store)
    for move in moves:
        if move.old in ledger.entries:
            ledger.entries[move.old].bound_for = move.new
    ledger.write()


def lost(store: Store, ledger: Ledger) -> list[Entry]:
    """Those of the start that a checkpoint has missed, and that have not come back."""
    absent = [
        entry
        for path, entry in ledger.entries.items()
        if entry.was_at_start and entry.presence != Presence.HERE
        if not (scan.is_generated(path) or scan.TOOLS_MARKS.intersection(entry.children or ()))
        if not any(os.path.lexists(store.root / place) for place in (path, entry.origin))
    ]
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
    status = (store.root / path).lstat()
    if entry.content == entry.first_copy and entry.is_as_noted(status):
        return False
    if status.st_size > limits.MOST_FILE_BYTES:  # no restore would write over it
        return False
    try:
        first = copies.read_copy(store, entry.first_copy)
        now = copies.content_of(store.root / path)
    except OSError:
        return False
    return not copies.line_set(first) <= copies.line_set(now)


def wanted(store: Store, goal: Point, paths: Collection[str], *, is_start: bool) -> list[Copy]:
    """The lost files, within `paths` if there are any, and each file that `paths` names itself."""
    ledger = Ledger(store)
    lost_numbers = {entry.number for entry in lost(store, ledger)}
    found = []
    for entry in ledger.entries.values():
        place = goal.moved.get(str(entry.number), [entry.origin])[-1]
        is_named = place in paths or _COMPANION.sub("", place) in paths
        is_within = not paths or any(up[:-1] in paths for up in folders_above(place))
        name = entry.first_copy if is_start else entry.newest_copy
        if name and (is_named or (is_within and entry.number in lost_numbers)):
            found.append(Copy(place, name, entry.mode))
    return found


def save_present(store: Store, wanted: Iterable[Copy]) -> tuple[list[Copy], list[Copy], list[str]]:
    """Returns what is to be written, what that will overwrite, and the paths to leave alone."""
    files = Files(store.root)
    to_write = []
    overwritten = []
    passed_over = []
    for copy in wanted:
        status = status_of(files, copy.path)
        if status and status.st_size <= limits.MOST_FILE_BYTES:
            name = copies.save_copy(store, copies.content_of(store.root / copy.path))
            if name != copy.name:
                overwritten.append(Copy(copy.path, name, status.st_mode))
                to_write.append(copy)
        elif files.status(copy.path) or not has_room(files, copy.path):
            passed_over.append(copy.path)
        else:
            to_write.append(copy)
    return to_write, overwritten, passed_over


def has_room(files: Files, path: str) -> bool:
    """False if a file or a link stands where one of the path's folders has to be."""
    above = (files.status(folder[:-1]) for folder in folders_above(path))
    return all(stat.S_ISDIR(status.st_mode) for status in above if status)


def write(store: Store, to_write: Collection[Copy]) -> None:
    with writing.noting_drafts(store, (copy.path for copy in to_write)):
        for copy in to_write:
            path = store.root / copy.path
            path.parent.mkdir(parents=True, exist_ok=True)
            writing.write_whole(path, copies.read_copy(store, copy.name), copy.mode)


def with_moves(point: Point, moves: Iterable[Move]) -> dict[str, list[str]]:
    """What `point.moved` is after these."""
    moved = point.moved | {move.number: [move.origin, move.new] for move in moves}
    return {number: places for number, places in moved.items() if places[0] != places[1]}
