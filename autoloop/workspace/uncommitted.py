"""Finds what has become of the work that the person had not committed when a loop began."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from autoloop.core.errors import AutoloopError
from autoloop.workspace import git
from autoloop.workspace.checkpoints.compare import Difference, lines_of
from autoloop.workspace.checkpoints.store import Store

_MOST_FILES = 50


def overwritten(store: Store, files: Sequence[Difference], first_head: str) -> list[str]:
    """Those that have lost a line which neither that commit nor the newest one has."""
    edited = [one for one in files if one.status == "changed" and one.removed]
    edited = [one for one in edited if "\n" not in one.path]
    with suppress(OSError):
        asked = os.fsencode("".join(f"{first_head}:{one.path}\n" for one in edited))
        rows = git.run(store.root, "cat-file", "--batch-check", given=asked).split(b"\n")
        pairs = ((one, os.fsdecode(row).split()[0]) for one, row in zip(edited, rows, strict=False))
        own = [(one, blob) for one, blob in pairs if one.old != blob][:_MOST_FILES]
        return [one.path for one, blob in own if _has_lost_lines(store, one, blob)]
    return []


def _has_lost_lines(store: Store, file: Difference, committed: str) -> bool:
    old, kept = store.blobs([file.old, file.new])
    as_added = git.run(store.root, "hash-object", "--stdin", f"--path={file.path}", given=old)
    if as_added.decode().strip() == committed:
        return False
    for name in (committed, f"HEAD:{file.path}"):
        with suppress(OSError):  # it is untracked
            kept += b"\n" + git.run(store.root, "cat-file", "blob", name)
    return bool(lines_of(old).keys() - lines_of(kept).keys())


def swept_in(store: Store, start: str, first_head: str, last_head: str) -> list[str]:
    """The files whose uncommitted work at `start` is in the commits between those two."""
    # Late, as most loops make no commit.
    from autoloop.workspace.commits.repository import Repository
    from autoloop.workspace.commits.versions import has_most_of

    with suppress(AutoloopError, OSError):
        repository = Repository(store.root, store.folder)
        changes = repository.between(first_head, last_head)
        read = repository.objects.read
        held = repository.held(store, start, changes).items()
        own = {path: one.id for path, one in held if one.id not in ("", changes[path][0].id)}
        repository.objects.fetch([one.id for path in own for one in changes[path] if one.is_file])
        return [
            path
            for path, theirs in zip(own, store.blobs([*own.values()]), strict=True)
            if has_most_of([*map(read, changes[path])], (read(changes[path][0]), theirs))
        ]
    return []
