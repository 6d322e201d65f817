"""Reads and replaces a file that a person's editor may be saving at the same moment."""

from __future__ import annotations

import ctypes
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoloop.store.statefile import MAX_FILE_BYTES

# Editors empty a file, or move it away, before they write it.
SAVE_SECONDS = 1.0
_SYSTEM = None if sys.platform == "win32" else ctypes.CDLL(None)
# From the C headers. The second is RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_AT_FDCWD, _EXCHANGE = -100, 2


def read(path: Path) -> bytes | None:
    """The content, up to one byte past the size limit, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_patiently(path: Path) -> bytes | None:
    """Like `read`, but believes that the file is empty or gone only if it stays so."""
    deadline = time.monotonic() + SAVE_SECONDS
    while not (data := read(path)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return data


def replace(path: Path, expected: bytes | None, data: bytes) -> bool:
    """Atomically puts `data` in the place of `expected`. False if something else is there."""
    if expected is None:
        path.parent.mkdir(exist_ok=True)
    # FileNotFoundError: the folder was deleted meanwhile.
    with suppress(FileNotFoundError), _spare_name(path) as new, _spare_name(path) as old:
        with new.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the file empty
        if expected is not None:
            # A second name for the old file shows a save that begins after the comparison.
            with suppress(OSError):  # it may be gone, and not every file system has hard links
                shutil.copymode(path, new)
                os.link(path, old)
        if read(path) != expected:
            return False
        if not (is_exchanged := _exchange(new, path)):
            new.replace(path)
        displaced = new if is_exchanged else old
        if read(displaced) in (None, expected):
            return True
        displaced.replace(path)
    return False


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two files, where the system can. A rename would destroy a save that just beat it."""
    first, second = bytes(one), bytes(other)
    if on_linux := getattr(_SYSTEM, "renameat2", None):
        return not on_linux(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE)
    on_macos = getattr(_SYSTEM, "renamex_np", None)
    return bool(on_macos and not on_macos(first, second, _EXCHANGE))


def remove(path: Path, expected: bytes) -> bool:
    """Deletes the file if it holds `expected`. False if something else is there."""
    with _spare_name(path) as old:
        try:
            path.rename(old)
        except FileNotFoundError:
            return False
        if read(old) == expected:
            return not path.exists()
        if not path.exists():
            old.rename(path)
        return False


@contextmanager
def _spare_name(path: Path) -> Iterator[Path]:
    spare = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield spare
    finally:
        spare.unlink(missing_ok=True)
