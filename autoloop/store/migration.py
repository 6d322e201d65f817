"""Reads what release 0.1.0 stored. A loop is stored anew only when it changes."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import fields
from typing import get_type_hints

import psutil

from autoloop.core.budget import Usage
from autoloop.core.settings import LOCKED, OPTIONS, Source
from autoloop.core.state import LoopState
from autoloop.system.jsonrpc import Json
from autoloop.system.process import process_of

# It kept no figures for a request, so none can add to them.
COUNTED_IN_FULL = Usage(*(10**15 for _ in fields(Usage)))
# Those that its fields went to. A later part may have a field of the same name and another meaning.
_PARTS = "document delivery briefing progress waiting meter guards proof terms ending"


def state(stored: Json) -> Json:
    """It kept all the parts' fields side by side."""
    if "owner" in stored:
        return stored
    # Nothing says what has changed since the checks ran, unless they ended the loop.
    is_proof = stored["loop"]["reason"] == "done" and not stored["on_persons_word"]
    checked = {"at": stored["touched_at"], "iteration": stored["loop"]["iteration"]}
    flat = stored | {
        "owner": owner(stored["seat"]) | {"kind": stored["run_host"]},
        "sources": dict.fromkeys(OPTIONS, Source.DEFAULT.value) | stored["sources"],
        "lock": {one.field: one.default for one in LOCKED} | stored["lock"],
        "failing": {"retries": stored["retries"]},
        "judge_failing": {"retries": stored["judge_retries"]},
        "checked": checked if is_proof else None,
    }
    kinds = get_type_hints(LoopState)
    return flat | {
        part: {field.name: flat[field.name] for field in fields(kinds[part]) if field.name in flat}
        for part in _PARTS.split()
    }


def owner(stored: Json) -> Json:
    return stored | {"host": process(stored["host"])}


def process(stored: Json) -> Json:
    """It knew a process by when it started on the wall clock."""
    with suppress(psutil.Error, ValueError):
        started = float(stored["started"])
        if math.isclose(psutil.Process(stored["pid"]).create_time(), started, rel_tol=0, abs_tol=5):
            return vars(process_of(stored["pid"]))
    return stored
