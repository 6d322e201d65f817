"""Keeps the checkpoints of all loops within their room on disk."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 5 * 1024**3
_SECONDS_IN_A_DAY = 86400
# A store has this suffix while it is being deleted.
_GOING = ".going"


def prune(
    folder: Path,
    forgotten: Collection[str],
    live: Collection[str],
    days: int,
    precious: Collection[str] = (),
    announce: Callable[[str], None] = lambda _: None,
) -> None:
    """Deletes the stores that are `forgotten` or older than `days`, and those without room.

    A store is named by its loop's token. The `live` ones always stay. The `precious` ones hold the
    only copy of some work: they give up their room last, and `announce` is told before each goes.
    """
    with suppress(OSError):  # another process is pruning
        times = {store: store.stat().st_mtime for store in folder.iterdir()}
        # This is the order in which they get room.
        stores = sorted(times, key=lambda store: (store.name not in precious, -times[store]))
        sizes = _sizes(stores)
        total = sum(sizes[store] for store in stores if store.name in live)
        for store in stores:
            if store.name in live:
                continue
            is_old = times[store] < time.time() - days * _SECONDS_IN_A_DAY
            is_expired = is_old or store.name in forgotten or store.suffix == _GOING
            if not is_expired:
                total += sizes[store]
            if is_expired or total > MOST_BYTES:
                if store.name in precious:
                    announce(store.name)
                _delete(store)


def size(folder: Path) -> int:
    """Returns the bytes that all stores in the folder take."""
    return sum(_sizes(list(folder.glob("*"))).values())


def size_of(store: Path) -> int:
    """Returns the bytes that one store takes."""
    return _sizes([store])[store]


def _sizes(stores: list[Path]) -> dict[Path, int]:
    """Measures each store. A hard-linked file counts once, and not while its project has it too."""
    sizes = dict.fromkeys(stores, 0)
    links_seen: Counter[int] = Counter()
    # In this order a shared file falls to the last store to go, whose deletion frees it.
    for store in reversed(stores):
        for folder, _, names in os.walk(store):
            for name in names:
                with suppress(OSError):
                    status = os.lstat(f"{folder}/{name}")
                    links_seen[status.st_ino] += 1
                    if links_seen[status.st_ino] >= status.st_nlink:
                        sizes[store] += status.st_size
    return sizes


def _delete(store: Path) -> None:
    # It is renamed first, so that a store is never found with half of its files.
    going = store.rename(store.with_suffix(_GOING))
    if os.name == "nt":  # git's objects are read-only
        for path in going.rglob("*"):
            path.chmod(stat.S_IWRITE)
    shutil.rmtree(going, ignore_errors=True)
