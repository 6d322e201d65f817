"""Lands a job's proved task on its plan's branch, if it holds there too. It is safe to do again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autoloop.core.attempt import Closed, Objection
from autoloop.core.evidence import Result
from autoloop.core.lazy import dataclass
from autoloop.core.text import names, tail
from autoloop.core.world import Worktree
from autoloop.modes.plan import plan_file, reading
from autoloop.modes.plan.closing import CloseTask
from autoloop.proof import checks
from autoloop.proof.output import with_only_new_failures
from autoloop.proof.stored_results import result_of
from autoloop.system.command import CommandOptions
from autoloop.workspace import plan_branch, project
from autoloop.workspace.attempts.ownership import changed_paths
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints import take
from autoloop.workspace.commits import history

_SAID_LENGTH = 3000
_EXCERPTS_LENGTH = 2600


@dataclass(frozen=True)
class Landed(Closed):
    # The checks' results together with other jobs' work, if any had landed meanwhile.
    results: tuple[Result, ...] = ()


@dataclass(frozen=True)
class MovedToNewBase(Closed):
    """The job's work did not land, and now lies on what has landed since it began."""

    head: str = ""
    # The checkpoint of the files without that work, and the checks' results there.
    origin: str = ""
    baseline: tuple[Result, ...] = ()


@dataclass(frozen=True)
class LandJob(CloseTask):
    """Commits a job's task in its own worktree, and then brings it to the plan's branch."""

    worktree: Worktree
    # The folder that has the plan's branch.
    plans_root: Path
    baseline: tuple[Result, ...]

    def close(self, options: CommandOptions) -> Closed:
        if not self.closing.is_kept:
            return super().close(options)
        root = self.store.root
        attempt = self.closing.attempt
        files = work_among(root, changed_paths(self.store, attempt.spans), self.closing.byproducts)
        files.discard(self.tick().rewrite.path)
        kept = Closed(plan_branch.kept(root, self.worktree, attempt.mark), spans=attempt.spans)
        if not kept.commit:
            kept = self._commit_in_own_worktree(files, options)
        if not kept.has_ended:
            return kept
        with plan_branch.alone(self.plans_root, options.is_called_off):
            # A task with no commit is only ticked.
            landed = self._land(kept.commit, options) if kept.commit else Closed()
            if landed.has_ended:
                plan_file.tick_local_plan(self.plans_root, self.worktree)
        return replace(
            landed,
            files=tuple(sorted(files)),
            spans=kept.spans,
            remark=kept.remark,
            is_unproved=kept.is_unproved,
        )

    def _commit_in_own_worktree(self, files: set[str], options: CommandOptions) -> Closed:
        marked = plan_branch.with_markers(self.store.root, files)
        if marked:
            said = f"Conflict markers are left in: {names(marked)}"
            return Closed(objection=Objection.NOT_LANDED, refusal=said)
        # Hooks such as lint-staged keep their backups in the stash, which all worktrees share.
        with plan_branch.alone(self.plans_root, options.is_called_off):
            kept = super().close(options)
        if kept.has_ended and kept.commit:
            plan_branch.keep(self.store.root, self.worktree, kept.commit)
        return kept

    def _land(self, commit: str, options: CommandOptions) -> Closed:
        """`commit` is the task's on the job's own branch."""
        landed_before = history.find(self.plans_root, self.closing.attempt.mark)
        if landed_before:
            return Closed(landed_before)
        plan_branch.commit_edited_plan(self.plan.name, replace(options, folder=self.plans_root))
        tag = reading.tag_of(self.worktree.task)
        _, plan = plan_file.load(self.plans_root, self.plan.name, tag)
        task = plan.task(self.worktree.task)
        if not task or task.done:
            said = "The person has ticked, deleted or reworded the task."
            return Closed(objection=Objection.NOT_LANDED, refusal=said)
        base = project.head(self.plans_root)
        if base != self.closing.attempt.head:
            return self._land_on_others(commit, base, options)
        plan_branch.advance(self.plans_root, base, commit)
        return Closed(commit)

    def _land_on_others(self, commit: str, base: str, options: CommandOptions) -> Closed:
        """Puts the task on top of what has landed since it began, and checks the two together."""
        root = self.store.root
        plan = self.plan.name
        plan_branch.go_to(root, self.worktree, commit, base)
        # A check that failed before may have been mended by what has landed since.
        baseline = self.baseline
        if any(result.failure for result in baseline):
            baseline = tuple(result.for_record() for result in self._results(options))
        moved = MovedToNewBase(head=base, origin=take.checkpoint(self.store), baseline=baseline)
        conflicts = plan_branch.apply(root, self.closing.attempt.head or "", commit, plan)
        if conflicts:
            return self._refuse(moved, f"Its changes conflict with theirs in: {names(conflicts)}")
        results = self._results(options)
        failed = []
        for result in results:
            earlier = result_of(result.check, baseline)
            if result.failure and not result.is_excused_by(earlier):
                failed.append(with_only_new_failures(result, earlier))
        if failed:
            room = _EXCERPTS_LENGTH // len(failed)
            said = "\n".join(
                f"{result.check}: {result.failure}\n{result.excerpt(room)}" for result in failed
            )
            first_line, _, printed = said.partition("\n")
            return self._refuse(moved, f"With their changes a check fails. {first_line}", printed)

        unticked = (root / plan).read_bytes()
        self.tick().make()
        plan_branch.stage_plan(root, self.worktree, plan)
        made = plan_branch.commit_like(commit, options)
        if made.code != 0:
            (root / plan).write_bytes(unticked)
            return self._refuse(moved, "A hook refused the commit.", made.stdout)
        landed = project.head(root)
        plan_branch.advance(self.plans_root, base, landed)
        return Landed(landed, results=tuple(result.for_record() for result in results))

    def _results(self, options: CommandOptions) -> tuple[Result, ...]:
        return tuple(checks.run(check, options) for check in self.closing.checks)

    def _refuse(self, moved: MovedToNewBase, cause: str, printed: str = "") -> MovedToNewBase:
        plan_branch.unstage(self.store.root)
        refusal = f"{cause}\n{tail(printed, _SAID_LENGTH)}".strip()
        return replace(moved, objection=Objection.NOT_LANDED, refusal=refusal)
