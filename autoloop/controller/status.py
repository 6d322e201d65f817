"""Describes loops, for people and for programs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from autoloop.core import budget, notices
from autoloop.core.budget import Spent
from autoloop.core.checks import as_mapping
from autoloop.core.evidence import Check, Result
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import one_line
from autoloop.core.values import spell_seconds
from autoloop.store.entry import Entry
from autoloop.store.masking import masked

_STEPS_SHOWN = 3


def clock(moment: float, now: float) -> str:
    """A time as the person's clock shows it, with the date if that is not today's."""
    then, today = datetime.fromtimestamp(moment), datetime.fromtimestamp(now).date()
    return then.strftime("%H:%M:%S" if then.date() == today else "%Y-%m-%d %H:%M")


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def state(entry: Entry) -> str:
    if entry.ended:
        return "ended"
    if entry.problem:
        return "held"
    if not entry.loop.active:
        return "paused"
    return "waiting" if entry.delay else "running"


def headline(entry: Entry) -> str:
    name = "On hold" if state(entry) == "held" else state(entry).capitalize()
    reason = entry.delay.kind if entry.delay else entry.loop.reason
    because = f" ({reason})" if reason and reason != state(entry) else ""
    return f"{name}{because} at iteration {entry.loop.count}"


def used(entry: Entry, now: float) -> str:
    time = spell_seconds(entry.spent(now).max_duration)
    # Some hosts and models have no prices, and $0.00 would be untrue.
    cost = f", {entry.usage.dollars}" if entry.usage.cost else ""
    return f"{time}, {entry.usage.total}{cost}"


def are_results_current(entry: Entry) -> bool:
    return bool(entry.checked and not entry.checked.is_stale)


def checks_as_of(entry: Entry, health: str) -> str:
    """`health`, with when it is from."""
    if not (checked := entry.checked):
        when = "earlier"
    else:
        when = "at the start" if checked.iteration is None else f"at iteration {checked.iteration}"
    if not are_results_current(entry):
        return (
            f"not run since the last changes ({when}: {health.replace(' passing', ' passed', 1)})"
        )
    count, comma, failed = health.partition(", ")
    return f"{count} {when}{comma}{failed}"


def describe(entry: Entry, now: float) -> str:
    loop = entry.loop
    lines = [f"{headline(entry)}.", entry.problem or entry.detail]
    if delay := entry.delay:
        lines.append(notices.waiting(delay.kind, delay.detail, clock(delay.until, now)).text)
    lines.append(f"Task: {one_line(loop.task, 160)}")
    lines.append(f"Used: {used(entry, now)} ({entry.usage.breakdown})")
    if budgets := budget.spell_amounts(budget.left(loop, Spent())):
        lines.append(f"Budget: {', '.join(budgets)}")
    if checks := entry.lock["checks"]:
        said = checks_as_of(entry, notices.health(entry.results))
        lines.append(f"Checks: {said if entry.results else f'{len(checks)}, not run yet'}")
    if ruling := entry.ruling:
        lines.append(f"Judge: {ruling.verdict or 'failed'}. {ruling.reason}")
    lines.append(f"Completed: {len(loop.completed)}. Next steps: {len(loop.next_steps)}.")
    lines += (f"- {one_line(step, 100)}" for step in loop.next_steps[:_STEPS_SHOWN])
    if entry.loop.reason != Reason.DONE:  # the detail has it
        lines.append(notices.left_out(entry.left_out))
    if not entry.ended:
        lines.append(f"State: {entry.file}")
    if state(entry) == "paused":
        lines.append(notices.go_on(loop.reason))
    return "\n".join(filter(None, lines))


def listing(entries: Sequence[Entry], unknown_files: Sequence[str] = ()) -> str:
    lines = [
        f"{entry.loop.session}: {headline(entry)}: {one_line(entry.loop.task, 60)}"
        for entry in entries
    ]
    lines += (
        f"{one_line(file, 120)} was not started here. "
        f"It drives nothing until you adopt it: {notices.RESUME}"
        for file in unknown_files
    )
    return "\n".join(lines)


def as_json(entry: Entry, now: float) -> dict[str, Any]:
    loop, usage, delay, checked = entry.loop, entry.usage, entry.delay, entry.checked
    facts = {
        "id": entry.id,
        "project": entry.root,
        "sessionId": loop.session,
        "state": state(entry),
        "reason": loop.reason or None,
        "detail": entry.problem or entry.detail or None,
        "onPersonsWord": entry.on_persons_word,
        "iteration": loop.iteration,
        **{OPTIONS[name].key: json_value(value) for name, value in entry.options.items()},
        "goalFile": entry.goal or None,
        "pinned": entry.pinned,
        "baseline": entry.baseline and list(map(result_json, entry.baseline)),
        "checkResults": list(map(result_json, entry.results)),
        "checksRan": {
            "at": checked and iso(checked.at),
            "iteration": checked and checked.iteration,
            "current": are_results_current(entry),
        }
        if entry.results
        else None,
        "weakenedTests": list(map(vars, entry.weakened)),
        "judgeSaid": entry.ruling and vars(entry.ruling),
        "task": loop.task,
        "completed": loop.completed,
        "nextSteps": loop.next_steps,
        "leftOut": entry.left_out,
        "changedFiles": entry.changes and vars(entry.changes),
        "startedAt": iso(entry.started_at),
        "activeSeconds": round(entry.spent(now).max_duration, 1),
        "usage": {
            "tokens": usage.tokens,
            "input": usage.input,
            "output": usage.output,
            "reasoning": usage.reasoning,
            "cacheRead": usage.cache_read,
            "cacheWrite": usage.cache_write,
            "cost": round(usage.cost, 6),
            "costIsEstimated": usage.is_cost_estimated,
            "requests": usage.requests,
            "estimatedRequests": usage.estimated,
        },
        "waiting": delay and {"for": delay.kind, "detail": delay.detail, "until": iso(delay.until)},
        "file": None if entry.ended else str(entry.path),
    }
    return masked(facts)


def json_value(value: object) -> object:
    if isinstance(value, tuple):
        return [as_mapping(item) if isinstance(item, Check) else item for item in value]
    return value


def result_json(result: Result) -> dict[str, Any]:
    return {
        "check": as_mapping(result.check),
        "passed": not result.failure,
        "failure": result.failure or None,
        "output": result.output,
    }
