"""All that a report says, as plain data. It is also what `report --json` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autoloop.core.commands import Verb
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import iteration_name
from autoloop.loop import headlines, verification
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.modes.plan.state import PlanState
from autoloop.modes.score.state import ScoreState
from autoloop.report import status
from autoloop.report.morning import needs, tasks
from autoloop.report.morning.needs import Spell, command
from autoloop.report.morning.work import Work
from autoloop.report.paths import as_typed
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints.compare import Difference

Facts = dict[str, Any]

_MOST_FILES = 500


def gather(state: LoopState, database: Database, work: Work, now: float, spell: Spell) -> Facts:
    """Null is for what is not known, and never stands for zero."""
    usage = state.meter.usage
    iterations = _iterations(state, database, work)
    facts = {
        "id": state.id,
        "project": Path(state.project).name,
        "task": state.loop.task,
        "host": state.owner.kind or None,
        "startedAt": notices.iso_time(state.meter.started_at),
        "reportedAt": notices.iso_time(now),
        "needs": needs.of(state, work, spell),
        "outcome": {
            "state": headlines.condition(state),
            "reason": state.loop.reason or None,
            "detail": spell(state.ending.detail) or None,
            "waitingFor": state.waiting.delay and state.waiting.delay.kind,
            # Those of a plan's jobs are in their own reports.
            "iterations": len(iterations)
            + (state.loop.iteration if PlanState.of(state).taken and not iterations else 0),
            "seconds": round(state.meter.spent(now).max_duration, 1),
            "tokens": usage.tokens or None,
            "tokensAreEstimated": bool(usage.estimated),
            # Some hosts and models have no prices, and report 0.
            "cost": round(usage.cost, 6) or None,
            "costIsEstimated": usage.is_cost_estimated,
            "completed": state.loop.completed,
            "nextSteps": state.loop.next_steps,
            "changes": _changes(work.whole),
            "whyNoChanges": work.problem or None,
        },
        "proof": _proof(state),
        "plan": state.loop.plan or None,
        "tasks": tasks.rows(state, database, spell),
        "score": _score(state, spell),
        "fallbacks": state.models.changes,
        "assumptions": state.progress.assumptions,
        "iterations": iterations,
        "commands": _commands(state, work, iterations, spell),
    }
    return masked(facts)


def _score(state: LoopState, spell: Spell) -> Facts | None:
    """A try that was taken back may hold what the person wrote during its turn."""
    score = status.score_json(state)
    if not score:
        return None
    for row, one in zip(score["tries"], ScoreState.of(state).tries, strict=True):
        row["command"] = None
        if Path(state.root).exists() and (typed := as_typed(state, one.files)):
            words = (
                offer(Verb.RESTORE) + f" {one.checkpoint} --loop {state.id} -- {' '.join(typed)}"
            )
            row["command"] = command("Bring back its files", words, spell)
    return score


def _proof(state: LoopState) -> Facts:
    proof = state.proof
    ran = {result.check: result for result in state.proof.results}
    checks = [
        {
            "check": check.name,
            "passed": not ran[check].failure if check in ran else None,
            "failure": (ran[check].failure or None) if check in ran else None,
        }
        for check in state.terms.lock["checks"]
    ]
    if state.loop.reason != Reason.DONE:
        rests_on = None
    elif state.ending.on_persons_word:
        rests_on = "person"
    elif state.as_locked.score:
        rests_on = "score"
    elif verification.is_verified(state):
        rests_on = "accepted" if proof.accepted_findings else "checks"
    else:
        rests_on = "judge" if proof.ruling and proof.ruling.verdict == "done" else "agent"
    when = proof.checked and {
        "at": notices.iso_time(proof.checked.at),
        "iteration": proof.checked.iteration,
        "current": proof.is_current,
    }
    judge = proof.ruling and {"verdict": proof.ruling.verdict, "reason": proof.ruling.reason}
    return {"restsOn": rests_on, "checks": checks, "checksRan": when, "judge": judge}


def _changes(files: Sequence[Difference] | None) -> Facts | None:
    if files is None:
        return None
    return {
        "count": len(files),
        "added": sum(file.added or 0 for file in files),
        "removed": sum(file.removed or 0 for file in files),
        "files": [
            {"path": one.path, "status": one.status, "added": one.added, "removed": one.removed}
            for one in files[:_MOST_FILES]
        ],
    }


def _iterations(state: LoopState, database: Database, work: Work) -> list[Facts]:
    """One may have several turns, after a retry, or none, when it was cut off."""
    turns: dict[int, list[Facts]] = defaultdict(list)
    ended = {number: span.at for number, span in work.spans.items()}
    for at, turn in database.decisions(state.id):
        turns[turn["iteration"]].append(turn)
        ended[turn["iteration"]] = at
    return [
        {
            "iteration": number,
            "endedAt": notices.iso_time(ended[number]),
            **_of_turns(turns[number]),
            "changes": _changes(work.by_iteration.get(number)),
        }
        for number in sorted(ended)
    ]


def _of_turns(turns: Sequence[Facts]) -> Facts:
    """The turns of release 0.1.0 lack most of these keys."""
    last = turns[-1] if turns else {}
    seconds = [turn["seconds"] for turn in turns if "seconds" in turn]
    return {
        "turns": len(turns),
        "rule": last.get("rule"),
        "task": last.get("task"),
        "promise": last.get("promise"),
        "evidence": last.get("evidence", []),
        "replyEnd": last.get("replyEnd", ""),
        "model": last.get("model") or None,
        "seconds": round(sum(seconds), 1) if seconds else None,
        "tokens": sum(turn.get("tokens", 0) for turn in turns) or None,
        "cost": round(sum(turn.get("cost", 0) for turn in turns), 6) or None,
        "checks": next((turn["checks"] for turn in reversed(turns) if turn.get("checks")), []),
        "completed": [*dict.fromkeys(item for one in turns for item in one.get("completed", ()))],
    }


def _commands(
    state: LoopState, work: Work, iterations: Sequence[Facts], spell: Spell
) -> list[Facts]:
    """Only those that will work on this loop."""
    loop = f"--loop {state.id}"
    offered = []
    changing = [number for number, files in work.by_iteration.items() if files]
    if work.whole:
        offered.append(("Review all changes", offer(Verb.DIFF) + f" {loop}"))
    if changing:
        last = max(changing)
        offered.append((f"Review {iteration_name(last)}", offer(Verb.DIFF) + f" {last} {loop}"))
    if iterations:
        last = iterations[-1]["iteration"]
        offered.append(
            (
                f"Read {iteration_name(last)} whole",
                offer(Verb.HISTORY) + f" {state.id} --turn {last}",
            )
        )
    offered.append(("List every turn", offer(Verb.HISTORY) + f" {state.id}"))
    if work.whole and Path(state.root).exists():
        if state.loop.active and state.phase is not Phase.STOPPED:
            offered.append(("Pause, and let the turn end, before you undo", offer(Verb.PAUSE)))
        if changing and (before := max(changing) - 1) in work.by_iteration:
            offered.append(
                (
                    f"Go back to after {iteration_name(before)}",
                    offer(Verb.RESTORE) + f" {before} {loop}",
                )
            )
        undo = "Undo the whole loop" if work.start == "start" else "Go back to its first checkpoint"
        offered.append((undo, offer(Verb.RESTORE) + f" {work.start} {loop}"))
        offered.append(("Take a restore back", offer(Verb.RESTORE) + f" --undo {loop}"))
    return [command(label, words, spell) for label, words in offered]
