"""Lands a job's proved task on its plan's branch, if it holds there too. Safe to do again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from autoloop.core.evidence import Result
from autoloop.core.task_notices import names
from autoloop.core.text import tail
from autoloop.core.work import Closed, Closing, Landing, NewBase
from autoloop.store import plan_file
from autoloop.system.command import Terms
from autoloop.verify import checks
from autoloop.workspace import landing, project, worktrees
from autoloop.workspace.checkpoints import taking
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history, running

_SAID_LENGTH = 3000


def land(
    store: Store,
    closing: Closing,
    where: Landing,
    work: str,
    tick: Callable[[], None],
    terms: Terms,
) -> Closed:
    """`work` is the task's commit on the job's own branch. `tick` ticks the plan in the files."""
    root, result, since = store.root, Path(where.result), closing.head or ""
    with landing.alone(result, terms.is_called_off):
        if landed := history.find(result, closing.mark):
            return Closed(landed)
        worktrees.commit_file(result, closing.plan, "Edit the plan")
        task = plan_file.load(result, closing.plan)[1].task(where.worktree.task)
        if not task or task.done:
            return Closed(refusal="The person has ticked, deleted or reworded the task.")
        if (base := project.head(result)) == since:
            landing.advance(result, base, work)
            return Closed(work)
        landing.go_to(root, where.worktree, work, base)
        # One that failed before may have been mended by what has landed since.
        baseline = where.baseline
        if any(one.failure for one in baseline):
            baseline = _results(where, terms)
        moved = NewBase(base, taking.take(store), baseline)
        if conflicts := landing.apply(root, since, work, closing.plan):
            said = f"Its changes conflict with theirs in: {names(conflicts)}"
            return _back_to_agent(root, moved, said)
        results = _results(where, terms)
        excused = [one.check for one in baseline if one.failure]
        if failed := [one for one in results if one.failure and one.check not in excused]:
            said = "\n".join(f"{one.check}: {one.failure}\n{one.output}" for one in failed)
            return _back_to_agent(root, moved, f"With their changes a check fails. {said}")
        untouched = (root / closing.plan).read_bytes()
        tick()
        worktrees.run(root, "add", "--", closing.plan)
        made = running.run("git", ["commit", "-q", "--allow-empty", "-C", work], terms)
        if made.code != 0:
            (root / closing.plan).write_bytes(untouched)
            return _back_to_agent(root, moved, f"A hook refused the commit.\n{made.stdout}")
        landing.advance(result, base, commit := project.head(root))
        return Closed(commit, results=results)


def _results(where: Landing, terms: Terms) -> tuple[Result, ...]:
    return tuple(checks.run(check, terms) for check in where.checks)


def _back_to_agent(root: Path, moved: NewBase, said: str) -> Closed:
    landing.unstage(root)
    first, _, rest = said.partition("\n")
    return replace(Closed(new_base=moved), refusal=f"{first}\n{tail(rest, _SAID_LENGTH)}".strip())
