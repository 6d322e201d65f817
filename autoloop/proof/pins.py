"""Hashes the files that a loop has pinned, and says how they have changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import Check
from autoloop.core.text import digest, one_line
from autoloop.workspace.paths import from_root, inside

# For each path or glob, the hash of each file under it.
Pins = dict[str, dict[str, str]]

MOST_FILES = 5000
MOST_BYTES = 256 * 1024 * 1024
_CHANGES_SHOWN = 20
# Tools and editors write these by themselves. Only a pin that names one outright covers it.
_NOT_WORK = (
    *(".git", ".opencode", ".venv", "node_modules", "__pycache__", ".*_cache", ".hypothesis"),
    *(".DS_Store", ".*.sw?", "*~"),
)
# A script in one of these folders belongs to a package, and is not pinned.
_INSTALLED = {".venv", "venv", "node_modules"}


def take(root: Path, globs: Sequence[str], checks: Sequence[Check], kept: Pins) -> Pins:
    """Pins the globs, and the scripts that the checks run.

    What is in `kept` stays as it was, so that pinning more takes no change for granted.
    """
    patterns = [from_root(root, glob) for glob in globs]
    patterns += [from_root(root, check.script) for check in checks if check.script]
    for check in checks:
        for path in _programs_of(root, check):
            if path in kept or _is_script(root / path):
                patterns.append(path)
    pins = {}
    for pattern in patterns:
        pins[pattern] = kept[pattern] if pattern in kept else _new_pin(root, pattern)
    return pins


def now(root: Path, patterns: Iterable[str]) -> Pins:
    """Hashes the files that the patterns cover now."""
    return {pattern: _hashes(root, pattern) for pattern in patterns}


def changes(root: Path, patterns: Sequence[str], pinned: Pins) -> str:
    """Says how the files have changed. Each edit gives other words, for the person to accept."""
    try:
        listed, version = _compare(root, patterns, pinned)
    except AutoloopError as error:
        return str(error)
    return f"Pinned files have changed: {listed} (now {version})" if listed else ""


def changed_files(root: Path, patterns: Sequence[str], pinned: Pins) -> str:
    """Names the files that have changed, or says why they can't be compared."""
    try:
        listed, _ = _compare(root, patterns, pinned)
    except AutoloopError as error:
        return str(error)
    return listed


def _compare(root: Path, patterns: Sequence[str], pinned: Pins) -> tuple[str, str]:
    """Returns a list of the files that have changed, and a digest of what they now hold."""
    old = _by_path(pinned)
    new = _by_path(now(root, patterns))
    changed = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
    listed = []
    for path in changed[:_CHANGES_SHOWN]:
        name = one_line(path, 200)
        if path not in old:
            name += " (added)"
        elif path not in new:
            name += " (removed)"
        listed.append(name)
    if len(changed) > _CHANGES_SHOWN:
        listed.append(f"{len(changed) - _CHANGES_SHOWN} more")
    version = digest(ascii([(path, new.get(path)) for path in changed]))[:12]
    return ", ".join(listed), version


def _by_path(pins: Pins) -> dict[str, str]:
    return {path: file_hash for hashes in pins.values() for path, file_hash in hashes.items()}


def _new_pin(root: Path, pattern: str) -> dict[str, str]:
    files = _hashes(root, pattern)
    if not files:
        raise UsageError(
            f"The pin {one_line(pattern, 200)} matches no file. Pins start at the project's root, "
            f"{root}, and **/ reaches into folders."
        )
    for path in files:
        inside(root, path)
    return files


def _programs_of(root: Path, check: Check) -> list[str]:
    """Returns the project's own files that a shell check may run, from the project's root."""
    if not check.command:
        return []
    # Only a loop with a shell check pays for loading the shell reader.
    from autoloop.core.shell.tree import ShellError
    from autoloop.proof import shell

    try:
        names = shell.scripts(check.command)
    except ShellError as error:
        raise UsageError(f"The check {check} can't be read: {error}.") from None
    programs = []
    for name in names:
        for path in _expanded(root / check.folder, name):
            with suppress(UsageError):  # it is outside the project
                program = from_root(root, path)
                if _INSTALLED.isdisjoint(PurePosixPath(program).parts):
                    programs.append(program)
    return programs


def _expanded(folder: Path, name: str) -> list[Path]:
    """Returns the paths that a name stands for. It is a glob in `for t in *.sh; do sh $t; done`."""
    if "*" not in name or PurePosixPath(name).is_absolute():
        return [folder / name]
    return sorted(_matches(folder, PurePosixPath(name).parts))


def _is_script(path: Path) -> bool:
    """Whether a file is text. A compiled program is what the agent builds, not what judges it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return b"\0" not in file.read(1024)
    return False


def _hashes(root: Path, pattern: str) -> dict[str, str]:
    """Returns the hash of each file that a pattern covers, by its path from the root."""
    if os.path.lexists(root / pattern):
        found = _under(root / pattern)
    else:
        found = _matches(root, PurePosixPath(pattern).parts)
    files: set[Path] = set()
    size = 0
    for path in found:
        if path not in files and path.is_file():
            size += path.stat().st_size
        files.add(path)
        if len(files) > MOST_FILES or size > MOST_BYTES:
            raise UsageError(
                f"The pin {one_line(pattern, 200)} covers over {MOST_FILES:,} files or 256 MiB. "
                "Narrow it."
            )
    return {path.relative_to(root).as_posix(): _hash(root, path) for path in sorted(files)}


def _matches(path: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    """Yields the files below `path` that a glob covers, given as its parts between slashes."""
    if not parts:
        yield from _under(path)
        return
    first = parts[0]
    rest = parts[1:]
    if first == "**":
        yield from _matches(path, rest)
        if rest and not path.is_symlink():
            for child in _children(path):
                yield from _matches(child, parts)
    elif os.path.lexists(path / first):
        yield from _matches(path / first, rest)
    else:
        for child in _children(path):
            if fnmatchcase(child.name, first):
                yield from _matches(child, rest)


def _under(path: Path, *, is_named: bool = True) -> Iterator[Path]:
    """Yields a file, or all the files in a folder.

    A link to a folder is followed only where the pin names it, since links can form a ring.
    """
    if path.is_symlink() or not path.is_dir():
        yield path
    if is_named or not path.is_symlink():
        for child in _children(path):
            yield from _under(child, is_named=False)


def _children(folder: Path) -> list[Path]:
    try:
        children = list(folder.iterdir())
    except OSError:  # no folder, or one that hides its files, which then count as removed
        return []
    return [path for path in children if _is_work(path.name)]


def _is_work(name: str) -> bool:
    return not any(fnmatchcase(name, pattern) for pattern in _NOT_WORK)


def _hash(root: Path, path: Path) -> str:
    link = f" -> {path.readlink()}" if path.is_symlink() else ""
    try:
        if not inside(root, path).is_file():
            return f"no file{link}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + link
    except (OSError, UsageError):
        return f"unreadable{link}"
