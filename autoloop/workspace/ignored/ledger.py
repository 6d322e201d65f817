"""The record of the person's ignored files: where each is now, and what it was like when noted.

It also saves copies of the small ones. Those are in no checkpoint's tree, so no diff can show them.
"""

from __future__ import annotations

import hashlib
import os
import stat
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import field
from enum import StrEnum
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored import scan
from autoloop.workspace.paths import folders_above, parent_of

# The limits on copies: for one file, for all that is saved at one time, and for the whole loop.
MOST_COPY_BYTES = 10 * 1024**2
MOST_BYTES_AT_ONCE = 50 * 1024**2
MOST_FILES_AT_ONCE = 1000
MOST_LOOP_BYTES = 200 * 1024**2
_MOST_WITNESSES = 3
# These are in the store.
_LEDGER_FILE = "ignored-files"
_COPIES_FOLDER = "ignored-copies"


class Presence(StrEnum):
    HERE = "here"
    # It has gone since it was last noted, and may yet turn up under another name.
    MISSING = "missing"
    # It had gone before the present attempt, so a new file in its place is not it.
    GONE = "gone"


@dataclass
class Entry:
    """One file, or one folder that is not opened. It is stored under these fields' names."""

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
    # Checksums of the first and the last line of `content`. A new file that lacks either line is no
    # copy of it, which spares reading it.
    marks: list[int] = field(default_factory=list)
    was_at_start: bool = False
    # If it is a copy, made under a name that git does not ignore, this is the original's path.
    copy_of: str = ""
    # Where a restore is about to move it.
    bound_for: str = ""
    # The names in a folder, unless they are too many.
    children: list[str] | None = None
    # The times of a few of those, by which the folder is known again.
    witnesses: dict[str, int] = field(default_factory=dict)

    def is_as_noted(self, status: os.stat_result) -> bool:
        return self.size == status.st_size and self.mtime == status.st_mtime_ns

    def has_child(self, name: str) -> bool:
        return self.children is None or name in self.children

    def note_status(self, status: os.stat_result) -> None:
        self.inode = status.st_ino
        self.size = status.st_size
        self.mtime = status.st_mtime_ns
        self.mode = status.st_mode


class Ledger:
    """The entries of one store, by their present paths. A folder's path ends in a slash."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored = store.read(_LEDGER_FILE, {})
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
            self._store.write_json(_LEDGER_FILE, stored)
            self._stored = stored

    def add(self, path: str) -> Entry:
        self._count += 1
        self.entries[path] = Entry(self._count, path)
        return self.entries[path]

    def holder_of(self, path: str) -> str | None:
        """Returns the path of this file's entry, or of the folder's in which it was noted.

        None means that the file is not one of the person's ignored ones.
        """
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
        """Returns the origin and the present path of each entry that has moved, by its number."""
        return {
            str(entry.number): [entry.origin, path]
            for path, entry in self.entries.items()
            if entry.origin != path
        }

    def note(self, found: scan.Found, *, is_start: bool) -> None:
        """Takes in what git ignores now. Entries that it has ceased to ignore stay."""
        files = Files(self._store.root)
        paths = [*found.files, *found.folders]
        # A folder that has now been opened gives way to the entries of what is in it.
        opened = {folder for path in paths for folder in folders_above(path)}
        for path, entry in list(self.entries.items()):
            if path in opened:
                del self.entries[path]
            elif entry.presence == Presence.MISSING:
                entry.presence = Presence.GONE
        for path in paths:
            status = status_of(files, path)
            if status:
                entry = self.entries.get(path) or self.add(path)
                entry.presence = Presence.HERE
                entry.was_at_start = entry.was_at_start or is_start
                if path.endswith("/"):
                    self._note_folder(files, path, entry, status)
        self._save_copies(self._note_files(files))

    def adopt(self, paths: Iterable[str], keeping_first_copy: Collection[str]) -> None:
        """Takes in files that the person has written, as if they had been so at the start."""
        files = Files(self._store.root)
        adopted = []
        for path in paths:
            status = status_of(files, path)
            if status and self.holder_of(path) in (None, path):
                entry = self.entries.get(path) or self.add(path)
                entry.presence = Presence.HERE
                entry.was_at_start = True
                entry.content = ""
                entry.note_status(status)
                entry.folder_inode = folder_inode(files, path)
                adopted.append(path)
        self._save_copies([path for path in adopted if self.entries[path].size <= MOST_COPY_BYTES])
        for path in adopted:
            entry = self.entries[path]
            if entry.content and entry.origin not in keeping_first_copy:
                entry.first_copy = entry.content

    def _note_folder(self, files: Files, path: str, entry: Entry, status: os.stat_result) -> None:
        if not entry.is_as_noted(status):
            entry.children = scan.children_of(self._store.root, path, scan.MOST_NAMES)
        entry.note_status(status)
        entry.witnesses = {}
        for name in (entry.children or ())[:_MOST_WITNESSES]:
            child = status_of(files, path + name)
            if child:
                entry.witnesses[name] = child.st_mtime_ns

    def _note_files(self, files: Files) -> list[str]:
        """Notes each file as it is now, and returns the changed ones that are worth saving."""
        to_save = []
        for path, entry in self.entries.items():
            is_file = entry.presence == Presence.HERE and not path.endswith("/")
            status = status_of(files, path) if is_file else None
            if not status:
                continue
            if not entry.is_as_noted(status):
                entry.content = ""
                if status.st_size <= MOST_COPY_BYTES and not scan.is_generated(path):
                    to_save.append(path)
            entry.note_status(status)
            entry.folder_inode = folder_inode(files, path)
        return to_save

    def _save_copies(self, paths: list[str]) -> None:
        # A thousand small files deep in some tool's output must not crowd out a local database.
        ordered = sorted(paths, key=lambda path: (path.count("/"), self.entries[path].size))
        room = min(MOST_BYTES_AT_ONCE, MOST_LOOP_BYTES - self._saved_bytes)
        for path in ordered[:MOST_FILES_AT_ONCE]:
            entry = self.entries[path]
            if entry.size <= room:
                with suppress(FileNotFoundError, PermissionError):
                    self._save(path, entry)
                    room -= entry.size

    def _save(self, path: str, entry: Entry) -> None:
        data = content_of(self._store.root / path)
        entry.content = save_copy(self._store, data)
        entry.marks = _marks_of(data)
        if entry.content != entry.newest_copy:
            self._saved_bytes += entry.size
        entry.newest_copy = entry.content
        entry.first_copy = entry.first_copy or entry.content


def status_of(files: Files, path: str) -> os.stat_result | None:
    """Looks for a folder if the path has a last slash, and else for a file or a link."""
    status = files.status(path.removesuffix("/"))
    kinds = (stat.S_IFDIR,) if path.endswith("/") else (stat.S_IFREG, stat.S_IFLNK)
    return status if status and stat.S_IFMT(status.st_mode) in kinds else None


def folder_inode(files: Files, path: str) -> int:
    status = files.status(parent_of(path))
    return status.st_ino if status else 0


def save_copy(store: Store, data: bytes) -> str:
    """Saves the content of an ignored file, and returns the name of that copy."""
    name = content_name(data)
    if not (store.folder / _COPIES_FOLDER / name).exists():
        (store.folder / _COPIES_FOLDER).mkdir(exist_ok=True)
        store.write(f"{_COPIES_FOLDER}/{name}", data)
    return name


def read_copy(store: Store, name: str) -> bytes:
    return (store.folder / _COPIES_FOLDER / name).read_bytes()


def content_of(path: Path) -> bytes:
    """Returns a file's bytes, or a link's target."""
    return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()


def content_name(data: bytes) -> str:
    """Returns the name that git gives this content, by which a checkpoint can be searched."""
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def distinct_lines(data: bytes) -> set[bytes]:
    """Returns a file's lines. In a database, the runs between zero bytes serve as lines."""
    return {line.strip() for line in data.replace(b"\0", b"\n").split(b"\n")} - {b""}


def mark_of(line: bytes) -> int:
    return zlib.crc32(line)


def _marks_of(data: bytes) -> list[int]:
    text = data.replace(b"\0", b"\n").strip()
    first_line = text.partition(b"\n")[0]
    last_line = text.rpartition(b"\n")[2]
    return [mark_of(first_line.strip()), mark_of(last_line.strip())]
