"""Runs git, with no effect on what the agent's own git is doing."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


def run(root: Path, *arguments: str, seconds: float = 60, given: bytes = b"") -> bytes:
    """Raises OSError if git is missing, fails or takes too long."""
    # The agent must not find the index locked, and the repository could name any program to run.
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(root)]
    try:
        done = subprocess.run([*git, *arguments], input=given, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        raise OSError(f"git took over {seconds} seconds") from error
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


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
