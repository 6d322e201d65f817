"""Looks at files on disk for one checkpoint: whether each can be held, and its mode."""

from __future__ import annotations

import os
import stat
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from autoloop.workspace import project
from autoloop.workspace.checkpoints import writing
from autoloop.workspace.checkpoints.store import Point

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
        is_autoloops = project.is_state_file(path) or path.endswith(writing.DRAFT)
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
