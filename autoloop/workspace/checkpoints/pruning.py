"""Keeps the checkpoints of all loops within their room on disk."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 5 * 1024**3
_GOING = ".going"


def prune(folder: Path, forgotten: Collection[str], live: Collection[str], days: int) -> None:
    """Each is a loop's token. A store that the record has never heard of is kept for `days`."""
    with suppress(OSError):  # another process is pruning
        stores = sorted(folder.iterdir(), key=lambda store: -store.stat().st_mtime)
        sizes = _sizes(stores)
        total = sum(sizes[store] for store in stores if store.name in live)
        for store in (store for store in stores if store.name not in live):
            total += sizes[store]
            is_old = store.stat().st_mtime < time.time() - days * 86400
            if is_old or total > MOST_BYTES or store.name in forgotten or store.suffix == _GOING:
                total -= sizes[store] if total <= MOST_BYTES else 0
                _delete(store)


def size(folder: Path) -> int:
    return sum(_sizes(list(folder.glob("*"))).values())


def size_of(store: Path) -> int:
    return _sizes([store])[store]


def _sizes(stores: list[Path]) -> dict[Path, int]:
    """A file that is hard-linked counts once, and not at all while its project has it too."""
    sizes, links = dict.fromkeys(stores, 0), dict[int, int]()
    for store in reversed(stores):  # so that it falls to the newest, whose deletion frees it
        for folder, _, names in os.walk(store):
            for name in names:
                with suppress(OSError):
                    found = os.lstat(f"{folder}/{name}")
                    links[found.st_ino] = links.get(found.st_ino, 0) + 1
                    sizes[store] += found.st_size if links[found.st_ino] >= found.st_nlink else 0
    return sizes


def _delete(store: Path) -> None:
    """Renamed first, so that a store is never found with half of its files."""
    going = store.rename(store.with_suffix(_GOING))
    if os.name == "nt":  # git's objects are read-only
        for path in going.rglob("*"):
            path.chmod(stat.S_IWRITE)
    shutil.rmtree(going, ignore_errors=True)
