"""Lands a job's proved task on its plan's branch, if it holds there too. Safe to do again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autoloop.core.closing import Closed, Closing, Landing, NewBase, Objection
from autoloop.core.evidence import Result
from autoloop.core.text import names, tail
from autoloop.modes.plan import plan_file
from autoloop.modes.plan.plan_tick import PlanTick
from autoloop.proof import checks
from autoloop.system.command import CommandOptions
from autoloop.workspace import plan_branch, project
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history

_SAID_LENGTH = 3000


def land(
    store: Store,
    closing: Closing,
    where: Landing,
    work: str,
    tick: PlanTick,
    terms: CommandOptions,
) -> Closed:
    """`work` is the task's commit on the job's own branch. Without one, it is only ticked."""
    result = Path(where.result)
    with plan_branch.alone(result, terms.is_called_off):
        closed = _bring(store, closing, where, work, tick, terms) if work else Closed()
        if closed.has_ended:
            plan_file.tick(result, where.worktree)
        return closed


def _bring(
    store: Store, closing: Closing, where: Landing, work: str, tick: PlanTick, terms: CommandOptions
) -> Closed:
    root = store.root
    result = Path(where.result)
    since = closing.attempt.head or ""
    plan = tick.plan.name
    landed = history.find(result, closing.attempt.mark)
    if landed:
        return Closed(landed)
    plan_branch.commit_edited_plan(plan, replace(terms, folder=result))
    task = plan_file.load(result, plan)[1].task(where.worktree.task)
    if not task or task.done:
        said = "The person has ticked, deleted or reworded the task."
        return Closed(objection=Objection.NOT_LANDED, refusal=said)
    base = project.head(result)
    if base == since:
        plan_branch.advance(result, base, work)
        return Closed(work)

    plan_branch.go_to(root, where.worktree, work, base)
    # One that failed before may have been mended by what has landed since.
    baseline = where.baseline
    if any(one.failure for one in baseline):
        baseline = _results(where, terms)
    moved = NewBase(base, take.checkpoint(store), baseline)
    conflicts = plan_branch.apply(root, since, work, plan)
    if conflicts:
        said = f"Its changes conflict with theirs in: {names(conflicts)}"
        return _back_to_agent(root, moved, said)
    results = _results(where, terms)
    excused = [one.check for one in baseline if one.failure]
    failed = [one for one in results if one.failure and one.check not in excused]
    if failed:
        said = "\n".join(f"{one.check}: {one.failure}\n{one.output}" for one in failed)
        return _back_to_agent(root, moved, f"With their changes a check fails. {said}")

    untouched = (root / plan).read_bytes()
    tick.make()
    plan_branch.stage_plan(root, where.worktree, plan)
    made = plan_branch.commit_like(work, terms)
    if made.code != 0:
        (root / plan).write_bytes(untouched)
        return _back_to_agent(root, moved, f"A hook refused the commit.\n{made.stdout}")
    commit = project.head(root)
    plan_branch.advance(result, base, commit)
    return Closed(commit, results=results)


def _results(where: Landing, terms: CommandOptions) -> tuple[Result, ...]:
    return tuple(checks.run(check, terms) for check in where.checks)


def _back_to_agent(root: Path, moved: NewBase, said: str) -> Closed:
    plan_branch.unstage(root)
    first, _, rest = said.partition("\n")
    refusal = f"{first}\n{tail(rest, _SAID_LENGTH)}".strip()
    return Closed(objection=Objection.NOT_LANDED, refusal=refusal, new_base=moved)
