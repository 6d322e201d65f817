"""All that the morning report says, as plain data. It is also what `report --json` prints."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from autoloop.core.evidence import Check, Result
from autoloop.core.grounds import DoneAs
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.text import one_line
from autoloop.loop import headlines
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.report.actions import Spell
from autoloop.report.mode import ModeReport, MorningPart, TaskNow, report_of
from autoloop.report.morning import Facts, branch, commands, file_changes, iterations, needs, tasks
from autoloop.report.morning.file_changes import FileChanges
from autoloop.report.status import allowance_json, allowance_lines, grounds_json
from autoloop.system.masking import masked

_TITLE_LENGTH = 72


@dataclass(frozen=True)
class MorningReport:
    """The facts, with what it takes to draw them."""

    # In these, null is for what is not known, and never stands for zero.
    facts: Facts
    mode: ModeReport
    changes: FileChanges
    # Those of the tasks' commits that the loop's branch has.
    commits_on_branch: Collection[str]


def gather(state: LoopState, database: Database, now: float, spell: Spell) -> MorningReport:
    mode = report_of(state)
    part = mode.morning(database, spell)
    ids = branch.present_ids(state, [commit for task in part.tasks for commit in task.commits])
    part = replace(part, tasks=[_with_present_ids(task, ids) for task in part.tasks])
    changes = file_changes.of(state, database, part.tasks)
    title = one_line(
        masked(part.title or state.loop.task).strip().partition("\n")[0], _TITLE_LENGTH
    )
    usage = state.meter.usage
    delay = state.waiting.delay
    listed = [
        iteration | part.about_iterations.get(iteration["iteration"], {})
        for iteration in iterations.of(state, database, changes)
    ]
    facts = {
        "id": state.id,
        "project": Path(state.project).name,
        "task": state.loop.task,
        "title": title,
        "purpose": part.purpose or state.loop.task,
        "headline": spell(headlines.headline(state)),
        "host": state.owner.kind or None,
        "startedAt": notices.iso_time(state.meter.started_at),
        "reportedAt": notices.iso_time(now),
        "needs": needs.of(state, changes, part, spell),
        "outcome": {
            "state": headlines.condition(state),
            "reason": state.loop.reason or None,
            "detail": spell(state.ending.detail) or None,
            "waitingFor": delay.kind if delay else None,
            # The iterations of jobs are listed in their own reports.
            "iterations": len(listed) or part.iterations_of_jobs,
            "seconds": round(state.meter.spent(now).max_duration, 1),
            "tokens": usage.tokens or None,
            "tokensAreEstimated": bool(usage.estimated),
            # Some hosts and models have no prices, and report 0.
            "cost": round(usage.cost, 6) or None,
            "costIsEstimated": usage.is_cost_estimated,
            "quota": state.loop.quota,
            "allowance": allowance_json(state, now),
            "allowanceInWords": list(allowance_lines(state, now)),
            "completed": state.loop.completed,
            "nextSteps": state.loop.next_steps,
            "changes": file_changes.files_json(changes.whole),
            "whyNoChanges": changes.problem or None,
        },
        "proof": _proof(state, part),
        # Every loop has the modes' keys, and its mode fills in its own.
        "plan": None,
        "tasks": tasks.entries(state, database, part.tasks, changes, spell),
        "score": None,
        "reviews": _reviews(state, database),
        "fallbacks": state.models.changes,
        "assumptions": state.progress.assumptions,
        "iterations": listed,
        "commands": [
            action.as_json(spell)
            for action in commands.to_read_or_undo(state, changes, listed, part)
        ],
        "pullRequest": [
            action.as_json(spell)
            for action in commands.for_pull_request(state, changes, part, title)
        ],
    }
    return MorningReport(masked(facts | part.facts), mode, changes, set(ids.values()))


def _with_present_ids(task: TaskNow, ids: Mapping[str, str]) -> TaskNow:
    return replace(task, commits=[ids.get(commit, commit) for commit in task.commits])


def _proof(state: LoopState, part: MorningPart) -> Facts:
    proof = state.proof
    results = {result.check: result for result in proof.results}
    checks = masked(state.terms.lock["checks"])  # as they are in the results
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
        "checks": [_check(check, results.get(check)) for check in checks],
        "checksRan": checks_ran,
        "judge": judge,
    }


def _reviews(state: LoopState, database: Database) -> list[Facts]:
    """Lists the reviews of each attempt that has ended, and then those of the work under way."""
    logs = [(account.task.key, account.reviews) for account in database.tasks(state.id)]
    logs.append((state.present_task.key if state.present_task else "", state.reviewing.log))
    return [
        {
            "task": key or None,
            "iteration": review.iteration,
            "verdict": review.verdict,
            "summary": review.summary or None,
            "findings": review.findings,
            "remarks": review.remarks,
            "model": review.model or None,
            "seconds": review.seconds,
            "tokens": review.usage.tokens or None,
            "tokensAreEstimated": bool(review.usage.estimated),
            "cost": round(review.usage.cost, 6) or None,
            "costIsEstimated": review.usage.is_cost_estimated,
        }
        for key, log in logs
        for review in log
    ]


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
