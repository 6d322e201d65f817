"""Brings what git ignores into a copy: installed packages, built and generated files.

They are copied, since through a link of any kind a check could change the project's own.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.proof.replay.moving import Move
from autoloop.workspace import project

# Beside installed packages. A folder that does not fit is left out.
MOST_BYTES = 2 * 1024**3
MOST_FILES = 100_000
_SMALL_BYTES = 1024**2
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?venv|vendor|\.yarn)(/|$)")
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.eslintcache|incremental|[^/]*\.tsbuildinfo)$")

Entry = tuple[str, os.stat_result]


def bring(move: Move, heed: Callable[[], None]) -> None:
    """`heed` is called often, and raises to stop the work."""
    others = []
    for top in _tops(move):
        if _INSTALLED.search(top) or (move.old / top / "pyvenv.cfg").is_file():
            for entry in _under(move, top, heed):
                _copy(move, *entry)
        elif (entries := _if_few(_under(move, top, heed))) is not None:
            others.append((sum(found.st_size for _, found in entries), entries))
    room = MOST_BYTES
    for size, entries in sorted(others, key=lambda other: other[0]):
        room = room - size
        if room < 0:
            break
        for entry in entries:
            heed()
            _copy(move, *entry)


def _tops(move: Move) -> Iterator[str]:
    """Each file or folder that the checkpoint holds nothing of."""
    held = set(move.held)
    folders = {""}
    for path in held:
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    for folder in sorted(folders):
        with suppress(OSError):
            for name in os.listdir(move.old / folder):  # noqa: PTH208 (there may be very many)
                path = f"{folder}/{name}" if folder else name
                # What lies behind a link of the copy is not the copy's to write.
                if (
                    path not in held
                    and path not in folders
                    and not os.path.lexists(move.new / path)
                ):
                    yield path


def _under(move: Move, top: str, heed: Callable[[], None]) -> Iterator[Entry]:
    waiting = [top]
    while waiting:
        heed()
        path = waiting.pop()
        is_cache = _CACHE.search(path) and not _INSTALLED.search(path)
        if is_cache or path.rpartition("/")[2] == ".git" or project.is_state_file(path):
            continue
        try:
            found = os.lstat(place := f"{move.old}/{path}")
            if stat.S_ISDIR(found.st_mode):
                if move.new.is_relative_to(place):  # the temporary folder is in the project
                    continue
                waiting += (f"{path}/{name}" for name in os.listdir(place))  # noqa: PTH208
        except OSError:
            continue
        yield path, found


def _if_few(entries: Iterator[Entry]) -> list[Entry] | None:
    found = []
    for entry in entries:
        found.append(entry)
        if len(found) > MOST_FILES:
            return None
    return found


def _copy(move: Move, path: str, found: os.stat_result) -> None:
    old = Path(f"{move.old}/{path}")
    new = Path(f"{move.new}/{path}")
    with suppress(FileNotFoundError, PermissionError):
        if stat.S_ISDIR(found.st_mode):
            new.mkdir()
        elif stat.S_ISLNK(found.st_mode):
            new.symlink_to(move.link(path, str(old.readlink())), old.is_dir())
        elif stat.S_ISREG(found.st_mode):
            if found.st_size <= _SMALL_BYTES:
                new.write_bytes(move.data(old.read_bytes()))
            else:
                shutil.copyfile(old, new)
            new.chmod(stat.S_IMODE(found.st_mode))
            # Older than the copy's source, so that whatever is built from that is built again.
            os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))
