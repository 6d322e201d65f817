"""Puts a file in place whole or not at all, also when the disk fills or the process is killed."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoloop.system.retry import while_refused
from autoloop.workspace.checkpoints.store import Store

# A file is written under this name in its own folder, and then renamed. No checkpoint holds one.
DRAFT = ".autoloop-draft"
# The folders of the project in which a kill may have left a draft.
_JOURNAL = "drafts"


def put(path: Path, data: bytes, mode: int) -> None:
    """`mode` is as `lstat` gives it. The data of a link is its target."""
    draft = path.with_name(DRAFT)
    try:
        if stat.S_ISLNK(mode):
            draft.symlink_to(os.fsdecode(data))
        else:
            # Nobody else may read it before it has its mode.
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
            draft.chmod(stat.S_IMODE(mode))
        _make_writable(path)
        while_refused(draft.replace, path)
    except BaseException:
        remove(draft)
        raise


def remove(path: Path) -> None:
    _make_writable(path)
    while_refused(path.unlink, missing_ok=True)


def _make_writable(path: Path) -> None:
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(stat.S_IWRITE)  # or Windows refuses to replace or delete it


@contextmanager
def into_project(store: Store, paths: Iterable[str]) -> Iterator[None]:
    """Notes where drafts will be, so that `sweep` finds one that a kill has left."""
    folders = sorted({path.rpartition("/")[0] for path in paths})
    store.write(_JOURNAL, json.dumps(folders).encode())
    yield
    (store.folder / _JOURNAL).unlink()


def sweep(store: Store) -> None:
    folders = store.read(_JOURNAL, None)
    if folders is None:
        return
    for folder in folders:
        with suppress(OSError):
            remove(store.root / folder / DRAFT)
    (store.folder / _JOURNAL).unlink()
