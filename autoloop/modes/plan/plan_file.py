"""Reads and edits a plan's file, which the person may be saving at the same moment."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from autoloop import statefile
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.text import one_line
from autoloop.core.world import Worktree
from autoloop.modes.plan import reading
from autoloop.statefile import disk
from autoloop.workspace import worktrees
from autoloop.workspace.paths import inside

_TRIES = 20
_Result = TypeVar("_Result")


def load_to_start(root: Path, file: str) -> reading.Plan:
    """Returns the plan as a new loop would take it. Refuses one that may have been misread."""
    _, plan = load(root, file, current_tag(root, file))
    if plan.doubt:
        raise UsageError(f"{one_line(file, 200)}, {plan.doubt}")
    return plan


def current_tag(root: Path, file: str) -> str:
    """Returns the tag that Task Master is set to, if the file is its list of tasks."""
    path = Path(file)
    if path.parent.parent.name != ".taskmaster":
        return ""
    worktree = worktrees.of(root)
    project = Path(worktree.project) if worktree else root
    try:
        settings = json.loads((project / path.parent.parent / "state.json").read_bytes())
        return str(settings["currentTag"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""  # Task Master too then goes by its usual tag


def load(root: Path, file: str, tag: str = "") -> tuple[str, reading.Plan]:
    """Returns the file's text, with its BOM and line ends as they are, and the plan in it."""
    return _read(root, file, lambda text: reading.read(text, tag))


def _read(root: Path, file: str, use: Callable[[str], _Result]) -> tuple[str, _Result]:
    """Returns the file's text, and what `use` makes of it. A mistake in it names the file."""
    name = one_line(file, 200)
    path = inside(root, file)
    if path.exists() and not path.is_file():
        raise UsageError(f"{name} is not a file. Name the plan itself, such as {name}/tasks.md.")
    data = disk.read_patiently(path)
    if data is None:
        raise UsageError(f"There is no file {name} in {root}. Check the plan's path.")
    try:
        text = statefile.decode(data)
        return text, use(text)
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
        before, after = _read(root, file, edited)
        if save(root, file, before, after):
            return before, after
    raise AutoloopError(f"{file} keeps changing. Stop whatever writes it.")


def tick_local_plan(plans_root: Path, job: Worktree) -> None:
    """Ticks a job's task in the plan's own worktree, once its commit has landed there."""
    if job.local_plan:
        edit(plans_root, job.local_plan, lambda text: reading.ticked(text, job.task))


def hand_back(root: Path, tree: Worktree) -> bool:
    """Brings the person's copy up to date with the worktree's. False if there was no news."""
    tag = current_tag(root, tree.local_plan)
    ours, _ = load(root, tree.local_plan, tag)
    # The plan as it was when the two copies last had the same ticks.
    shared = worktrees.noted(root, "plan")
    if ours == shared:
        return False
    edit(Path(tree.project), tree.local_plan, lambda theirs: _updated(theirs, shared, ours, tag))
    worktrees.write_beside(root, "plan", ours.encode())
    return True


def _updated(theirs: str, shared: str, ours: str, tag: str) -> str:
    """Returns the person's copy with our news. If they have edited it, it gets only new ticks."""
    if theirs == shared:
        return ours
    our_plan = reading.read(ours, tag)
    their_plan = reading.read(theirs, tag)
    shared_tasks = reading.read(shared, tag).tasks if shared else ()
    ticked_before = {task.key for task in shared_tasks if task.done}
    for task in our_plan.tasks:
        if task.done and task.key not in ticked_before:
            their_task = reading.follow(our_plan, their_plan, task.key)
            if their_task and their_task.title == task.title:
                theirs = reading.ticked(theirs, their_task.key)
    return theirs
