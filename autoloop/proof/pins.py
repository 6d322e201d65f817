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
from autoloop.core.shell.tree import ShellError
from autoloop.core.text import digest, one_line
from autoloop.proof import shell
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
_INSTALLED = {".venv", "venv", "node_modules"}


def take(root: Path, globs: Sequence[str], checks: Sequence[Check], kept: Pins) -> Pins:
    """What is in `kept` stays as it was, so that pinning more takes no change for granted."""
    scripts = (path for path in _scripts(root, checks) if path in kept or _is_script(root / path))
    named = (from_root(root, check.script) for check in checks if check.script)
    patterns = (*(from_root(root, glob) for glob in globs), *named, *scripts)
    return {each: kept[each] if each in kept else _new_pin(root, each) for each in patterns}


def now(root: Path, patterns: Iterable[str]) -> Pins:
    return {pattern: _hashes(root, pattern) for pattern in patterns}


def changes(root: Path, patterns: Sequence[str], pinned: Pins) -> str:
    """Says how the files have changed. It differs as they do, so it names what is accepted."""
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


def _scripts(root: Path, checks: Sequence[Check]) -> Iterator[str]:
    for check in (check for check in checks if check.command):
        try:
            named = shell.scripts(check.command)
        except ShellError as error:
            raise UsageError(f"The check {check} can't be read: {error}.") from None
        for path in (each for name in named for each in _expanded(root / check.folder, name)):
            with suppress(UsageError):  # a program of the machine's
                if not _INSTALLED & {*PurePosixPath(found := from_root(root, path)).parts}:
                    yield found


def _expanded(folder: Path, name: str) -> list[Path]:
    """A glob names the scripts of `for t in tests/*.sh; do sh $t; done`."""
    if "*" not in name or PurePosixPath(name).is_absolute():
        return [folder / name]
    return sorted(_matches(folder, PurePosixPath(name).parts))


def _is_script(path: Path) -> bool:
    """A compiled program is what the agent builds, not what judges it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return b"\0" not in file.read(1024)
    return False


def _hashes(root: Path, pattern: str) -> dict[str, str]:
    is_literal = os.path.lexists(root / pattern)
    found = _under(root / pattern) if is_literal else _matches(root, PurePosixPath(pattern).parts)
    files: set[Path] = set()
    size = 0
    for path in (path for path in found if path not in files):
        files.add(path)
        size += path.stat().st_size if path.is_file() else 0
        if len(files) > MOST_FILES or size > MOST_BYTES:
            raise UsageError(
                f"The pin {one_line(pattern, 200)} covers over {MOST_FILES:,} files or 256 MiB. "
                "Narrow it."
            )
    return {path.relative_to(root).as_posix(): _hash(root, path) for path in sorted(files)}


def _matches(path: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    if not parts:
        yield from _under(path)
    elif parts[0] == "**":
        yield from _matches(path, parts[1:])
        for child in _children(path) if parts[1:] and not path.is_symlink() else ():
            yield from _matches(child, parts)
    elif os.path.lexists(path / parts[0]):
        yield from _matches(path / parts[0], parts[1:])
    else:
        for child in _children(path):
            if fnmatchcase(child.name, parts[0]):
                yield from _matches(child, parts[1:])


def _under(path: Path, *, is_named: bool = True) -> Iterator[Path]:
    """A link to a folder is followed only where the pin names it, since links can form a ring."""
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
    return [path for path in children if not any(fnmatchcase(path.name, n) for n in _NOT_WORK)]


def _hash(root: Path, path: Path) -> str:
    link = f" -> {path.readlink()}" if path.is_symlink() else ""
    try:
        if not inside(root, path).is_file():
            return f"no file{link}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + link
    except (OSError, UsageError):
        return f"unreadable{link}"
