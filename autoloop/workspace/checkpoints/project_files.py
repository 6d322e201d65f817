"""Looks at files on disk for one checkpoint: whether each can be held, and its mode."""

from __future__ import annotations

import json
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from autoloop.system.retry import while_refused
from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import paths_in

MOST_FILE_BYTES = 100 * 1024**2
# Once a loop has stored this much, it takes only small files.
MOST_LOOP_BYTES = 1024**3
SMALL_BYTES = 1024**2
# git compares times in whole seconds, and some file systems keep only every second one.
_UNSETTLED_SECONDS = 2


class Files:
    """Each path is looked at once."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._began = time.time()
        self._seen: dict[str, os.stat_result | None] = {}

    def status(self, path: str) -> os.stat_result | None:
        """None if nothing is there, or if the way to it leads through a link."""
        if path not in self._seen:
            parent = path.rpartition("/")[0]
            try:
                is_reached = not parent or self.is_folder(parent)
                self._seen[path] = os.lstat(self._root + path) if is_reached else None
            except OSError:
                self._seen[path] = None
        return self._seen[path]

    def forget(self, paths: Iterable[str]) -> None:
        """For files that the checkpoint does not hold after all, and whose modes it must not."""
        for path in paths:
            self._seen.pop(path, None)

    def is_folder(self, path: str) -> bool:
        found = self.status(path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def size(self, path: str) -> int | None:
        """None for anything but a file of the person's, or a link."""
        found = self.status(path)
        is_file = found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode))
        is_autoloops = project.is_state_file(path) or path.endswith(DRAFT)
        return found.st_size if found and is_file and not is_autoloops else None

    def stamp(self, path: str) -> str:
        found = self.status(path)
        return f"{found.st_size} {found.st_mtime_ns} {found.st_mode}" if found else ""

    def unsettled(self, paths: Iterable[str]) -> dict[str, str]:
        """Those changed so lately that git could miss another change, each with a finer stamp."""
        since = self._began - _UNSETTLED_SECONDS
        found = ((path, self.status(path)) for path in paths)
        return {p: f"{s.st_ctime_ns} {s.st_mode}" for p, s in found if s and s.st_ctime > since}

    def has_changed(self, path: str, finer_stamp: str) -> bool:
        s = self.status(path)
        return not s or finer_stamp != f"{s.st_ctime_ns} {s.st_mode}"

    def is_nearly_full(self, stored_bytes: int) -> bool:
        return stored_bytes > max(MOST_LOOP_BYTES - MOST_FILE_BYTES, MOST_LOOP_BYTES / 2)

    def obstacle(self, path: str, stored_bytes: int) -> str:
        """Why a file can't be held, if it can't."""
        size = self.size(path) or 0
        place = self._root + path
        if size > MOST_FILE_BYTES:
            return f"over {MOST_FILE_BYTES // 1024**2} MiB"
        if size > SMALL_BYTES and stored_bytes + size > MOST_LOOP_BYTES:
            return f"this loop has stored {MOST_LOOP_BYTES // 1024**2:,} MiB"
        return "" if os.access(place, os.R_OK) or Path(place).is_symlink() else "can't be read"

    def with_usual_mode(self, point: Point) -> Point:
        found = (one.st_mode for one in self._seen.values() if one and stat.S_ISREG(one.st_mode))
        plain = Counter(stat.S_IMODE(mode) for mode in found if not mode & stat.S_IXUSR)
        return replace(point, usual_mode=plain.most_common(1)[0][0]) if plain else point

    def note_modes(self, modes: dict[str, int], point: Point) -> None:
        """Brings the table of unusual modes up to date with all that has been looked at."""
        usual = point.usual(is_executable=False), point.usual(is_executable=True)
        for path, found in self._seen.items():
            mode = found.st_mode if found else stat.S_IFLNK
            if modes:
                modes.pop(path, None)
                modes.pop(f"{path}/", None)
            if stat.S_IMODE(mode) in usual or project.is_state_file(path):
                continue
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                modes[f"{path}/" if stat.S_ISDIR(mode) else path] = stat.S_IMODE(mode)


MOST_NEW_FILES = 50_000
# Outside a repository nobody has had a reason to write a .gitignore.
_INSTALLED = ("node_modules/", ".venv/", "__pycache__/", ".pytest_cache/")


def list_files(store: Store, nested: Iterable[str], crowded: Collection[str]) -> bytes:
    """Paths, each ending in a zero byte. git names a nested repository as if it were one file."""
    listed = _of_folder(store, "", [*crowded, *own_folders(store)])
    for folder in sorted(nested):
        prefix = os.fsencode(folder)
        is_listed = any(b"\0" + prefix + end in b"\0" + listed for end in (b"\0", b"/\0"))
        if is_listed and is_real_folder(store, folder):
            names = _of_folder(store, f"{folder}/", crowded).split(b"\0")[:-1]
            listed += b"".join(b"%s/%s\0" % (prefix, name) for name in names)
    return listed


def own_folders(store: Store) -> list[str]:
    """autoloop's state folder, if that is in the project."""
    state = store.folder.parent.parent.resolve()
    return [f"{state.relative_to(store.root).as_posix()}/"] if store.root in state.parents else []


def list_ignored(store: Store, nested: Iterable[str]) -> list[str]:
    """The files, and the whole folders, that are there and that git ignores."""
    found: set[str] = set()
    for prefix in ("", *(f"{folder}/" for folder in nested if is_real_folder(store, folder))):
        listed = _of_folder(store, prefix, (), "--ignored", "--directory", "--no-empty-directory")
        found.update(prefix + path for path in paths_in(listed))
    # git also names a folder that merely has nothing else in it.
    above = {f"{up}/" for path in found for up in PurePosixPath(path).parents}
    return sorted(found - above)


def is_real_folder(store: Store, path: str) -> bool:
    """Reached through no link, which could lead out of the project."""
    folder = store.root / path
    return folder.is_dir() and folder.resolve() == folder


def _of_folder(store: Store, prefix: str, left_out: Collection[str], *how: str) -> bytes:
    folder = store.root / prefix
    inner = (path.removeprefix(prefix) for path in left_out if path.startswith(prefix))
    others = ["ls-files", "-z", "--others", "--exclude-standard", *how]
    others += ("--exclude=/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path) for path in inner)
    if project.is_repository(folder):
        env = git.environment(GIT_CEILING_DIRECTORIES=str(folder.parent))
        try:
            return git.start(
                folder, others if how else [*others, "--cached"], env, store.seconds, b""
            )()
        except TimeoutError:
            raise
        except OSError:
            pass  # it is broken or someone else's, and its files still count
    # The store stands in as an empty repository, so that the person's own ignore rules hold.
    env = git.environment(GIT_DIR=str(store.folder), GIT_WORK_TREE=str(folder))
    others += (f"--exclude={pattern}" for pattern in _INSTALLED)
    return git.start(folder, others, env, store.seconds, b"")()


def crowded_folder(store: Store, new: Collection[str]) -> str | None:
    """The folder to leave out, if too many files have come at once. Empty if none would help."""
    if len(new) <= MOST_NEW_FILES:
        return None
    with suppress(OSError):
        if project.is_repository(store.root):
            tracked = os.fsdecode(git.run(store.root, "ls-files", "-z", "--recurse-submodules"))
            new = set(new) - set(tracked.split("\0"))
    if len(new) <= MOST_NEW_FILES:
        return None
    folder = ""
    while True:
        inside = (path.removeprefix(folder) for path in new if path.startswith(folder))
        sizes = Counter(path.partition("/")[0] for path in inside if "/" in path.rstrip("/"))
        name, size = next(iter(sizes.most_common(1)), ("", 0))
        if not size or (folder and size < MOST_NEW_FILES / 2):
            return folder
        folder += f"{name}/"


# A file is written under this name in its own folder, and then renamed. No checkpoint holds one.
DRAFT = ".autoloop-draft"
# The folders of the project in which a kill may have left a draft.
_DRAFTS_JOURNAL = "drafts"


def write_whole(path: Path, data: bytes, mode: int) -> None:
    """`mode` is as `lstat` gives it. The data of a link is its target."""
    draft = path.with_name(DRAFT)
    try:
        if stat.S_ISLNK(mode):
            draft.symlink_to(os.fsdecode(data))
        else:
            # Nobody else may read it before it has its mode.
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
            draft.chmod(stat.S_IMODE(mode))
        _make_writable(path)
        while_refused(draft.replace, path)
    except BaseException:
        remove_file(draft)
        raise


def remove_file(path: Path) -> None:
    _make_writable(path)
    while_refused(path.unlink, missing_ok=True)


def _make_writable(path: Path) -> None:
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(stat.S_IWRITE)  # or Windows refuses to replace or delete it


@contextmanager
def noting_drafts(store: Store, paths: Iterable[str]) -> Iterator[None]:
    """Notes where drafts will be, so that `sweep` finds one that a kill has left."""
    folders = sorted({path.rpartition("/")[0] for path in paths})
    store.write(_DRAFTS_JOURNAL, json.dumps(folders).encode())
    yield
    (store.folder / _DRAFTS_JOURNAL).unlink()


def remove_drafts(store: Store) -> None:
    folders = store.read(_DRAFTS_JOURNAL, None)
    if folders is None:
        return
    for folder in folders:
        with suppress(OSError):
            remove_file(store.root / folder / DRAFT)
    (store.folder / _DRAFTS_JOURNAL).unlink()
