"""Brings what earlier releases stored into today's form, each time that it is read.

A loop is stored anew only when it changes. A part may be given fields that it does not have, since
building it passes over those.
"""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from dataclasses import fields
from typing import Any

from autoloop.core.attempt import During
from autoloop.core.budget import Usage
from autoloop.core.grounds import DoneAs
from autoloop.core.lazy import lazy_regex
from autoloop.core.settings import LOCKED, OPTIONS, Source
from autoloop.record.stored_json import commands_key
from autoloop.system.jsonrpc import Json
from autoloop.system.process import process_of

# Schema 1 kept no figures for a request, so none can add to them.
COUNTED_IN_FULL = Usage(*(10**15 for _ in fields(Usage)))
# The parts that schema 1's fields went to. The others have fields with the same names and other
# meanings.
_FIRST_PARTS = (
    *("document", "delivery", "briefing", "progress", "waiting"),
    *("meter", "guards", "proof", "terms", "ending"),
)
_LAST_CHECKS = "(checks)"
_BLOCKED = "The agent needs you: "
# How schema 2 wrote a next command into a detail.
_NEXT_COMMAND = lazy_regex(r"(?<=: )/auto-loop (resume|cancel|set|restore|history)(?![\w-])")


def state(stored: Json) -> Json:
    """Takes a loop's state as any schema stored it."""
    if "owner" not in stored:
        stored = _from_schema_1(stored)
    if "modes" not in stored:
        stored = _from_schema_2(stored)
    return stored


def account(stored: Json) -> Json:
    """Schema 2 called a task verified whenever its checks passed, and kept no question apart."""
    if "question" not in stored and stored["detail"].startswith(_BLOCKED):
        stored = stored | {"question": stored["detail"].removeprefix(_BLOCKED)}
    if "is_verified" in stored and stored["fate"] == "done":
        return stored | {"grounds": _earlier_grounds(has_passed=stored["is_verified"])}
    return stored


def owner(stored: Json) -> Json:
    return stored | {"host": process(stored["host"])}


def process(stored: Json) -> Json:
    """Schema 1 knew a process by when it started on the wall clock."""
    import psutil

    with suppress(psutil.Error, ValueError):
        started = float(stored["started"])
        if math.isclose(psutil.Process(stored["pid"]).create_time(), started, rel_tol=0, abs_tol=5):
            return vars(process_of(stored["pid"]))
    return stored


def outbox_kind(stored: str) -> Any:
    """Schema 2 wrote the notice's kind after a colon."""
    return stored.partition(":")[0]


def _from_schema_1(stored: Json) -> Json:
    """Schema 1 kept all the parts' fields side by side."""
    # Nothing says what has changed since the checks ran, unless they ended the loop.
    is_proof = stored["loop"]["reason"] == "done" and not stored["on_persons_word"]
    checked = {"at": stored["touched_at"], "iteration": stored["loop"]["iteration"]}
    flat = stored | {
        "owner": owner(stored["seat"]) | {"kind": stored["run_host"]},
        "sources": dict.fromkeys(OPTIONS, Source.DEFAULT.value) | stored["sources"],
        "lock": {setting.field: setting.default for setting in LOCKED} | stored["lock"],
        "failing": {"retries": stored["retries"]},
        "judge_failing": {"retries": stored["judge_retries"]},
        "checked": checked if is_proof else None,
    }
    return flat | {part: dict(flat) for part in _FIRST_PARTS}


def _from_schema_2(stored: Json) -> Json:
    """Schema 2 kept a plan's fields in `work` and a score's in `scores`, for every loop."""
    waiting = stored["waiting"]
    waiting["background"] = waiting.get("jobs", ())
    waiting["background_until"] = waiting.get("jobs_until", 0)
    stored["modes"] = {}
    if stored["loop"]["reason"] == "done" and not stored["ending"]["on_persons_word"]:
        stored["ending"]["grounds"] = _grounds_of_loop(stored)
    _add_commands(stored["ending"])
    if "work" not in stored:
        return stored

    work = stored["work"]
    for parked in work["parked"]:
        _add_commands(parked)
    if "gaps" in work:
        _add_stretches(stored)
    work["are_results_outdated"] = work["needs_baseline"]
    stored["progress"]["handoff"] = work["handoff"]
    stored["terms"]["folder"] = stored["scores"]["folder"]
    lock = stored["terms"]["lock"]
    if lock["plan"]:
        stored["modes"]["plan"] = work
        stored["proof"]["questions"] = ["no-change"] if work["was_questioned"] else []
        attempt = work["attempt"]
        if attempt:
            attempt["excuses_old_failures"] = attempt["task"]["key"] != _LAST_CHECKS
    if lock["minimize"] or lock["maximize"]:
        stored["modes"]["score"] = stored["scores"]
    return stored


def _add_commands(part: Json) -> None:
    """Schema 2 had the commands of a detail only in its text."""
    part[commands_key("detail")] = [
        {"at": match.start(), "verb": match[1], "argument": ""}
        for match in _NEXT_COMMAND.finditer(part["detail"])
    ]


def _grounds_of_loop(stored: Json) -> Json | None:
    results = stored["proof"]["results"]
    has_passed = bool(results) and not any(result["failure"] for result in results)
    has_score = stored["terms"]["lock"]["minimize"] or stored["terms"]["lock"]["maximize"]
    return None if has_score and not has_passed else _earlier_grounds(has_passed=has_passed)


def _earlier_grounds(*, has_passed: bool) -> Json:
    if not has_passed:
        return {"done_as": DoneAs.AGENTS_WORD, "seen": "no check has passed"}
    seen = "the checks passed, under a release that did not look for a test that shows the work"
    return {"done_as": DoneAs.NOTHING_BROKE, "seen": seen}


def _add_stretches(stored: Json) -> None:
    """An attempt's work was all since its first checkpoint, apart from a list of gaps."""
    work = stored["work"]
    for parked in work["parked"]:
        parked["stretches"] = _brought_back(parked)
    attempt = work["attempt"]
    if not attempt:
        return
    origin = stored["proof"]["origin"]
    gaps = itertools.chain(*work["gaps"])
    ends = [origin, *gaps, stored["saving"]["latest"]] if origin else []
    turns = [
        {"during": During.TURN, "before": before, "after": after}
        for before, after in zip(ends[::2], ends[1::2], strict=True)
    ]
    attempt["stretches"] = [*_brought_back(attempt), *turns]
    attempt["is_brought_back"] = bool(attempt.get("brought_back"))


def _brought_back(task: Json) -> list[Json]:
    span = task.get("brought_back")
    if not span:
        return []
    return [{"during": During.RESTORE, "before": span[0], "after": span[1]}]
