"""Reads the tests from a work tree and keeps a copy. Nothing else here touches the disk."""

from __future__ import annotations

import json
import os
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Finding
from autoloop.system.retry import while_refused
from autoloop.verify.weakening import cases, configuration, paths
from autoloop.workspace import git

MOST_MEGABYTES = 100
# Beside the tests, anything larger is a bundle or data.
_LARGEST_SUPPORT_FILE = 1_000_000
# One member, as a zip can't hold every name that a file can have.
_MEMBER = "files.json"


def _size(root: Path, name: str) -> int | None:
    """None for anything but an ordinary file inside the project."""
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root) or not path.is_file():
        return None
    return path.stat().st_size


def _text(path: Path) -> str:
    # It could have become a FIFO since it was measured.
    def without_waiting(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_NONBLOCK", 0))

    with open(path, encoding="utf-8-sig", errors="replace", opener=without_waiting) as file:
        return file.read() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else ""


def _read(root: Path, known: Iterable[str] = ()) -> dict[str, str]:
    root = root.resolve()
    names = {name for name in (*git.files(root), *known) if paths.is_watched(name)}
    # A runner obeys its configuration whether git ignores it or not.
    for folder in {folder for name in names for folder in PurePosixPath(name).parents}:
        found = (str(folder / path.name) for path in (root / folder).glob("*"))
        names.update(filter(paths.is_configuration, found))
    sizes = {
        name: size
        for name in sorted(names)
        if (size := _size(root, name)) is not None
        and (size <= _LARGEST_SUPPORT_FILE or paths.is_collected(name))
    }
    if sum(sizes.values()) > MOST_MEGABYTES * 1_000_000:
        raise AutoloopError(f"the test files are larger than {MOST_MEGABYTES} MB")
    return {name: _text(root / name) for name in sizes}


def take(root: Path, archive: Path) -> None:
    """Saves the tests and their configuration as they are in the work tree."""
    try:
        files = _read(root)
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
            draft = Path(folder, _MEMBER)
            draft.touch(0o600)
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
                packed.writestr(_MEMBER, json.dumps(files))
            while_refused(draft.replace, archive)
    except OSError as error:
        raise AutoloopError(f"can't save a copy of the tests: {error}") from error


def compare(root: Path, archive: Path) -> tuple[Finding, ...]:
    """What has been weakened since `take`, by file and line."""
    try:
        with zipfile.ZipFile(archive) as packed:
            before = json.loads(packed.read(_MEMBER))
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise AutoloopError(f"can't read the copy of the tests: {error}") from error
    try:
        after = _read(root, before)
    except OSError as error:
        raise AutoloopError(f"can't read the tests: {error}") from error
    found = {*cases.weakened(before, after), *configuration.narrowed(before, after)}
    return tuple(sorted(found, key=lambda finding: (finding.file, finding.line, finding.what)))
