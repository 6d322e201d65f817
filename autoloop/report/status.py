"""Describes loops, for people and for programs."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from autoloop.core import budget
from autoloop.core.attempt import TaskName
from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import iteration_name, lines_of, one_line
from autoloop.core.values import check_as_mapping, spell_seconds
from autoloop.core.world import Worktree
from autoloop.loop import headlines, verification
from autoloop.loop.state import LoopState, file_of
from autoloop.loop.wording import notices
from autoloop.modes.plan.state import PlanState
from autoloop.modes.score.mode import has_told_summary
from autoloop.modes.score.state import ScoreState
from autoloop.report import missing
from autoloop.system.masking import masked
from autoloop.workspace import leftovers, worktrees

_STEPS_SHOWN = 3
_MOST_REVIEWS = 20


def used(state: LoopState, now: float) -> str:
    time = spell_seconds(state.meter.spent(now).max_duration)
    # Some hosts and models have no prices, and $0.00 would be untrue.
    cost = f", {state.meter.usage.dollars}" if state.meter.usage.cost else ""
    return f"{time}, {state.meter.usage.total}{cost}"


def checks_as_of(state: LoopState, health: str) -> str:
    """`health`, with when it is from."""
    checked = state.proof.checked
    if not checked:
        when = "earlier"
    else:
        when = (
            "at the start"
            if checked.iteration is None
            else f"{'at' if checked.iteration else 'after'} {iteration_name(checked.iteration)}"
        )
    if not state.proof.is_current:
        past = health.replace(" passing", " passed", 1)
        return f"not run since the last changes ({when}: {past})"
    count, comma, failed = health.partition(", ")
    return f"{count} {when}{comma}{failed}"


def merge_command(state: LoopState) -> str:
    """Empty if its worktree's branch has none of its work, or is gone."""
    tree = state.worktree
    has_work = (
        PlanState.of(state).done or ScoreState.of(state).kept or state.loop.reason == Reason.DONE
    )
    if tree and has_work and not state.parent and state.as_locked.commits:
        with suppress(OSError):  # the project itself is gone
            return tree.merge_command if worktrees.tip_of(tree) else ""
    return ""


def saved_folder(state: LoopState) -> Path | None:
    """Where the files are that were saved from its worktree, or from those of its jobs."""
    folder = leftovers.folder_of(Path(state.root), state.worktree) if state.worktree else None
    return folder if folder and folder.exists() else None


def describe(state: LoopState, now: float) -> str:
    loop = state.loop
    gone = missing.of(state)
    # Of a state file that has gone with its worktree, it is untrue that a resume restores it.
    detail = "" if gone and loop.reason == Reason.FILE_REMOVED else state.ending.detail
    lines = [f"{headlines.headline(state)}.", state.document.problem or detail]
    delay = state.waiting.delay
    if delay:
        lines.append(
            notices.waiting(delay.kind, delay.detail, notices.time_of_day(delay.until, now)).text
        )
    lines.append(f"Task: {one_line(loop.task, 160)}")
    lines += (
        f"Task {one.task} ({one.fate}): " + one_line(one.detail, 200)
        for one in PlanState.of(state).waiting
    )
    tree = state.worktree
    if tree:
        whose = f"A job of loop {tree.plan_loop}" if tree.plan_loop else f"Branch: {tree.branch}"
        lines.append(f"{whose}, in {state.root}" if Path(state.root).exists() else whose)
        lines += [f"To merge it: {command}"] if (command := merge_command(state)) else []
        lines += [f"Saved from its worktree: {saved}"] if (saved := saved_folder(state)) else []
    if state.as_locked.score and not has_told_summary(state):
        lines.append(ScoreState.of(state).summary)
    lines += [f"On its fallback {state.models.using}"] if state.models.using else []
    lines.append(f"Used: {used(state, now)} ({state.meter.usage.breakdown})")
    budgets = budget.spell_amounts(budget.left(loop, Spent()))
    if budgets:
        lines.append(f"Budget: {', '.join(budgets)}")
    checks = state.terms.lock["checks"]
    if checks:
        said = checks_as_of(state, notices.health(state.proof.results))
        lines.append(f"Checks: {said if state.proof.results else f'{len(checks)}, not run yet'}")
    refused = state.open_findings[:_MOST_REVIEWS]
    lines += (f"A claim was refused: {one_line(str(one), 200)}" for one in refused)
    flaky = state.proof.flaky
    if flaky:
        lines.append(f"Flaky, as it failed and then passed on the same files: {', '.join(flaky)}")
    lines += (
        f"To review: {one_line(str(one), 200)}" for one in state.proof.reviews[:_MOST_REVIEWS]
    )
    ruling = state.proof.ruling
    if ruling:
        lines.append(f"Judge: {ruling.verdict or 'failed'}. {ruling.reason}")
    lines.append(f"Completed: {len(loop.completed)}. Next steps: {len(loop.next_steps)}.")
    lines += (f"- {one_line(step, 100)}" for step in loop.next_steps[:_STEPS_SHOWN])
    if state.loop.reason != Reason.DONE:  # the detail has it
        lines.append(notices.left_out(state.progress.left_out))
    assumptions = state.progress.assumptions
    if assumptions:
        lines.append(f"Assumptions: {len(assumptions)}")
        lines += (f"- {one_line(item, 160)}" for item in assumptions[-_STEPS_SHOWN:])
    lines += state.saving.warnings
    if gone:
        lines.append(str(gone))
    elif not state.ending.ended:
        lines.append(f"State: {state.file}")
        if headlines.condition(state) == "paused":
            lines.append(notices.go_on(loop.reason))
    return lines_of(*lines)


def as_json(state: LoopState, now: float) -> dict[str, Any]:
    loop = state.loop
    usage = state.meter.usage
    delay = state.waiting.delay
    proof = state.proof
    checked = state.proof.checked
    ran = {
        "at": checked and notices.iso_time(checked.at),
        "iteration": checked and checked.iteration,
    }
    facts = {
        "id": state.id,
        "project": state.project,
        "worktree": state.worktree and _worktree_json(state, state.worktree),
        "onFallback": state.models.using or None,
        "sessionId": loop.session,
        "state": headlines.condition(state),
        "reason": loop.reason or None,
        "detail": state.document.problem or state.ending.detail or None,
        "onPersonsWord": state.ending.on_persons_word,
        "iteration": loop.iteration,
        **{OPTIONS[name].key: json_value(value) for name, value in state.options.items()},
        "planProgress": _plan_json(state) if PlanState.of(state).total else None,
        "score": score_json(state),
        "goalFile": state.terms.goal or None,
        "pinned": state.terms.pinned,
        "baseline": state.proof.baseline and list(map(result_json, state.proof.baseline)),
        "checkResults": list(map(result_json, state.proof.results)),
        "checksRan": ran | {"current": proof.is_current} if proof.results else None,
        "verified": verification.is_verified(state),
        "flakyChecks": proof.flaky,
        "weakenedTests": list(map(_finding_json, proof.weakened)),
        "testsToReview": list(map(_finding_json, proof.reviews)),
        "judgeSaid": state.proof.ruling and vars(state.proof.ruling),
        "task": loop.task,
        "completed": loop.completed,
        "nextSteps": loop.next_steps,
        "leftOut": state.progress.left_out,
        "assumptions": state.progress.assumptions,
        "checkpointWarnings": state.saving.warnings,
        "changedFiles": state.ending.changes and vars(state.ending.changes),
        "startedAt": notices.iso_time(state.meter.started_at),
        "activeSeconds": round(state.meter.spent(now).max_duration, 1),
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
        "waiting": delay
        and {"for": delay.kind, "detail": delay.detail, "until": notices.iso_time(delay.until)},
        "file": None if state.ending.ended else str(file_of(state)),
    }
    return masked(facts)


def score_json(state: LoopState) -> dict[str, Any] | None:
    known = ScoreState.of(state)
    loop = state.as_locked
    if not state.as_locked.score:
        return None
    tries = [
        {
            "iteration": one.iteration,
            "idea": one.idea,
            "score": one.score,
            "kept": one.is_kept,
            "why": one.why,
        }
        for one in known.tries
    ]
    return {
        "command": loop.score,
        "direction": "minimize" if loop.minimize else "maximize",
        "target": loop.target,
        "first": known.first,
        "best": known.best,
        "noise": known.noise,
        "summary": known.summary,
        "tries": tries,
    }


def _worktree_json(state: LoopState, tree: Worktree) -> dict[str, Any]:
    facts = {"path": state.root, "branch": tree.branch, "jobOf": tree.plan_loop or None}
    gone = missing.of(state)
    saved = saved_folder(state)
    return facts | {
        "mergeCommand": merge_command(state) or None,
        "gone": str(gone) if gone else None,
        "savedIn": str(saved) if saved else None,
    }


def _plan_json(state: LoopState) -> dict[str, Any]:
    def task(one: TaskName) -> dict[str, Any]:
        return {"id": one.id, "title": one.title}

    plan = PlanState.of(state)
    waiting = [task(one.task) | {"outcome": one.fate, "detail": one.detail} for one in plan.waiting]
    current = task(state.work.attempt.task) if state.work.attempt else None
    return {"done": plan.done, "total": plan.total, "current": current, "waiting": waiting}


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {"file": finding.file, "line": finding.line, "what": finding.what}


def json_value(value: object) -> object:
    if isinstance(value, tuple):
        return [check_as_mapping(item) if isinstance(item, Check) else item for item in value]
    return value


def result_json(result: Result) -> dict[str, Any]:
    return {
        "check": check_as_mapping(result.check),
        "passed": not result.failure,
        "failure": result.failure or None,
        "output": result.output,
    }
