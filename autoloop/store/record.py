"""The private record: what must not come from the work tree. Its transactions are the lock."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.store.entry import Entry, Seat
from autoloop.store.process import Process

SCHEMA_VERSION = 1
_SCHEMA = """
CREATE TABLE loops (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, ended INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX loops_by_project ON loops (root, ended);
CREATE TABLE versions (
    loop INTEGER NOT NULL, revision INTEGER NOT NULL, by_hand INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (loop, revision, by_hand));
CREATE TABLE turns (
    loop INTEGER NOT NULL, turn TEXT NOT NULL, at REAL NOT NULL, decision TEXT NOT NULL,
    PRIMARY KEY (loop, turn));
CREATE TABLE notices (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, session TEXT NOT NULL, loop INTEGER,
    at REAL NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE errands (
    id INTEGER PRIMARY KEY, loop INTEGER NOT NULL, notice INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE listeners (
    pid INTEGER PRIMARY KEY, started REAL NOT NULL, seat TEXT NOT NULL)
"""
# Old versions of the state file are kept for merging a save from a stale editor buffer.
_KEPT_CHARACTERS = 20_000_000
_KEPT_REVISIONS = 20

ErrandKind = Literal["toast", "line", "interrupt"]


@dataclass(frozen=True)
class Errand:
    """Something that a loop's host has yet to do. Any process may leave one."""

    id: int
    loop: int
    session: str
    kind: ErrandKind
    notice: Notice


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "autoloop")


class Record:
    def __init__(self, folder: Path | None = None) -> None:
        folder = folder or state_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / "record.sqlite3"
        if not path.exists():  # closing any descriptor of an open database would drop its locks
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
        # Emptying the journal costs far less than making and deleting it for each write.
        self._db.execute("PRAGMA journal_mode = TRUNCATE")
        with self.transaction():
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise AutoloopError(f"{path} is from a newer autoloop. Upgrade this one.")
            if not version:
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def live(self, root: Path) -> list[Entry]:
        """The project's loops that have not ended, oldest first."""
        query = "SELECT entry FROM loops WHERE root = ? AND ended = 0 ORDER BY id"
        return [_entry(text) for (text,) in self._db.execute(query, (str(root),))]

    def last_ended(self, root: Path, session: str | None = None) -> Entry | None:
        query = "SELECT entry FROM loops WHERE root = ? AND ended = 1 ORDER BY id DESC"
        entries = (_entry(text) for (text,) in self._db.execute(query, (str(root),)))
        return next((entry for entry in entries if session in (None, entry.loop.session)), None)

    def entry(self, loop: int) -> Entry:
        (text,) = self._db.execute("SELECT entry FROM loops WHERE id = ?", (loop,)).fetchone()
        return _entry(text)

    def next_id(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM loops").fetchone()[0])

    def save(self, entry: Entry) -> None:
        row = (entry.id, entry.root, entry.ended, json.dumps(entry, default=vars))
        self._db.execute("REPLACE INTO loops VALUES (?, ?, ?, ?)", row)
        if entry.ended:
            self._db.execute("DELETE FROM versions WHERE loop = ?", (entry.id,))

    def keep_version(self, loop: int, revision: int, text: str, *, by_hand: bool) -> None:
        row = (loop, revision, by_hand, text)
        self._db.execute("REPLACE INTO versions VALUES (?, ?, ?, ?)", row)
        oldest = revision - max(_KEPT_REVISIONS, _KEPT_CHARACTERS // len(text))
        self._db.execute("DELETE FROM versions WHERE loop = ? AND revision < ?", (loop, oldest))

    def version(self, loop: int, revision: int, *, by_hand: bool) -> str | None:
        query = "SELECT text FROM versions WHERE loop = ? AND revision = ? AND by_hand = ?"
        row = self._db.execute(query, (loop, revision, by_hand)).fetchone()
        return row[0] if row else None

    def is_decided(self, loop: int, turn: str) -> bool:
        query = "SELECT 1 FROM turns WHERE loop = ? AND turn = ?"
        return self._db.execute(query, (loop, turn)).fetchone() is not None

    def add_decision(self, loop: int, turn: str, decision: str) -> None:
        row = (loop, turn, time.time(), decision)
        self._db.execute("INSERT INTO turns VALUES (?, ?, ?, ?)", row)

    def add_notice(
        self, root: str, session: str, loop: int | None, notice: Notice, *errands: ErrandKind
    ) -> None:
        row = (root, session, loop, time.time(), notice.level, notice.text)
        added = self._db.execute("INSERT INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        rows = [(loop, added.lastrowid, kind) for kind in errands]
        self._db.executemany("INSERT INTO errands VALUES (NULL, ?, ?, ?)", rows)

    def last_notice_id(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) FROM notices").fetchone()[0])

    def notices(self, session: str, after: int) -> list[tuple[int, float, Notice]]:
        """Each notice since number `after`, with its number and its time."""
        query = "SELECT id, at, text, level FROM notices WHERE id > ? AND session = ? ORDER BY id"
        rows = self._db.execute(query, (after, session))
        return [(number, at, Notice(text, Level(level))) for number, at, text, level in rows]

    def errands(self, root: Path) -> list[Errand]:
        query = """SELECT errands.id, errands.loop, session, kind, text, level
            FROM errands CROSS JOIN notices ON notices.id = notice WHERE root = ? ORDER BY 1"""
        return [
            Errand(number, loop, session, kind, Notice(text, Level(level)))
            for number, loop, session, kind, text, level in self._db.execute(query, (str(root),))
        ]

    def take_errand(self, errand: Errand) -> bool:
        """False if another process got there first."""
        return self._db.execute("DELETE FROM errands WHERE id = ?", (errand.id,)).rowcount > 0

    def drop_errands(self, loop: int) -> None:
        self._db.execute("DELETE FROM errands WHERE loop = ?", (loop,))

    def add_listener(self, process: Process, seat: Seat) -> None:
        row = (process.pid, process.started, json.dumps(seat, default=vars))
        self._db.execute("REPLACE INTO listeners VALUES (?, ?, ?)", row)

    def remove_listener(self, process: Process) -> None:
        self._db.execute("DELETE FROM listeners WHERE pid = ?", (process.pid,))

    def listeners(self) -> list[Seat]:
        """The seats that can be woken from outside right now."""
        seats = []
        for pid, started, seat in self._db.execute("SELECT * FROM listeners").fetchall():
            if Process(pid, started).is_alive():
                seats.append(_build(Seat, json.loads(seat)))
            else:
                self.remove_listener(Process(pid, started))
        return seats


def _entry(text: str) -> Entry:
    entry: Entry = _build(Entry, json.loads(text))
    return entry


_hints = cache(get_type_hints)


def _build(kind: Any, value: Any) -> Any:
    """A value of the annotated type, from its JSON form."""
    if value is None or kind in (str, int, float, bool):
        return value
    if get_origin(kind) is UnionType:
        return _build(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        member = get_args(kind)[0]
        return tuple(value if member is str else (_build(member, item) for item in value))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _build(_hints(kind)[name], item) for name, item in value.items()})
    return kind(value)
