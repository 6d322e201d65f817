"""Keeps the checkpoints of all loops within their room on disk."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 5 * 1024**3
_GOING = ".going"


def prune(
    folder: Path,
    forgotten: Collection[str],
    live: Collection[str],
    days: int,
    precious: Collection[str] = (),
    announce: Callable[[str], None] = lambda _: None,
) -> None:
    """Each is a loop's token. A store that the record has never heard of is kept for `days`.

    The `precious` hold the only copy of some work. They are the last to give up their room, and
    `announce` is told of each before it goes.
    """
    with suppress(OSError):  # another process is pruning
        times = {store: store.stat().st_mtime for store in folder.iterdir()}
        # In the order in which they get room.
        stores = sorted(times, key=lambda store: (store.name not in precious, -times[store]))
        sizes = _sizes(stores)
        total = sum(sizes[store] for store in stores if store.name in live)
        for store in (store for store in stores if store.name not in live):
            is_old = times[store] < time.time() - days * 86400
            is_over = is_old or store.name in forgotten or store.suffix == _GOING
            if not is_over:
                total += sizes[store]
            if is_over or total > MOST_BYTES:
                if store.name in precious:
                    announce(store.name)
                _delete(store)


def size(folder: Path) -> int:
    return sum(_sizes(list(folder.glob("*"))).values())


def size_of(store: Path) -> int:
    return _sizes([store])[store]


def _sizes(stores: list[Path]) -> dict[Path, int]:
    """A file that is hard-linked counts once, and not at all while its project has it too."""
    sizes = dict.fromkeys(stores, 0)
    links = dict[int, int]()
    for store in reversed(stores):  # so that it falls to the last to go, whose deletion frees it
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
