"""Private copies of the index, and bringing the person's own up to date from one.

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
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Step, Version, index_info
from autoloop.workspace.git import as_input

LOCK_SECONDS = 5.0
_PREFIX = "autoloop-"


def spare_file(repository: Repository, kind: str) -> Path:
    return repository.folder / f"{_PREFIX}{secrets.token_hex(4)}.{kind}"


def remove_spare_files(repository: Repository) -> None:
    """Removes all that is ours from git's folder."""
    lock = repository.folder / "index.lock"
    for path in repository.folder.glob(f"{_PREFIX}????????.*"):
        if path.suffix == ".next" and (data := _content(lock)) and data == _content(path):
            lock.unlink(missing_ok=True)
        with suppress(OSError):
            path.unlink()


def index_for_commit(repository: Repository, head: str, entries: Mapping[str, Version]) -> Path:
    """HEAD with `entries`. It starts as a copy, whose times spare git from reading every file."""
    path = spare_file(repository, "index")
    if head:
        _copy_index(repository, path)
        repository.git("read-tree", "--reset", "-i", "--no-recurse-submodules", head, index=path)
    _set_entries(repository, path, entries)
    return path


def update_index(
    repository: Repository, changes: Mapping[str, Step], seen: bytes | None = None
) -> None:
    """Each path goes from one version to the other, with whatever was staged on top meanwhile.

    `seen` is the whole index, if it is known to have held the first versions.
    """
    deadline = time.monotonic() + LOCK_SECONDS
    while changes:
        data = _copy_index(repository, path := spare_file(repository, "next"))
        staged = {} if data == seen else repository.staged(changes, path)
        entries = {}
        for name, (old, new) in changes.items():
            with suppress(ConflictError):  # what the person has staged since then stays
                entries[name] = repository.objects.merged(old, staged.get(name, old), new)
        _set_entries(repository, path, entries)
        # Or scripts that use `diff-index` would take these files for changed.
        how = ("-q", "--unmerged", "--ignore-submodules", "--refresh")
        repository.git("update-index", *how, index=path)
        if not entries or _swap(repository, path, data):
            return
        path.unlink()
        if time.monotonic() > deadline:
            lock = repository.folder / "index.lock"
            raise OSError(f"git's index stays locked. If no git is running, delete {lock}")
        time.sleep(0.05)


def index_content(repository: Repository) -> bytes:
    return _content(repository.index)


def _content(path: Path) -> bytes:
    try:
        return while_refused(path.read_bytes)
    except FileNotFoundError:
        return b""


def _copy_index(repository: Repository, path: Path) -> bytes:
    with suppress(FileNotFoundError):
        shutil.copy2(repository.index, path)  # git judges its entries by its time
    return _content(path)


def _set_entries(repository: Repository, path: Path, entries: Mapping[str, Version]) -> None:
    given = index_info(entries, len(repository.empty))
    repository.git("update-index", "-z", "--index-info", given=given, index=path)
    # A new entry has no flags, and without its flag a file's hidden edits would show.
    present = {name for name, version in entries.items() if version != ABSENT}
    flags = {
        "--skip-worktree": repository.sparse,
        "--assume-unchanged": repository.assumed_unchanged,
    }
    for flag, flagged in flags.items():
        names = present & flagged
        if names:
            repository.git("update-index", flag, "-z", "--stdin", given=as_input(names), index=path)


def _swap(repository: Repository, path: Path, expected: bytes) -> bool:
    if not path.exists():  # there was no index, and there is nothing to put in one
        return True
    lock = repository.folder / "index.lock"
    try:
        _take(lock, path)
    except FileExistsError:
        return False
    if index_content(repository) != expected:
        lock.unlink()
        return False
    while_refused(lock.replace, repository.index)
    return True


def _take(lock: Path, path: Path) -> None:
    try:
        os.link(path, lock)
    except FileExistsError:
        raise
    except OSError:  # not every file system has hard links
        data = path.read_bytes()
        with lock.open("xb") as file:
            file.write(data)
