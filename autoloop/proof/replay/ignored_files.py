"""Lists and copies what a checkpoint does not hold: installed packages, built and generated files.

They are copied, since through a link of any kind a check could change the project's own.
"""

# There may be very many files, so paths are plain strings here.
# ruff: noqa: PTH101, PTH102, PTH112, PTH113, PTH115, PTH123, PTH208, PTH211

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import field
from itertools import islice
from pathlib import Path

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.proof.relocation import Relocation
from autoloop.workspace import project
from autoloop.workspace.paths import way_to

# The room for ignored files, apart from installed packages. A folder that does not fit is left out.
MOST_BYTES = 2 * 1024**3
MOST_FILES = 100_000
_SMALL_BYTES = 1024**2
_INSTALLED = lazy_regex(r"(^|/)(node_modules|site-packages|\.?venv|vendor|\.yarn)(/|$)")
_CACHE = lazy_regex(r"(^|/)(__pycache__|\.\w+_cache|\.eslintcache|incremental|[^/]*\.tsbuildinfo)$")
# A shelf is a folder in which a package manager gives each package a folder. This list only saves
# time: what is on no shelf is compared file by file.
_SHELF = lazy_regex(
    r"(^|/)(node_modules(/@[^/]+|/\.pnpm)?|site-packages|vendor/(?!bundle$)[^/]+|[\d.]+/gems)$"
)

Listed = tuple[str, os.stat_result]


@dataclass
class IgnoredListing:
    # Each file, link and folder that is in no package. A folder comes before what is in it.
    entries: dict[str, os.stat_result] = field(default_factory=dict)
    # The packages' folders, which were not opened, and the folders that they are in.
    packages: set[str] = field(default_factory=set)
    shelves: set[str] = field(default_factory=set)


def stamp_of(status: os.stat_result) -> int:
    """Returns a number that differs once a file has changed. A folder's goes by its mode alone."""
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return mode
    # uv and pnpm link files from a store, and each new link elsewhere counts as a change.
    changed_at = status.st_ctime_ns if status.st_nlink == 1 else 0
    return hash((mode, status.st_size, status.st_ino, status.st_mtime_ns, changed_at))


def shelf_times(root: Path, shelves: Collection[str]) -> dict[str, int]:
    """Returns for each shelf when a package last came, went or was replaced."""
    times = {}
    for shelf in shelves:
        with suppress(OSError):
            times[shelf] = os.lstat(f"{root}/{shelf}").st_mtime_ns
    return times


def package_stamp(root: Path, package: str) -> int:
    """Returns a number that differs once anything in a package has changed.

    Python's bytecode does not count. Any import may write it, and Python checks it by itself.
    """
    listed = walk(root, package)
    return sum(hash((path, stamp_of(one))) for path, one in listed if "/__pycache__" not in path)


def list_ignored(
    relocation: Relocation, held_folders: Collection[str], stop_if_called_off: Callable[[], None]
) -> IgnoredListing:
    """Lists what the project has beside the held files, as far as there is room for it."""
    root = relocation.old
    # The temporary folder may be in the project.
    is_inside = relocation.new.is_relative_to(root)
    own = set(way_to(relocation.new.relative_to(root).as_posix())) if is_inside else set()

    def is_wanted(path: str) -> bool:
        stop_if_called_off()
        is_cache = _CACHE.search(path) and not _INSTALLED.search(path)
        return not (is_cache or path in own or project.is_state_file(path))

    listing = IgnoredListing()
    others = []
    for top in _outermost(relocation, held_folders):
        if _INSTALLED.search(top) or os.path.isfile(f"{root}/{top}/pyvenv.cfg"):
            listing.entries.update(walk(root, top, is_wanted, listing))
        else:
            entries = list(islice(walk(root, top, is_wanted), MOST_FILES + 1))
            if len(entries) <= MOST_FILES:
                others.append(entries)
    room = MOST_BYTES
    for entries in sorted(others, key=_size_of):
        room -= _size_of(entries)
        if room < 0:
            break
        listing.entries.update(entries)
    return listing


def _size_of(entries: list[Listed]) -> int:
    return sum(status.st_size for _, status in entries)


def _outermost(relocation: Relocation, held_folders: Collection[str]) -> Iterator[str]:
    """Yields each outermost file or folder that the checkpoint holds nothing of."""
    for folder in ("", *sorted(held_folders)):
        prefix = f"{folder}/" if folder else ""
        with suppress(OSError):
            for name in os.listdir(f"{relocation.old}/{folder}"):
                path = prefix + name
                if path not in relocation.held and path not in held_folders:
                    yield path


def walk(
    root: Path,
    top: str,
    is_wanted: Callable[[str], bool] = bool,
    listing: IgnoredListing | None = None,
) -> Iterator[Listed]:
    """Yields all that is at or under `top`, but for git's folder.

    With a `listing`, the packages are noted there and are not yielded.
    """
    waiting = [top]
    while waiting:
        path = waiting.pop()
        if path == ".git" or path.endswith("/.git") or not is_wanted(path):
            continue
        place = f"{root}/{path}"
        try:
            status = os.lstat(place)
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and listing and _SHELF.search(path):
                waiting += _note_packages(place, path, listing)
            elif is_folder:
                waiting += (f"{path}/{name}" for name in os.listdir(place))
        except OSError:
            continue
        yield path, status


def _note_packages(place: str, shelf: str, listing: IgnoredListing) -> list[str]:
    """Notes the packages on a shelf. Returns the rest: manifests, links, caches and shelves."""
    listing.shelves.add(shelf)
    rest = []
    with os.scandir(place) as entries:
        for entry in entries:
            path = f"{shelf}/{entry.name}"
            is_other = entry.name[0] == "." or (entry.name[0] == "@" and _SHELF.search(path))
            if is_other or not entry.is_dir(follow_symlinks=False):
                rest.append(path)
            else:
                listing.packages.add(path)
    return rest


def copy_entry(relocation: Relocation, path: str, status: os.stat_result) -> bool:
    """Copies a file or a link, or makes a folder. False if it has gone or can't be read."""
    old = f"{relocation.old}/{path}"
    new = f"{relocation.new}/{path}"
    try:
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(relocation.link(path, os.readlink(old)), new, os.path.isdir(old))
        elif stat.S_ISREG(status.st_mode):
            with open(old, "rb") as source, open(new, "xb") as target:
                if status.st_size <= _SMALL_BYTES:
                    target.write(relocation.data(source.read()))
                else:
                    shutil.copyfileobj(source, target)
            os.chmod(new, stat.S_IMODE(status.st_mode))
            # Older than the copy's source, so that whatever is built from that is built again.
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            return False
    # Where case does not count, a held file may be in its place.
    except (FileNotFoundError, PermissionError, FileExistsError):
        return False
    return True
