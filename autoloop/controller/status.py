"""Describes loops, for people and for programs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from autoloop.core.notices import PAUSE, RESUME
from autoloop.core.text import one_line
from autoloop.store.entry import Entry, Phase

_STEPS_SHOWN = 3


def state(entry: Entry) -> str:
    if entry.ended:
        return "ended"
    if entry.problem:
        return "held"
    if not entry.loop.active:
        return "paused"
    return "waiting" if entry.phase is Phase.WAITING else "running"


def headline(entry: Entry) -> str:
    name = "On hold" if state(entry) == "held" else state(entry).capitalize()
    reason = entry.loop.reason
    because = f" ({reason})" if reason and reason != state(entry) else ""
    return f"{name}{because} at iteration {entry.loop.count}"


def describe(entry: Entry) -> str:
    loop = entry.loop
    lines = [f"{headline(entry)}.", entry.problem or entry.detail]
    if state(entry) == "waiting":
        until = datetime.fromtimestamp(entry.wait_until).strftime("%H:%M")
        jobs = one_line(", ".join(job.name for job in entry.jobs), 160)
        lines.append(f"Until {until} at the latest, for: {jobs}. To stop: {PAUSE}")
    lines.append(f"Task: {one_line(loop.task, 160)}")
    lines.append(f"Completed: {len(loop.completed)}. Next steps: {len(loop.next_steps)}.")
    lines += (f"- {one_line(step, 100)}" for step in loop.next_steps[:_STEPS_SHOWN])
    if not entry.ended:
        lines.append(f"State: {entry.file}")
    if state(entry) == "paused":
        lines.append(f"To go on: {RESUME}")
    return "\n".join(filter(None, lines))


def listing(entries: Sequence[Entry], unknown_files: Sequence[str] = ()) -> str:
    lines = [
        f"{entry.loop.session}: {headline(entry)}: {one_line(entry.loop.task, 60)}"
        for entry in entries
    ]
    lines += (
        f"{one_line(file, 120)} was not started here. It drives nothing until {RESUME} adopts it."
        for file in unknown_files
    )
    return "\n".join(lines)


def as_json(entry: Entry) -> dict[str, Any]:
    loop, is_waiting = entry.loop, state(entry) == "waiting"
    until = datetime.fromtimestamp(entry.wait_until, UTC).isoformat(timespec="seconds")
    return {
        "sessionId": loop.session,
        "state": state(entry),
        "reason": loop.reason or None,
        "detail": entry.problem or entry.detail or None,
        "iteration": loop.iteration,
        "maxIterations": loop.max_iterations,
        "debounceMs": loop.debounce_ms,
        "forceLoop": loop.ralph,
        "task": loop.task,
        "completed": loop.completed,
        "nextSteps": loop.next_steps,
        "waitingFor": [job.name for job in entry.jobs] if is_waiting else [],
        "waitingUntil": until if is_waiting else None,
        "file": None if entry.ended else str(entry.path),
    }
