"""Finds work of the person's that was in no commit, and that a loop has written over."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from autoloop.workspace import git
from autoloop.workspace.checkpoints.comparing import Difference
from autoloop.workspace.checkpoints.store import Store

_MOST_FILES = 50


def overwritten(store: Store, files: Sequence[Difference]) -> list[str]:
    """Those that have lost a line which the repository does not have either."""
    edited = [one for one in files if one.status == "changed" and one.removed]
    with suppress(OSError):  # there is no repository, or nothing at all is committed
        git.run(store.root, "rev-parse", "--verify", "HEAD")
        asked = "".join(f"{one.old}\n" for one in edited).encode()
        known = git.run(store.root, "cat-file", "--batch-check", given=asked).splitlines()
        own = [one for one, row in zip(edited, known, strict=True) if row.endswith(b"missing")]
        return [one.path for one in own[:_MOST_FILES] if _has_lost_lines(store, one)]
    return []


def _has_lost_lines(store: Store, file: Difference) -> bool:
    old, new = store.blobs([file.old, file.new])
    with suppress(OSError):  # it is untracked
        if git.has_content(store.root, file.path, old):  # with other line ends
            return False
        new += b"\n" + git.run(store.root, "cat-file", "blob", f"HEAD:{file.path}")
    return bool({*map(bytes.strip, old.splitlines())} - {b"", *map(bytes.strip, new.splitlines())})
