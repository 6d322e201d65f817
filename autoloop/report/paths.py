"""Spells paths for a command that is printed for the person to run."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from autoloop.loop.state import LoopState
from autoloop.system.masking import masked

_MOST_PATHS = 20
_LONGEST_COMMAND = 2000


def as_typed(state: LoopState, paths: Sequence[str]) -> list[str]:
    """From the current folder, as `restore` reads them. Not those that can't be printed."""
    folder = Path.cwd().resolve()
    folder = folder if folder.is_relative_to(state.root) else Path(state.root)
    typed: list[str] = []
    for path in paths[:_MOST_PATHS]:
        name = os.path.relpath(Path(state.root, path), folder)
        word = subprocess.list2cmdline([name]) if os.name == "nt" else shlex.quote(name)
        # No quoting keeps these from both of Windows' shells.
        is_unsafe = os.name == "nt" and not set(name).isdisjoint("&^%!$`;(){}',@#")
        fits = sum(map(len, typed)) + len(word) <= _LONGEST_COMMAND
        if name.isprintable() and masked(name) == name and fits and not is_unsafe:
            typed.append(word)
    return typed
