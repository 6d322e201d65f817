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
    # Those that it changes. A merge has none.
    files: tuple[str, ...]

    def is_rewrite_of(self, other: Commit) -> bool:
        return self.authorship == other.authorship and self.subject == other.subject


def find(root: Path, mark: str) -> str:
    """The commit on the current branch with this mark, or nothing."""
    return _marked(root, mark, "--fixed-strings", f"--grep={trailer(mark)}")


def find_recent(root: Path, mark: str) -> str:
    return _marked(root, mark, "--first-parent", f"--max-count={_RECENT}")


def _marked(root: Path, mark: str, *how: str) -> str:
    form = ("--encoding=UTF-8", "--format=%x00%H %B%x00", "--ignore-missing")
    printed = git.run(root, "rev-list", *how, *form, "HEAD", "--").decode(errors="replace")
    for row in printed.split("\0")[1::2]:
        name, _, message = row.partition(" ")
        if trailer(mark) in message.split("\n"):
            return name
    return ""


def subjects(root: Path, count: int) -> list[str]:
    """Of the newest commits that are no merges."""
    how = ("--no-merges", f"--max-count={count}", "--encoding=UTF-8", "--format=%x00%s%x00")
    printed = git.run(root, "rev-list", *how, "--ignore-missing", "HEAD", "--")
    return printed.decode(errors="replace").split("\0")[1::2]


def only_in(root: Path, commit: str, *others: str) -> list[Commit]:
    """Those that `commit` has and the others lack, the newest first. An empty name has none."""
    if not commit:
        return []
    asked = ("rev-list", "--ignore-missing", commit, "--not", *filter(None, others), "--")
    names = git.run(root, *asked)
    if not names:
        return []
    how = ("--stdin", "-r", "-z", "--root", "--always", "--no-renames", "--name-only")
    form = ("--encoding=UTF-8", "--format=%x00%x00%H%x00%ae %at%x00 %s")
    printed = os.fsdecode(git.run(root, "diff-tree", *how, *form, given=names))
    commits = []
    for entry in printed.split("\0\0")[1:]:
        name, authorship, subject, *files = entry.strip("\0").split("\0")
        paths = tuple(path.removeprefix("\n") for path in files)
        commits.append(Commit(name, authorship, subject[1:], paths))
    return commits


def is_plain_merge(root: Path, commit: str) -> bool:
    """Whether the commit is a merge that has no line but those of its parents."""
    how = ("--cc", "--unified=0", "--always", "--format=%P")
    printed = git.run(root, "diff-tree", *how, commit, "--")
    parents, _, own_changes = printed.partition(b"\n")
    return len(parents.split()) > 1 and not own_changes.strip()
