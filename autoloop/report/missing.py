"""What is gone of a loop's worktree and branch, and what can still be had."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.world import Worktree
from autoloop.loop.state import LoopState
from autoloop.modes.plan.state import PlanState
from autoloop.workspace import worktrees


@dataclass(frozen=True)
class Missing:
    title: str
    detail: str
    # What each does, and the whole command. They work in this order.
    commands: tuple[tuple[str, str], ...] = ()
    # The command that ends the loop instead, if it has not ended.
    way_out: str = ""

    def __str__(self) -> str:
        offers = (f"{label}: {command}" for label, command in self.commands)
        return "\n".join(filter(None, [f"{self.title}. {self.detail}", *offers, self.way_out]))


def of(state: LoopState) -> Missing | None:
    """None if nothing is gone, or only what has served its purpose."""
    tree = state.worktree
    root = Path(state.root)
    if not tree or state.loop.reason == Reason.REFUSED:
        return None
    try:
        lacks_worktree = not (worktrees.is_there(root) or _has_served(state))
        lacks_branch = not (tree.plan_loop or worktrees.tip_of(tree))
        if not (lacks_worktree or lacks_branch):
            return None
        commit = last_commit(state, tree)
    except OSError:  # the project itself is gone
        return None
    if lacks_branch and state.ending.ended and commit and worktrees.is_merged(tree, commit):
        lacks_branch = False
    parts = [_worktree(state, tree, commit, lacks_branch)] if lacks_worktree else []
    if lacks_branch:
        parts.insert(0, _branch(state, tree, commit))
    if not parts:
        return None
    return Missing(
        ". ".join(part.title for part in parts),
        " ".join(part.detail for part in parts),
        tuple(command for part in parts for command in part.commands),
        "" if state.ending.ended else _way_out(state),
    )


def _way_out(state: LoopState) -> str:
    label = "To have its task begun anew instead" if state.parent else "To end the loop instead"
    return f"{label}: autoloop cancel --session {state.loop.session}"


def _has_served(state: LoopState) -> bool:
    """Whether the worktree of a loop that has ended was removed by autoloop, or was done with."""
    is_done = state.loop.reason == Reason.DONE and state.as_locked.commits
    return state.ending.ended and (is_done or worktrees.was_removed(Path(state.root)))


def last_commit(state: LoopState, tree: Worktree) -> str:
    """Where its branch is, or else where its worktree last was. Empty if git has none of that."""
    if not tree.plan_loop and (tip := worktrees.tip_of(tree)):
        return tip
    known = heads_seen(state)
    if not known and state.saving.first_head and (tree.plan_loop or not PlanState.of(state).done):
        known = [state.saving.first_head]
    return worktrees.last_commit(Path(state.root), tree, known)


def heads_seen(state: LoopState) -> list[str]:
    """The commits that the worktree had when the loop last stopped, or began a task."""
    attempt = state.work.attempt
    noted = worktrees.noted(Path(state.root), "head")
    return [head for head in (noted, state.saving.last_head, attempt and attempt.head) if head]


def _branch(state: LoopState, tree: Worktree, commit: str) -> Missing:
    title = f"The branch {tree.branch} is gone"
    if commit:
        command = ("To get the branch back", f"git branch {tree.branch} {commit[:12]}")
        return Missing(title, "git still has its commits, for a while.", (command,))
    if not state.saving.start:
        return Missing(title, "So are its commits.")
    command = ("For its changes, as a patch", f"autoloop diff --loop {state.id}")
    return Missing(title, "So are its commits, but a checkpoint has its files.", (command,))


def _worktree(state: LoopState, tree: Worktree, commit: str, lacks_branch: bool) -> Missing:
    title = f"The worktree of loop {state.id} is gone"
    facts = [] if tree.plan_loop or lacks_branch else [f"What was committed is on {tree.branch}."]
    commands = []
    if commit and state.saving.latest:
        facts.append("Its last checkpoint has the files, but for those that git ignores.")
        restore = f"autoloop restore {state.saving.latest} --loop {state.id}"
        commands.append(("To get the worktree back", restore))
    else:
        facts.append("The worktree can't be made again.")
    return Missing(title, " ".join(facts), tuple(commands))


def with_jobs(state: LoopState, live: Iterable[LoopState]) -> list[Missing]:
    """Of a loop, and then of those among the `live` ones that are its jobs."""
    jobs = [one for one in live if one.parent == state.id]
    return [found for found in map(of, (state, *jobs)) if found]


def refuse_to_resume(state: LoopState, live: Iterable[LoopState]) -> None:
    found = with_jobs(state, live)
    if found:
        raise AutoloopError("\n".join(["The loop can't go on yet.", *map(str, found)]))
