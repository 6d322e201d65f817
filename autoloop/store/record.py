"""The private record: what must not come from the work tree. Its transactions are the lock."""

from __future__ import annotations

import copy
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.store import migration, xdg
from autoloop.store.codec import build
from autoloop.store.entry import Entry, LoopFields, Seat
from autoloop.store.masking import masked
from autoloop.store.process import Process

FILE_NAME = "record.sqlite3"
SCHEMA_VERSION = 2
_SCHEMA = """
CREATE TABLE loops (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, ended INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX loops_by_project ON loops (root, ended);
CREATE TABLE versions (
    loop INTEGER NOT NULL, revision INTEGER NOT NULL, by_hand INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (loop, revision, by_hand));
CREATE TABLE turns (
    loop INTEGER NOT NULL, turn TEXT NOT NULL, at REAL NOT NULL, account TEXT NOT NULL,
    PRIMARY KEY (loop, turn));
CREATE TABLE requests (
    loop INTEGER NOT NULL, request TEXT NOT NULL, usage TEXT, PRIMARY KEY (loop, request));
CREATE TABLE pins (loop INTEGER PRIMARY KEY, hashes TEXT NOT NULL);
CREATE TABLE session_settings (session TEXT PRIMARY KEY, at REAL NOT NULL, settings TEXT NOT NULL);
CREATE TABLE notices (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, session TEXT NOT NULL, loop INTEGER,
    at REAL NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE errands (
    id INTEGER PRIMARY KEY, loop INTEGER NOT NULL, notice INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE listeners (
    pid INTEGER PRIMARY KEY, started TEXT NOT NULL, seat TEXT NOT NULL)
"""
# Old versions of the state file are kept for merging a save from a stale editor buffer.
_KEPT_CHARACTERS = 20_000_000
_KEPT_REVISIONS = 20
KEPT_DAYS = 90
KEPT_LOOPS = 200

# A tick is a toast about the usual course of an iteration.
ErrandKind = Literal["toast", "tick", "line", "interrupt", "notify"]


@dataclass(frozen=True)
class Errand:
    """Something that a loop's host has yet to do. Any process may leave one."""

    id: int
    loop: int
    session: str
    kind: ErrandKind
    notice: Notice


def state_folder() -> Path:
    return xdg.base("STATE") / "autoloop"


def is_damaged(path: Path) -> bool:
    """A full disk, or a lock that someone holds, is no damage."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=30)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Record:
    def __init__(self, folder: Path | None = None) -> None:
        folder = (folder or state_folder()).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE_NAME
        # Where a damaged record was moved when this one was opened.
        self.set_aside: Path | None = None
        # Each live loop as it was last read or saved, by its JSON. One turn reads it many times.
        self._built: dict[str, Entry] = {}
        try:
            self._open()
        except sqlite3.DatabaseError:
            if not self.renew():
                raise

    def _open(self) -> None:
        if not self.path.exists():  # closing any descriptor of an open database drops its locks
            self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        self._db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        # Emptying the journal costs far less than making and deleting it for each write.
        self._db.execute("PRAGMA journal_mode = TRUNCATE")
        # Half as many waits for the disk, and the journal is still there before the data is.
        self._db.execute("PRAGMA synchronous = NORMAL")
        # In KiB. The default would fill 2 MB with old versions that are seldom read again.
        self._db.execute("PRAGMA cache_size = -256")
        with self.transaction():
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise AutoloopError(f"{self.path} is from a newer autoloop. Upgrade this one.")
            if not version:
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
            elif version == 1:
                migration.from_schema_1(self._db)
            if version != SCHEMA_VERSION:
                self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def renew(self) -> bool:
        """Opens the record afresh if it is damaged, deleted or replaced. True if it was."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_mine = self.path.exists() and self.path.stat().st_ino == self._inode
        if is_mine and self.path.stat().st_size and not is_damaged(self.path):
            return False
        self._db.close()
        if is_damaged(self.path):
            self.set_aside = self.path.rename(f"{self.path}.damaged-{time.time_ns()}")
        self._open()
        return True

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def live(self, root: Path | str) -> list[Entry]:
        """The project's loops that have not ended, oldest first."""
        query = "SELECT entry FROM loops WHERE root = ? AND ended = 0 ORDER BY id"
        return [self._entry(text) for (text,) in self._db.execute(query, (str(root),))]

    def all_live(self) -> list[Entry]:
        query = "SELECT entry FROM loops WHERE ended = 0 ORDER BY root, id"
        return [self._entry(text) for (text,) in self._db.execute(query)]

    def history(self, root: Path) -> list[Entry]:
        """The project's loops, ended or not, newest first."""
        query = "SELECT entry FROM loops WHERE root = ? ORDER BY id DESC"
        return [self._entry(text) for (text,) in self._db.execute(query, (str(root),))]

    def prune(self, root: Path, now: float) -> None:
        """Forgets ended loops that are too old or too many, and old loops that have no file."""
        oldest = now - KEPT_DAYS * 86400
        query = (
            "SELECT entry FROM loops WHERE root = ? AND ended ORDER BY id DESC LIMIT -1 OFFSET ?"
        )
        rows = self._db.execute(query, (str(root), KEPT_LOOPS)).fetchall()
        query = "SELECT entry FROM loops WHERE json_extract(entry, '$.touched_at') < ?"
        rows += self._db.execute(query, (oldest,)).fetchall()
        doomed = []
        for entry in (self._entry(text) for (text,) in rows):
            if entry.ended or not entry.path.exists():
                doomed.append((entry.id,))
                self.test_copy(entry).unlink(missing_ok=True)
        self._db.executemany("DELETE FROM loops WHERE id = ?", doomed)
        for table in ("versions", "turns", "requests", "pins", "notices", "errands"):
            self._db.executemany(f"DELETE FROM {table} WHERE loop = ?", doomed)
        self._db.execute("DELETE FROM notices WHERE loop IS NULL AND at < ?", (oldest,))
        self._db.execute("DELETE FROM session_settings WHERE at < ?", (oldest,))

    def last_ended(self, root: Path, session: str | None = None) -> Entry | None:
        query = """SELECT entry FROM loops WHERE root = ? AND ended = 1
            AND ifnull(json_extract(entry, '$.loop.session') = ?, 1)
            ORDER BY json_extract(entry, '$.touched_at') DESC, id DESC LIMIT 1"""
        row = self._db.execute(query, (str(root), session)).fetchone()
        return self._entry(row[0]) if row else None

    def passed_through(self, root: Path, session: str) -> Entry | None:
        """The loop that last did anything in this session, wherever it is now."""
        query = """SELECT entry FROM loops WHERE root = ? AND id = (
            SELECT loop FROM notices WHERE session = ? AND loop ORDER BY id DESC)"""
        row = self._db.execute(query, (str(root), session)).fetchone()
        return self._entry(row[0]) if row else None

    def entry(self, loop: int) -> Entry:
        (text,) = self._db.execute("SELECT entry FROM loops WHERE id = ?", (loop,)).fetchone()
        return self._entry(text)

    def has(self, loop: int) -> bool:
        return self._db.execute("SELECT 1 FROM loops WHERE id = ?", (loop,)).fetchone() is not None

    def next_id(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM loops").fetchone()[0])

    def save(self, entry: Entry) -> None:
        row = (entry.id, entry.root, entry.ended, text := json.dumps(entry, default=vars))
        self._remember(text, entry)
        self._db.execute("REPLACE INTO loops VALUES (?, ?, ?, ?)", row)
        if entry.ended and not entry.may_return:
            for table in ("versions", "requests", "pins"):
                self._db.execute(f"DELETE FROM {table} WHERE loop = ?", (entry.id,))
            with suppress(OSError):  # Windows, while it is being read; pruning gets it
                self.test_copy(entry).unlink(missing_ok=True)

    def test_copy(self, entry: Entry) -> Path:
        """Where the loop's tests are kept as they were at the start."""
        return self.path.parent / "tests" / f"{entry.token}.zip"

    def pins(self, loop: int) -> dict[str, dict[str, str]]:
        row = self._db.execute("SELECT hashes FROM pins WHERE loop = ?", (loop,)).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def save_pins(self, loop: int, hashes: dict[str, dict[str, str]]) -> None:
        self._db.execute("REPLACE INTO pins VALUES (?, ?)", (loop, json.dumps(hashes)))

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

    def add_decision(self, loop: int, turn: str, at: float, account: dict[str, Any]) -> None:
        row = (loop, turn, at, json.dumps(masked(account)))
        self._db.execute("INSERT INTO turns VALUES (?, ?, ?, ?)", row)

    def decisions(self, loop: int, latest: int = -1) -> list[tuple[float, dict[str, Any]]]:
        query = "SELECT at, account FROM turns WHERE loop = ? ORDER BY rowid DESC LIMIT ?"
        rows = self._db.execute(query, (loop, latest)).fetchall()
        return [(at, json.loads(account)) for at, account in reversed(rows)]

    def has_request(self, loop: int, request: str) -> bool:
        query = "SELECT 1 FROM requests WHERE loop = ? AND request = ?"
        return self._db.execute(query, (loop, request)).fetchone() is not None

    def add_request(self, loop: int, request: str, usage: Usage) -> Usage:
        """What it adds. A request may be reported again, and its largest figures count."""
        query = "SELECT usage FROM requests WHERE loop = ? AND request = ?"
        row = self._db.execute(query, (loop, request)).fetchone()
        # With no figures, it was counted before the record kept any.
        counted = Usage() if not row else build(Usage, json.loads(row[0])) if row[0] else usage
        if (more := usage.beyond(counted)) != Usage():
            total = json.dumps(vars(counted + more))
            self._db.execute("REPLACE INTO requests VALUES (?, ?, ?)", (loop, request, total))
        return more

    def session_settings(self, session: str) -> dict[str, Any]:
        query = "SELECT settings FROM session_settings WHERE session = ?"
        row = self._db.execute(query, (session,)).fetchone()
        return dict(build(LoopFields, json.loads(row[0]))) if row else {}

    def save_session_settings(self, session: str, settings: dict[str, Any], now: float) -> None:
        row = (session, now, json.dumps(settings, default=vars))
        self._db.execute("REPLACE INTO session_settings VALUES (?, ?, ?)", row)

    def add_notice(
        self, root: str, session: str, loop: int | None, notice: Notice, *errands: ErrandKind
    ) -> None:
        row = (root, session, loop, time.time(), notice.level, masked(notice.text))
        added = self._db.execute("INSERT INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        rows = [(loop, added.lastrowid, kind) for kind in errands]
        self._db.executemany("INSERT INTO errands VALUES (NULL, ?, ?, ?)", rows)

    def last_notice_id(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) FROM notices").fetchone()[0])

    def notices(self, session: str, after: int, loop: int = 0) -> list[tuple[int, float, Notice]]:
        """Those of the session or the loop since number `after`, each with its number and time."""
        query = """SELECT id, at, text, level FROM notices
            WHERE id > ? AND (session = ? OR loop = ?) ORDER BY id"""
        rows = self._db.execute(query, (after, session, loop))
        return [(number, at, Notice(text, Level(level))) for number, at, text, level in rows]

    def notices_of(self, loop: int) -> list[tuple[float, str]]:
        query = "SELECT at, text FROM notices WHERE loop = ? ORDER BY id"
        return self._db.execute(query, (loop,)).fetchall()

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
        """Drops what the host has yet to show or do. The notify command still gets its news."""
        self._db.execute("DELETE FROM errands WHERE loop = ? AND kind != 'notify'", (loop,))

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
                seats.append(build(Seat, json.loads(seat)))
            else:
                self.remove_listener(Process(pid, started))
        return seats

    def _entry(self, text: str) -> Entry:
        """A shallow copy will do, since an entry's fields are replaced and never changed."""
        if known := self._built.get(text):
            return copy.copy(known)
        entry: Entry = build(Entry, json.loads(text))
        self._remember(text, entry)
        return entry

    def _remember(self, text: str, entry: Entry) -> None:
        self._built = {key: old for key, old in self._built.items() if old.id != entry.id}
        if not entry.ended:
            self._built[text] = copy.copy(entry)
