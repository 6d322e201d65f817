"""A copy of the project in a temporary folder, in which checks run with another yardstick."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Self

import psutil

from autoloop.core.evidence import Check, Result
from autoloop.proof import checks, yardstick
from autoloop.proof.replay import ignored
from autoloop.proof.replay.model import Layer
from autoloop.proof.replay.moving import Move
from autoloop.system.command import CalledOffError, Terms
from autoloop.system.process import having, stop_all
from autoloop.workspace import project
from autoloop.workspace.checkpoints import copying, restoring, taking
from autoloop.workspace.checkpoints.comparing import EXECUTABLE, LINK
from autoloop.workspace.checkpoints.copying import File
from autoloop.workspace.checkpoints.store import Store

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


class Copy:
    """It is made when the first check is to run."""

    def __init__(self, store: Store, now: str, terms: Terms) -> None:
        self._store = store
        self._now = now
        self._terms = terms
        self._folder: Path | None = None
        self._move: Move | None = None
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

    def _make(self) -> Move:
        store = self._store
        if self._folder:  # an attempt for another check has failed
            _remove(self._folder)
        self._folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-")).resolve()
        # Some tools name the project after its folder.
        root = self._folder / "copy" / (store.root.name or "project")
        root.mkdir(parents=True)
        files = copying.files(store, self._now)
        point = store.point(self._now)
        move = Move(store.root, root, [one.path for one in files])
        for first in range(0, len(files), _FILES_AT_ONCE):
            self._heed()
            restoring.write_out(store, point, files[first : first + _FILES_AT_ONCE], root)
        for one in files:
            if one.new_kind == LINK or _names_paths(one.path):
                self._write(move, one.path, _read(root / one.path))
        ignored.bring(move, self._heed)
        for folder in ("", *taking.memo_of(store).nested):
            is_there = (root / folder).is_dir() and (root / folder).resolve() == root / folder
            if is_there and project.is_repository(store.root / folder):
                with suppress(OSError):  # most checks need none
                    copying.copy_repository(store.root / folder, root / folder)
        self._move = move
        return move

    def _heed(self) -> None:
        if self._terms.is_called_off():
            raise CalledOffError

    def _lay(self, move: Move, layer: Layer) -> None:
        wanted = self._displaced | layer
        for path in layer:
            if path not in self._displaced:
                is_reached = (move.new / path).parent.resolve() == (move.new / path).parent
                self._displaced[path] = _read(move.new / path) if is_reached else None
        # Deleting comes first, so that a file can take a folder's place.
        for path in sorted(wanted, key=lambda path: wanted[path] is not None):
            self._write(move, path, wanted[path])

    def _write(self, move: Move, path: str, file: File | None) -> None:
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
    return bool(_RUNS_COMMANDS.search(path)) or yardstick.is_settings(path)


def _read(path: Path) -> File | None:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), LINK)
    if not path.is_file():
        return None
    data = path.read_bytes()
    return File(data, EXECUTABLE) if path.stat().st_mode & stat.S_IXUSR else File(data)
