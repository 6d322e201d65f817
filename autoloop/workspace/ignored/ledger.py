"""The record of the person's ignored files: where each is now, and what it was like when noted."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored import scan

_FILE = "ignored-files"
_WITNESSES = 3


class Presence(StrEnum):
    HERE = "here"
    # It has gone since it was last noted, and may yet turn up under another name.
    MISSING = "missing"
    # It had gone before the present attempt, so a new file in its place is not it.
    GONE = "gone"


@dataclass
class Entry:
    """One file, or one folder that is not opened."""

    # It keeps its number and its origin, the path where it was first seen, wherever it goes.
    number: int
    origin: str
    presence: str = Presence.HERE
    inode: int = 0
    folder_inode: int = 0
    size: int = 0
    mtime: int = 0
    mode: int = 0
    # The names of its saved copies: as it was last noted, the newest there is, and the first.
    content: str = ""
    newest_copy: str = ""
    first_copy: str = ""
    # Of `content`. They spare reading it for each new file that might have been made from it.
    marks: list[int] = field(default_factory=list)
    was_at_start: bool = False
    # For a copy that was made under a name which git does not ignore: the original's path.
    copy_of: str = ""
    # Where a restore is about to move it.
    bound_for: str = ""
    # Of a folder: the names in it, unless they are too many, and the times of a few of them.
    children: list[str] | None = None
    witnesses: dict[str, int] = field(default_factory=dict)

    def is_as_noted(self, status: os.stat_result) -> bool:
        return self.size == status.st_size and self.mtime == status.st_mtime_ns

    def has_child(self, name: str) -> bool:
        return self.children is None or name in self.children


class Ledger:
    """Entries by their present paths. A folder's path ends in a slash."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored = store.read(_FILE, {})
        self.exists = bool(self._stored)
        entries = self._stored.get("entries", {})
        self.entries = {path: Entry(**fields) for path, fields in entries.items()}
        # False in a store that has checkpoints from before it had a ledger.
        self.is_complete: bool = self._stored.get("is_complete", False)
        self._count: int = self._stored.get("count", 0)
        self._saved_bytes: int = self._stored.get("saved_bytes", 0)

    def write(self) -> None:
        stored = {
            "entries": {path: dict(vars(entry)) for path, entry in self.entries.items()},
            "is_complete": self.is_complete,
            "count": self._count,
            "saved_bytes": self._saved_bytes,
        }
        if stored != self._stored:
            self._store.write(_FILE, json.dumps(stored).encode())
            self._stored = stored

    def add(self, path: str) -> Entry:
        self._count += 1
        self.entries[path] = Entry(self._count, path)
        return self.entries[path]

    def holder_of(self, path: str) -> str | None:
        """The entry that this file is, or that it was in when that was noted."""
        entry = self.entries.get(path)
        if entry and entry.presence != Presence.GONE:
            return path
        for folder in folders_above(path):
            entry = self.entries.get(folder)
            name, slash, _ = path.removeprefix(folder).partition("/")
            if entry and entry.presence != Presence.GONE and entry.has_child(name + slash):
                return folder
        return None

    def moved(self) -> dict[str, list[str]]:
        """For a checkpoint: the origin and the present path of each that has moved, by number."""
        return {
            str(entry.number): [entry.origin, path]
            for path, entry in self.entries.items()
            if entry.origin != path
        }

    def note(self, found: scan.Found, *, is_start: bool) -> None:
        """Takes in what git ignores now. Entries that it has ceased to ignore stay."""
        files = Files(self._store.root)
        parents = {
            path.removesuffix("/").rpartition("/")[0] for path in (*found.files, *found.folders)
        }
        opened = {up for parent in parents for up in (f"{parent}/", *folders_above(parent))}
        for path, entry in list(self.entries.items()):
            if path in opened:
                del self.entries[path]
            elif entry.presence == Presence.MISSING:
                entry.presence = Presence.GONE
        for path in (*found.files, *found.folders):
            status = status_of(files, path)
            if status:
                entry = self.entries.get(path) or self.add(path)
                entry.presence = Presence.HERE
                entry.was_at_start |= is_start
                if path.endswith("/"):
                    self._describe_folder(files, path, entry, status)
        self._save_changed_files(files)

    def _describe_folder(
        self, files: Files, path: str, entry: Entry, status: os.stat_result
    ) -> None:
        if not entry.is_as_noted(status):
            entry.children = scan.children_of(self._store.root, path, scan.MOST_NAMES)
        _describe(entry, status)
        entry.witnesses = {}
        for name in (entry.children or ())[:_WITNESSES]:
            child = status_of(files, path + name)
            if child:
                entry.witnesses[name] = child.st_mtime_ns

    def _save_changed_files(self, files: Files) -> None:
        changed = []
        for path, entry in self.entries.items():
            is_file = entry.presence == Presence.HERE and not path.endswith("/")
            status = status_of(files, path) if is_file else None
            if status:
                if not entry.is_as_noted(status):
                    entry.content = ""
                    if status.st_size <= MOST_COPY_BYTES and not scan.is_generated(path):
                        changed.append(path)
                _describe(entry, status)
                entry.folder_inode = folder_inode(files, path)
        # A thousand small files deep in some tool's output must not crowd out a local database.
        changed.sort(key=lambda path: (path.count("/"), self.entries[path].size))
        room = min(MOST_BYTES_AT_ONCE, MOST_LOOP_BYTES - self._saved_bytes)
        for path in changed[:MOST_FILES_AT_ONCE]:
            entry = self.entries[path]
            if entry.size <= room:
                with suppress(FileNotFoundError, PermissionError):
                    self._save(path, entry)
                    room -= entry.size

    def _save(self, path: str, entry: Entry) -> None:
        data = content_of(self._store.root / path)
        entry.content = save_copy(self._store, data)
        entry.marks = marks_of(data)
        if entry.content != entry.newest_copy:
            self._saved_bytes += entry.size
        entry.newest_copy = entry.content
        entry.first_copy = entry.first_copy or entry.content


def _describe(entry: Entry, status: os.stat_result) -> None:
    entry.inode = status.st_ino
    entry.size = status.st_size
    entry.mtime = status.st_mtime_ns
    entry.mode = status.st_mode


def status_of(files: Files, path: str) -> os.stat_result | None:
    """None unless a folder is there for a path with a last slash, or else a file or a link."""
    status = files.status(path.removesuffix("/"))
    kinds = (stat.S_IFDIR,) if path.endswith("/") else (stat.S_IFREG, stat.S_IFLNK)
    return status if status and stat.S_IFMT(status.st_mode) in kinds else None


def folder_inode(files: Files, path: str) -> int:
    status = files.status(path.rpartition("/")[0])
    return status.st_ino if status else 0


def folders_above(path: str) -> Iterator[str]:
    """Each with its last slash, the nearest first, and without the root."""
    end = path.rfind("/", 0, -1)
    while end > 0:
        yield path[: end + 1]
        end = path.rfind("/", 0, end)


MOST_COPY_BYTES = 10 * 1024**2
# For all that is saved at one time, and for the whole loop.
MOST_BYTES_AT_ONCE = 50 * 1024**2
MOST_LOOP_BYTES = 200 * 1024**2
MOST_FILES_AT_ONCE = 1000
_COPIES_FOLDER = "ignored-copies"


def content_of(path: Path) -> bytes:
    """A file's bytes, or a link's target."""
    return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()


def name_of(data: bytes) -> str:
    """The name that git gives this content, by which a checkpoint can be searched for it."""
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def line_set(data: bytes) -> set[bytes]:
    """Also the runs between zero bytes, which serve as lines in a database."""
    return {line.strip() for line in data.replace(b"\0", b"\n").split(b"\n")} - {b""}


def mark_of(line: bytes) -> int:
    return zlib.crc32(line)


def marks_of(data: bytes) -> list[int]:
    """Of the first line and the last. A file that lacks either does not have all the lines."""
    text = data.replace(b"\0", b"\n").strip()
    ends = (text.partition(b"\n")[0], text.rpartition(b"\n")[2])
    return [mark_of(line.strip()) for line in ends]


def save_copy(store: Store, data: bytes) -> str:
    name = name_of(data)
    if not (store.folder / _COPIES_FOLDER / name).exists():
        (store.folder / _COPIES_FOLDER).mkdir(exist_ok=True)
        store.write(f"{_COPIES_FOLDER}/{name}", data)
    return name


def read_copy(store: Store, name: str) -> bytes:
    return (store.folder / _COPIES_FOLDER / name).read_bytes()
