"""The project's files on disk, as checkpoints need them: listing, looking at and writing them."""

from __future__ import annotations

import os
import re
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from autoloop.system.retry import while_refused
from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import paths_in
from autoloop.workspace.paths import folders_above, parent_of

MOST_NEW_FILES = 50_000
MOST_FILE_BYTES = 100 * 1024**2
# Once a loop has stored this much, it takes only small files.
MOST_LOOP_BYTES = 1024**3
SMALL_BYTES = 1024**2
# git compares times in whole seconds, and some file systems keep only every second one.
_UNSETTLED_SECONDS = 2
# These are left out where there is no repository, since nobody has written a .gitignore there.
_INSTALLED = ("node_modules/", ".venv/", "__pycache__/", ".pytest_cache/")
# A file is written under this name in its own folder, and then renamed. No checkpoint holds one.
DRAFT = ".autoloop-draft"
# This file in the store names the folders in which a kill may have left a draft.
_DRAFTS_JOURNAL = "drafts"


def list_files(store: Store, nested: Iterable[str], crowded: Collection[str]) -> bytes:
    """Lists what git does not ignore, in the project and in its `nested` repositories.

    The `crowded` folders are left out. Each path ends in a zero byte.
    """
    listed = _list_folder(store, "", [*crowded, *own_folders(store)])
    for folder in sorted(nested):
        name = os.fsencode(folder)
        # git names a nested repository as one entry, which has a last slash if it is untracked.
        is_listed = any(b"\0" + name + end in b"\0" + listed for end in (b"\0", b"/\0"))
        if is_listed and _is_real_folder(store, folder):
            inner = _list_folder(store, f"{folder}/", crowded).split(b"\0")[:-1]
            listed += b"".join(b"%s/%s\0" % (name, path) for path in inner)
    return listed


def list_ignored(store: Store, nested: Iterable[str]) -> list[str]:
    """Lists the files, and the whole folders, that are there and that git ignores."""
    prefixes = ["", *(f"{folder}/" for folder in nested if _is_real_folder(store, folder))]
    found: set[str] = set()
    for prefix in prefixes:
        listed = _list_folder(store, prefix, (), only_ignored=True)
        found.update(prefix + path for path in paths_in(listed))
    # git also names a folder that merely has nothing else in it.
    above = {folder for path in found for folder in folders_above(path)}
    return sorted(found - above)


def own_folders(store: Store) -> list[str]:
    """Returns autoloop's state folder, if that is in the project."""
    state = store.folder.parent.parent.resolve()
    if store.root not in state.parents:
        return []
    return [f"{state.relative_to(store.root).as_posix()}/"]


def crowded_folder(store: Store, new: Collection[str]) -> str | None:
    """Returns the folder to leave out because too many untracked files have come at once.

    That is None if they are not too many, and empty if they lie in no folder.
    """
    if len(new) <= MOST_NEW_FILES:
        return None
    with suppress(OSError):
        if project.is_repository(store.root):
            tracked = paths_in(git.run(store.root, "ls-files", "-z", "--recurse-submodules"))
            new = set(new) - set(tracked)
    if len(new) <= MOST_NEW_FILES:
        return None
    # Go down into the fullest subfolder, for as long as that has a good part of them.
    folder = ""
    while True:
        inside = (path.removeprefix(folder) for path in new if path.startswith(folder))
        counts = Counter(path.partition("/")[0] for path in inside if "/" in path.rstrip("/"))
        if not counts:
            return folder
        fullest, count = counts.most_common(1)[0]
        if folder and count < MOST_NEW_FILES / 2:
            return folder
        folder += f"{fullest}/"


def _is_real_folder(store: Store, path: str) -> bool:
    """Whether this is a folder that is reached through no link, which could lead out."""
    folder = store.root / path
    return folder.is_dir() and folder.resolve() == folder


def _list_folder(
    store: Store, prefix: str, left_out: Collection[str], *, only_ignored: bool = False
) -> bytes:
    """Lists the root or a nested repository, by paths that start there."""
    folder = store.root / prefix
    arguments = ["ls-files", "-z", "--others", "--exclude-standard"]
    if only_ignored:
        arguments += ["--ignored", "--directory", "--no-empty-directory"]
    for path in left_out:
        if path.startswith(prefix):
            escaped = re.sub(r"[\\*?\[]", r"\\\g<0>", path.removeprefix(prefix))
            arguments.append(f"--exclude=/{escaped}")
    if project.is_repository(folder):
        variables = git.environment(GIT_CEILING_DIRECTORIES=str(folder.parent))
        tracked = [] if only_ignored else ["--cached"]
        try:
            finish = git.start(folder, [*arguments, *tracked], variables, store.seconds)
            return finish()
        except TimeoutError:
            raise
        except OSError:
            pass  # it is broken or someone else's, and its files still count
    # The store stands in as an empty repository, so that the person's own ignore rules hold.
    variables = git.environment(GIT_DIR=str(store.folder), GIT_WORK_TREE=str(folder))
    arguments += [f"--exclude={pattern}" for pattern in _INSTALLED]
    finish = git.start(folder, arguments, variables, store.seconds)
    return finish()


class Files:
    """One look at the project's files. It asks the disk about each path once."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._began = time.time()
        self._seen: dict[str, os.stat_result | None] = {}

    def status(self, path: str) -> os.stat_result | None:
        """Returns None if nothing is there, or if the way to it leads through a link."""
        if path not in self._seen:
            try:
                self._seen[path] = os.lstat(self._root + path) if self.is_reachable(path) else None
            except OSError:
                self._seen[path] = None
        return self._seen[path]

    def is_reachable(self, path: str) -> bool:
        """Whether all that lies above the path is folders, with no link among them."""
        parent = parent_of(path)
        return not parent or self.is_folder(parent)

    def is_folder(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def size(self, path: str) -> int | None:
        """Returns the size of a file or a link that a checkpoint could hold, and else None."""
        status = self.status(path)
        if not status or project.is_state_file(path) or path.endswith(DRAFT):
            return None
        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        return status.st_size if is_file else None

    def stamp(self, path: str) -> str:
        """Returns a text that differs when the file does."""
        status = self.status(path)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_mode}" if status else ""

    def fine_stamp(self, path: str) -> str:
        """Returns a text that differs after any change, however soon that follows another."""
        status = self.status(path)
        return f"{status.st_ctime_ns} {status.st_mode}" if status else ""

    def unsettled(self, paths: Iterable[str]) -> dict[str, str]:
        """Returns the fine stamps of files so lately changed that git could miss a next change."""
        since = self._began - _UNSETTLED_SECONDS
        stamps = {}
        for path in paths:
            status = self.status(path)
            if status and status.st_ctime > since:
                stamps[path] = self.fine_stamp(path)
        return stamps

    def obstacle(self, path: str, stored_bytes: int) -> str:
        """Says why a checkpoint can't hold a file, if it can't."""
        size = self.size(path) or 0
        if size > MOST_FILE_BYTES:
            return f"over {MOST_FILE_BYTES // 1024**2} MiB"
        if size > SMALL_BYTES and stored_bytes + size > MOST_LOOP_BYTES:
            return f"this loop has stored {MOST_LOOP_BYTES // 1024**2:,} MiB"
        place = self._root + path
        is_readable = os.access(place, os.R_OK) or Path(place).is_symlink()
        return "" if is_readable else "can't be read"

    def forget(self, paths: Iterable[str]) -> None:
        """Keeps files that the checkpoint does not hold after all out of its table of modes."""
        for path in paths:
            self._seen.pop(path, None)

    def with_usual_mode(self, point: Point) -> Point:
        """Gives a checkpoint the commonest mode of the files seen that are not executable."""
        counts = Counter(
            stat.S_IMODE(status.st_mode)
            for status in self._seen.values()
            if status and stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IXUSR
        )
        if not counts:
            return point
        commonest, _ = counts.most_common(1)[0]
        return replace(point, usual_mode=commonest)

    def note_modes(self, modes: dict[str, int], point: Point) -> None:
        """Brings the table of unusual modes up to date with all that has been looked at."""
        usual = (point.usual(is_executable=False), point.usual(is_executable=True))
        for path, status in self._seen.items():
            if modes:
                modes.pop(path, None)
                modes.pop(f"{path}/", None)
            if not status or stat.S_IMODE(status.st_mode) in usual or project.is_state_file(path):
                continue
            if stat.S_ISREG(status.st_mode):
                modes[path] = stat.S_IMODE(status.st_mode)
            elif stat.S_ISDIR(status.st_mode):
                modes[f"{path}/"] = stat.S_IMODE(status.st_mode)


def is_nearly_full(stored_bytes: int) -> bool:
    """Whether one more large file could take a loop's store over its limit."""
    return stored_bytes > max(MOST_LOOP_BYTES - MOST_FILE_BYTES, MOST_LOOP_BYTES / 2)


def write_whole(path: Path, data: bytes, mode: int) -> None:
    """Puts a file in place whole or not at all, also when the disk fills or the process is killed.

    `mode` is as `lstat` gives it. The data of a link is its target.
    """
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
    """Notes where files are being written, so that `remove_drafts` finds what a kill leaves."""
    store.write_json(_DRAFTS_JOURNAL, sorted({parent_of(path) for path in paths}))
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
