"""Reads and writes the record's tables. `loop.database` adds the one that holds the states."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any, Literal

from autoloop.core import message
from autoloop.core.budget import Usage
from autoloop.core.lazy import dataclass
from autoloop.core.loop import LoopFields
from autoloop.core.notice import Level, Notice
from autoloop.core.world import Owner, Process
from autoloop.record import migration
from autoloop.record.connection import RecordFile
from autoloop.record.stored_json import build
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked
from autoloop.system.process import is_alive

# Old versions of the state file are kept for merging a save from a stale editor buffer.
_KEPT_CHARACTERS = 20_000_000
_KEPT_REVISIONS = 20
_NOTICE = """text, level,
    ifnull((SELECT kind FROM notice_kinds WHERE notice = notices.id), ''),
    ifnull((SELECT commands FROM notice_commands WHERE notice = notices.id), '[]')"""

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


@dataclass(frozen=True)
class SavedSpan:
    """The stretch from one checkpoint to the next."""

    at: float
    # None for what has changed between turns, by the person's hand or by the checks.
    iteration: int | None
    before: str
    after: str
    # The revision of the state file, which has the lists as they were then.
    revision: int


class Tables(RecordFile):
    # Checkpoints, pins and plans.

    def add_span(self, loop: int, span: SavedSpan) -> None:
        self._run("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", loop, *vars(span).values())

    def spans(self, loop: int) -> list[SavedSpan]:
        rows = self._run("SELECT * FROM checkpoints WHERE loop = ? ORDER BY rowid", loop)
        return [SavedSpan(*row[1:6]) for row in rows]

    def pins(self, loop: int) -> dict[str, dict[str, str]]:
        stored = self._value("SELECT hashes FROM pins WHERE loop = ?", loop)
        return dict(json.loads(stored)) if stored else {}

    def save_pins(self, loop: int, hashes: dict[str, dict[str, str]]) -> None:
        self._run("REPLACE INTO pins VALUES (?, ?)", loop, json.dumps(hashes))

    def plan_texts(self, loop: int) -> tuple[str, str]:
        """Returns the plan as it was last read, and as it was when the present task began."""
        rows = self._run("SELECT text, began FROM plans WHERE loop = ?", loop)
        text, began = rows[0] if rows else ("", "")
        return text, began

    def save_plan_texts(self, loop: int, text: str, began: str) -> None:
        self._run("REPLACE INTO plans VALUES (?, ?, ?)", loop, text, began)

    # Versions of the state file.

    def keep_version(self, loop: int, revision: int, text: str, *, by_hand: bool) -> None:
        self._run("REPLACE INTO versions VALUES (?, ?, ?, ?)", loop, revision, by_hand, text)
        oldest = revision - max(_KEPT_REVISIONS, _KEPT_CHARACTERS // len(text))
        self._run("DELETE FROM versions WHERE loop = ? AND revision < ?", loop, oldest)

    def version(self, loop: int, revision: int, *, by_hand: bool) -> str | None:
        query = "SELECT text FROM versions WHERE loop = ? AND revision = ? AND by_hand = ?"
        text: str | None = self._value(query, loop, revision, by_hand)
        return text

    # Turns, and what their requests used.

    def is_decided(self, loop: int, turn: str) -> bool:
        return bool(self._run("SELECT 1 FROM turns WHERE loop = ? AND turn = ?", loop, turn))

    def add_decision(self, loop: int, turn: str, at: float, entry: Json) -> None:
        stored = json.dumps(masked(entry))
        self._run("INSERT INTO turns VALUES (?, ?, ?, ?)", loop, turn, at, stored)

    def decisions(self, loop: int, latest: int = -1) -> list[tuple[float, Json]]:
        """Returns the time and the entry of each turn, or of so many of the `latest`."""
        query = "SELECT at, account FROM turns WHERE loop = ? ORDER BY rowid DESC LIMIT ?"
        return [(at, json.loads(entry)) for at, entry in reversed(self._run(query, loop, latest))]

    def add_texts(self, loop: int, iteration: int, turn: str, texts: Json) -> None:
        stored = json.dumps(texts)
        self._run("REPLACE INTO turn_texts VALUES (?, ?, ?, ?)", loop, iteration, turn, stored)

    def texts(self, loop: int, iteration: int) -> dict[str, Json]:
        """Returns the words and calls of each of the iteration's turns, by the turn's id."""
        query = "SELECT turn, texts FROM turn_texts WHERE loop = ? AND iteration = ?"
        return {turn: json.loads(texts) for turn, texts in self._run(query, loop, iteration)}

    def counted(self, loop: int, request: str) -> Usage | None:
        """Returns the largest figures so far for a model request, if it has been counted."""
        query = """SELECT usage FROM requests LEFT JOIN usages USING (loop, request)
            WHERE loop = ? AND request = ?"""
        rows = self._run(query, loop, request)
        if not rows:
            return None
        stored = rows[0][0]
        return build(Usage, json.loads(stored)) if stored else migration.COUNTED_IN_FULL

    def count(self, loop: int, request: str, usage: Usage) -> None:
        self._run("REPLACE INTO requests VALUES (?, ?)", loop, request)
        self._run("REPLACE INTO usages VALUES (?, ?, ?)", loop, request, json.dumps(vars(usage)))

    # What `set` has chosen for a session's next loops.

    def session_settings(self, session: str) -> dict[str, Any]:
        stored = self._value("SELECT settings FROM session_settings WHERE session = ?", session)
        return dict(build(LoopFields, json.loads(stored))) if stored else {}

    def save_session_settings(self, session: str, settings: dict[str, Any], now: float) -> None:
        stored = json.dumps(settings, default=vars)
        self._run("REPLACE INTO session_settings VALUES (?, ?, ?)", session, now, stored)

    # Notices, and the outbox of those that a host has yet to show.

    def add_notice(
        self, loop: int | None, root: str, session: str, notice: Notice, *outbox: OutboxKind
    ) -> None:
        text = masked(notice.text)
        row = (root, session, loop, time.time(), notice.level, text)
        with self._lock:
            self._run("INSERT INTO notices VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
            number = self._value("SELECT last_insert_rowid()")
        if notice.kind:
            self._run("REPLACE INTO notice_kinds VALUES (?, ?)", number, notice.kind)
        commands = message.commands_as_json(text)
        if commands:
            self._run("REPLACE INTO notice_commands VALUES (?, ?)", number, json.dumps(commands))
        for kind in outbox:
            self._run("INSERT INTO errands VALUES (NULL, ?, ?, ?)", loop, number, kind)

    def last_notice_id(self) -> int:
        return int(self._value("SELECT ifnull(max(id), 0) FROM notices"))

    def notices(self, session: str, after: int, loop: int = 0) -> list[tuple[int, float, Notice]]:
        """Lists a session's or a loop's notices since number `after`, with numbers and times."""
        query = f"""SELECT id, at, {_NOTICE} FROM notices
            WHERE id > ? AND (session = ? OR loop = ?) ORDER BY id"""
        rows = self._run(query, after, session, loop)
        return [(number, at, _notice(*columns)) for number, at, *columns in rows]

    def notices_of(self, loop: int) -> list[tuple[float, str]]:
        return self._run("SELECT at, text FROM notices WHERE loop = ? ORDER BY id", loop)

    def outbox(self, root: Path) -> list[OutboxItem]:
        query = f"""SELECT errands.id, errands.loop, session, errands.kind, {_NOTICE}
            FROM errands CROSS JOIN notices ON notices.id = notice WHERE root = ? ORDER BY 1"""
        return [
            OutboxItem(number, loop, session, migration.outbox_kind(kind), _notice(*columns))
            for number, loop, session, kind, *columns in self._run(query, str(root))
        ]

    def take_item(self, item: OutboxItem) -> bool:
        """Removes the item from the outbox. False if another process got there first."""
        with self._lock:
            return self._db.execute("DELETE FROM errands WHERE id = ?", (item.id,)).rowcount > 0

    def clear_outbox(self, loop: int) -> None:
        """Drops what the host has yet to show or do. The notify command still gets its news."""
        self._run("DELETE FROM errands WHERE loop = ? AND kind != 'notify'", loop)

    # The services that are listening for a command from a terminal.

    def add_listener(self, process: Process, owner: Owner) -> None:
        stored = json.dumps(owner, default=vars)
        self._run("REPLACE INTO listeners VALUES (?, ?, ?)", process.pid, process.started, stored)

    def remove_listener(self, process: Process) -> None:
        self._run("DELETE FROM listeners WHERE pid = ?", process.pid)

    def listeners(self) -> list[Owner]:
        """Lists the owners that can be woken from outside right now."""
        owners = []
        for pid, started, owner in self._run("SELECT * FROM listeners"):
            if is_alive(Process(**migration.process({"pid": pid, "started": started}))):
                owners.append(build(Owner, migration.owner(json.loads(owner))))
            else:
                self.remove_listener(Process(pid, started))
        return owners


def _notice(text: str, level: str, kind: str, commands: str) -> Notice:
    return Notice(message.with_commands(text, json.loads(commands)), Level(level), kind=kind)
