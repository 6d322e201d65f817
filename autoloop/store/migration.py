"""Brings a record that an earlier release wrote up to the present schema."""

from __future__ import annotations

import json
import sqlite3
from typing import Any

from autoloop.core.settings import OPTIONS, Source


def from_schema_1(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE requests ADD COLUMN usage TEXT")
    for number, text in db.execute("SELECT id, entry FROM loops").fetchall():
        entry = json.dumps(_entry(json.loads(text)))
        db.execute("UPDATE loops SET entry = ? WHERE id = ?", (entry, number))


def _entry(entry: dict[str, Any]) -> dict[str, Any]:
    entry["sources"] = dict.fromkeys(OPTIONS, Source.DEFAULT) | entry["sources"]
    entry["seat"]["kind"] = entry["run_host"]
    entry["failing"] = {"retries": entry.pop("retries")}
    entry["judge_failing"] = {"retries": entry.pop("judge_retries")}
    if entry["results"]:  # nothing says what has changed since, unless they ended the loop
        is_proof = entry["loop"]["reason"] == "done" and not entry["on_persons_word"]
        when = {"at": entry["touched_at"], "iteration": entry["loop"]["iteration"]}
        entry["checked"] = when if is_proof else None
    return entry
