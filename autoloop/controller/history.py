"""The account of past loops: what each turn showed, and which rule it met."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from autoloop.controller import status
from autoloop.core import budget, notices
from autoloop.core.budget import Spent
from autoloop.core.decisions import Continue, Decision, Retry, Stop
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import OPTIONS
from autoloop.core.text import counted, one_line
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.store.entry import Entry
from autoloop.store.record import Record

_REPLY_LENGTH = 300


def account(entry: Entry, turn: Turn, decision: Decision, cost: Spent) -> dict[str, Any]:
    reply = turn.last_word
    said = next((event for event in reversed(turn.events) if isinstance(event, str)), "")
    streaks = {name: getattr(entry.streaks, name) for name in ("stalled", "repeating", "polling")}
    evidence = [f"unchecked: {one_line(step, 100)}" for step in reply.unchecked[:3]]
    evidence += [f"not saved as completed: {one_line(item, 100)}" for item in entry.unproven[:3]]
    evidence += [f"your open step: {one_line(step, 100)}" for step in entry.own_steps[:3]]
    evidence += [f"{name} {count} turns" for name, count in streaks.items() if count > 1]
    evidence += notices.findings(found := entry.evidence)
    evidence += [f"weakened: {one_line(found.weakening, 400)}"] if found.findings else []
    evidence += [f"reported: {one_line(turn.report.evidence, 300)}"] if turn.report else []
    match decision:
        case Stop(reason, detail):
            rule, evidence = reason.value, [one_line(detail, 400), *evidence]
            if reason.startswith("max-"):
                evidence.append(f"limits: {', '.join(_limits(entry))}")
        case Retry(failure, seconds):
            wait = f"next try in {spell_seconds(0 if entry.broke_silence_at else seconds)}"
            rule, evidence = "retry", [one_line(str(failure), 400), wait]
        case Continue(why, nudge):
            rule = "continue"
            evidence = [why or "no promise", f"nudged: {nudge}" if nudge else "", *evidence]
    return {
        "iteration": entry.loop.iteration,
        "ending": turn.ending.name.lower(),
        "toolCalls": len(turn.tool_results),
        "changedFiles": turn.changed_files,
        "promise": reply.promise and reply.promise.value,
        "replyEnd": one_line(said[-_REPLY_LENGTH:], _REPLY_LENGTH),
        "tokens": cost.max_tokens,
        "cost": round(cost.max_cost, 6),
        "rule": rule,
        "evidence": list(filter(None, evidence)),
    }


def for_judge(decisions: Sequence[tuple[float, dict[str, Any]]]) -> list[str]:
    return [
        f"Iteration {turn['iteration']}, {counted(turn['toolCalls'], 'tool call')}. "
        f"It ended: {turn['replyEnd']} Then: {'; '.join([turn['rule'], *turn['evidence']])}"
        for _, turn in decisions
    ]


def overview(entries: Sequence[Entry], now: float) -> str:
    lines = (f"{_summary(entry, now)}\n   {one_line(entry.loop.task, 76)}" for entry in entries)
    return "\n".join(lines) or "No loop has run in this project."


def find(entries: Sequence[Entry], loop: int) -> Entry:
    if not (entry := next((entry for entry in entries if entry.id == loop), None)):
        raise AutoloopError(f"This project has no loop {loop}. Plain history lists them.")
    return entry


def detail(entry: Entry, record: Record, now: float, most_turns: int | None = None) -> str:
    options = (
        f"{notices.option(setting, getattr(entry.loop, name))} ({entry.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    lines = [_summary(entry, now), status.describe(entry, now), f"Settings: {', '.join(options)}"]
    decisions = record.decisions(entry.id)
    if most_turns and len(decisions) > most_turns:
        lines.append(f"The last {most_turns} turns; autoloop history {entry.id} shows all.")
        decisions = decisions[-most_turns:]
    for at, turn in decisions:
        seen = [
            turn["ending"],
            counted(turn["toolCalls"], "tool call"),
            f"{turn['tokens']:,} tokens",
        ]
        seen += ["changed files"] * bool(turn["changedFiles"])
        seen += [f"promised {turn['promise'].upper()}"] if turn["promise"] else []
        lines.append(f"\nIteration {turn['iteration']}, {status.clock(at, now)}: {', '.join(seen)}")
        lines += [f"  Reply ends: {turn['replyEnd'][-160:]}"] if turn["replyEnd"] else []
        lines.append(f"  Rule: {'; '.join([turn['rule'], *turn['evidence']])}")
    return "\n".join(lines)


def as_json(entry: Entry, record: Record, now: float) -> dict[str, Any]:
    turns = [{"at": status.iso(at), **turn} for at, turn in record.decisions(entry.id)]
    events = [{"at": status.iso(at), "text": text} for at, text in record.notices_of(entry.id)]
    return status.as_json(entry, now) | {"turns": turns, "notices": events}


def _summary(entry: Entry, now: float) -> str:
    started = datetime.fromtimestamp(entry.started_at).strftime("%Y-%m-%d %H:%M")
    outcome = entry.loop.reason or status.state(entry)
    whose = " (your word)" if entry.on_persons_word else ""
    facts = (
        counted(entry.loop.iteration, "iteration"),
        spell_seconds(entry.spent(now).max_duration),
        entry.usage.total,
        entry.usage.dollars if entry.usage.cost else "-",
    )
    return f"{entry.id}. {started} {outcome}{whose}: {', '.join(facts)}"


def _limits(entry: Entry) -> list[str]:
    iterations = [f"{entry.loop.count} iterations"]
    return iterations + budget.spell_amounts(budget.left(entry.loop, Spent()))
