"""Finds what has become of the work that the person had not committed when a loop began.

`first_head` is HEAD at that time.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from autoloop.core.errors import AutoloopError
from autoloop.workspace import git
from autoloop.workspace.checkpoints.compare import Difference, count_lines
from autoloop.workspace.checkpoints.store import Store

_MOST_FILES = 50


def overwritten(store: Store, files: Sequence[Difference], first_head: str) -> list[str]:
    """Returns those of the files that have lost a line which neither commit has: then, or now."""
    edited = [one for one in files if one.status == "changed" and one.removed]
    edited = [one for one in edited if "\n" not in one.path]  # git is asked line by line
    if not edited:
        return []
    with suppress(OSError):
        asked = os.fsencode("".join(f"{first_head}:{one.path}\n" for one in edited))
        rows = git.run(store.root, "cat-file", "--batch-check", given=asked).split(b"\n")
        suspects = []
        for file, row in zip(edited, rows, strict=False):
            committed = os.fsdecode(row).split()[0]
            if file.old != committed:
                suspects.append((file, committed))
        return [
            file.path
            for file, committed in suspects[:_MOST_FILES]
            if _has_lost_lines(store, file, committed)
        ]
    return []


def _has_lost_lines(store: Store, file: Difference, committed: str) -> bool:
    """Whether a line is now nowhere. `committed` names the file's content in `first_head`."""
    old, kept = store.blobs([file.old, file.new])
    as_added = git.run(store.root, "hash-object", "--stdin", f"--path={file.path}", given=old)
    if as_added.decode().strip() == committed:
        return False
    for name in (committed, f"HEAD:{file.path}"):
        with suppress(OSError):  # it is untracked
            kept += b"\n" + git.run(store.root, "cat-file", "blob", name)
    return bool(count_lines(old).keys() - count_lines(kept).keys())


def swept_in(store: Store, start: str, first_head: str, last_head: str) -> list[str]:
    """Returns the files whose uncommitted work at the checkpoint `start` has since been committed.

    It looks at the commits from `first_head` to `last_head`.
    """
    # These are imported late, as most loops make no commit.
    from autoloop.workspace.commits.repository import Repository, held_versions
    from autoloop.workspace.commits.versions import has_most_of

    with suppress(AutoloopError, OSError):
        repository = Repository(store.root, store.folder)
        steps = repository.between(first_head, last_head)
        held = held_versions(store, start, steps)
        paths = [path for path in held if held[path].id not in ("", steps[path].old.id)]
        repository.objects.fetch([one.id for path in paths for one in steps[path] if one.is_file])
        contents = store.blobs([held[path].id for path in paths])
        found = []
        for path, at_start in zip(paths, contents, strict=True):
            old, new = repository.objects.read_step(steps[path])
            if has_most_of(change=(old, new), work=(old, at_start)):
                found.append(path)
        return found
    return []
