"""Keeps the paths in checks, pins and goal files inside the project."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.text import one_line
from autoloop.workspace import project
from autoloop.workspace.git import as_input, paths_in


def inside(root: Path, path: str | Path) -> Path:
    """Where a path from the root leads once its symlinks are followed. It need not exist."""
    real = Path(os.path.realpath(root / path))
    if not real.is_relative_to(root):
        raise UsageError(
            f"{one_line(str(path), 200)} leads outside the project, to {one_line(str(real), 200)}. "
            f"Use a path inside {root}."
        )
    return real


def from_root(root: Path, path: str | Path) -> str:
    """The path as it is shown and stored. Its symlinks stay, so that a new target is noticed."""
    real = inside(root, path)
    named = Path(os.path.normpath(root / path))
    is_same = named.is_relative_to(root) and Path(os.path.realpath(named)) == real
    return (named if is_same else real).relative_to(root).as_posix()


def as_spelt(root: Path, path: str) -> str:
    """On a disk that ignores case, the name by which commits know a file, however it was typed."""
    disk = Spelling(root)
    if not disk.ignores_case():
        return path
    with suppress(OSError):  # there is no repository
        known = [file for file in project.listed_files(root) if fold(file) == fold(path)]
        if known:
            return known[0]
    return disk.on_disk(path)


class Spelling:
    """Reads each folder once."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._names: dict[str, set[str]] = {}
        self._folded: dict[str, dict[str, str]] = {}
        self._folders: dict[str, str] = {}

    def on_disk(self, path: str) -> str:
        """The path with each part as its folder lists it. A part that is not there stays."""
        if path.endswith("/"):
            if path not in self._folders:
                self._folders[path] = f"{self.on_disk(path[:-1])}/"
            return self._folders[path]
        folder, slash, name = path.rpartition("/")
        folder = self.on_disk(folder + slash) if slash else ""
        if name in self._names_in(folder) or not os.path.lexists(self._root + folder + name):
            return folder + name
        if folder not in self._folded:
            self._folded[folder] = {fold(one): one for one in self._names_in(folder)}
        return folder + self._folded[folder].get(fold(name), name)

    def is_exact(self, path: str) -> bool:
        """False for the old name of something whose case has changed."""
        return _composed(self.on_disk(path)) == _composed(path)

    def ignores_case(self) -> bool:
        names = self._names_in("")
        other = next((one.swapcase() for one in names if _can_tell(one, names)), None)
        return other is not None and os.path.lexists(self._root + other)

    def _names_in(self, folder: str) -> set[str]:
        if folder not in self._names:
            try:
                self._names[folder] = set(os.listdir(self._root + folder))  # noqa: PTH208
            except OSError:
                self._names[folder] = set()
        return self._names[folder]


def _can_tell(name: str, names: set[str]) -> bool:
    return name.isascii() and name.swapcase() not in names


def fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _composed(name: str) -> str:
    """As git on macOS spells any name."""
    return unicodedata.normalize("NFC", name)


def mismatches(spelling: Spelling, listed: bytes) -> dict[str, str]:
    """The files and folders that git knows by another name than the disk's, with git's name."""
    found: dict[str, str] = {}
    exact = []
    for path in paths_in(listed):
        real = spelling.on_disk(path)
        if real == path:
            exact.append(path)
        while real != path:
            found[real] = path
            real = real.rpartition("/")[0]
            path = path.rpartition("/")[0]
    # A repository that was made on Linux may have both Docs/ and docs/.
    return found | {path: path for path in exact if as_held(path, found) != path}


def respelt(spelling: Spelling, listed: bytes, tolerated: dict[str, str]) -> bytes:
    """git's listing with the disk's names, since git overlooks a change of case.

    The `tolerated` mismatches were there at the start, and keep the names that commits know.
    """
    paths = paths_in(listed)
    known = set(paths)
    found = []
    for path in paths:
        real = spelling.on_disk(path)
        if real != path and _composed(real) == path and real not in known:
            real = path
        found.append(as_held(real, tolerated))
    return as_input(dict.fromkeys(found))


def as_held(path: str, tolerated: dict[str, str]) -> str:
    """The name under which checkpoints hold a path that is spelt as on the disk."""
    way = path if tolerated else ""
    while way:
        if way in tolerated:
            return tolerated[way] + path.removeprefix(way)
        way = way.rpartition("/")[0]
    return path
