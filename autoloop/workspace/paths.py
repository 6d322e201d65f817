"""Keeps the paths in checks, pins and goal files inside the project."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.text import one_line
from autoloop.workspace import project
from autoloop.workspace.checkpoints.spelling import Spelling, fold


def inside(root: Path, path: str | Path) -> Path:
    """Where a path from the root leads once its symlinks are followed. It need not exist."""
    real = Path(os.path.realpath(root / path))
    if not real.is_relative_to(root):
        raise UsageError(
            f"{one_line(str(path), 200)} leads outside the project, to {one_line(str(real), 200)}. "
            f"Use a path inside {root}."
        )
    return real


def from_root(root: Path, path: str | Path) -> str:
    """The path as it is shown and stored. Its symlinks stay, so that a new target is noticed."""
    real = inside(root, path)
    named = Path(os.path.normpath(root / path))
    is_same = named.is_relative_to(root) and Path(os.path.realpath(named)) == real
    return (named if is_same else real).relative_to(root).as_posix()


def as_spelt(root: Path, path: str) -> str:
    """On a disk that ignores case, the name by which commits know a file, however it was typed."""
    disk = Spelling(root)
    if not disk.ignores_case():
        return path
    with suppress(OSError):  # there is no repository
        known = [file for file in project.listed_files(root) if fold(file) == fold(path)]
        if known:
            return known[0]
    return disk.on_disk(path)
