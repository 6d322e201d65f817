"""A copy of the project in a temporary folder, in which checks run with another yardstick."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Self

import psutil

from autoloop.core.evidence import Check, Result
from autoloop.proof import checks, file_roles
from autoloop.proof.replay.relocation import Relocation
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.system.process import having, stop_all
from autoloop.workspace import project
from autoloop.workspace.checkpoints import held_files, restore, take
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store

# How a scratch copy is to differ from the claim's files. None is no file.
Layer = dict[str, File | None]


_PREFIX = "autoloop-replay-"
# In the environment of all that runs in a copy, with the name of its folder.
_MARK = "AUTOLOOP_REPLAY"
_FILES_AT_ONCE = 1000
_RUNS_COMMANDS = re.compile(r"(?i)(^|/)(\w*makefile|justfile|\.env[\w.]*)$|\.(mk|sh|bash|bat|cmd)$")


def sweep() -> None:
    """Removes the copies of processes that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        owner = re.match(rf"{_PREFIX}(\d{{1,9}})-", folder.name)
        with suppress(OSError):
            is_ours = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
            if (
                owner
                and is_ours
                and not folder.is_symlink()
                and not psutil.pid_exists(int(owner[1]))
            ):
                _remove(folder)


def _remove(folder: Path) -> None:
    stop_all(having(_MARK, folder.name.__eq__))
    shutil.rmtree(folder, ignore_errors=True)
    # What is left is read-only: a folder, or on Windows a file.
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + (files if os.name == "nt" else [])):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


class ScratchCopy:
    """It is made when the first check is to run."""

    def __init__(self, store: Store, now: str, terms: CommandOptions) -> None:
        self._store = store
        self._now = now
        self._terms = terms
        self._folder: Path | None = None
        self._move: Relocation | None = None
        # What the last layer has displaced.
        self._displaced: Layer = {}
        self.ran: set[Check] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            _remove(self._folder)

    def run(self, check: Check, layer: Layer) -> Result:
        move = self._move or self._make()
        base = move.new.parent.parent
        self._lay(move, layer)
        self.ran.add(check)
        variables = move.environment(base, check) | {_MARK: base.name}
        try:
            ran = checks.run(
                move.check(check), replace(self._terms, folder=move.new, variables=variables)
            )
        finally:
            # A daemon of a build tool would remember this layer.
            stop_all(having(_MARK, base.name.__eq__))
        failure, output, gist = map(move.back, (ran.failure, ran.output, ran.gist))
        return Result(check, failure, output, gist=gist)

    def read(self, path: str) -> bytes | None:
        """A file of the copy, as the checks that have run there left it."""
        file = _read(self._move.new / path) if self._move else None
        return file.data if file else None

    def _make(self) -> Relocation:
        store = self._store
        if self._folder:  # an attempt for another check has failed
            _remove(self._folder)
        self._folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-")).resolve()
        # Some tools name the project after its folder.
        root = self._folder / "copy" / (store.root.name or "project")
        root.mkdir(parents=True)
        files = held_files.files(store, self._now)
        point = store.point(self._now)
        move = Relocation(store.root, root, [one.path for one in files])
        for first in range(0, len(files), _FILES_AT_ONCE):
            self._heed()
            restore.write_out(store, point, files[first : first + _FILES_AT_ONCE], root)
        for one in files:
            if one.new_kind == LINK or _names_paths(one.path):
                self._write(move, one.path, _read(root / one.path))
        _copy_ignored(move, self._heed)
        for folder in ("", *take.memo_of(store).nested):
            is_there = (root / folder).is_dir() and (root / folder).resolve() == root / folder
            if is_there and project.is_repository(store.root / folder):
                with suppress(OSError):  # most checks need none
                    held_files.copy_repository(store.root / folder, root / folder)
        self._move = move
        return move

    def _heed(self) -> None:
        if self._terms.is_called_off():
            raise CalledOffError

    def _lay(self, move: Relocation, layer: Layer) -> None:
        wanted = self._displaced | layer
        for path in layer:
            if path not in self._displaced:
                is_reached = (move.new / path).parent.resolve() == (move.new / path).parent
                self._displaced[path] = _read(move.new / path) if is_reached else None
        # Deleting comes first, so that a file can take a folder's place.
        for path in sorted(wanted, key=lambda path: wanted[path] is not None):
            self._write(move, path, wanted[path])

    def _write(self, move: Relocation, path: str, file: File | None) -> None:
        """Never through a link, which may lead out of the copy."""
        place = move.new / path
        for folder in (move.new / up for up in reversed(PurePosixPath(path).parents[:-1])):
            if folder.is_symlink() or not folder.is_dir():
                if not file:
                    return
                folder.unlink(missing_ok=True)
                folder.mkdir()
        written = place.lstat().st_mtime if os.path.lexists(place) else 0
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        place.unlink(missing_ok=True)
        if file and file.kind == LINK:
            place.symlink_to(move.link(path, os.fsdecode(file.data)))
        elif file:
            place.write_bytes(move.data(file.data) if _names_paths(path) else file.data)
            place.chmod(0o755 if file.kind == EXECUTABLE else 0o644)
            # Some caches tell versions apart by whole seconds.
            if self._move and int(place.stat().st_mtime) <= int(written):
                os.utime(place, (int(written) + 1, int(written) + 1))


def _names_paths(path: str) -> bool:
    """Whether the project's own path in it would lead a check out of the copy."""
    return bool(_RUNS_COMMANDS.search(path)) or file_roles.is_settings(path)


def _read(path: Path) -> File | None:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), LINK)
    if not path.is_file():
        return None
    data = path.read_bytes()
    return File(data, EXECUTABLE) if path.stat().st_mode & stat.S_IXUSR else File(data)


# Beside installed packages. A folder that does not fit is left out.
MOST_BYTES = 2 * 1024**3
MOST_FILES = 100_000
_SMALL_BYTES = 1024**2
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?venv|vendor|\.yarn)(/|$)")
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.eslintcache|incremental|[^/]*\.tsbuildinfo)$")

_Listed = tuple[str, os.stat_result]


def _copy_ignored(move: Relocation, heed: Callable[[], None]) -> None:
    """`heed` is called often, and raises to stop the work."""
    others = []
    for top in _tops(move):
        if _INSTALLED.search(top) or (move.old / top / "pyvenv.cfg").is_file():
            for entry in _under(move, top, heed):
                _copy_listed(move, *entry)
        elif (entries := _if_few(_under(move, top, heed))) is not None:
            others.append((sum(found.st_size for _, found in entries), entries))
    room = MOST_BYTES
    for size, entries in sorted(others, key=lambda other: other[0]):
        room = room - size
        if room < 0:
            break
        for entry in entries:
            heed()
            _copy_listed(move, *entry)


def _tops(move: Relocation) -> Iterator[str]:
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


def _under(move: Relocation, top: str, heed: Callable[[], None]) -> Iterator[_Listed]:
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


def _if_few(entries: Iterator[_Listed]) -> list[_Listed] | None:
    found = []
    for entry in entries:
        found.append(entry)
        if len(found) > MOST_FILES:
            return None
    return found


def _copy_listed(move: Relocation, path: str, found: os.stat_result) -> None:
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
