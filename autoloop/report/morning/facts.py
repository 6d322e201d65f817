"""All that the morning report says, as plain data. It is also what `report --json` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from autoloop.core.commands import Verb
from autoloop.core.evidence import Check, Result
from autoloop.core.grounds import DoneAs
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import iteration_name
from autoloop.loop import headlines
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report.actions import Action, Spell
from autoloop.report.mode import MorningPart, report_of
from autoloop.report.morning import Facts, needs, tasks
from autoloop.report.morning.file_changes import FileChanges
from autoloop.report.status import grounds_json
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints.compare import Difference

_MOST_FILES = 500


def gather(
    state: LoopState, database: Database, changes: FileChanges, now: float, spell: Spell
) -> Facts:
    """Gathers the facts. Null is for what is not known, and never stands for zero."""
    part = report_of(state).morning(database, spell)
    usage = state.meter.usage
    delay = state.waiting.delay
    iterations = _iterations(state, database, changes)
    facts = {
        "id": state.id,
        "project": Path(state.project).name,
        "task": state.loop.task,
        "host": state.owner.kind or None,
        "startedAt": notices.iso_time(state.meter.started_at),
        "reportedAt": notices.iso_time(now),
        "needs": needs.of(state, database.tasks(state.id), changes, part, spell),
        "outcome": {
            "state": headlines.condition(state),
            "reason": state.loop.reason or None,
            "detail": spell(state.ending.detail) or None,
            "waitingFor": delay.kind if delay else None,
            # The iterations of jobs are listed in their own reports.
            "iterations": len(iterations) or part.iterations_of_jobs,
            "seconds": round(state.meter.spent(now).max_duration, 1),
            "tokens": usage.tokens or None,
            "tokensAreEstimated": bool(usage.estimated),
            # Some hosts and models have no prices, and report 0.
            "cost": round(usage.cost, 6) or None,
            "costIsEstimated": usage.is_cost_estimated,
            "completed": state.loop.completed,
            "nextSteps": state.loop.next_steps,
            "changes": _files(changes.whole),
            "whyNoChanges": changes.problem or None,
        },
        "proof": _proof(state, part),
        # Every loop has the modes' keys, and its mode fills in its own.
        "plan": None,
        "tasks": [*tasks.ended(state, database, spell), *part.open_tasks],
        "score": None,
        "fallbacks": state.models.changes,
        "assumptions": state.progress.assumptions,
        "iterations": iterations,
        "commands": [action.as_json(spell) for action in _actions(state, changes, iterations)],
    }
    return masked(facts | part.facts)


def _proof(state: LoopState, part: MorningPart) -> Facts:
    proof = state.proof
    results = {result.check: result for result in proof.results}
    checks_ran = None
    if proof.checked:
        checks_ran = {
            "at": notices.iso_time(proof.checked.at),
            "iteration": proof.checked.iteration,
            "current": proof.is_current,
        }
    judge = None
    if proof.ruling:
        judge = {"verdict": proof.ruling.verdict, "reason": proof.ruling.reason}
    return {
        "restsOn": _rests_on(state, part),
        **grounds_json(state.ending.grounds),
        "checks": [_check(check, results.get(check)) for check in state.terms.lock["checks"]],
        "checksRan": checks_ran,
        "judge": judge,
    }


def _rests_on(state: LoopState, part: MorningPart) -> str | None:
    """Names what shows that the loop is done, if it is."""
    proof = state.proof
    if state.loop.reason != Reason.DONE:
        return None
    if state.ending.on_persons_word:
        return "person"
    if part.rests_on:
        return part.rests_on
    if state.ending.grounds and state.ending.grounds.done_as is not DoneAs.AGENTS_WORD:
        return "accepted" if proof.accepted_findings else "checks"
    if proof.ruling and proof.ruling.verdict == "done":
        return "judge"
    return "agent"


def _check(check: Check, result: Result | None) -> Facts:
    if not result:
        return {"check": check.name, "passed": None, "failure": None}
    return {"check": check.name, "passed": not result.failure, "failure": result.failure or None}


def _files(files: Sequence[Difference] | None) -> Facts | None:
    if files is None:
        return None
    return {
        "count": len(files),
        "added": sum(file.added or 0 for file in files),
        "removed": sum(file.removed or 0 for file in files),
        "files": [
            {"path": file.path, "status": file.status, "added": file.added, "removed": file.removed}
            for file in files[:_MOST_FILES]
        ],
    }


def _iterations(state: LoopState, database: Database, changes: FileChanges) -> list[Facts]:
    """Lists the iterations. One has several turns after a retry, and none if it was cut off."""
    turns: dict[int, list[Facts]] = defaultdict(list)
    ended_at = {number: span.at for number, span in changes.spans.items()}
    for at, turn in database.decisions(state.id):
        turns[turn["iteration"]].append(turn)
        ended_at[turn["iteration"]] = at
    return [
        {
            "iteration": number,
            "endedAt": notices.iso_time(ended_at[number]),
            **_sum_up(turns[number]),
            "changes": _files(changes.by_iteration.get(number)),
        }
        for number in sorted(ended_at)
    ]


def _sum_up(turns: Sequence[Facts]) -> Facts:
    """Sums up an iteration's turns. Those of release 0.1.0 lack most of the keys."""
    last = turns[-1] if turns else {}
    seconds = [turn["seconds"] for turn in turns if "seconds" in turn]
    check_runs = [turn["checks"] for turn in turns if turn.get("checks")]
    completed = [item for turn in turns for item in turn.get("completed", ())]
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
        "checks": check_runs[-1] if check_runs else [],
        "completed": list(dict.fromkeys(completed)),
    }


def _actions(
    state: LoopState, changes: FileChanges, iterations: Sequence[Facts]
) -> Iterator[Action]:
    """Offers those commands to review or undo that will work on this loop."""
    loop = f"--loop {state.id}"
    changing = [number for number, files in changes.by_iteration.items() if files]
    if changes.whole:
        yield Action("Review all changes", offer(Verb.DIFF) + f" {loop}")
    if changing:
        last = max(changing)
        yield Action(f"Review {iteration_name(last)}", offer(Verb.DIFF) + f" {last} {loop}")
    if iterations:
        last = iterations[-1]["iteration"]
        command = offer(Verb.HISTORY) + f" {state.id} --turn {last}"
        yield Action(f"Read {iteration_name(last)} whole", command)
    yield Action("List every turn", offer(Verb.HISTORY) + f" {state.id}")

    if not (changes.whole and Path(state.root).exists()):
        return
    if state.loop.active and state.phase is not Phase.STOPPED:
        yield Action("Pause, and let the turn end, before you undo", offer(Verb.PAUSE))
    if changing:
        before = max(changing) - 1
        if before in changes.by_iteration:
            command = offer(Verb.RESTORE) + f" {before} {loop}"
            yield Action(f"Go back to after {iteration_name(before)}", command)
    undo = "Undo the whole loop" if changes.start == "start" else "Go back to its first checkpoint"
    yield Action(undo, offer(Verb.RESTORE) + f" {changes.start} {loop}")
    yield Action("Take a restore back", offer(Verb.RESTORE) + f" --undo {loop}")
