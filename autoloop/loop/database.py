"""The loops' states in the private record, and forgetting the old ones."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from autoloop.core.attempt import TaskName
from autoloop.core.loop import MODES
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState, file_of, mode_state_class
from autoloop.loop.state.files import Account
from autoloop.record import migration
from autoloop.record.stored_json import build, dump
from autoloop.record.tables import Tables
from autoloop.system.masking import masked
from autoloop.workspace import env_files, worktrees
from autoloop.workspace.checkpoints.store import Store

KEPT_DAYS = 90
KEPT_LOOPS = 200
_TOUCHED = "ifnull(json_extract(entry, '$.meter.touched_at'), json_extract(entry, '$.touched_at'))"
# A `construct` is no loop to the person.
_IS_LISTED = "ifnull(json_extract(entry, '$.terms.constructs'), '') = ''"
_OF_PROJECT = "(root = ? OR instr(root, ?))"
_OF_SESSION = "ifnull(json_extract(entry, '$.loop.session') = ?, 1)"
_PARENT = "ifnull(json_extract(entry, '$.worktree.plan_loop'), 0)"
_LATEST = f"ORDER BY {_TOUCHED} DESC, id DESC LIMIT 1"
# The tables that only a loop which can go on needs, and those that hold its history.
_WHILE_LIVE = ("versions", "requests", "usages", "pins")
_HISTORY = ("turns", "turn_texts", "checkpoints", "plans", "tasks", "notices", "errands")


class ListedLoop(NamedTuple):
    """What it takes to choose a loop, which is far quicker to read than its state."""

    id: int
    has_ended: bool
    session: str
    reason: str
    parent: int


class Database(Tables):
    """The whole record. Each state that it gives out is a copy."""

    def __init__(self, folder: Path | None = None) -> None:
        # The live loops of each project, for as long as no other process has written anything.
        self._live: dict[str, dict[int, LoopState]] = {}
        self._seen_version = 0
        super().__init__(folder)

    def state(self, loop: int) -> LoopState:
        with self._lock:
            for live in self._cached().values():
                if loop in live:
                    return live[loop].copy()
            (state,) = self._states("WHERE id = ?", loop)
            return state

    def has(self, loop: int) -> bool:
        return bool(self._run("SELECT 1 FROM loops WHERE id = ?", loop))

    def next_id(self) -> int:
        return int(self._value("SELECT ifnull(max(id), 0) + 1 FROM loops"))

    def save(self, state: LoopState) -> None:
        """Call it in a transaction."""
        row = (state.id, state.root, state.ending.ended, dump(state))
        self._run("REPLACE INTO loops VALUES (?, ?, ?, ?)", *row)
        live = self._live.get(state.root, {})
        live[state.id] = state.copy()
        if state.ending.ended:
            del live[state.id]
            if not state.ending.may_return:
                self._clear(state, _WHILE_LIVE)

    def live(self, root: Path | str) -> list[LoopState]:
        """Lists the project's loops that have not ended, oldest first."""
        root = str(root)
        with self._lock:
            if root not in self._cached():
                states = self._states("WHERE root = ? AND ended = 0", root)
                self._live[root] = {state.id: state for state in states}
            return [state.copy() for _, state in sorted(self._live[root].items())]

    def all_live(self) -> list[LoopState]:
        return self._states("WHERE ended = 0 ORDER BY root, id")

    def with_work_set_aside(self) -> list[LoopState]:
        """Lists the loops of every project that may have work which only checkpoints hold."""
        return self._states("WHERE instr(entry, ?)", json.dumps(Fate.SET_ASIDE))

    def history(self, root: Path) -> list[LoopState]:
        """Lists the project's loops, in worktrees too and ended or not, newest first."""
        clause = f"WHERE {_OF_PROJECT} AND {_IS_LISTED} ORDER BY id DESC"
        return self._states(clause, *_places(root))

    def listed(self, root: Path) -> list[ListedLoop]:
        """Lists the same loops as `history`, without their states."""
        query = f"""SELECT id, ended, json_extract(entry, '$.loop.session'),
            json_extract(entry, '$.loop.reason'), {_PARENT}
            FROM loops WHERE {_OF_PROJECT} AND {_IS_LISTED} ORDER BY id DESC"""
        return [ListedLoop(*row) for row in self._run(query, *_places(root))]

    def last_ended(self, root: Path, session: str | None = None) -> LoopState | None:
        clause = f"WHERE root = ? AND ended = 1 AND {_IS_LISTED} AND {_OF_SESSION} {_LATEST}"
        return self._first_state(clause, str(root), session)

    def last_of_project(self, root: Path, session: str | None = None) -> LoopState | None:
        """Is like `last_ended`, with the loops in worktrees too, unless they have a parent."""
        clause = f"""WHERE {_OF_PROJECT} AND ended = 1 AND {_IS_LISTED} AND {_OF_SESSION}
            AND {_PARENT} = 0 {_LATEST}"""
        return self._first_state(clause, *_places(root), session)

    def passed_through(self, root: Path, session: str) -> LoopState | None:
        """Finds the loop that last did anything in this session, wherever it is now."""
        clause = """WHERE root = ? AND id = (
            SELECT loop FROM notices WHERE session = ? AND loop ORDER BY id DESC)"""
        return self._first_state(clause, str(root), session)

    def add_task(self, loop: int, account: Account) -> None:
        stored = dump(masked(account))
        self._run("INSERT INTO tasks VALUES (?, ?)", loop, stored)

    def tasks(self, loop: int) -> list[Account]:
        """Lists the accounts of the loop's attempts, in the order in which those ended."""
        rows = self._run("SELECT account FROM tasks WHERE loop = ? ORDER BY rowid", loop)
        return [build(Account, migration.account(json.loads(account))) for (account,) in rows]

    def rename_task(self, loop: int, key: str, task: TaskName) -> None:
        query = """UPDATE tasks SET account = json_set(account, '$.task', json(?))
            WHERE loop = ? AND json_extract(account, '$.task.key') = ?"""
        self._run(query, dump(masked(task)), loop, key)

    def forget_last_account(self, loop: int, key: str) -> None:
        query = """DELETE FROM tasks WHERE rowid = (SELECT max(rowid) FROM tasks
            WHERE loop = ? AND json_extract(account, '$.task.key') = ?)"""
        self._run(query, loop, key)

    def key_of_handle(self, loop: int, handle: str) -> str | None:
        """Returns the key of the task whose account has this handle, if any has."""
        query = """SELECT json_extract(account, '$.task.key') FROM tasks
            WHERE loop = ? AND json_extract(account, '$.handle') = ?"""
        key: str | None = self._value(query, loop, handle)
        return key

    @property
    def checkpoint_folder(self) -> Path:
        return self.path.parent / "checkpoints"

    def store(self, state: LoopState) -> Store:
        """Returns the store of the loop's checkpoints."""
        return Store(self.checkpoint_folder / state.token, Path(state.root))

    def test_copy(self, state: LoopState) -> Path:
        """Returns where schema 1 kept the loop's tests as they were at the start."""
        return self.path.parent / "tests" / f"{state.token}.zip"

    def prune(self, root: Path, now: float) -> list[str]:
        """Forgets ended loops that are too old or too many, and old loops that have no file.

        Returns their tokens, since their checkpoints take too long to delete under the lock.
        """
        oldest = now - KEPT_DAYS * 86400
        beyond_the_newest = "WHERE root = ? AND ended ORDER BY id DESC LIMIT -1 OFFSET ?"
        states = self._states(beyond_the_newest, str(root), KEPT_LOOPS)
        states += self._states(f"WHERE {_TOUCHED} < ?", oldest)
        forgotten = [state for state in states if state.ending.ended or not file_of(state).exists()]
        for state in forgotten:
            self._drop_cache()
            self._run("DELETE FROM loops WHERE id = ?", state.id)
            self._clear(state, (*_WHILE_LIVE, *_HISTORY))
        self._run("DELETE FROM notices WHERE loop IS NULL AND at < ?", oldest)
        for table in ("notice_kinds", "notice_commands"):
            self._run(f"DELETE FROM {table} WHERE notice NOT IN (SELECT id FROM notices)")
        self._run("DELETE FROM session_settings WHERE at < ?", oldest)
        return [state.token for state in forgotten]

    def _clear(self, state: LoopState, tables: Sequence[str]) -> None:
        for table in tables:
            self._run(f"DELETE FROM {table} WHERE loop = ?", state.id)
        with suppress(OSError):  # Windows, while it is being read; pruning gets it
            self.test_copy(state).unlink(missing_ok=True)

    def _states(self, clause: str, *values: object) -> list[LoopState]:
        rows = self._run(f"SELECT entry FROM loops {clause}", *values)
        return [self._state_from(entry) for (entry,) in rows]

    def _first_state(self, clause: str, *values: object) -> LoopState | None:
        states = self._states(clause, *values)
        return states[0] if states else None

    def _state_from(self, entry: str) -> LoopState:
        stored = migration.state(json.loads(entry))
        state: LoopState = build(LoopState, stored)
        state.modes = {
            name: build(mode_state_class(name), part)
            for name, part in stored["modes"].items()
            if name in MODES
        }
        # Whatever process reads a loop masks that loop's secrets from then on.
        env_files.recall(self.store(state))
        return state

    def _cached(self) -> dict[str, dict[int, LoopState]]:
        version = self._value("PRAGMA data_version")
        if version != self._seen_version:
            self._drop_cache()
            self._seen_version = version
        return self._live

    def _drop_cache(self) -> None:
        self._live.clear()


def _places(root: Path) -> tuple[str, str]:
    """Returns the project's folder, and what the paths of all its worktrees contain."""
    return str(root), f"{os.sep}{worktrees.folder_for(root).name}{os.sep}"
