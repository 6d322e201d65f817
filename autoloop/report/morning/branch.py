"""What the loop's branch has now, which is all that the reader of a pull request can look up."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.loop.attempts import real_path
from autoloop.loop.state import LoopState
from autoloop.workspace import project
from autoloop.workspace.commits import history


def has_file(state: LoopState, file: str) -> bool:
    """Whether the file is committed, on the loop's branch or on the one that is checked out."""
    root = Path(state.project)
    for tip in (_tip(state), "HEAD"):
        try:
            project.committed_content(root, tip, real_path(root, file))
        except (AutoloopError, OSError):
            continue
        return True
    return False


def present_ids(state: LoopState, commits: Sequence[str]) -> dict[str, str]:
    """Maps the loop's commits to their ids on its branch, which a rebase changes.

    One that the branch has in no form, as after a squash, is left out. If the branch is gone, or
    has nothing since the loop began, they all keep their ids.
    """
    root = Path(state.project)
    unchanged = {commit: commit for commit in commits}
    if not commits:
        return unchanged
    try:
        on_branch = history.only_in(root, _tip(state), state.saving.first_head or "")
        return _found_among(on_branch, root, commits) if on_branch else unchanged
    except OSError:
        return unchanged


def _found_among(
    on_branch: Sequence[history.Commit], root: Path, commits: Sequence[str]
) -> dict[str, str]:
    ids = {one.id for one in on_branch}
    found = {commit: commit for commit in commits if commit in ids}
    for commit in commits:
        if commit not in ids:
            original = history.only_in(root, commit, f"{commit}^")
            twins = [one.id for one in on_branch if one.has_twin_among(original)]
            if len(twins) == 1:
                found[commit] = twins[0]
    return found


def _tip(state: LoopState) -> str:
    place = state.worktree or state.work.course
    return f"refs/heads/{place.branch}" if place and place.branch else "HEAD"
