"""Lists a checkpoint's files. That reads all its trees, so callers ask only on a suspicion."""

from __future__ import annotations

from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import paths_in


def files(store: Store, name: str) -> dict[str, str]:
    """By path, git's name for each file's content."""
    listed = paths_in(store.git("ls-tree", "-r", "-z", store.point(name).tree))
    entries = (entry.partition("\t") for entry in listed)
    return {path: about[12:] for about, _, path in entries if about.startswith("100")}
