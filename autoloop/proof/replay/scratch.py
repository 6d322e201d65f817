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
from itertools import islice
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
        names = folders + files if os.name == "nt" else folders
        for name in names:
            path = Path(parent, name)
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


class ScratchCopy:
    """A copy of the checkpoint `now`, which is made when the first check is to run in it."""

    def __init__(self, store: Store, now: str, options: CommandOptions) -> None:
        self._store = store
        self._now = now
        self._options = options
        self._folder: Path | None = None
        self._relocation: Relocation | None = None
        # What the last layer has displaced.
        self._displaced: Layer = {}
        self.ran: set[Check] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            _remove(self._folder)

    def run(self, check: Check, layer: Layer) -> Result:
        """Runs a check in the copy, with the layer's files in place of the copy's own."""
        relocation = self._relocation or self._make()
        base = relocation.new.parent.parent
        self._apply(relocation, layer)
        self.ran.add(check)
        variables = relocation.environment(base, check) | {_MARK: base.name}
        try:
            ran = checks.run(
                relocation.check(check),
                replace(self._options, folder=relocation.new, variables=variables),
            )
        finally:
            # A daemon of a build tool would remember this layer.
            stop_all(having(_MARK, base.name.__eq__))
        return Result(
            check,
            failure=relocation.back(ran.failure),
            output=relocation.back(ran.output),
            gist=relocation.back(ran.gist),
            tally=ran.tally and ran.tally.reworded(relocation.back),
        )

    def read(self, path: str) -> bytes | None:
        """Returns a file of the copy, as the checks that have run there left it."""
        file = _read(self._relocation.new / path) if self._relocation else None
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
        relocation = Relocation(store.root, root, [file.path for file in files])
        for first in range(0, len(files), _FILES_AT_ONCE):
            self._stop_if_called_off()
            restore.write_out(store, point, files[first : first + _FILES_AT_ONCE], root)
        for file in files:
            if file.new_kind == LINK or _names_paths(file.path):
                self._write(relocation, file.path, _read(root / file.path))
        _copy_ignored(relocation, self._stop_if_called_off)
        for folder in ("", *take.memo_of(store).nested):
            is_there = (root / folder).is_dir() and (root / folder).resolve() == root / folder
            if is_there and project.is_repository(store.root / folder):
                with suppress(OSError):  # most checks need none
                    held_files.copy_repository(store.root / folder, root / folder)
        self._relocation = relocation
        return relocation

    def _stop_if_called_off(self) -> None:
        if self._options.is_called_off():
            raise CalledOffError

    def _apply(self, relocation: Relocation, layer: Layer) -> None:
        """Writes a layer's files, and puts back what earlier layers had displaced."""
        wanted = self._displaced | layer
        for path in layer:
            if path not in self._displaced:
                is_reached = (relocation.new / path).parent.resolve() == (
                    relocation.new / path
                ).parent
                self._displaced[path] = _read(relocation.new / path) if is_reached else None
        # Deleting comes first, so that a file can take a folder's place.
        for path in sorted(wanted, key=lambda path: wanted[path] is not None):
            self._write(relocation, path, wanted[path])

    def _write(self, relocation: Relocation, path: str, file: File | None) -> None:
        """Writes or deletes a file of the copy, and never through a link, which may lead out."""
        place = relocation.new / path
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            folder = relocation.new / parent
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
            place.symlink_to(relocation.link(path, os.fsdecode(file.data)))
        elif file:
            place.write_bytes(relocation.data(file.data) if _names_paths(path) else file.data)
            place.chmod(0o755 if file.kind == EXECUTABLE else 0o644)
            # Some caches tell versions apart by whole seconds.
            if self._relocation and int(place.stat().st_mtime) <= int(written):
                os.utime(place, (int(written) + 1, int(written) + 1))


def _names_paths(path: str) -> bool:
    """Whether the project's own path in this file would lead a check out of the copy."""
    return bool(_RUNS_COMMANDS.search(path)) or file_roles.is_settings(path)


def _read(path: Path) -> File | None:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), LINK)
    if not path.is_file():
        return None
    data = path.read_bytes()
    return File(data, EXECUTABLE) if path.stat().st_mode & stat.S_IXUSR else File(data)


# The room for ignored files, apart from installed packages. A folder that does not fit is left out.
MOST_BYTES = 2 * 1024**3
MOST_FILES = 100_000
_SMALL_BYTES = 1024**2
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?venv|vendor|\.yarn)(/|$)")
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.eslintcache|incremental|[^/]*\.tsbuildinfo)$")

_Listed = tuple[str, os.stat_result]


def _copy_ignored(relocation: Relocation, stop_if_called_off: Callable[[], None]) -> None:
    """Brings what git ignores into the copy: installed packages, built and generated files.

    They are copied, since through a link of any kind a check could change the project's own.
    """
    others = []
    for top in _ignored_tops(relocation):
        listing = _walk(relocation, top, stop_if_called_off)
        if _INSTALLED.search(top) or (relocation.old / top / "pyvenv.cfg").is_file():
            for path, status in listing:
                _copy_listed(relocation, path, status)
        else:
            entries = list(islice(listing, MOST_FILES + 1))
            if len(entries) <= MOST_FILES:
                others.append(entries)
    room = MOST_BYTES
    for entries in sorted(others, key=_size_of):
        room -= _size_of(entries)
        if room < 0:
            break
        for path, status in entries:
            stop_if_called_off()
            _copy_listed(relocation, path, status)


def _size_of(entries: list[_Listed]) -> int:
    return sum(status.st_size for _, status in entries)


def _ignored_tops(relocation: Relocation) -> Iterator[str]:
    """Yields each outermost file or folder that the checkpoint holds nothing of."""
    held = set(relocation.held)
    folders = {""}
    for path in held:
        folder = path.rpartition("/")[0]
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    for folder in sorted(folders):
        with suppress(OSError):
            for name in os.listdir(relocation.old / folder):  # noqa: PTH208 (there may be very many)
                path = f"{folder}/{name}" if folder else name
                # What lies behind a link of the copy is not the copy's to write.
                if (
                    path not in held
                    and path not in folders
                    and not os.path.lexists(relocation.new / path)
                ):
                    yield path


def _walk(
    relocation: Relocation, top: str, stop_if_called_off: Callable[[], None]
) -> Iterator[_Listed]:
    """Yields all that is at or under `top`, but for caches, git's folder and the state file."""
    waiting = [top]
    while waiting:
        stop_if_called_off()
        path = waiting.pop()
        is_cache = _CACHE.search(path) and not _INSTALLED.search(path)
        if is_cache or path.rpartition("/")[2] == ".git" or project.is_state_file(path):
            continue
        place = f"{relocation.old}/{path}"
        try:
            status = os.lstat(place)
            if stat.S_ISDIR(status.st_mode):
                if relocation.new.is_relative_to(place):  # the temporary folder is in the project
                    continue
                waiting += (f"{path}/{name}" for name in os.listdir(place))  # noqa: PTH208
        except OSError:
            continue
        yield path, status


def _copy_listed(relocation: Relocation, path: str, status: os.stat_result) -> None:
    old = Path(f"{relocation.old}/{path}")
    new = Path(f"{relocation.new}/{path}")
    with suppress(FileNotFoundError, PermissionError):
        if stat.S_ISDIR(status.st_mode):
            new.mkdir()
        elif stat.S_ISLNK(status.st_mode):
            new.symlink_to(relocation.link(path, str(old.readlink())), old.is_dir())
        elif stat.S_ISREG(status.st_mode):
            if status.st_size <= _SMALL_BYTES:
                new.write_bytes(relocation.data(old.read_bytes()))
            else:
                shutil.copyfile(old, new)
            new.chmod(stat.S_IMODE(status.st_mode))
            # Older than the copy's source, so that whatever is built from that is built again.
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
