"""The files of a scratch copy, and how they are brought up to date.

Each file that is put there is noted with a stamp. An update removes whatever has no note, has
another stamp by now, or has changed in the project. It then writes whatever is missing, which for
a new copy is everything. Installed packages have too many files for that, so they are opened only
on a sign that a package manager has been at work.
"""

from __future__ import annotations

import os
import posixpath
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath

from autoloop.core.lazy import lazy_regex
from autoloop.proof import copy_folders, file_roles
from autoloop.proof.relocation import Relocation
from autoloop.proof.replay import ignored_files
from autoloop.proof.replay.ignored_files import (
    IgnoredListing,
    copy_entry,
    package_stamp,
    shelf_times,
    stamp_of,
)
from autoloop.workspace import project
from autoloop.workspace.checkpoints import held_files, restore, take
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK, NO_FILE, SUBMODULE, Difference
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.project_files import remove_file
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.paths import parent_of, way_to

_FILES_AT_ONCE = 1000
_SECOND = 10**9
_RUNS_COMMANDS = lazy_regex(r"(?i)(^|/)(\w*makefile|justfile|\.env[\w.]*)$|\.(mk|sh|bash|bat|cmd)$")


class ProjectCopy:
    """A copy of the project in a temporary folder. It is empty until its first `update`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.folder = copy_folders.make()
        # Some tools name the project after its folder.
        self.root = self.folder / "copy" / (store.root.name or "project")
        # The checkpoint that the copy has, and its files.
        self._point = Point()
        self._held: dict[str, Difference] = {}
        self.relocation = Relocation(store.root, self.root, self._held.keys())
        # The stamps in the copy, and those in the project of what no checkpoint holds.
        self._stamps: dict[str, int] = {}
        self._unheld: dict[str, int] = {}
        # Each package's stamps in the project and in the copy, and the same for the shelves' times.
        self._packages: dict[str, tuple[int, int]] = {}
        self._shelves: list[dict[str, int]] = []
        # The packages that have changed with no sign, and so are opened in every update.
        self.restless: set[str] = set()
        # The time that each file was last given, also if it has been deleted since.
        self._times: dict[str, int] = {}
        self._spared = ""
        # The owner and mode of the outer folders. It is empty while the copy is unusable.
        self._identity: list[tuple[int, int]] = []

    def is_usable(self) -> bool:
        """False if it was given up, or if the folders are not ours any more."""
        try:
            return self._identity == self._identity_now()
        except OSError:
            return False

    def keep_cargos_build(self) -> None:
        """Has the next update spare cargo's target folder, unless that came from the project.

        All dependencies would be compiled again. cargo goes by times, which tell it what changed.
        """
        target = self.relocation.cargo_target()
        self._spared = "" if target in self._stamps else target

    def give_up(self) -> None:
        """Has the next use begin with a new copy."""
        self._identity = []

    def _identity_now(self) -> list[tuple[int, int]]:
        found = (folder.lstat() for folder in (self.folder, self.root.parent, self.root))
        return [(status.st_uid, status.st_mode) for status in found]

    def update(self, now: str, stop_if_called_off: Callable[[], None]) -> list[str]:
        """Makes this a copy of the checkpoint `now`. Returns the packages that it did not open."""
        self.give_up()  # until the update is complete
        self.root.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(_repository_files, self.store)
            changed = self._go_to(self.store.point(now))
            folders = _folders_of(self._held)
            listing = ignored_files.list_ignored(self.relocation, folders, stop_if_called_off)
            of_git = reading.result()
        ignored = {path: stamp_of(status) for path, status in listing.entries.items()}
        unheld = ignored | {path: hash(data) for path, data in of_git.items()}
        changed |= {path for path, _ in unheld.items() ^ self._unheld.items()}
        wanted = (self._held, folders, unheld, _folders_of(of_git))
        changed |= set(self._stamps).difference(*wanted)
        self._unheld = unheld
        shelves = [shelf_times(root, listing.shelves) for root in (self.store.root, self.root)]

        self._remove_outdated(changed, listing.packages)
        missing = [path for path in ignored if path not in self._stamps]
        # A package manager moves folders on its shelf, or rewrites its manifest there.
        is_manifest_new = not listing.shelves.isdisjoint(map(parent_of, missing))
        has_sign = is_manifest_new or shelves != self._shelves
        opened = list(self._packages.keys() if has_sign else self._packages.keys() & self.restless)
        for package in self.stale_among(opened, stop_if_called_off):
            _remove(self.root / package)
            del self._packages[package]
        unopened = list(self._packages.keys() - opened)

        self._write_held(folders, stop_if_called_off)
        has_copied = self._copy_ignored(missing, listing, stop_if_called_off)
        if has_copied:
            self._make_source_newest()
        self._write_repositories(of_git)
        self._shelves = [shelves[0], shelf_times(self.root, listing.shelves)]
        self._identity = self._identity_now()
        return unopened

    def stale_among(
        self, packages: Iterable[str], stop_if_called_off: Callable[[], None]
    ) -> set[str]:
        """Opens these packages, and returns those that have changed, here or in the project."""
        stale = set()
        for package in packages:
            stop_if_called_off()
            if self._stamps_of(package) != self._packages[package]:
                stale.add(package)
        return stale

    def _stamps_of(self, package: str) -> tuple[int, int]:
        return package_stamp(self.store.root, package), package_stamp(self.root, package)

    def _go_to(self, point: Point) -> set[str]:
        """Notes which files the new checkpoint holds, and returns the paths that differ."""
        changes = held_files.changes_between(self.store, self._point, point)
        for one in changes:
            if one.new_kind in (NO_FILE, SUBMODULE):
                self._held.pop(one.path, None)
            else:
                self._held[one.path] = one
        modes = self.store.modes(self._point).items() ^ self.store.modes(point).items()
        self._point = point
        return {one.path for one in changes} | {path.rstrip("/") for path, _ in modes}

    def _remove_outdated(self, changed: Collection[str], packages: Collection[str]) -> None:
        """Removes all that is not as it should be, and keeps the notes on the rest alone."""
        for beside in self.root.parent.iterdir():
            if beside != self.root:
                _remove(beside)
        kept_stamps = {}
        kept_packages = {}
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            for entry in list(os.scandir(f"{self.root}/{prefix}")):
                path = prefix + entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder and path == self._spared:
                    continue
                if is_folder and path in packages and path in self._packages:
                    kept_packages[path] = self._packages[path]
                elif path in changed or self._stamps.get(path) != stamp_of(os.lstat(entry)):
                    _remove(Path(entry))
                else:
                    kept_stamps[path] = self._stamps[path]
                    if is_folder:
                        waiting.append(f"{path}/")
        self._stamps = kept_stamps
        self._packages = kept_packages
        self._spared = ""

    def _write_held(self, folders: set[str], stop_if_called_off: Callable[[], None]) -> None:
        files = [self._held[path] for path in sorted(self._held.keys() - self._stamps.keys())]
        for first in range(0, len(files), _FILES_AT_ONCE):
            stop_if_called_off()
            batch = files[first : first + _FILES_AT_ONCE]
            restore.write_out(self.store, self._point, batch, self.root)
        for file in files:
            if file.new_kind == LINK or _names_paths(file.path):
                self.write(file.path, self.read(file.path))
            else:
                self._give_new_time(file.path)
            self._note(file.path)
        for folder in folders - self._stamps.keys():
            self._note(folder)

    def _copy_ignored(
        self, missing: list[str], listing: IgnoredListing, stop_if_called_off: Callable[[], None]
    ) -> bool:
        """Copies the missing entries and packages, and says whether there were any."""
        count = len(self._stamps) + len(self._packages)
        for path in missing:
            stop_if_called_off()
            status = listing.entries[path]
            if self._is_folder(parent_of(path)) and copy_entry(self.relocation, path, status):
                self._note(path)
        for package in listing.packages - self._packages.keys():
            if self._is_folder(parent_of(package)):
                # This comes first, so that a change during the copying is seen later.
                in_project = package_stamp(self.store.root, package)
                for path, status in ignored_files.walk(self.store.root, package):
                    stop_if_called_off()
                    copy_entry(self.relocation, path, status)
                self._packages[package] = (in_project, package_stamp(self.root, package))
        return count < len(self._stamps) + len(self._packages)

    def _write_repositories(self, files: dict[str, bytes]) -> None:
        """Writes the missing files of each `.git` folder whose place the copy has."""
        for folder in sorted(_folders_of(files) - self._stamps.keys()):
            if "/.git/" in f"/{folder}/" and self._is_folder(parent_of(folder)):
                (self.root / folder).mkdir()
                self._note(folder)
        for path in files.keys() - self._stamps.keys():
            if self._is_folder(parent_of(path)):
                (self.root / path).write_bytes(files[path])
                self._set_time(path, time.time_ns())  # finer than the disk's own clock
                self._note(path)

    def _make_source_newest(self) -> None:
        """Has whatever was built in the project built again here, as it is in a new copy."""
        now = time.time_ns()
        for path, file in self._held.items():
            if file.new_kind != LINK and self._times[path] < now:
                self._set_time(path, now)
                self._note(path)

    def _note(self, path: str) -> None:
        self._stamps[path] = stamp_of(os.lstat(f"{self.root}/{path}"))

    def _is_folder(self, path: str) -> bool:
        """Whether the copy has a folder here. What lies behind a link is not its to write."""
        is_noted = not path or path in self._stamps
        return is_noted and stat.S_ISDIR(os.lstat(f"{self.root}/{path}").st_mode)

    def read(self, path: str) -> File | None:
        place = self.root / path
        if place.is_symlink():
            return File(os.fsencode(place.readlink()), LINK)
        if not place.is_file():
            return None
        data = place.read_bytes()
        return File(data, EXECUTABLE) if place.stat().st_mode & stat.S_IXUSR else File(data)

    def write(self, path: str, file: File | None) -> None:
        """Writes or deletes a file of the copy, and never through a link, which may lead out."""
        place = self.root / path
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            folder = self.root / parent
            if folder.is_symlink() or not folder.is_dir():
                if not file:
                    return
                folder.unlink(missing_ok=True)
                folder.mkdir()
        _remove(place)
        if file and file.kind == LINK:
            place.symlink_to(self.relocation.link(path, os.fsdecode(file.data)))
        elif file:
            place.write_bytes(self.relocation.data(file.data) if _names_paths(path) else file.data)
            place.chmod(0o755 if file.kind == EXECUTABLE else 0o644)
            self._give_new_time(path)

    def _give_new_time(self, path: str) -> None:
        """Puts each version of a file in a later second, by which some caches tell them apart."""
        next_second = (self._times.get(path, 0) // _SECOND + 1) * _SECOND
        self._set_time(path, max(time.time_ns(), next_second))

    def _set_time(self, path: str, nanoseconds: int) -> None:
        self._times[path] = nanoseconds
        os.utime(f"{self.root}/{path}", ns=(nanoseconds, nanoseconds))


def _repository_files(store: Store) -> dict[str, bytes]:
    """Returns the files for the copy's `.git` folder, and for that of each nested repository."""
    return {
        posixpath.join(folder, ".git", name): data
        for folder in ("", *take.memo_of(store).nested)
        if project.is_repository(store.root / folder)
        for name, data in held_files.repository_files(store.root / folder).items()
    }


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {above for folder in set(map(parent_of, paths)) for above in way_to(folder)}


def _names_paths(path: str) -> bool:
    """Whether the project's own path in this file would lead a check out of the copy."""
    return bool(_RUNS_COMMANDS.search(path)) or file_roles.is_settings(path)


def _remove(place: Path) -> None:
    """Removes whatever is at this place. Raises OSError if any of it stays."""
    if place.is_dir() and not place.is_symlink():
        copy_folders.remove(place)
        with suppress(FileNotFoundError):
            place.rmdir()
    else:
        remove_file(place)
