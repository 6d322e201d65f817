"""The private record: what must not come from the work tree."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from autoloop.core.budget import Usage
from autoloop.core.notice import Level, Notice
from autoloop.core.world import Owner, Process
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopFields, LoopState
from autoloop.loop.state.files import Account, SavedSpan
from autoloop.record import migration
from autoloop.record.codec import build
from autoloop.record.connection import Connection
from autoloop.system.masking import masked
from autoloop.system.process import is_alive
from autoloop.workspace import env_files, worktrees
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.project import file_of

# Old versions of the state file are kept for merging a save from a stale editor buffer.
_KEPT_CHARACTERS = 20_000_000
_KEPT_REVISIONS = 20
KEPT_DAYS = 90
KEPT_LOOPS = 200
_TOUCHED = "ifnull(json_extract(entry, '$.meter.touched_at'), json_extract(entry, '$.touched_at'))"
# A `construct` is no loop to the person.
_IS_LISTED = "ifnull(json_extract(entry, '$.terms.constructs'), '') = ''"
_OF_PROJECT = "(root = ? OR instr(root, ?))"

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


class Database(Connection):
    def live(self, root: Path | str) -> list[LoopState]:
        """The project's loops that have not ended, oldest first."""
        root = str(root)
        if root not in self._cached():
            rows = self._db.execute("SELECT entry FROM loops WHERE root = ? AND ended = 0", (root,))
            self._live[root] = {
                state.id: state for state in (self._state(text) for (text,) in rows)
            }
        return [state.copy() for _, state in sorted(self._live[root].items())]

    def _state(self, text: str) -> LoopState:
        """Whatever process reads a loop masks that loop's secrets from then on."""
        state: LoopState = build(LoopState, migration.state(json.loads(text)))
        env_files.recall(self.store(state))
        return state

    def _cached(self) -> dict[str, dict[int, LoopState]]:
        (version,) = self._db.execute("PRAGMA data_version").fetchone()
        if version != self._seen_version:
            self._live = {}
            self._seen_version = version
        return self._live

    def all_live(self) -> list[LoopState]:
        query = "SELECT entry FROM loops WHERE ended = 0 ORDER BY root, id"
        return [self._state(text) for (text,) in self._db.execute(query)]

    def with_work_set_aside(self) -> list[LoopState]:
        """The loops of every project that have a task's work only in their checkpoints."""
        query = "SELECT entry FROM loops WHERE instr(entry, ?)"
        rows = self._db.execute(query, (json.dumps(Fate.SET_ASIDE),)).fetchall()
        states = (self._state(text) for (text,) in rows)
        return [state for state in states if any(one.handle for one in state.work.parked)]

    def history(self, root: Path) -> list[LoopState]:
        """The project's loops, in worktrees too and ended or not, newest first."""
        query = f"SELECT entry FROM loops WHERE {_OF_PROJECT} AND {_IS_LISTED} ORDER BY id DESC"
        return [self._state(text) for (text,) in self._db.execute(query, _places(root))]

    def last_of_project(self, root: Path, session: str | None = None) -> LoopState | None:
        """As `last_ended`, with those in worktrees but for a plan's jobs."""
        query = f"""SELECT entry FROM loops WHERE {_OF_PROJECT} AND ended = 1 AND {_IS_LISTED}
            AND ifnull(json_extract(entry, '$.worktree.plan_loop'), 0) = 0
            AND ifnull(json_extract(entry, '$.loop.session') = ?, 1)
            ORDER BY {_TOUCHED} DESC, id DESC LIMIT 1"""
        row = self._db.execute(query, (*_places(root), session)).fetchone()
        return self._state(row[0]) if row else None

    def prune(self, root: Path, now: float) -> list[str]:
        """Forgets ended loops that are too old or too many, and old loops that have no file.

        Returns their tokens, since their checkpoints take too long to delete under the lock.
        """
        oldest = now - KEPT_DAYS * 86400
        query = (
            "SELECT entry FROM loops WHERE root = ? AND ended ORDER BY id DESC LIMIT -1 OFFSET ?"
        )
        rows = self._db.execute(query, (str(root), KEPT_LOOPS)).fetchall()
        query = f"SELECT entry FROM loops WHERE {_TOUCHED} < ?"
        rows += self._db.execute(query, (oldest,)).fetchall()
        states = (self._state(text) for (text,) in rows)
        forgotten = [one for one in states if one.ending.ended or not file_of(one).exists()]
        for state in forgotten:
            self._forget(state)
        self._db.execute("DELETE FROM notices WHERE loop IS NULL AND at < ?", (oldest,))
        self._db.execute("DELETE FROM session_settings WHERE at < ?", (oldest,))
        return [state.token for state in forgotten]

    def _forget(self, state: LoopState) -> None:
        self._live.clear()
        self._db.execute("DELETE FROM loops WHERE id = ?", (state.id,))
        self._clear(
            state, "turns", "turn_texts", "checkpoints", "plans", "tasks", "notices", "errands"
        )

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
        return self._state(row[0]) if row else None

    def passed_through(self, root: Path, session: str) -> LoopState | None:
        """The loop that last did anything in this session, wherever it is now."""
        query = """SELECT entry FROM loops WHERE root = ? AND id = (
            SELECT loop FROM notices WHERE session = ? AND loop ORDER BY id DESC)"""
        row = self._db.execute(query, (str(root), session)).fetchone()
        return self._state(row[0]) if row else None

    def state(self, loop: int) -> LoopState:
        known = next((live[loop] for live in self._cached().values() if loop in live), None)
        if known:
            return known.copy()
        (text,) = self._db.execute("SELECT entry FROM loops WHERE id = ?", (loop,)).fetchone()
        return self._state(text)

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
        """Where release 0.1.0 kept the loop's tests as they were at the start."""
        return self.path.parent / "tests" / f"{state.token}.zip"

    @property
    def checkpoint_folder(self) -> Path:
        return self.path.parent / "checkpoints"

    def store(self, state: LoopState) -> Store:
        return Store(self.checkpoint_folder / state.token, Path(state.root))

    def add_span(self, loop: int, span: SavedSpan) -> None:
        row = (loop, *vars(span).values())
        self._db.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", row)

    def spans(self, loop: int) -> list[SavedSpan]:
        query = "SELECT * FROM checkpoints WHERE loop = ? ORDER BY rowid"
        return [SavedSpan(*row[1:6]) for row in self._db.execute(query, (loop,))]

    def plan_texts(self, loop: int) -> tuple[str, str]:
        """The plan as it was last read, and as it was when the present task began."""
        row = self._db.execute("SELECT text, began FROM plans WHERE loop = ?", (loop,)).fetchone()
        return (row[0], row[1]) if row else ("", "")

    def save_plan_texts(self, loop: int, text: str, began: str) -> None:
        self._db.execute("REPLACE INTO plans VALUES (?, ?, ?)", (loop, text, began))

    def add_task(self, loop: int, account: Account) -> None:
        row = (loop, json.dumps(masked(account), default=vars))
        self._db.execute("INSERT INTO tasks VALUES (?, ?)", row)

    def tasks(self, loop: int) -> list[Account]:
        query = "SELECT account FROM tasks WHERE loop = ? ORDER BY rowid"
        return [build(Account, json.loads(text)) for (text,) in self._db.execute(query, (loop,))]

    def key_of_handle(self, loop: int, handle: str) -> str | None:
        query = """SELECT json_extract(account, '$.task.key') FROM tasks
            WHERE loop = ? AND json_extract(account, '$.handle') = ?"""
        row = self._db.execute(query, (loop, handle)).fetchone()
        return row[0] if row else None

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

    def add_texts(self, loop: int, iteration: int, turn: str, texts: dict[str, Any]) -> None:
        row = (loop, iteration, turn, json.dumps(texts))
        self._db.execute("REPLACE INTO turn_texts VALUES (?, ?, ?, ?)", row)

    def texts(self, loop: int, iteration: int) -> dict[str, dict[str, Any]]:
        """By the id of each of the iteration's turns."""
        query = "SELECT turn, texts FROM turn_texts WHERE loop = ? AND iteration = ?"
        return {turn: json.loads(text) for turn, text in self._db.execute(query, (loop, iteration))}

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


def _places(root: Path) -> tuple[str, str]:
    return str(root), f"{os.sep}{worktrees.folder_for(root).name}{os.sep}"
