"""Paths in a project: their parts, keeping them inside it, and their spelling on the disk.

Spelling matters on a disk that ignores case and Unicode form, as a Mac's does. There a renamed file
answers to both of its names, and git overlooks the change.
"""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.text import one_line
from autoloop.workspace import project
from autoloop.workspace.git import as_input, paths_in


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def parent_of(path: str) -> str:
    """Returns the folder that a file is in, with no last slash. It is empty for the root."""
    return path.rpartition("/")[0]


def way_to(path: str) -> Iterator[str]:
    """Yields the path, and then each folder above it but the root, with no last slash."""
    while path:
        yield path
        path = parent_of(path)


def folders_above(path: str) -> Iterator[str]:
    """Yields each folder above a path but the root, the nearest first, with a last slash."""
    for folder in way_to(parent_of(path.removesuffix("/"))):
        yield f"{folder}/"


def inside(root: Path, path: str | Path) -> Path:
    """Returns where a path leads once its links are followed, which need not exist.

    Raises UsageError if that is outside the project.
    """
    real = Path(os.path.realpath(root / path))
    if not real.is_relative_to(root):
        raise UsageError(
            f"{one_line(str(path), 200)} leads outside the project, to {one_line(str(real), 200)}. "
            f"Use a path inside {root}."
        )
    return real


def from_root(root: Path, path: str | Path) -> str:
    """Returns the path as it is shown and stored. Its links stay, so a new target is noticed."""
    real = inside(root, path)
    named = Path(os.path.normpath(root / path))
    is_same = named.is_relative_to(root) and Path(os.path.realpath(named)) == real
    return (named if is_same else real).relative_to(root).as_posix()


def as_spelt(root: Path, path: str) -> str:
    """Returns the name by which commits know a file, in whichever case it was typed."""
    spelling = Spelling(root)
    if not spelling.ignores_case():
        return path
    with suppress(OSError):  # there is no repository
        for file in project.unignored_files(root):
            if fold(file) == fold(path):
                return file
    return spelling.on_disk(path)


class Spelling:
    """Tells how the disk spells a path. It reads each folder once."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._names_by_folder: dict[str, set[str]] = {}
        self._folded_names_by_folder: dict[str, dict[str, str]] = {}
        self._folders_on_disk: dict[str, str] = {}

    def on_disk(self, path: str) -> str:
        """Returns the path with each part as its folder lists it. A missing part stays as it is."""
        if path.endswith("/"):
            if path not in self._folders_on_disk:
                self._folders_on_disk[path] = f"{self.on_disk(path[:-1])}/"
            return self._folders_on_disk[path]
        folder, slash, name = path.rpartition("/")
        folder = self.on_disk(folder + slash) if slash else ""
        names = self._names_in(folder)
        if name in names or not os.path.lexists(self._root + folder + name):
            return folder + name
        if folder not in self._folded_names_by_folder:
            self._folded_names_by_folder[folder] = {fold(one): one for one in names}
        return folder + self._folded_names_by_folder[folder].get(fold(name), name)

    def is_exact(self, path: str) -> bool:
        """False for the old name of something whose case has changed."""
        return _composed(self.on_disk(path)) == _composed(path)

    def ignores_case(self) -> bool:
        """Whether something in the root also answers to its name in the other case."""
        names = self._names_in("")
        for name in names:
            if name.isascii() and name.swapcase() not in names:
                return os.path.lexists(self._root + name.swapcase())
        return False

    def _names_in(self, folder: str) -> set[str]:
        if folder not in self._names_by_folder:
            try:
                names = set(os.listdir(self._root + folder))  # noqa: PTH208
            except OSError:
                names = set()
            self._names_by_folder[folder] = names
        return self._names_by_folder[folder]


def fold(name: str) -> str:
    """Returns a form that is the same for all names which such a disk takes for one."""
    return unicodedata.normalize("NFD", name).casefold()


def _composed(name: str) -> str:
    """Returns the name in the Unicode form that git on macOS uses."""
    return unicodedata.normalize("NFC", name)


def find_mismatches(spelling: Spelling, listed: bytes) -> dict[str, str]:
    """Maps the disk's name to git's, for each file and folder that the two spell differently."""
    mismatches: dict[str, str] = {}
    exact = []
    for path in paths_in(listed):
        real = spelling.on_disk(path)
        if real == path:
            exact.append(path)
        while real != path:
            mismatches[real] = path
            real = parent_of(real)
            path = parent_of(path)
    # A repository that was made on Linux may have both Docs/ and docs/.
    exceptions = {path: path for path in exact if as_held(path, mismatches) != path}
    return mismatches | exceptions


def respelt(spelling: Spelling, listed: bytes, mismatches: dict[str, str]) -> bytes:
    """Returns git's listing with the disk's names, so that a change of case shows as a rename.

    The `mismatches` were there at the start, and keep the names that commits know.
    """
    paths = paths_in(listed)
    known = set(paths)
    found = []
    for path in paths:
        real = spelling.on_disk(path)
        differs_only_in_form = real != path and _composed(real) == path
        if differs_only_in_form and real not in known:
            real = path
        found.append(as_held(real, mismatches))
    return as_input(dict.fromkeys(found))


def as_held(path: str, mismatches: dict[str, str]) -> str:
    """Returns the name under which checkpoints hold a path that is spelt as on the disk."""
    if mismatches:
        for place in way_to(path):
            if place in mismatches:
                return mismatches[place] + path.removeprefix(place)
    return path
