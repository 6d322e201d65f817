"""Which files of a project have changed while a loop ran, whoever changed them."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autoloop.store.project import STATE_FOLDER

_NOT_WORK = (STATE_FOLDER, ".git", ".venv", "node_modules", "__pycache__", ".pytest_cache")
_MOST_FILES = 20_000
_MOST_NAMES = 50
# A stop waits for this.
_GIT_SECONDS = 3


@dataclass(frozen=True)
class Outset:
    """The project as a loop found it."""

    at: float = 0
    # Empty outside git, and before the first commit.
    commit: str = ""
    deleted: tuple[str, ...] = ()


@dataclass(frozen=True)
class Changes:
    count: int
    # The first of them.
    names: tuple[str, ...]


def outset(root: Path) -> Outset:
    at = time.time()
    with suppress(OSError, subprocess.SubprocessError):
        commit = _git(root, "rev-parse", "--verify", "HEAD")[0].strip()
        return Outset(at, commit, (*_differing(root, commit, "--diff-filter=D")[:_MOST_FILES],))
    return Outset(at)


def since(root: Path, start: Outset) -> Changes | None:
    """Committed or not. None if that can't be told in time."""
    try:
        if start.commit:
            untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard")
            paths = [root / name for name in (*_differing(root, start.commit), *untracked)]
        else:
            paths = [path for path in _walk(root) if not path.is_dir()]
    except (OSError, subprocess.SubprocessError):
        return None
    deleted = {root / name for name in start.deleted}
    names = sorted(
        path.relative_to(root).as_posix()
        for path in set(paths)
        if (_is_newer(path, start.at) if os.path.lexists(path) else path not in deleted)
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


def _is_newer(path: Path, moment: float) -> bool:
    with suppress(OSError):
        return path.lstat().st_mtime > moment
    return False


def _differing(root: Path, commit: str, *more: str) -> list[str]:
    return _git(root, "diff", "-z", "--name-only", "--no-renames", *more, commit, "--")


def _git(root: Path, *arguments: str) -> list[str]:
    said = subprocess.run(
        # The agent's own git must not find the index locked.
        ["git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false", "-C", root, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=_GIT_SECONDS,
    )
    return [*filter(None, said.stdout.decode(errors="replace").split("\0"))]
