"""Spares the first checkpoint from reading files that the project's repository already has.

Its objects are hard-linked, so its `gc` can't take them away, and its index is copied.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autoloop.workspace import git
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import as_input, paths_in

# With fewer files, reading them all is quick, and keeps none of the project's history alive.
LEAST_FILES = 500
_CONVERTED = ("filter", "working-tree-encoding")


def seed(store: Store, index: str, size_of: Callable[[str], int | None]) -> set[str]:
    """Returns the paths that `index` now holds rightly. None, if the shortcut is closed."""
    try:
        where = ("--git-path", "index", "--git-path", "objects", "--show-object-format")
        *paths, hashing = os.fsdecode(git.run(store.root, "rev-parse", *where)).splitlines()
        their_index, objects = (store.root / path for path in paths)
        if hashing != "sha1" or (objects / "info/alternates").exists():
            return set()
        shutil.copy2(their_index, store.index(index))  # git judges its entries by its time
        _link(objects, store.folder / "objects")
        return _vetted(store, index, size_of)
    except (OSError, ValueError):  # as on another file system, or with a split index
        store.index(index).unlink(missing_ok=True)
        return set()


def _link(theirs: Path, ours: Path) -> None:
    for folder in (*theirs.glob("[0-9a-f][0-9a-f]"), theirs / "pack"):
        mine = ours / folder.name
        mine.mkdir(exist_ok=True)
        for name in os.listdir(folder):  # noqa: PTH208 (there may be very many)
            if folder.name != "pack" or name.endswith((".pack", ".idx")):
                with suppress(FileExistsError):
                    os.link(f"{folder}/{name}", f"{mine}/{name}")


def _vetted(store: Store, index: str, size_of: Callable[[str], int | None]) -> set[str]:
    """Drops each entry whose object may not be the bytes on disk, as with converted line ends."""
    unconverted = f":(attr:{' '.join(f'!{name}' for name in _CONVERTED)})"
    env = git.environment()
    plain = git.start(store.root, ["ls-files", "-z", "--", unconverted], env, store.seconds, b"")
    entries = [row.split("\t", 1) for row in paths_in(store.git("ls-files", "-zvs", index=index))]
    names = "".join(f"{facts.split()[2]}\n" for facts, _ in entries).encode()
    sizes = store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", given=names)
    as_on_disk = set(paths_in(plain()))
    good = {
        path
        for (facts, path), size in zip(entries, sizes.decode().splitlines(), strict=True)
        # An ordinary entry of a file, with no flag and no conflict. An empty one may be only
        # intended, and on Windows a link may be checked out as a file.
        if facts.startswith("H 100") and facts.endswith(" 0") and size != "0"
        if path in as_on_disk and size == str(size_of(path))
    }
    doubtful = as_input(path for _, path in entries if path not in good)
    fresh = ("--no-fsmonitor", "--no-untracked-cache", "--force-write-index")
    store.git(
        "update-index", *fresh, "--force-remove", "-z", "--stdin", index=index, given=doubtful
    )
    return good
