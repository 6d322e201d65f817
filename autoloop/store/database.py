"""The private record: what must not come from the work tree."""

from __future__ import annotations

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
from autoloop.core.state import LoopFields, LoopState
from autoloop.core.world import Owner, Process
from autoloop.store import migration
from autoloop.store.codec import build
from autoloop.system.folders import state_folder
from autoloop.system.masking import masked
from autoloop.system.process import is_alive
from autoloop.workspace.project import file_of

FILE_NAME = "record.sqlite3"
SCHEMA_VERSION = 2
# From schema 2 on, a release only adds tables and fields, so that older processes can go on.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS loops (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, ended INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS loops_by_project ON loops (root, ended);
CREATE TABLE IF NOT EXISTS versions (
    loop INTEGER NOT NULL, revision INTEGER NOT NULL, by_hand INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (loop, revision, by_hand));
CREATE TABLE IF NOT EXISTS turns (
    loop INTEGER NOT NULL, turn TEXT NOT NULL, at REAL NOT NULL, account TEXT NOT NULL,
    PRIMARY KEY (loop, turn));
CREATE TABLE IF NOT EXISTS requests (
    loop INTEGER NOT NULL, request TEXT NOT NULL, PRIMARY KEY (loop, request));
CREATE TABLE IF NOT EXISTS usages (
    loop INTEGER NOT NULL, request TEXT NOT NULL, usage TEXT NOT NULL, PRIMARY KEY (loop, request));
CREATE TABLE IF NOT EXISTS pins (loop INTEGER PRIMARY KEY, hashes TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS session_settings (
    session TEXT PRIMARY KEY, at REAL NOT NULL, settings TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notices (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, session TEXT NOT NULL, loop INTEGER,
    at REAL NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS errands (
    id INTEGER PRIMARY KEY, loop INTEGER NOT NULL, notice INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS listeners (
    pid INTEGER PRIMARY KEY, started TEXT NOT NULL, seat TEXT NOT NULL)
"""
# Old versions of the state file are kept for merging a save from a stale editor buffer.
_KEPT_CHARACTERS = 20_000_000
_KEPT_REVISIONS = 20
KEPT_DAYS = 90
KEPT_LOOPS = 200
_TOUCHED = "ifnull(json_extract(entry, '$.meter.touched_at'), json_extract(entry, '$.touched_at'))"
# A `construct` is no loop to the person.
_IS_LISTED = "ifnull(json_extract(entry, '$.terms.constructs'), '') = ''"

# A tick is a toast about the usual course of an iteration.
OutboxKind = Literal["toast", "tick", "line", "interrupt", "notify"]


@dataclass(frozen=True)
class OutboxItem:
    """Something that a loop's host has yet to do. Any process may leave one."""

    id: int
    loop: int
    session: str
    kind: OutboxKind
    notice: Notice


def is_damaged(path: Path) -> bool:
    """A full disk, or a lock that someone holds, is no damage."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=30)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    def __init__(self, folder: Path | None = None) -> None:
        folder = (folder or state_folder()).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE_NAME
        # Where a damaged record was moved when this one was opened.
        self.set_aside: Path | None = None
        # The live loops of each project, for as long as no other process has written anything.
        self._live: dict[str, dict[int, LoopState]] = {}
        self._seen_version = 0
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
        self._live.clear()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise AutoloopError(f"{self.path} is from a newer autoloop. Upgrade this one.")
        if version < SCHEMA_VERSION:
            with self.transaction():
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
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
        """Locks out the writers of every project, so nothing slow belongs in here."""
        self._db.execute("BEGIN IMMEDIATE")
        try:
            with self._db:
                yield
        except BaseException:
            self._live.clear()
            raise

    def live(self, root: Path | str) -> list[LoopState]:
        """The project's loops that have not ended, oldest first."""
        if (root := str(root)) not in self._cached():
            rows = self._db.execute("SELECT entry FROM loops WHERE root = ? AND ended = 0", (root,))
            self._live[root] = {state.id: state for state in (_state(text) for (text,) in rows)}
        return [state.copy() for _, state in sorted(self._live[root].items())]

    def _cached(self) -> dict[str, dict[int, LoopState]]:
        (version,) = self._db.execute("PRAGMA data_version").fetchone()
        if version != self._seen_version:
            self._live, self._seen_version = {}, version
        return self._live

    def all_live(self) -> list[LoopState]:
        query = "SELECT entry FROM loops WHERE ended = 0 ORDER BY root, id"
        return [_state(text) for (text,) in self._db.execute(query)]

    def history(self, root: Path) -> list[LoopState]:
        """The project's loops, ended or not, newest first."""
        query = f"SELECT entry FROM loops WHERE root = ? AND {_IS_LISTED} ORDER BY id DESC"
        return [_state(text) for (text,) in self._db.execute(query, (str(root),))]

    def prune(self, root: Path, now: float) -> None:
        """Forgets ended loops that are too old or too many, and old loops that have no file."""
        oldest = now - KEPT_DAYS * 86400
        query = (
            "SELECT entry FROM loops WHERE root = ? AND ended ORDER BY id DESC LIMIT -1 OFFSET ?"
        )
        rows = self._db.execute(query, (str(root), KEPT_LOOPS)).fetchall()
        query = f"SELECT entry FROM loops WHERE {_TOUCHED} < ?"
        rows += self._db.execute(query, (oldest,)).fetchall()
        for state in (_state(text) for (text,) in rows):
            if state.ending.ended or not file_of(state).exists():
                self._forget(state)
        self._db.execute("DELETE FROM notices WHERE loop IS NULL AND at < ?", (oldest,))
        self._db.execute("DELETE FROM session_settings WHERE at < ?", (oldest,))

    def _forget(self, state: LoopState) -> None:
        self._live.clear()
        self._db.execute("DELETE FROM loops WHERE id = ?", (state.id,))
        self._clear(state, "turns", "notices", "errands")

    def _clear(self, state: LoopState, *more: str) -> None:
        """Deletes what only a loop that can go on needs."""
        for table in ("versions", "requests", "usages", "pins", *more):
            self._db.execute(f"DELETE FROM {table} WHERE loop = ?", (state.id,))
        with suppress(OSError):  # Windows, while it is being read; pruning gets it
            self.test_copy(state).unlink(missing_ok=True)

    def last_ended(self, root: Path, session: str | None = None) -> LoopState | None:
        query = f"""SELECT entry FROM loops WHERE root = ? AND ended = 1 AND {_IS_LISTED}
            AND ifnull(json_extract(entry, '$.loop.session') = ?, 1)
            ORDER BY {_TOUCHED} DESC, id DESC LIMIT 1"""
        row = self._db.execute(query, (str(root), session)).fetchone()
        return _state(row[0]) if row else None

    def passed_through(self, root: Path, session: str) -> LoopState | None:
        """The loop that last did anything in this session, wherever it is now."""
        query = """SELECT entry FROM loops WHERE root = ? AND id = (
            SELECT loop FROM notices WHERE session = ? AND loop ORDER BY id DESC)"""
        row = self._db.execute(query, (str(root), session)).fetchone()
        return _state(row[0]) if row else None

    def state(self, loop: int) -> LoopState:
        if known := next((live[loop] for live in self._cached().values() if loop in live), None):
            return known.copy()
        (text,) = self._db.execute("SELECT entry FROM loops WHERE id = ?", (loop,)).fetchone()
        return _state(text)

    def has(self, loop: int) -> bool:
        return self._db.execute("SELECT 1 FROM loops WHERE id = ?", (loop,)).fetchone() is not None

    def next_id(self) -> int:
        return int(self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM loops").fetchone()[0])

    def save(self, state: LoopState) -> None:
        row = (state.id, state.root, state.ending.ended, json.dumps(state, default=vars))
        self._db.execute("REPLACE INTO loops VALUES (?, ?, ?, ?)", row)
        live = self._live.get(state.root, {})
        live[state.id] = state.copy()
        if state.ending.ended:
            del live[state.id]
            if not state.ending.may_return:
                self._clear(state)

    def test_copy(self, state: LoopState) -> Path:
        """Where the loop's tests are kept as they were at the start."""
        return self.path.parent / "tests" / f"{state.token}.zip"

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

    def counted(self, loop: int, request: str) -> Usage | None:
        """The largest figures so far for a model request. None if it has not been counted."""
        query = """SELECT usage FROM requests LEFT JOIN usages USING (loop, request)
            WHERE loop = ? AND request = ?"""
        row = self._db.execute(query, (loop, request)).fetchone()
        return row and (build(Usage, json.loads(row[0])) if row[0] else migration.COUNTED_IN_FULL)

    def count(self, loop: int, request: str, usage: Usage) -> None:
        self._db.execute("REPLACE INTO requests VALUES (?, ?)", (loop, request))
        self._db.execute(
            "REPLACE INTO usages VALUES (?, ?, ?)", (loop, request, json.dumps(vars(usage)))
        )

    def session_settings(self, session: str) -> dict[str, Any]:
        query = "SELECT settings FROM session_settings WHERE session = ?"
        row = self._db.execute(query, (session,)).fetchone()
        return dict(build(LoopFields, json.loads(row[0]))) if row else {}

    def save_session_settings(self, session: str, settings: dict[str, Any], now: float) -> None:
        row = (session, now, json.dumps(settings, default=vars))
        self._db.execute("REPLACE INTO session_settings VALUES (?, ?, ?)", row)

    def add_notice(
        self, loop: int | None, root: str, session: str, notice: Notice, *outbox: OutboxKind
    ) -> None:
        row = (root, session, loop, time.time(), notice.level, masked(notice.text))
        added = self._db.execute("INSERT INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        about = f":{notice.wait}" if notice.wait else ""
        rows = [(loop, added.lastrowid, kind + about * (kind != "notify")) for kind in outbox]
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

    def outbox(self, root: Path) -> list[OutboxItem]:
        query = """SELECT errands.id, errands.loop, session, kind, text, level
            FROM errands CROSS JOIN notices ON notices.id = notice WHERE root = ? ORDER BY 1"""
        items = []
        for number, loop, session, kind, text, level in self._db.execute(query, (str(root),)):
            kind, _, wait = kind.partition(":")
            notice = Notice(text, Level(level), wait=wait)
            items.append(OutboxItem(number, loop, session, kind, notice))
        return items

    def take_item(self, item: OutboxItem) -> bool:
        """False if another process got there first."""
        return self._db.execute("DELETE FROM errands WHERE id = ?", (item.id,)).rowcount > 0

    def clear_outbox(self, loop: int) -> None:
        """Drops what the host has yet to show or do. The notify command still gets its news."""
        self._db.execute("DELETE FROM errands WHERE loop = ? AND kind != 'notify'", (loop,))

    def add_listener(self, process: Process, owner: Owner) -> None:
        row = (process.pid, process.started, json.dumps(owner, default=vars))
        self._db.execute("REPLACE INTO listeners VALUES (?, ?, ?)", row)

    def remove_listener(self, process: Process) -> None:
        self._db.execute("DELETE FROM listeners WHERE pid = ?", (process.pid,))

    def listeners(self) -> list[Owner]:
        """The owners that can be woken from outside right now."""
        owners = []
        for pid, started, owner in self._db.execute("SELECT * FROM listeners").fetchall():
            if is_alive(Process(**migration.process({"pid": pid, "started": started}))):
                owners.append(build(Owner, migration.owner(json.loads(owner))))
            else:
                self.remove_listener(Process(pid, started))
        return owners


def _state(text: str) -> LoopState:
    state: LoopState = build(LoopState, migration.state(json.loads(text)))
    return state
