"""Reads and edits a plan's file, which the person may be saving at the same moment."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from autoloop import statefile
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.text import one_line
from autoloop.core.world import Worktree
from autoloop.modes.plan import reading
from autoloop.statefile import disk
from autoloop.workspace import worktrees
from autoloop.workspace.paths import inside

_TRIES = 20


def load(root: Path, file: str) -> tuple[str, reading.Plan]:
    """Returns the file's text, with its BOM and line ends as they are, and the plan in it."""
    name = one_line(file, 200)
    path = inside(root, file)
    if path.exists() and not path.is_file():
        raise UsageError(f"{name} is not a file. Name the plan itself, such as {name}/tasks.md.")
    data = disk.read_patiently(path)
    if data is None:
        raise UsageError(f"There is no file {name} in {root}. Check the plan's path.")
    try:
        text = statefile.decode(data)
        return text, reading.read(text)
    except StateFileError as error:
        raise UsageError(f"{name}, {error}") from None


def save(root: Path, file: str, old_text: str, new_text: str) -> bool:
    """Replaces the file's text, and returns False if it no longer holds `old_text`.

    A link is followed, and so stays a link.
    """
    path = inside(root, file)
    if new_text == old_text:
        return disk.read(path) == old_text.encode()
    return disk.replace(path, old_text.encode(), new_text.encode())


def edit(root: Path, file: str, edited: Callable[[str], str]) -> tuple[str, str]:
    """Edits the file, anew if someone saves it meanwhile. Returns the text before and after."""
    for _ in range(_TRIES):
        before, _ = load(root, file)
        after = edited(before)
        if save(root, file, before, after):
            return before, after
    raise AutoloopError(f"{file} keeps changing. Stop whatever writes it.")


def tick_local_plan(plans_root: Path, job: Worktree) -> None:
    """Ticks a job's task in the plan's own worktree, once its commit has landed there."""
    if job.local_plan:
        edit(plans_root, job.local_plan, lambda text: reading.ticked(text, job.task))


def hand_back(root: Path, tree: Worktree) -> bool:
    """Brings the person's copy up to date with the worktree's. False if there was no news."""
    ours, _ = load(root, tree.local_plan)
    # The plan as it was when the two copies last had the same ticks.
    shared = worktrees.noted(root, "plan")
    if ours == shared:
        return False
    edit(Path(tree.project), tree.local_plan, lambda theirs: _updated(theirs, shared, ours))
    worktrees.write_beside(root, "plan", ours.encode())
    return True


def _updated(theirs: str, shared: str, ours: str) -> str:
    """Returns the person's copy with our news. If they have edited it, it gets only new ticks."""
    if theirs == shared:
        return ours
    our_plan = reading.read(ours)
    their_plan = reading.read(theirs)
    shared_tasks = reading.read(shared).tasks if shared else ()
    ticked_before = {task.key for task in shared_tasks if task.done}
    for task in our_plan.tasks:
        if task.done and task.key not in ticked_before:
            their_task = reading.follow(our_plan, their_plan, task.key)
            if their_task and their_task.title == task.title:
                theirs = reading.ticked(theirs, their_task.key)
    return theirs
