"""`status`: how a loop stands, as text for people and as JSON for programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Spent, Usage
from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.grounds import Grounds
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import lines_of, one_line
from autoloop.core.values import check_as_mapping, spell_percent, spell_seconds
from autoloop.loop import headlines
from autoloop.loop.state import LoopState, file_of
from autoloop.loop.wording import allowances, notices
from autoloop.report import missing
from autoloop.report.missing import Missing
from autoloop.report.mode import report_of
from autoloop.system.masking import masked
from autoloop.workspace import leftovers, worktrees

_MOST_ITEMS = 3
_MOST_FINDINGS = 20
_CHECKS_LENGTH = 300


def describe(state: LoopState, now: float) -> str:
    part = report_of(state).status()
    gone = missing.of(state)
    return lines_of(
        *_condition_lines(state, now, gone),
        f"Task: {one_line(state.loop.task, 160)}",
        *part.about_task,
        *_worktree_lines(state),
        part.result,
        *_usage_lines(state, now),
        *_proof_lines(state),
        *_progress_lines(state),
        *state.saving.warnings,
        *_next_step_lines(state, gone),
    )


def _condition_lines(state: LoopState, now: float, gone: Missing | None) -> Iterator[str]:
    yield headlines.headline(state)
    # Of a state file that has gone with its worktree, it is untrue that a resume restores it.
    is_detail_untrue = gone and state.loop.reason == Reason.FILE_REMOVED
    if state.document.problem:
        yield state.document.problem
    elif not is_detail_untrue:
        yield state.ending.detail
    delay = state.waiting.delay
    if delay:
        yield notices.waiting(delay.kind, delay.detail, notices.time_of_day(delay.until, now)).text


def _worktree_lines(state: LoopState) -> Iterator[str]:
    tree = state.worktree
    if not tree:
        return
    whose = f"A job of loop {tree.parent}" if tree.parent else f"Branch: {tree.branch}"
    yield f"{whose}, in {state.root}" if Path(state.root).exists() else whose
    command = merge_command(state)
    if command:
        yield f"To merge it: {command}"
    folder = saved_folder(state)
    if folder:
        yield f"Saved from its worktree: {folder}"


def _usage_lines(state: LoopState, now: float) -> Iterator[str]:
    usage = state.meter.usage
    if state.models.using:
        yield f"On its fallback {state.models.using}"
    used = [spell_seconds(state.meter.spent(now).max_duration), usage.total]
    if usage.cost:  # some hosts and models have no prices, and $0.00 would be untrue
        used.append(usage.dollars)
    yield f"Used: {', '.join(used)} ({usage.breakdown})"
    budgets = budget.spell_amounts(budget.left(state.loop, Spent()))
    if budgets:
        yield f"Budget: {', '.join(budgets)}"
    yield from allowance_lines(state, now)


def _proof_lines(state: LoopState) -> Iterator[str]:
    proof = state.proof
    checks = state.terms.lock["checks"]
    if checks and proof.results:
        failures = notices.failures(proof.results)
        count = f"{len(proof.results) - len(failures)}/{len(proof.results)}"
        yield f"Checks: {checks_as_of(state, count, failures)}"
    elif checks:
        yield f"Checks: {len(checks)}, not run yet"
    for finding in state.open_findings[:_MOST_FINDINGS]:
        yield f"A claim was refused: {one_line(str(finding), 200)}"
    if proof.flaky:
        yield f"Flaky, as it failed and then passed on the same files: {', '.join(proof.flaky)}"
    for finding in proof.reviews[:_MOST_FINDINGS]:
        yield f"To review: {one_line(str(finding), 200)}"
    if proof.ruling:
        yield f"Judge: {proof.ruling.verdict or 'failed'}. {proof.ruling.reason}"


def _progress_lines(state: LoopState) -> Iterator[str]:
    loop = state.loop
    yield f"Completed: {len(loop.completed)}. Next steps: {len(loop.next_steps)}."
    for step in loop.next_steps[:_MOST_ITEMS]:
        yield f"- {one_line(step, 100)}"
    if loop.reason != Reason.DONE:  # the detail of a done has it
        yield notices.left_out(state.progress.left_out)
    assumptions = state.progress.assumptions
    if assumptions:
        yield f"Assumptions: {len(assumptions)}"
    for assumption in assumptions[-_MOST_ITEMS:]:
        yield f"- {one_line(assumption, 160)}"


def _next_step_lines(state: LoopState, gone: Missing | None) -> Iterator[str]:
    if gone:
        yield str(gone)
    elif not state.ending.ended:
        yield f"State: {state.file}"
        # The tasks that are set aside each have their own command.
        if headlines.condition(state) == "paused" and state.loop.reason != Reason.SET_ASIDE:
            yield notices.go_on(state.loop.reason)


# What the view and the morning report say too.


def allowance_lines(state: LoopState, now: float) -> Iterator[str]:
    """Says how full each subscription that the loop has used was last seen to be."""
    readings = [reading for reading in state.models.readings if reading.windows]
    for reading in readings:
        whose = ":".join(part for part in (reading.host, reading.provider) if part)
        is_obvious = len(readings) == 1 and reading == state.allowance_of(state.models.using)
        label = "Allowance" if is_obvious else f"Allowance of {whose}"
        yield f"{label}: {allowances.of_all(reading, now)}"
    if state.loop.quota:
        yield f"Quota: {spell_percent(state.loop.quota)}"


def checks_as_of(state: LoopState, count: str, failures: Sequence[str] = ()) -> str:
    """Says that `count` checks, such as 2/3, have passed, and when, and how the others failed."""
    when = _when_checked(state)
    failed = ""
    if failures:
        room = _CHECKS_LENGTH - len(f"{count} passing, ")
        failed = f", {one_line(', '.join(failures), room)}"
    if state.proof.is_current:
        return f"{count} passing {when}{failed}"
    return f"not run since the last changes ({when}: {count} passed{failed})"


def _when_checked(state: LoopState) -> str:
    checked = state.proof.checked
    if not checked:
        return "earlier"
    if checked.iteration is None:
        return "at the start"
    if checked.iteration == 0:
        return "after the first turn"
    return f"at iteration {checked.iteration}"


def merge_command(state: LoopState) -> str:
    """Returns the command that merges the loop's branch, unless that has no work or is gone."""
    tree = state.worktree
    if not tree or state.parent or not state.as_locked.commits:
        return ""
    if state.loop.reason != Reason.DONE and not report_of(state).has_kept_work():
        return ""
    try:
        return tree.merge_command if worktrees.tip_of(tree) else ""
    except OSError:  # the project itself is gone
        return ""


def saved_folder(state: LoopState) -> Path | None:
    """Returns the folder of the files that were saved from the loop's worktree, or its jobs'."""
    if not state.worktree:
        return None
    folder = leftovers.folder_of(Path(state.root), state.worktree)
    return folder if folder.exists() else None


# The JSON.


def as_json(state: LoopState, now: float) -> dict[str, Any]:
    loop = state.loop
    proof = state.proof
    facts = {
        "id": state.id,
        "project": state.project,
        "worktree": _worktree_json(state),
        "onFallback": state.models.using or None,
        "sessionId": loop.session,
        "state": headlines.condition(state),
        "reason": loop.reason or None,
        "detail": state.document.problem or state.ending.detail or None,
        "onPersonsWord": state.ending.on_persons_word,
        "iteration": loop.iteration,
        **{OPTIONS[name].key: json_value(value) for name, value in state.options.items()},
        # Every loop has the modes' keys, and its mode fills in its own.
        "planProgress": None,
        "score": None,
        "goalFile": state.terms.goal or None,
        "pinned": state.terms.pinned,
        "baseline": proof.baseline and [_result_json(result) for result in proof.baseline],
        "checkResults": [_result_json(result) for result in proof.results],
        "checksRan": _checks_ran_json(state),
        **grounds_json(state.ending.grounds),
        "flakyChecks": proof.flaky,
        "weakenedTests": [_finding_json(finding) for finding in proof.weakened],
        "testsToReview": [_finding_json(finding) for finding in proof.reviews],
        "judgeSaid": vars(proof.ruling) if proof.ruling else None,
        "task": loop.task,
        "completed": loop.completed,
        "nextSteps": loop.next_steps,
        "leftOut": state.progress.left_out,
        "assumptions": state.progress.assumptions,
        "checkpointWarnings": state.saving.warnings,
        "changedFiles": vars(state.ending.changes) if state.ending.changes else None,
        "startedAt": notices.iso_time(state.meter.started_at),
        "activeSeconds": round(state.meter.spent(now).max_duration, 1),
        "usage": _usage_json(state.meter.usage),
        "allowance": allowance_json(state, now),
        "waiting": _waiting_json(state),
        "file": None if state.ending.ended else str(file_of(state)),
    }
    return masked(facts | report_of(state).status().facts)


def json_value(value: object) -> object:
    """Returns an option's value as JSON can hold it."""
    if isinstance(value, tuple):
        return [check_as_mapping(item) if isinstance(item, Check) else item for item in value]
    return value


def _worktree_json(state: LoopState) -> dict[str, Any] | None:
    tree = state.worktree
    if not tree:
        return None
    gone = missing.of(state)
    saved = saved_folder(state)
    return {
        "path": state.root,
        "branch": tree.branch,
        "jobOf": tree.parent or None,
        "mergeCommand": merge_command(state) or None,
        "gone": str(gone) if gone else None,
        "savedIn": str(saved) if saved else None,
    }


def _result_json(result: Result) -> dict[str, Any]:
    return {
        "check": check_as_mapping(result.check),
        "passed": not result.failure,
        "failure": result.failure or None,
        "output": result.output,
    }


def _checks_ran_json(state: LoopState) -> dict[str, Any] | None:
    if not state.proof.results:
        return None
    checked = state.proof.checked
    return {
        "at": notices.iso_time(checked.at) if checked else None,
        "iteration": checked.iteration if checked else None,
        "current": state.proof.is_current,
    }


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {"file": finding.file, "line": finding.line, "what": finding.what_with_id}


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {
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
    }


def allowance_json(state: LoopState, now: float) -> list[dict[str, Any]]:
    """Lists each window of each subscription that the loop has used."""
    return [
        {
            "host": reading.host,
            "provider": reading.provider or None,
            "window": window.name,
            "usedPercent": window.percent,
            "seenAt": notices.iso_time(reading.at),
            "resetsAt": notices.iso_time(window.resets_at) if window.resets_at else None,
            "hasReset": reading.end_of(window) <= now,
        }
        for reading in state.models.readings
        for window in reading.windows
    ]


def _waiting_json(state: LoopState) -> dict[str, Any] | None:
    delay = state.waiting.delay
    if not delay:
        return None
    return {"for": delay.kind, "detail": delay.detail, "until": notices.iso_time(delay.until)}


def grounds_json(grounds: Grounds | None) -> dict[str, Any]:
    """Says how a loop or a task is done. Every key is there, also for one that is not."""
    if not grounds:
        return {
            "verified": False,
            "ending": None,
            "grounds": None,
            "shownBy": (),
            "summary": None,
            "overruled": (),
        }
    return {
        "verified": grounds.is_verified,
        "ending": grounds.done_as.value,
        "grounds": str(grounds),
        "shownBy": grounds.shown_by,
        "summary": grounds.summary or None,
        "overruled": grounds.overruled,
    }
