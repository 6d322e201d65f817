"""The private record's file: its tables, opening it, and starting anew when it is damaged."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.system.folders import state_folder

FILE_NAME = "record.sqlite3"
SCHEMA_VERSION = 3
# From schema 2 on, a release only adds to these, so that a process which is running can go on.
_TABLES = """
CREATE TABLE IF NOT EXISTS loops (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, ended INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS loops_by_project ON loops (root, ended);
CREATE TABLE IF NOT EXISTS versions (
    loop INTEGER NOT NULL, revision INTEGER NOT NULL, by_hand INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (loop, revision, by_hand));
CREATE TABLE IF NOT EXISTS turns (
    loop INTEGER NOT NULL, turn TEXT NOT NULL, at REAL NOT NULL, account TEXT NOT NULL,
    PRIMARY KEY (loop, turn));
CREATE TABLE IF NOT EXISTS turn_texts (
    loop INTEGER NOT NULL, iteration INTEGER NOT NULL, turn TEXT NOT NULL, texts TEXT NOT NULL,
    PRIMARY KEY (loop, iteration, turn));
CREATE TABLE IF NOT EXISTS checkpoints (
    loop INTEGER NOT NULL, at REAL NOT NULL, iteration INTEGER, before TEXT NOT NULL,
    after TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS checkpoints_by_loop ON checkpoints (loop);
CREATE TABLE IF NOT EXISTS plans (
    loop INTEGER PRIMARY KEY, text TEXT NOT NULL, began TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS tasks (loop INTEGER NOT NULL, account TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS tasks_by_loop ON tasks (loop);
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
CREATE TABLE IF NOT EXISTS notice_kinds (notice INTEGER PRIMARY KEY, kind TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notice_commands (notice INTEGER PRIMARY KEY, commands TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS errands (
    id INTEGER PRIMARY KEY, loop INTEGER NOT NULL, notice INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS listeners (
    pid INTEGER PRIMARY KEY, started TEXT NOT NULL, seat TEXT NOT NULL)
"""
# A process that was started under schema 2 would store a loop without its mode's part.
_KEEP_MODES = """
CREATE TRIGGER IF NOT EXISTS keep_modes BEFORE INSERT ON loops
WHEN NOT instr(NEW.entry, '"modes": {')
    AND (SELECT json_extract(entry, '$.modes') != '{}' FROM loops WHERE id = NEW.id)
BEGIN SELECT RAISE(ABORT, 'autoloop was upgraded. Restart the host.'); END
"""


def is_damaged(path: Path) -> bool:
    """A full disk, or a lock that someone holds, is no damage."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=30)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class RecordFile:
    """One connection to the record. Threads may share it, as each use takes `_lock`."""

    def __init__(self, folder: Path | None = None) -> None:
        folder = (folder or state_folder()).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE_NAME
        # Where a damaged record was moved when this one was opened.
        self.set_aside: Path | None = None
        self._lock = threading.RLock()
        try:
            self._open()
        except sqlite3.DatabaseError:
            if not self.renew():
                raise

    def _open(self) -> None:
        if not self.path.exists():  # closing any descriptor of an open database drops its locks
            self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        self._db = sqlite3.connect(
            self.path, timeout=30, isolation_level=None, check_same_thread=False
        )
        # Emptying the journal costs far less than making and deleting it for each write.
        self._run("PRAGMA journal_mode = TRUNCATE")
        # Half as many waits for the disk, and the journal is still there before the data is.
        self._run("PRAGMA synchronous = NORMAL")
        # Some builds overwrite all that is deleted, which doubles the cost of a long state file.
        self._run("PRAGMA secure_delete = FAST")
        # In KiB. The default would fill 2 MB with old versions that are seldom read again.
        self._run("PRAGMA cache_size = -256")
        self._drop_cache()
        version = self._value("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise AutoloopError(f"{self.path} is from a newer autoloop. Upgrade this one.")
        if version < SCHEMA_VERSION:
            with self.transaction():
                for statement in [*_TABLES.split(";"), _KEEP_MODES]:
                    self._run(statement)
                self._run(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def renew(self) -> bool:
        """Opens the record afresh if it is damaged, deleted or replaced. True if it was."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock:
            is_mine = self.path.exists() and self.path.stat().st_ino == self._inode
            if is_mine and self.path.stat().st_size and not is_damaged(self.path):
                return False
            self._db.close()
            if is_damaged(self.path):
                self.set_aside = self.path.rename(f"{self.path}.damaged-{time.time_ns()}")
            self._open()
            return True

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Locks out the writers of every project, so nothing slow belongs in here."""
        with self._lock:
            self._run("BEGIN IMMEDIATE")
            try:
                with self._db:
                    yield
            except BaseException:
                self._drop_cache()
                raise

    def _run(self, statement: str, *values: object) -> list[Any]:
        """Runs one statement, and returns its rows."""
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def _value(self, query: str, *values: object) -> Any:
        """Returns the first column of the first row, or None if there is no row."""
        rows = self._run(query, *values)
        return rows[0][0] if rows else None

    def _drop_cache(self) -> None:
        """Is called when what a subclass remembers of the record may no longer hold."""
