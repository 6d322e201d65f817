"""A plan's file, which the person may be saving at the same moment."""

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
    """The text has the file's every byte, its BOM and line ends too."""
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
    """False if the file no longer holds `old_text`. A link is followed, and so stays a link."""
    path = inside(root, file)
    if new_text == old_text:
        return disk.read(path) == old_text.encode()
    return disk.replace(path, old_text.encode(), new_text.encode())


def edit(root: Path, file: str, edited: Callable[[str], str]) -> tuple[str, str]:
    """Starts over if someone else saves the file meanwhile. Returns the text before and after."""
    for _ in range(_TRIES):
        before, _plan = load(root, file)
        after = edited(before)
        if save(root, file, before, after):
            return before, after
    raise AutoloopError(f"{file} keeps changing. Stop whatever writes it.")


def tick_local_plan(result: Path, job: Worktree) -> None:
    """Ticks a job's task in the plan's own worktree, once its commit has landed there."""
    if job.local_plan:
        edit(result, job.local_plan, lambda text: reading.ticked(text, job.task))


def hand_back(root: Path, tree: Worktree) -> bool:
    """Brings the person's copy up to date with the worktree's. False if there was no news."""
    ours = load(root, tree.local_plan)[0]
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

    edit(Path(tree.project), tree.local_plan, updated)
    worktrees.write_beside(root, "plan", ours.encode())
    return True
