"""Reads where a repository stands, and whether that is still where a loop may commit."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from autoloop.core.attempt import Position, Taken
from autoloop.core.text import one_line
from autoloop.workspace import git, ignored_files, project
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.repository import steps_in
from autoloop.workspace.commits.versions import Version

_SECONDS = 60
_WHERE = ("rev-parse", "--git-dir", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD")
_STAGED = (
    *("diff", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev"),
    *("--ignore-submodules=none", "--ita-visible-in-index"),
)


@dataclass(frozen=True)
class Details:
    # Only the files whose staged version is not HEAD's.
    staged: dict[str, Version] = field(default_factory=dict)
    # By its folder, where each submodule or other nested repository stands.
    nested: dict[str, Position] = field(default_factory=dict)


def checkpoint(store: Store, *, begins_attempt: bool = False) -> Taken:
    """Takes a checkpoint, and notes where the repository stands meanwhile."""
    taken = _with_position(store)
    if begins_attempt and taken.name:
        with suppress(OSError):  # the earlier note then holds
            ignored_files.note(store)
    return taken


def _with_position(store: Store) -> Taken:
    if not project.is_repository(store.root):
        return take.try_checkpoint(store)
    try:
        finish_reading = _start_reading(store.root)
        finish_listing = git.start(store.root, _STAGED, git.environment(), store.seconds, b"")
    except OSError:  # the checkpoint names the cause
        return take.try_checkpoint(store)
    taken = take.try_checkpoint(store)
    with suppress(OSError):  # a repository that git can't read has no position
        try:
            staged = {path: new for path, (_, new) in steps_in(finish_listing()).items()}
        finally:
            position = finish_reading()
        if taken.name:
            return replace(taken, position=replace(position, details=_stored(store, staged)))
    return taken


def _stored(store: Store, staged: dict[str, Version]) -> str:
    folders = [one for one in take.memo_of(store).nested if project.is_repository(store.root / one)]
    readings = {folder: _start_reading(store.root / folder) for folder in folders}
    nested = {}
    for folder, finish in readings.items():
        with suppress(OSError):
            nested[folder] = vars(finish())
    return store.keep({"staged": staged, "nested": nested}) if staged or nested else ""


def details_of(store: Store, position: Position | None) -> Details:
    if not (position and position.details):
        return Details()
    stored = store.read(f"points/{position.details}", {"staged": {}, "nested": {}})
    return Details(
        {path: Version(*one) for path, one in stored["staged"].items()},
        {folder: Position(**one) for folder, one in stored["nested"].items()},
    )


def read(root: Path) -> Position:
    """Without its details."""
    return _start_reading(root)()


def _start_reading(root: Path) -> Callable[[], Position]:
    started = git.start(root, _WHERE, git.environment(), _SECONDS, b"")

    def finish() -> Position:
        folder, *rest = os.fsdecode(started()).splitlines()
        operation = project.open_operation(root / folder)
        if len(rest) == 2:
            head, name = rest
        else:  # there is no commit yet
            head = ""
            name = os.fsdecode(git.run(root, "symbolic-ref", "HEAD")).strip()
        return Position("" if name == "HEAD" else name.removeprefix("refs/heads/"), head, operation)

    return finish


def off_course(root: Path, course: Position, now: Position) -> str:
    """How HEAD has left the loop's branch or lost a commit of it, with the way back.

    A commit that has been rebased or amended is not lost. Nor is a merge that a rebase has
    dropped, unless it had changes of its own.
    """
    if now.branch != course.branch:
        way_back = shlex.quote(course.branch) if course.branch else f"--detach {course.head[:12]}"
        return (
            f"This loop commits on {_place(course)}, but HEAD is on {_place(now)}. "
            f"To go back: git switch {one_line(way_back, 300)}"
        )
    if now.head == course.head:
        return ""
    gone = history.only_in(root, course.head, now.head)
    new = history.only_in(root, now.head, course.head) if gone else []
    lost = [old for old in gone if not any(one.is_rewrite_of(old) for one in new)]
    lost = [old for old in lost if old.files or not history.is_plain_merge(root, old.id)]
    if not lost:
        return ""
    more = f" and {len(lost) - 1} more" if lost[1:] else ""
    return (
        f'HEAD no longer has the commit "{one_line(lost[0].subject, 100)}"{more}. '
        f"To go back: git merge --no-edit {course.head[:12]}"
    )


def _place(position: Position) -> str:
    return one_line(position.branch, 200) or f"a detached HEAD at {position.head[:7]}"
