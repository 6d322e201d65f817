"""Passes on the ticks of a plan that git ignores, since no commit carries them."""

from __future__ import annotations

from pathlib import Path

from autoloop.core.world import Worktree
from autoloop.modes.plan import plan_file, reading
from autoloop.workspace import worktrees


def tick(result: Path, job: Worktree) -> None:
    """Ticks a job's task in the plan's own worktree, once its commit has landed there."""
    if job.local_plan:
        plan_file.edit(result, job.local_plan, lambda text: reading.ticked(text, job.task))


def hand_back(root: Path, tree: Worktree) -> bool:
    """Brings the person's copy up to date with the worktree's. False if there was no news."""
    ours = plan_file.load(root, tree.local_plan)[0]
    # The plan as it was when the two copies last had the same ticks.
    shared = worktrees.noted(root, "plan")
    if ours == shared:
        return False

    def updated(theirs: str) -> str:
        """If they have edited their copy, it gets only the new ticks."""
        if theirs == shared:
            return ours
        now = reading.read(ours)
        own = reading.read(theirs)
        known = {task.key for task in reading.read(shared).tasks if task.done} if shared else set()
        for task in now.tasks:
            same = (
                reading.follow(now, own, task.key) if task.done and task.key not in known else None
            )
            if same and same.title == task.title:
                theirs = reading.ticked(theirs, same.key)
        return theirs

    plan_file.edit(Path(tree.project), tree.local_plan, updated)
    worktrees.write_beside(root, "plan", ours.encode())
    return True
