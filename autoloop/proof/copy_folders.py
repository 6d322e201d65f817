"""The temporary folders that hold scratch copies or a sandbox's files: making and removing them."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from autoloop.core.lazy import lazy_regex
from autoloop.system.process import having, runs, stop_all

_NAME = lazy_regex(r"autoloop-(?:replay|sandbox)-(\d{1,9})-")
# In the environment of all that runs in a copy, with the name of its folder.
MARK = "AUTOLOOP_REPLAY"


def make(kind: Literal["replay", "sandbox"] = "replay", parent: str | None = None) -> Path:
    """Returns a new folder that only its owner may enter, since a copy has the ignored secrets."""
    return Path(tempfile.mkdtemp(prefix=f"autoloop-{kind}-{os.getpid()}-", dir=parent)).resolve()


def end_processes(folder: Path) -> None:
    """Ends all that the checks in this folder have left running."""
    stop_all(having(MARK, folder.name.__eq__))


def remove(folder: Path) -> None:
    """Removes as much of a folder as it can, read-only or not."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        return
    # What is left is read-only: a folder, or on Windows a file.
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU)
    for parent, folders, files in os.walk(folder):
        names = folders + files if os.name == "nt" else folders
        for name in names:
            path = Path(parent, name)
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def sweep(parent: str | None = None) -> None:
    """Removes the folders of processes that were killed."""
    for folder in Path(parent or tempfile.gettempdir()).glob("autoloop-*"):
        owner = _NAME.match(folder.name)
        with suppress(OSError):
            is_ours = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
            if owner and is_ours and not folder.is_symlink() and not _is_running(int(owner[1])):
                end_processes(folder)
                remove(folder)


def _is_running(pid: int) -> bool:
    try:
        return runs(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False
