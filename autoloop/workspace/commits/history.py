"""Finds commits on the current branch."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from autoloop.core.text import one_line
from autoloop.workspace import git

TRAILER = "Autoloop-Task"
# Searching a long history takes seconds, and a task's own commit is never far down.
_RECENT = 100


class Commit(NamedTuple):
    id: str
    time: int
    message: str


def trailer(mark: str) -> str:
    return f"{TRAILER}: {one_line(mark, 1000)}"


def find(root: Path, mark: str) -> str:
    """The commit on the current branch with this mark, or nothing."""
    return marked(_listed(root, "--fixed-strings", f"--grep={trailer(mark)}"), mark)


def recent(root: Path) -> list[Commit]:
    return _listed(root, "--first-parent", f"--max-count={_RECENT}")


def marked(commits: list[Commit], mark: str) -> str:
    line = trailer(mark)
    return next((one.id for one in commits if line in one.message.split("\n")), "")


def _listed(root: Path, *how: str) -> list[Commit]:
    form = ("--encoding=UTF-8", "--format=%x00%H %ct %B%x00", "--ignore-missing")
    printed = git.run(root, "rev-list", *how, *form, "HEAD", "--").decode(errors="replace")
    rows = (row.split(" ", 2) for row in printed.split("\0")[1::2])
    return [Commit(name, int(time or 0), message) for name, time, message in rows]
