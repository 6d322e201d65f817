"""Saves what a worktree has and no commit does, in a plain folder that outlasts the worktree.

No file's name says whether it matters. What `--setup` made can be made again, so a file that is
just as `--setup` left it is the only kind that is known to be spare.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.core.world import Worktree
from autoloop.workspace import project, worktrees
from autoloop.workspace.paths import folders_above

# With this file a tool, such as cargo, says that it can make all in the folder again.
_CACHE_TAG = "CACHEDIR.TAG"
_CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
# Of a larger build than this in such a folder, only the small files are saved.
MOST_CACHE_BYTES = 100 * 1024**2
SMALL_BYTES = 1024**2


def folder_of(root: Path, tree: Worktree) -> Path:
    """Returns where a worktree's files are saved. Those of a plan's jobs are with its own."""
    if tree.plan_root:
        return worktrees.beside(Path(tree.plan_root), "saved") / root.name
    return worktrees.beside(root, "saved")


def files_at(root: Path, path: str) -> Iterator[str]:
    """Yields the file or link at a path, or each one in the folder there. No link is followed."""
    waiting = [path.rstrip("/")]
    while waiting:
        path = waiting.pop()
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.lstat(f"{root}/{path}").st_mode
            if stat.S_ISDIR(mode):
                prefix = f"{path}/" if path else ""
                waiting += (prefix + entry.name for entry in (root / path).iterdir())
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield path


def note_setup(root: Path) -> None:
    """Records each file that `--setup` has made or changed."""
    worktrees.write_beside(root, "made", json.dumps(_uncommitted(root)).encode())


def since_setup(root: Path, tree: Worktree) -> list[str]:
    """Returns the uncommitted files that neither `--setup` nor the start has put there."""
    made = json.loads(worktrees.noted(root, "made") or "{}")
    sizes = {}
    for path, (size, time) in _uncommitted(root).items():
        if [size, time] == made.get(path):
            continue
        if not (project.is_state_file(path) or worktrees.is_plain_copy(root, tree, path)):
            sizes[path] = size
    return sorted(sizes.keys() - _bulk_of_builds(root, sizes))


def _uncommitted(root: Path) -> dict[str, list[int]]:
    """Returns each file that is in no commit, with its size and the time of its last change."""
    found = {}
    for entry in worktrees.uncommitted(root, ignored=True):
        for path in files_at(root, entry):
            with suppress(FileNotFoundError):
                status = os.lstat(f"{root}/{path}")
                found[path] = [status.st_size, status.st_mtime_ns]
    return found


def _bulk_of_builds(root: Path, sizes: dict[str, int]) -> set[str]:
    """Returns the large files in tagged caches, if those caches have grown large.

    Without this, each of a night's jobs would leave its gigabytes of build output behind.
    """
    folders = {folder for path in sizes for folder in folders_above(path)}
    caches = tuple(folder for folder in folders if _is_tagged_as_cache(root / folder))
    cached = {path: size for path, size in sizes.items() if path.startswith(caches)}
    if sum(cached.values()) <= MOST_CACHE_BYTES:
        return set()
    return {path for path, size in cached.items() if size > SMALL_BYTES}


def _is_tagged_as_cache(folder: Path) -> bool:
    try:
        return (folder / _CACHE_TAG).read_bytes().startswith(_CACHE_SIGNATURE)
    except OSError:
        return False


def save(root: Path, tree: Worktree, files: Iterable[str]) -> None:
    """Moves files out of the worktree. One that was saved earlier is never replaced."""
    folder = folder_of(root, tree)
    for file in files:
        place = folder / file
        number = 1
        while os.path.lexists(place):
            number += 1
            place = folder / f"{file}.{number}"
        place.parent.mkdir(parents=True, exist_ok=True)
        (root / file).rename(place)


def clear_remains(root: Path, tree: Worktree) -> None:
    """Saves whatever is in the folder of a deleted worktree, so that git can make it again."""
    if root.is_dir():
        save(root, tree, [file for file in files_at(root, "") if not project.is_state_file(file)])
        shutil.rmtree(root)
