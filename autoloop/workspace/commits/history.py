"""Finds commits on the current branch, and compares two lines of history."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from autoloop.core.commit_message import trailer
from autoloop.workspace import git

# Searching a long history takes seconds, and a task's own commit is never far down.
_RECENT = 100


class Commit(NamedTuple):
    id: str
    # The author and the time of writing, which a rebase and an amend both keep.
    authorship: str
    subject: str
    # The files that it changes. A merge has none.
    files: tuple[str, ...]

    def has_twin_among(self, others: list[Commit]) -> bool:
        """Whether one of the others is this commit, before or after a rebase or an amend."""
        return any(
            self.authorship == other.authorship and self.subject == other.subject
            for other in others
        )


def find(root: Path, mark: str) -> str:
    """Returns the commit on the current branch that has this mark in its trailer, or nothing."""
    return _find_marked(root, mark, "--fixed-strings", f"--grep={trailer(mark)}")


def find_recent(root: Path, mark: str) -> str:
    """Does what `find` does, among the newest commits only."""
    return _find_marked(root, mark, "--first-parent", f"--max-count={_RECENT}")


def _find_marked(root: Path, mark: str, *limits: str) -> str:
    form = ("--encoding=UTF-8", "--format=%x00%H %B%x00", "--ignore-missing")
    printed = git.run(root, "rev-list", *limits, *form, "HEAD", "--").decode(errors="replace")
    for row in printed.split("\0")[1::2]:
        name, _, message = row.partition(" ")
        if trailer(mark) in message.split("\n"):
            return name
    return ""


def subjects(root: Path, count: int) -> list[str]:
    """Returns the subjects of the newest commits that are no merges."""
    flags = ("--no-merges", f"--max-count={count}", "--encoding=UTF-8", "--format=%x00%s%x00")
    printed = git.run(root, "rev-list", *flags, "--ignore-missing", "HEAD", "--")
    return printed.decode(errors="replace").split("\0")[1::2]


def only_in(root: Path, commit: str, *others: str) -> list[Commit]:
    """Returns the commits that `commit` has and the others lack, the newest first.

    An empty name stands for no commit at all.
    """
    if not commit:
        return []
    excluded = [other for other in others if other]
    names = git.run(root, "rev-list", "--ignore-missing", commit, "--not", *excluded, "--")
    if not names:
        return []
    flags = ("--stdin", "-r", "-z", "--root", "--always", "--no-renames", "--name-only")
    # Two zero bytes open a commit. The space keeps an empty subject from looking like that.
    form = ("--encoding=UTF-8", "--format=%x00%x00%H%x00%ae %at%x00 %s")
    printed = os.fsdecode(git.run(root, "diff-tree", *flags, *form, given=names))
    commits = []
    for entry in printed.split("\0\0")[1:]:
        name, authorship, subject, *files = entry.strip("\0").split("\0")
        paths = tuple(path.removeprefix("\n") for path in files)
        commits.append(Commit(name, authorship, subject.removeprefix(" "), paths))
    return commits


def is_plain_merge(root: Path, commit: Commit) -> bool:
    """Whether the commit is a merge that has no line but those of its parents."""
    if commit.files:
        return False
    flags = ("--cc", "--unified=0", "--always", "--format=%P")
    printed = git.run(root, "diff-tree", *flags, commit.id, "--")
    parents, _, own_changes = printed.partition(b"\n")
    return len(parents.split()) > 1 and not own_changes.strip()
