"""Reads and replaces a file that a person's editor may be saving at the same moment.

A step that is refused is tried again. A save may come during that wait, so a step that could
overwrite one is tried again together with the look that comes before it.
"""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from autoloop.statefile import MAX_FILE_BYTES
from autoloop.system.retry import while_refused

# Editors empty a file, or move it away, before they write it.
SAVE_SECONDS = 1.0
# From the C headers. The second is RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_AT_FDCWD = -100
_EXCHANGE = 2


def read(path: Path) -> bytes | None:
    """Returns the content, up to one byte past the size limit, or None if there is no file."""
    return while_refused(_read, path)


def read_patiently(path: Path) -> bytes | None:
    """Reads the file, and believes that it is empty or gone only if it stays so."""
    deadline = time.monotonic() + SAVE_SECONDS
    data = read(path)
    while not data and time.monotonic() < deadline:
        time.sleep(0.01)
        data = read(path)
    return data


def replace(path: Path, expected: bytes | None, data: bytes) -> bool:
    """Atomically puts `data` in the place of `expected`. False if something else is there."""
    if expected is None:
        path.parent.mkdir(exist_ok=True)
    elif sys.platform == "win32" and path.exists() and not os.access(path, os.W_OK):
        # Windows would refuse the rename, and then refuse to delete the read-only spare files.
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    new = _spare_name(path)
    old = _spare_name(path)
    displaced = None
    try:
        while_refused(_write, new, data)
        displaced = while_refused(_swap, path, expected, new, old)
    except FileNotFoundError:  # the folder was deleted meanwhile
        return False
    finally:
        for spare in {new, old} - {displaced}:
            _discard(spare)
    return displaced is not None and _settle(displaced, expected, path, data)


def remove(path: Path, expected: bytes) -> bool:
    """Deletes the file if it holds `expected`. False if something else is there."""
    old = _spare_name(path)
    try:
        while_refused(path.rename, old)
    except FileNotFoundError:
        return False
    return _settle(old, expected, path, None) and not path.exists()


def discard_spares(path: Path, versions: Collection[bytes]) -> None:
    """Deletes what a killed `replace` left beside the file, if it is one of these versions."""
    for spare in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        if _read(spare) in (b"", *versions):
            _discard(spare)


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the file empty


def _swap(path: Path, expected: bytes | None, new: Path, old: Path) -> Path | None:
    """Moves `new` to `path`, if that holds `expected`. Returns where the old file is now."""
    if expected is not None:
        with suppress(OSError):
            shutil.copymode(path, new)
        with suppress(OSError):  # from an earlier try
            old.unlink()
        # A second name for the old file shows a save that begins after the comparison.
        with suppress(OSError):  # it may be gone, and not every file system has hard links
            os.link(path, old)
    if _read(path) != expected:
        return None
    if _exchange(new, path):
        return new
    new.replace(path)
    return old


def _exchange(path: Path, other: Path) -> bool:
    """Swaps two files, where the system can. A rename would destroy a save that just beat it."""
    first = bytes(path)
    second = bytes(other)
    on_linux = getattr(_c_library(), "renameat2", None)
    if on_linux:
        return not on_linux(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE)
    on_macos = getattr(_c_library(), "renamex_np", None)
    return bool(on_macos and not on_macos(first, second, _EXCHANGE))


@cache
def _c_library() -> object:
    import ctypes

    return None if sys.platform == "win32" else ctypes.CDLL(None)


def _settle(displaced: Path, expected: bytes | None, path: Path, ours: bytes | None) -> bool:
    """Deletes the file that was at `path`. If it holds a save, puts it back and returns False.

    If it can't be put back, it stays under its spare name: it may be the only copy of that save.
    """
    is_expected = False
    try:
        is_expected = read(displaced) in (None, expected)
    finally:
        if not is_expected:
            while_refused(_put_back, displaced, path, ours)
        _discard(displaced)
    return is_expected


def _put_back(displaced: Path, path: Path, ours: bytes | None) -> None:
    if _read(path) == ours:  # or else there has been a later save
        with suppress(FileNotFoundError):
            displaced.replace(path)


def _spare_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")


def _discard(spare: Path) -> None:
    with suppress(OSError):  # a leftover does no harm, and is no reason to pause a loop
        while_refused(spare.unlink)
