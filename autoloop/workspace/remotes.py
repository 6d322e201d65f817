"""Finds where a branch would be pushed. It asks no server."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from autoloop.workspace import git


class Remote(NamedTuple):
    name: str
    # The branch is the one that pull requests go to, so it can't be the head of one.
    is_its_default_branch: bool


def to_push_to(root: Path, branch: str) -> Remote | None:
    """Returns the branch's own remote, or else origin, or else the first. None if there is none."""
    try:
        names = _words(root, "remote")
        if not names:
            return None
        own = _words(root, "for-each-ref", "--format=%(push:remotename)", f"refs/heads/{branch}")
        name = next(name for name in (*own, "origin", *names) if name in names)
        head = f"refs/remotes/{name}/HEAD"
        defaults = _words(root, "for-each-ref", "--format=%(symref:lstrip=3)", head)
    except OSError:  # the project is gone
        return None
    # Only a clone knows its remote's default branch.
    return Remote(name, branch in (defaults or ("main", "master")))


def _words(root: Path, *arguments: str) -> list[str]:
    return git.run(root, *arguments).decode(errors="replace").split()
