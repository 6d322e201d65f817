"""What the record keeps of each turn: what it showed, which rule it met, and its words."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.text import counted, one_line
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.loop.rules.decisions import Close, Continue, Decision, Retry, Stop
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked

_REPLY_LENGTH = 300
_WORDS_LENGTH = 16_000
_CALL_LENGTH = 600
# So many of a turn's first calls are kept, and as many of its last.
_CALLS = 40
_MOST_ITEMS = 40


def entry(state: LoopState, turn: Turn, decision: Decision, cost: Spent) -> Json:
    """Describes a decided turn, under the keys that `history --json` shows."""
    promise = turn.last_word.promise
    rule, evidence = _rule_and_evidence(state, turn, decision)
    assumptions = [item for reply, _ in turn.replies for item in reply.assumptions]
    return {
        "id": turn.id,
        "iteration": state.loop.iteration,
        "task": str(state.present_task) if state.present_task else None,
        "host": state.owner.kind,
        "model": turn.model,
        "sessionId": state.loop.session,
        "seconds": round(cost.max_duration, 1),
        "ending": turn.ending.name.lower(),
        "toolCalls": len(turn.tool_results),
        "changedFiles": turn.changed_files,
        "promise": promise.value if promise else None,
        "replyEnd": one_line(masked(turn.last_text)[-_REPLY_LENGTH:], _REPLY_LENGTH),
        "tokens": cost.max_tokens,
        "cost": round(cost.max_cost, 6),
        "checks": [
            {
                "check": result.check.name,
                "passed": not result.failure,
                "failure": result.failure or None,
            }
            for result in state.proof.evidence.results or ()
        ],
        "completed": [] if state.progress.unproven else state.progress.added[:_MOST_ITEMS],
        "assumptions": assumptions[:_MOST_ITEMS],
        "rule": rule,
        "evidence": [line for line in evidence if line],
    }


def texts(turn: Turn) -> Json:
    """Returns the turn's words and calls, for `history --turn`."""
    words = "\n\n".join(turn.texts)
    calls = turn.calls
    if len(calls) > 2 * _CALLS:
        calls = calls[:_CALLS] + calls[-_CALLS:]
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


def for_judge(decisions: Sequence[tuple[float, Json]]) -> list[str]:
    """Tells of each of these earlier turns in a line."""
    return [
        f"Iteration {turn['iteration']}, {counted(turn['toolCalls'], 'tool call')}. "
        f"It ended: {turn['replyEnd']} Then: {'; '.join([turn['rule'], *turn['evidence']])}"
        for _, turn in decisions
    ]


def _rule_and_evidence(state: LoopState, turn: Turn, decision: Decision) -> tuple[str, list[str]]:
    signs = _signs(state, turn)
    match decision:
        case Stop(reason, detail):
            if reason.is_limit:
                budgets = budget.spell_amounts(budget.left(state.loop, Spent()))
                signs.append(f"limits: {', '.join([f'{state.loop.count} iterations', *budgets])}")
            return reason.value, [one_line(detail, 400), *signs]
        case Close(fate, detail):
            return f"task-{fate}", [one_line(detail, 400), *signs]
        case Retry(failure, seconds):
            wait = spell_seconds(0 if state.guards.broke_silence_at else seconds)
            return "retry", [one_line(str(failure), 400), f"next try in {wait}"]
        case Continue(why, nudge):
            return "continue", [why or "no promise", f"nudged: {nudge}" if nudge else "", *signs]
    raise ValueError(f"{decision} closes no turn")


def _signs(state: LoopState, turn: Turn) -> list[str]:
    """Lists what the rules had to go by."""
    progress = state.progress
    evidence = state.proof.evidence
    signs = [f"unchecked: {one_line(step, 100)}" for step in turn.last_word.unchecked[:3]]
    signs += [f"not saved as completed: {one_line(item, 100)}" for item in progress.unproven[:3]]
    signs += [f"your open step: {one_line(step, 100)}" for step in progress.own_steps[:3]]
    for name in ("stalled", "repeating", "polling"):
        count = getattr(state.guards.streaks, name)
        if count > 1:
            signs.append(f"{name} {count} turns")
    signs += notices.findings(evidence)
    if evidence.findings:
        signs.append(f"weakened: {one_line(evidence.weakening, 400)}")
    signs.append(evidence.replayed)
    if turn.report:
        signs.append(f"reported: {one_line(turn.report.evidence, 300)}")
    return signs


def _both_ends(text: str, limit: int) -> str:
    """Masks the text before it is cut, so that no half of a secret is left."""
    text = masked(text)
    if len(text) <= limit:
        return text
    gap = f"[{len(text) - limit:,} characters left out]"
    return f"{text[: limit // 2]}\n{gap}\n{text[-limit // 2 :]}"
