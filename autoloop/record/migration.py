"""Reads what earlier releases stored. A loop is stored anew only when it changes."""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from dataclasses import fields
from typing import get_type_hints

import psutil

from autoloop.core.attempt import During
from autoloop.core.budget import Usage
from autoloop.core.settings import LOCKED, OPTIONS, Source
from autoloop.loop.state import LoopState
from autoloop.system.jsonrpc import Json
from autoloop.system.process import process_of

# Release 0.1.0 kept no figures for a request, so none can add to them.
COUNTED_IN_FULL = Usage(*(10**15 for _ in fields(Usage)))
# Those that its fields went to. A later part may have a field of the same name and another meaning.
_PARTS = "document delivery briefing progress waiting meter guards proof terms ending"


def state(stored: Json) -> Json:
    if "owner" not in stored:
        return _in_parts(stored)
    return _with_stretches(stored) if "gaps" in stored.get("work", ()) else stored


def _with_stretches(stored: Json) -> Json:
    """An attempt's work was all since its first checkpoint, apart from a list of gaps."""

    def brought_back(owner: Json) -> list[Json]:
        span = owner.get("brought_back")
        return [{"during": During.RESTORE, "before": span[0], "after": span[1]}] if span else []

    work = stored["work"]
    work["parked"] = [one | {"stretches": brought_back(one)} for one in work["parked"]]
    attempt = work["attempt"]
    if attempt:
        origin = stored["proof"]["origin"]
        gaps = itertools.chain(*work["gaps"])
        ends = [origin, *gaps, stored["saving"]["latest"]] if origin else []
        turns = [
            {"during": During.TURN, "before": before, "after": after}
            for before, after in zip(ends[::2], ends[1::2], strict=True)
        ]
        attempt["stretches"] = [*brought_back(attempt), *turns]
        attempt["is_brought_back"] = bool(attempt.get("brought_back"))
    return stored


def _in_parts(stored: Json) -> Json:
    """Release 0.1.0 kept all the parts' fields side by side."""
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
    """Release 0.1.0 knew a process by when it started on the wall clock."""
    with suppress(psutil.Error, ValueError):
        started = float(stored["started"])
        if math.isclose(psutil.Process(stored["pid"]).create_time(), started, rel_tol=0, abs_tol=5):
            return vars(process_of(stored["pid"]))
    return stored
