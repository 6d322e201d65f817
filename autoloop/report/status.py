"""Describes loops, for people and for programs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from autoloop.core import budget
from autoloop.core.attempt import Named
from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import iteration_name, one_line
from autoloop.core.values import check_as_mapping, spell_seconds
from autoloop.core.world import Worktree
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Work
from autoloop.loop.wording import notices
from autoloop.report import missing
from autoloop.system.masking import masked
from autoloop.workspace import leftovers, worktrees
from autoloop.workspace.project import file_of

_STEPS_SHOWN = 3
_MOST_REVIEWS = 20


def clock(moment: float, now: float) -> str:
    """A time as the person's clock shows it, with the date if that is not today's."""
    then = datetime.fromtimestamp(moment)
    today = datetime.fromtimestamp(now).date()
    return then.strftime("%H:%M:%S" if then.date() == today else "%Y-%m-%d %H:%M")


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def condition(state: LoopState) -> str:
    if state.ending.ended:
        return "ended"
    if state.document.problem:
        return "held"
    if not state.loop.active:
        return "paused"
    return "waiting" if state.waiting.delay else "running"


def headline(state: LoopState) -> str:
    name = "On hold" if condition(state) == "held" else condition(state).capitalize()
    reason = state.waiting.delay.kind if state.waiting.delay else state.loop.reason
    because = f" ({reason})" if reason and reason != condition(state) else ""
    plan = f", plan {state.work.progress}" if state.work.progress else ""
    return f"{name}{because} {state.loop.when}{plan}"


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
    has_work = state.work.done or state.scores.kept or state.loop.reason == Reason.DONE
    if tree and has_work and not state.plan_loop and state.as_locked.commits:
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
    lines = [f"{headline(state)}.", state.document.problem or detail]
    delay = state.waiting.delay
    if delay:
        lines.append(notices.waiting(delay.kind, delay.detail, clock(delay.until, now)).text)
    lines.append(f"Task: {one_line(loop.task, 160)}")
    lines += (
        f"Task {one.task} ({one.fate}): {one_line(one.detail, 200)}" for one in state.work.waiting
    )
    tree = state.worktree
    if tree:
        whose = f"A job of loop {tree.plan_loop}" if tree.plan_loop else f"Branch: {tree.branch}"
        lines.append(f"{whose}, in {state.root}" if Path(state.root).exists() else whose)
        lines += [f"To merge it: {command}"] if (command := merge_command(state)) else []
        lines += [f"Saved from its worktree: {saved}"] if (saved := saved_folder(state)) else []
    lines += (
        [state.scores.summary]
        if state.has_score and state.scores.summary not in state.ending.detail
        else []
    )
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
        if condition(state) == "paused":
            lines.append(notices.go_on(loop.reason))
    return "\n".join(filter(None, lines))


def listing(states: Sequence[LoopState], unknown_files: Sequence[str] = ()) -> str:
    lines = [
        f"{state.loop.session}: {headline(state)}: {one_line(state.loop.task, 60)}"
        for state in states
    ]
    lines += (
        f"{one_line(file, 120)} was not started here. "
        f"It drives nothing until you adopt it: {notices.RESUME}"
        for file in unknown_files
    )
    return "\n".join(lines)


def as_json(state: LoopState, now: float) -> dict[str, Any]:
    loop = state.loop
    usage = state.meter.usage
    delay = state.waiting.delay
    proof = state.proof
    checked = state.proof.checked
    ran = {"at": checked and iso(checked.at), "iteration": checked and checked.iteration}
    facts = {
        "id": state.id,
        "project": state.project,
        "worktree": state.worktree and _worktree_json(state, state.worktree),
        "onFallback": state.models.using or None,
        "sessionId": loop.session,
        "state": condition(state),
        "reason": loop.reason or None,
        "detail": state.document.problem or state.ending.detail or None,
        "onPersonsWord": state.ending.on_persons_word,
        "iteration": loop.iteration,
        **{OPTIONS[name].key: json_value(value) for name, value in state.options.items()},
        "planProgress": _plan_json(state.work) if state.work.total else None,
        "score": score_json(state),
        "goalFile": state.terms.goal or None,
        "pinned": state.terms.pinned,
        "baseline": state.proof.baseline and list(map(result_json, state.proof.baseline)),
        "checkResults": list(map(result_json, state.proof.results)),
        "checksRan": ran | {"current": proof.is_current} if proof.results else None,
        "verified": state.is_verified,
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
        "startedAt": iso(state.meter.started_at),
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
        "waiting": delay and {"for": delay.kind, "detail": delay.detail, "until": iso(delay.until)},
        "file": None if state.ending.ended else str(file_of(state)),
    }
    return masked(facts)


def score_json(state: LoopState) -> dict[str, Any] | None:
    known = state.scores
    loop = state.as_locked
    if not state.has_score:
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


def _plan_json(work: Work) -> dict[str, Any]:
    def task(one: Named) -> dict[str, Any]:
        return {"id": one.id, "title": one.title}

    waiting = [task(one.task) | {"outcome": one.fate, "detail": one.detail} for one in work.waiting]
    current = task(work.attempt.task) if work.attempt else None
    return {"done": work.done, "total": work.total, "current": current, "waiting": waiting}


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
