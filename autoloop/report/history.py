"""The account of past loops: what each turn showed, and which rule it met."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from autoloop.core import budget, notices
from autoloop.core.budget import Spent
from autoloop.core.decisions import Continue, Decision, Retry, Stop
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import OPTIONS
from autoloop.core.state import LoopState
from autoloop.core.text import counted, one_line
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.report import status
from autoloop.store.database import Database

_REPLY_LENGTH = 300


def account(state: LoopState, turn: Turn, decision: Decision, cost: Spent) -> dict[str, Any]:
    reply = turn.last_word
    said = next((event for event in reversed(turn.events) if isinstance(event, str)), "")
    progress, streaks = state.progress, vars(state.guards.streaks)
    streaks = {name: streaks[name] for name in ("stalled", "repeating", "polling")}
    evidence = [f"unchecked: {one_line(step, 100)}" for step in reply.unchecked[:3]]
    evidence += [f"not saved as completed: {one_line(item, 100)}" for item in progress.unproven[:3]]
    evidence += [f"your open step: {one_line(step, 100)}" for step in state.progress.own_steps[:3]]
    evidence += [f"{name} {count} turns" for name, count in streaks.items() if count > 1]
    evidence += notices.findings(found := state.proof.evidence)
    evidence += [f"weakened: {one_line(found.weakening, 400)}"] if found.findings else []
    evidence += [f"reported: {one_line(turn.report.evidence, 300)}"] if turn.report else []
    match decision:
        case Stop(reason, detail):
            rule, evidence = reason.value, [one_line(detail, 400), *evidence]
            if reason.startswith("max-"):
                evidence.append(f"limits: {', '.join(_limits(state))}")
        case Retry(failure, seconds):
            wait = f"next try in {spell_seconds(0 if state.guards.broke_silence_at else seconds)}"
            rule, evidence = "retry", [one_line(str(failure), 400), wait]
        case Continue(why, nudge):
            rule = "continue"
            evidence = [why or "no promise", f"nudged: {nudge}" if nudge else "", *evidence]
    return {
        "iteration": state.loop.iteration,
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


def overview(states: Sequence[LoopState], now: float) -> str:
    lines = (f"{_summary(state, now)}\n   {one_line(state.loop.task, 76)}" for state in states)
    return "\n".join(lines) or "No loop has run in this project."


def find(states: Sequence[LoopState], loop: int) -> LoopState:
    if not (state := next((state for state in states if state.id == loop), None)):
        raise AutoloopError(f"This project has no loop {loop}. Plain history lists them.")
    return state


def detail(state: LoopState, database: Database, now: float, most_turns: int | None = None) -> str:
    options = (
        f"{notices.option(setting, getattr(state.loop, name))} ({state.terms.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    lines = [_summary(state, now), status.describe(state, now), f"Settings: {', '.join(options)}"]
    decisions = database.decisions(state.id)
    if most_turns and len(decisions) > most_turns:
        lines.append(f"The last {most_turns} turns; autoloop history {state.id} shows all.")
        decisions = decisions[-most_turns:]
    for at, turn in decisions:
        calls = counted(turn["toolCalls"], "tool call")
        seen = [turn["ending"], calls, f"{turn['tokens']:,} tokens"]
        seen += ["changed files"] if turn["changedFiles"] else []
        seen += [f"promised {turn['promise'].upper()}"] if turn["promise"] else []
        lines.append(f"\nIteration {turn['iteration']}, {status.clock(at, now)}: {', '.join(seen)}")
        lines += [f"  Reply ends: {turn['replyEnd'][-160:]}"] if turn["replyEnd"] else []
        lines.append(f"  Rule: {'; '.join([turn['rule'], *turn['evidence']])}")
    return "\n".join(lines)


def as_json(state: LoopState, database: Database, now: float) -> dict[str, Any]:
    turns = [{"at": status.iso(at), **turn} for at, turn in database.decisions(state.id)]
    events = [{"at": status.iso(at), "text": text} for at, text in database.notices_of(state.id)]
    return status.as_json(state, now) | {"turns": turns, "notices": events}


def _summary(state: LoopState, now: float) -> str:
    started = datetime.fromtimestamp(state.meter.started_at).strftime("%Y-%m-%d %H:%M")
    outcome = state.loop.reason or status.condition(state)
    whose = " (your word)" if state.ending.on_persons_word else ""
    facts = (
        counted(state.loop.iteration, "iteration"),
        spell_seconds(state.meter.spent(now).max_duration),
        state.meter.usage.total,
        state.meter.usage.dollars if state.meter.usage.cost else "-",
    )
    return f"{state.id}. {started} {outcome}{whose}: {', '.join(facts)}"


def _limits(state: LoopState) -> list[str]:
    iterations = [f"{state.loop.count} iterations"]
    return iterations + budget.spell_amounts(budget.left(state.loop, Spent()))
