"""What is gone of a loop's worktree and branch, and what can still be had."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.text import lines_of
from autoloop.core.world import Worktree
from autoloop.loop.state import LoopState
from autoloop.report.actions import Action
from autoloop.report.mode import report_of
from autoloop.workspace import worktrees


@dataclass(frozen=True)
class Missing:
    title: str
    detail: str
    # They work in this order.
    actions: tuple[Action, ...] = ()
    # The line that says how to end the loop instead, if it has not ended.
    way_out: str = ""

    def __str__(self) -> str:
        actions = [f"{action.label}: {action.command}" for action in self.actions]
        return lines_of(f"{self.title}. {self.detail}", *actions, self.way_out)


def of(state: LoopState) -> Missing | None:
    """Returns what is gone. It is None if nothing is, or only what has served its purpose."""
    tree = state.worktree
    if not tree or state.loop.reason == Reason.REFUSED:
        return None
    try:
        lacks_worktree = not (worktrees.is_there(Path(state.root)) or _has_served(state))
        lacks_branch = not (tree.parent or worktrees.tip_of(tree))
        if not (lacks_worktree or lacks_branch):
            return None
        commit = last_commit(state, tree)
    except OSError:  # the project itself is gone
        return None
    if lacks_branch and state.ending.ended and commit and worktrees.is_merged(tree, commit):
        lacks_branch = False
    parts = []
    if lacks_branch:
        parts.append(_branch(state, tree, commit))
    if lacks_worktree:
        parts.append(_worktree(state, tree, commit, lacks_branch))
    if not parts:
        return None
    return Missing(
        title=". ".join(part.title for part in parts),
        detail=" ".join(part.detail for part in parts),
        actions=tuple(action for part in parts for action in part.actions),
        way_out="" if state.ending.ended else _way_out(state),
    )


def with_jobs(state: LoopState, live: Iterable[LoopState]) -> list[Missing]:
    """Lists what is gone of a loop, and then of those among the `live` ones that are its jobs."""
    jobs = [loop for loop in live if loop.parent == state.id]
    found = [of(loop) for loop in (state, *jobs)]
    return [gone for gone in found if gone]


def refuse_to_resume(state: LoopState, live: Iterable[LoopState]) -> None:
    """Raises if something is gone that the loop or one of its jobs needs."""
    found = with_jobs(state, live)
    if found:
        raise AutoloopError(lines_of("The loop can't go on yet.", *map(str, found)))


def last_commit(state: LoopState, tree: Worktree) -> str:
    """Returns the branch's tip, or else the worktree's last commit, if git still has either."""
    tip = "" if tree.parent else worktrees.tip_of(tree)
    if tip:
        return tip
    known = heads_seen(state)
    may_be_at_start = tree.parent or not report_of(state).has_kept_work()
    if not known and state.saving.first_head and may_be_at_start:
        known = [state.saving.first_head]
    return worktrees.last_commit(Path(state.root), tree, known)


def heads_seen(state: LoopState) -> list[str]:
    """Lists the commits that the worktree had when the loop last stopped, or began a task."""
    heads = [worktrees.noted(Path(state.root), "head"), state.saving.last_head]
    if state.work.attempt:
        heads.append(state.work.attempt.head)
    return [head for head in heads if head]


def _way_out(state: LoopState) -> str:
    label = "To have its task begun anew instead" if state.parent else "To end the loop instead"
    return f"{label}: autoloop cancel --session {state.loop.session}"


def _has_served(state: LoopState) -> bool:
    """Says whether the loop has ended, and its worktree was removed by autoloop or done with."""
    is_done = state.loop.reason == Reason.DONE and state.as_locked.commits
    return state.ending.ended and (is_done or worktrees.was_removed(Path(state.root)))


def _branch(state: LoopState, tree: Worktree, commit: str) -> Missing:
    title = f"The branch {tree.branch} is gone"
    if commit:
        command = f"git branch {tree.branch} {commit[:12]}"
        action = Action("To get the branch back", command)
        return Missing(title, "git still has its commits, for a while.", (action,))
    if not state.saving.start:
        return Missing(title, "So are its commits.")
    command = f"autoloop diff --loop {state.id}"
    action = Action("For its changes, as a patch", command)
    return Missing(title, "So are its commits, but a checkpoint has its files.", (action,))


def _worktree(state: LoopState, tree: Worktree, commit: str, lacks_branch: bool) -> Missing:
    title = f"The worktree of loop {state.id} is gone"
    has_branch = not (tree.parent or lacks_branch)
    committed = f"What was committed is on {tree.branch}. " if has_branch else ""
    if not (commit and state.saving.latest):
        return Missing(title, f"{committed}The worktree can't be made again.")
    detail = f"{committed}Its last checkpoint has the files, but for those that git ignores."
    command = f"autoloop restore {state.saving.latest} --loop {state.id}"
    action = Action("To get the worktree back", command)
    return Missing(title, detail, (action,))
