"""What the record keeps of each turn: what it showed, which rule it met, and its words."""

from __future__ import annotations

from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.loop.rules.decisions import Close, Continue, Decision, Retry, Stop
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.system.masking import masked

_REPLY_LENGTH = 300
_WORDS_LENGTH = 16_000
_CALL_LENGTH = 600
# The first so many of a turn, and the last.
_CALLS = 40


def of_turn(state: LoopState, turn: Turn, decision: Decision, cost: Spent) -> dict[str, Any]:
    reply = turn.last_word
    said = next((event for event in reversed(turn.events) if isinstance(event, str)), "")
    progress = state.progress
    streaks = vars(state.guards.streaks)
    streaks = {name: streaks[name] for name in ("stalled", "repeating", "polling")}
    evidence = [f"unchecked: {one_line(step, 100)}" for step in reply.unchecked[:3]]
    evidence += [f"not saved as completed: {one_line(item, 100)}" for item in progress.unproven[:3]]
    evidence += [f"your open step: {one_line(step, 100)}" for step in state.progress.own_steps[:3]]
    evidence += [f"{name} {count} turns" for name, count in streaks.items() if count > 1]
    evidence += notices.findings(found := state.proof.evidence)
    evidence += [f"weakened: {one_line(found.weakening, 400)}"] if found.findings else []
    evidence += [found.replayed]
    evidence += [f"reported: {one_line(turn.report.evidence, 300)}"] if turn.report else []
    match decision:
        case Stop(reason, detail):
            rule = reason.value
            evidence = [one_line(detail, 400), *evidence]
            if reason.startswith("max-"):
                evidence.append(f"limits: {', '.join(_limits(state))}")
        case Close(fate, detail):
            rule = f"task-{fate}"
            evidence = [one_line(detail, 400), *evidence]
        case Retry(failure, seconds):
            wait = f"next try in {spell_seconds(0 if state.guards.broke_silence_at else seconds)}"
            rule = "retry"
            evidence = [one_line(str(failure), 400), wait]
        case Continue(why, nudge):
            rule = "continue"
            evidence = [why or "no promise", f"nudged: {nudge}" if nudge else "", *evidence]
    return {
        "id": turn.id,
        "iteration": state.loop.iteration,
        "task": str(state.work.attempt.task) if state.loop.plan and state.work.attempt else None,
        "host": state.owner.kind,
        "model": turn.model,
        "sessionId": state.loop.session,
        "seconds": round(cost.max_duration, 1),
        "ending": turn.ending.name.lower(),
        "toolCalls": len(turn.tool_results),
        "changedFiles": turn.changed_files,
        "promise": reply.promise and reply.promise.value,
        "replyEnd": one_line(masked(said)[-_REPLY_LENGTH:], _REPLY_LENGTH),
        "tokens": cost.max_tokens,
        "cost": round(cost.max_cost, 6),
        "checks": [
            {"check": one.check.name, "passed": not one.failure, "failure": one.failure or None}
            for one in found.results or ()
        ],
        "completed": [] if progress.unproven else progress.added[:_CALLS],
        "assumptions": [item for one, _ in turn.replies for item in one.assumptions][:_CALLS],
        "rule": rule,
        "evidence": list(filter(None, evidence)),
    }


def texts(turn: Turn) -> dict[str, Any]:
    """Masked before it is cut, so that no half of a secret is left."""
    words = "\n\n".join(event for event in turn.events if isinstance(event, str))
    calls = (
        turn.calls if len(turn.calls) <= 2 * _CALLS else turn.calls[:_CALLS] + turn.calls[-_CALLS:]
    )
    return {
        "words": _both_ends(words, _WORDS_LENGTH),
        "commands": [
            {
                "tool": call.tool,
                "given": _both_ends(call.given, _CALL_LENGTH),
                "result": "" if call.only_reads else _both_ends(call.result.strip(), _CALL_LENGTH),
            }
            for call in calls
        ],
        "commandsLeftOut": len(turn.calls) - len(calls),
    }


def _both_ends(text: str, limit: int) -> str:
    text = masked(text)
    if len(text) <= limit:
        return text
    return (
        f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
    )


def _limits(state: LoopState) -> list[str]:
    iterations = [f"{state.loop.count} iterations"]
    return iterations + budget.spell_amounts(budget.left(state.loop, Spent()))
