"""Runs git, with no effect on what the agent's own git is doing."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from autoloop.system.process import DETACHED

# These would point git at another repository than the one that is meant.
_REDIRECTS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)
# Gives what git has printed, once it has ended.
Started = Callable[[], bytes]


def run(folder: Path, *arguments: str, seconds: float = 60, given: bytes = b"") -> bytes:
    """Raises OSError if git is missing, fails or takes too long."""
    return start(folder, arguments, environment(), seconds, given)()


def environment(**more: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTS} | more


def start(
    folder: Path, arguments: Sequence[str], env: Mapping[str, str], seconds: float, given: bytes
) -> Started:
    # The agent must not find the index locked, and the repository could name any program to run.
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder)]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*git, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=env, **DETACHED
    )

    def finish() -> bytes:
        # A time-out of `communicate` polls for the exit, which takes as long as a small git call.
        timer = threading.Timer(seconds, process.kill)
        timer.daemon = True
        timer.start()
        with process:
            try:
                printed, complaint = process.communicate(given)
                is_late = timer.finished.is_set() or process.returncode < 0
            finally:
                timer.cancel()
                process.kill()
        if process.returncode and is_late:
            raise TimeoutError(f"git was ended, or took over {seconds:g} seconds")
        if process.returncode:
            raise OSError(complaint.decode(errors="replace").strip().partition("\n")[0])
        return bytes(printed)

    return finish


def files(root: Path) -> list[str]:
    """Tracked or not, without those that git ignores."""
    try:
        listed = run(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except OSError as error:
        raise OSError(f"git can't list the files: {error}") from error
    return os.fsdecode(listed).split("\0")


def has_content(root: Path, file: str, data: bytes) -> bool:
    """Whether a commit or a stash has had this content for the file."""
    try:
        name = run(root, "hash-object", "--stdin", f"--path={file}", seconds=5, given=data)
        run(root, "cat-file", "-e", name.decode().strip(), seconds=5)
    except OSError:
        return False
    return True
