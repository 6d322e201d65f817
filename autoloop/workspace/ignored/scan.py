"""Lists what git ignores, without walking installed packages, build output or caches.

A folder that is not opened is followed as a whole, so a file that is moved out of one counts as
new.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import field
from itertools import islice
from pathlib import Path

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.workspace import project
from autoloop.workspace.checkpoints import project_files
from autoloop.workspace.checkpoints.store import Store

# Ignored folders are opened, the shallowest first, until this many names have been read.
MOST_NAMES = 2000
# This list only saves time and space. What is on it is still never committed or deleted, and what
# is not on it is looked at and saved like any other file.
_GENERATED = lazy_regex(
    r"(^|/)(node_modules|bower_components|site-packages|\.?venv|vendor|Pods|\.yarn|\.pnpm-store"
    r"|dist|build|_build|target|obj|htmlcov|coverage|[^/]*\.egg-info|\.next|\.nuxt|\.svelte-kit"
    r"|__pycache__|\.?cache|\.\w+[_-]cache|\.hypothesis|\.tox|\.nox|\.turbo|\.gradle|\.dart_tool)/"
    r"|\.(py[co]|o|class|tsbuildinfo|sw[op]|pid)$|(^|/)\.(DS_Store|coverage|eslintcache)$"
)
# A folder with one of these in it is an environment or a cache, whatever its name.
TOOLS_MARKS = frozenset(("pyvenv.cfg", "CACHEDIR.TAG"))
_MARKS_OF_CLOSED_FOLDER = TOOLS_MARKS | {".git", ".git/"}


@dataclass
class Found:
    files: list[str] = field(default_factory=list)
    # The folders that were not opened, each ending in a slash.
    folders: list[str] = field(default_factory=list)


def is_generated(path: str) -> bool:
    """Whether the name is that of installed packages, build output or a cache."""
    return bool(_GENERATED.search(path))


def find_ignored(store: Store, listed: Iterable[str]) -> Found:
    """Finds the project's ignored files, given the files and folders that git has listed."""
    return open_folders(store.root, listed, MOST_NAMES, project_files.own_folders(store))


def open_folders(
    root: Path, listed: Iterable[str], most_names: int, without: Collection[str] = ()
) -> Found:
    """Replaces each listed folder by what is in it, until `most_names` have been read."""
    found = Found()
    room = most_names
    waiting = deque(sorted(listed, key=lambda path: path.count("/")))
    while waiting:
        path = waiting.popleft()
        if path.startswith(tuple(without)):
            continue
        if not path.endswith("/"):
            if not project.is_state_file(path):
                found.files.append(path)
            continue
        children = None if is_generated(path) else children_of(root, path, room)
        if children is None or _MARKS_OF_CLOSED_FOLDER.intersection(children):
            found.folders.append(path)
        else:
            room -= len(children)
            waiting.extend(path + name for name in children)
    return found


def children_of(root: Path, folder: str, most: int) -> list[str] | None:
    """Returns the names in a folder, with a slash after a folder's, or None if over `most`."""
    try:
        with os.scandir(root / folder) as entries:
            first = list(islice(entries, most + 1))
    except OSError:
        return None
    if len(first) > most:
        return None
    return sorted(
        f"{one.name}/" if one.is_dir(follow_symlinks=False) else one.name for one in first
    )
