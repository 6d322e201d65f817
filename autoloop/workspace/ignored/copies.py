"""The saved copies of small ignored files. They are in no tree, so no diff can show them."""

from __future__ import annotations

import hashlib
import os
import zlib
from pathlib import Path

from autoloop.workspace.checkpoints.store import Store

MOST_FILE_BYTES = 10 * 1024**2
# For all that is saved at one time, and for the whole loop.
MOST_BYTES_AT_ONCE = 50 * 1024**2
MOST_LOOP_BYTES = 200 * 1024**2
MOST_FILES_AT_ONCE = 1000
_FOLDER = "ignored-copies"


def content_of(path: Path) -> bytes:
    """A file's bytes, or a link's target."""
    return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()


def name_of(data: bytes) -> str:
    """The name that git gives this content, by which a checkpoint can be searched for it."""
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def lines_of(data: bytes) -> set[bytes]:
    """Also the runs between zero bytes, which serve as lines in a database."""
    return {line.strip() for line in data.replace(b"\0", b"\n").split(b"\n")} - {b""}


def mark_of(line: bytes) -> int:
    return zlib.crc32(line)


def marks_of(data: bytes) -> list[int]:
    """Of the first line and the last. A file that lacks either does not have all the lines."""
    text = data.replace(b"\0", b"\n").strip()
    ends = (text.partition(b"\n")[0], text.rpartition(b"\n")[2])
    return [mark_of(line.strip()) for line in ends]


def save(store: Store, data: bytes) -> str:
    name = name_of(data)
    if not (store.folder / _FOLDER / name).exists():
        (store.folder / _FOLDER).mkdir(exist_ok=True)
        store.write(f"{_FOLDER}/{name}", data)
    return name


def read(store: Store, name: str) -> bytes:
    return (store.folder / _FOLDER / name).read_bytes()
