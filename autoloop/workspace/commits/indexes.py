"""Makes private copies of the index, and brings the person's own up to date from one.

git never locks the person's index for us. The new one is made aside, and is `index.lock` only for
the moment before its rename. A lock that a kill leaves is known as ours by its content.
"""

from __future__ import annotations

import os
import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from autoloop.system.retry import while_refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Step
from autoloop.workspace.git import Version, as_input, index_info

# How long someone else's lock on the index is waited for.
LOCK_SECONDS = 5.0
_LOOK_SECONDS = 0.05
_PREFIX = "autoloop-"


def spare_file(repository: Repository, kind: str) -> Path:
    """Returns a new name in git's folder, for a file that `remove_spare_files` will remove."""
    return repository.folder / f"{_PREFIX}{secrets.token_hex(4)}.{kind}"


def remove_spare_files(repository: Repository) -> None:
    """Removes all that is ours from git's folder, a lock that a kill has left included."""
    lock = _lock_of(repository)
    for path in repository.folder.glob(f"{_PREFIX}????????.*"):
        if path.suffix == ".next":
            locked_content = _content(lock)
            if locked_content and locked_content == _content(path):
                lock.unlink(missing_ok=True)
        with suppress(OSError):
            path.unlink()


def index_for_commit(repository: Repository, head: str, entries: Mapping[str, Version]) -> Path:
    """Makes a private index that has the commit `head`, with the `entries` on top."""
    index = spare_file(repository, "index")
    if head:
        # The times in a copy spare git from reading every file.
        _copy_index(repository, index)
        repository.git("read-tree", "--reset", "-i", "--no-recurse-submodules", head, index=index)
    _set_entries(repository, index, entries)
    return index


def update_index(
    repository: Repository, steps: Mapping[str, Step], seen: bytes | None = None
) -> None:
    """Takes each step in the person's index. What they have staged meanwhile stays.

    `seen` is the index's whole content at a time when it had each step's old version, if known.
    """
    if not steps:
        return
    deadline = time.monotonic() + LOCK_SECONDS
    while not _try_update(repository, steps, seen):
        if time.monotonic() > deadline:
            lock = _lock_of(repository)
            raise OSError(f"git's index stays locked. If no git is running, delete {lock}")
        time.sleep(_LOOK_SECONDS)


def index_content(repository: Repository) -> bytes:
    return _content(repository.index)


def _try_update(repository: Repository, steps: Mapping[str, Step], seen: bytes | None) -> bool:
    """False if someone else has locked or changed the index meanwhile."""
    new_index = spare_file(repository, "next")
    _copy_index(repository, new_index)
    content = _content(new_index)
    staged = {} if content == seen else repository.staged(steps, new_index)
    entries = {}
    for path, step in steps.items():
        with suppress(ConflictError):
            entries[path] = repository.objects.applied(staged.get(path, step.old), [step])
    _set_entries(repository, new_index, entries)
    # Without a refresh, scripts that use `diff-index` would take these files for changed.
    flags = ("-q", "--unmerged", "--ignore-submodules", "--refresh")
    repository.git("update-index", *flags, index=new_index)
    if not entries or _replace_index(repository, new_index, content):
        return True
    new_index.unlink()
    return False


def _lock_of(repository: Repository) -> Path:
    return repository.folder / "index.lock"


def _content(path: Path) -> bytes:
    try:
        return while_refused(path.read_bytes)
    except FileNotFoundError:
        return b""


def _copy_index(repository: Repository, copy: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.copy2(repository.index, copy)  # git judges its entries by its time


def _set_entries(repository: Repository, index: Path, entries: Mapping[str, Version]) -> None:
    given = index_info(entries, len(repository.empty_content))
    repository.git("update-index", "-z", "--index-info", given=given, index=index)
    # A new entry has no flags, and without its flag a file's hidden edits would show.
    present = {path for path, version in entries.items() if version != ABSENT}
    paths_by_flag = {
        "--skip-worktree": present & repository.sparse,
        "--assume-unchanged": present & repository.assumed_unchanged,
    }
    for flag, paths in paths_by_flag.items():
        if paths:
            given = as_input(paths)
            repository.git("update-index", flag, "-z", "--stdin", given=given, index=index)


def _replace_index(repository: Repository, new_index: Path, expected: bytes) -> bool:
    """Puts the new index in place, unless the person's is locked or is not as `expected`."""
    if not new_index.exists():  # there was no index, and there is nothing to put in one
        return True
    lock = _lock_of(repository)
    try:
        _create_lock(lock, new_index)
    except FileExistsError:
        return False
    if index_content(repository) != expected:
        lock.unlink()
        return False
    while_refused(lock.replace, repository.index)
    return True


def _create_lock(lock: Path, new_index: Path) -> None:
    """Makes the lock file with the new index's content. Raises FileExistsError."""
    try:
        os.link(new_index, lock)
    except FileExistsError:
        raise
    except OSError:  # not every file system has hard links
        data = new_index.read_bytes()
        with lock.open("xb") as file:
            file.write(data)
