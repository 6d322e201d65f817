"""Which files of a project have changed while a loop ran, whoever changed them."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.core.world import Changes, Outset
from autoloop.workspace import git
from autoloop.workspace.project import STATE_FOLDER

_NOT_WORK = (STATE_FOLDER, ".git", ".venv", "node_modules", "__pycache__", ".pytest_cache")
_MOST_FILES = 20_000
_MOST_NAMES = 50
# A stop waits for git, and one that has work to interrupt can't wait long.
_GIT_SECONDS, _HURRIED_SECONDS = 3, 0.5


def outset(root: Path) -> Outset:
    at = time.time()
    with suppress(OSError):
        commit = _git(root, _GIT_SECONDS, "rev-parse", "--verify", "HEAD")[0].strip()
        deleted = _differing(root, _GIT_SECONDS, "--diff-filter=D", commit)
        return Outset(at, commit, (*deleted[:_MOST_FILES],))
    return Outset(at)


def since(root: Path, start: Outset, *, in_a_hurry: bool) -> Changes | None:
    """Committed or not. None if that can't be told in time."""
    seconds = _HURRIED_SECONDS if in_a_hurry else _GIT_SECONDS
    try:
        if start.commit:
            untracked = _git(root, seconds, "ls-files", "-z", "--others", "--exclude-standard")
            paths = [root / name for name in (*_differing(root, seconds, start.commit), *untracked)]
        else:
            paths = [path for path in _walk(root) if not path.is_dir()]
    except OSError:
        return None
    deleted = {root / name for name in start.deleted}
    names = sorted(
        path.relative_to(root).as_posix()
        for path in set(paths)
        if (
            _is_newer(path, start.at, with_renames=True)
            if os.path.lexists(path)
            else path not in deleted
        )
    )
    return Changes(len(names), (*names[:_MOST_NAMES],))


def any_since(root: Path, moment: float, *, with_top: bool = True) -> bool:
    """For hosts that don't say whether a turn changed a file. A tree too large to search has."""
    try:
        return any(_is_newer(path, moment) for path in _walk(root) if with_top or path != root)
    except OSError:
        return True


def _walk(root: Path) -> Iterator[Path]:
    """Folders too, whose time tells of a file that was deleted."""
    seen = 0
    for folder, folders, files in os.walk(root):
        folders[:] = (name for name in folders if name not in _NOT_WORK)
        if (seen := seen + len(files) + 1) > _MOST_FILES:
            raise OSError("too many files")
        yield from (Path(folder, name) for name in (".", *files))


def _is_newer(path: Path, moment: float, *, with_renames: bool = False) -> bool:
    with suppress(OSError):
        status = path.lstat()
        return max(status.st_mtime, status.st_ctime * with_renames) > moment
    return False


def _differing(root: Path, seconds: float, *arguments: str) -> list[str]:
    """With only their names asked for, git would list files that were merely written again."""
    rows = _git(root, seconds, "diff", "-z", "--numstat", "--no-renames", *arguments, "--")
    return [row.split("\t", 2)[-1] for row in rows]


def _git(root: Path, seconds: float, *arguments: str) -> list[str]:
    said = git.run(root, "-c", "diff.autoRefreshIndex=false", *arguments, seconds=seconds)
    return [*filter(None, said.decode(errors="replace").split("\0"))]
