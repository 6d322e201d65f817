"""Reads where a repository stands, and whether that is still where a loop may commit."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from autoloop.core.attempt import Position, Taken
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.workspace import git, ignored_files, project
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.repository import steps_in
from autoloop.workspace.git import Version

_SECONDS = 60
# This prints git's folder, and then HEAD's commit and its branch if there is a commit.
_ASK_WHERE = ("rev-parse", "--git-dir", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD")
_ASK_STAGED = (
    *("diff", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev"),
    *("--ignore-submodules=none", "--ita-visible-in-index"),
)


@dataclass(frozen=True)
class Details:
    """The part of a position that is too large for the loop's state, and is kept in the store."""

    # Only the files whose staged version is not HEAD's.
    staged: dict[str, Version] = field(default_factory=dict)
    # Where each submodule or other nested repository stands, by its folder.
    nested: dict[str, Position] = field(default_factory=dict)


def checkpoint(store: Store, *, begins_attempt: bool = False) -> Taken:
    """Takes a checkpoint, and notes where the repository stands meanwhile."""
    taken = _checkpoint_with_position(store)
    if begins_attempt and taken.name:
        with suppress(OSError):  # the earlier note then holds
            ignored_files.note(store)
    return taken


def read(root: Path) -> Position:
    """Returns where the repository stands now, without the details."""
    finish_reading = _start_reading(root)
    return finish_reading()


def details_of(store: Store, position: Position | None) -> Details:
    if not (position and position.details):
        return Details()
    stored = store.read(f"points/{position.details}", {"staged": {}, "nested": {}})
    return Details(
        staged={path: Version(*version) for path, version in stored["staged"].items()},
        nested={folder: Position(**fields) for folder, fields in stored["nested"].items()},
    )


def off_course(root: Path, course: Position, now: Position) -> str:
    """Says how HEAD has left the loop's branch or lost a commit of it, with the way back.

    `course` is that branch, with a commit that has to be on it. A commit that has been rebased or
    amended is not lost. Nor is a merge that a rebase has dropped, unless it had changes of its own.
    """
    if now.branch != course.branch:
        way_back = shlex.quote(course.branch) if course.branch else f"--detach {course.head[:12]}"
        return (
            f"This loop commits on {_place(course)}, but HEAD is on {_place(now)}. "
            f"To go back: git switch {one_line(way_back, 300)}"
        )
    if now.head == course.head:
        return ""
    went = history.only_in(root, course.head, now.head)
    came = history.only_in(root, now.head, course.head) if went else []
    lost = [
        commit
        for commit in went
        if not (commit.has_twin_among(came) or history.is_plain_merge(root, commit))
    ]
    if not lost:
        return ""
    more = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
    return (
        f'HEAD no longer has the commit "{one_line(lost[0].subject, 100)}"{more}. '
        f"To go back: git merge --no-edit {course.head[:12]}"
    )


def _place(position: Position) -> str:
    return one_line(position.branch, 200) or f"a detached HEAD at {position.head[:7]}"


def _checkpoint_with_position(store: Store) -> Taken:
    """Asks git about the repository side by side with the checkpoint, which saves time."""
    if not project.is_repository(store.root):
        return take.try_checkpoint(store)
    try:
        finish_reading = _start_reading(store.root)
        finish_listing = git.start(store.root, _ASK_STAGED, git.environment(), store.seconds)
    except OSError:  # the checkpoint names the cause
        return take.try_checkpoint(store)
    taken = take.try_checkpoint(store)
    with suppress(OSError):  # a repository that git can't read has no position
        try:
            staged = {path: step.new for path, step in steps_in(finish_listing()).items()}
        finally:
            position = finish_reading()
        if taken.name:
            position = replace(position, details=_keep_details(store, staged))
            return replace(taken, position=position)
    return taken


def _keep_details(store: Store, staged: dict[str, Version]) -> str:
    """Stores the details, and returns their name. That is empty if there are none."""
    readings = {
        folder: _start_reading(store.root / folder)
        for folder in take.memo_of(store).nested
        if project.is_repository(store.root / folder)
    }
    nested = {}
    for folder, finish_reading in readings.items():
        with suppress(OSError):
            nested[folder] = vars(finish_reading())
    return store.keep({"staged": staged, "nested": nested}) if staged or nested else ""


def _start_reading(root: Path) -> Callable[[], Position]:
    finish_asking = git.start(root, _ASK_WHERE, git.environment(), _SECONDS)

    def finish_reading() -> Position:
        git_folder, *rest = os.fsdecode(finish_asking()).splitlines()
        if len(rest) == 2:
            head, reference = rest
        else:  # there is no commit yet
            head = ""
            reference = os.fsdecode(git.run(root, "symbolic-ref", "HEAD")).strip()
        is_detached = reference == "HEAD"
        branch = "" if is_detached else reference.removeprefix("refs/heads/")
        return Position(branch, head, project.open_operation(root / git_folder))

    return finish_reading
