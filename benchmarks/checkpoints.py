"""What a checkpoint costs, beside `git status` in the same tree."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.checkpoints.take import checkpoint
from benchmarks.common import figure, scratch, show
from tests.support import git, new_repository

SIZES = (1000, 10_000, 100_000)
ROUNDS = 15
TARGET = 2
FIRST_SECONDS = 3


def project_of(folder: Path, files: int) -> Path:
    """Files of 1.5 kB, a hundred to a folder, committed and packed as in a clone."""
    root = new_repository(folder)
    stream = [b"commit refs/heads/work\ncommitter t <t@example.invalid> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = b"value_%06d = 1\n" % number * 90
        name = b"src/%d/%d/file%d.py" % (number // 10_000, number // 100 % 100, number)
        stream.append(b"M 644 inline %s\ndata %d\n%s\n" % (name, len(text), text))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=b"".join(stream), check=True)
    git(root, "checkout", "-q", "work")
    time.sleep(2.1)  # or git reads all the files of the last second again, each time
    git(root, "status")
    return root


def timed(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def measure_at(files: int) -> list[bool]:
    with scratch() as (folder, _):
        root = project_of(folder / "project", files)
        store = Store(folder / "checkpoints/loop", root)
        first = timed(checkpoint, store)
        times: dict[str, list[float]] = {"git status": [], "3 edits, 1 new": [], "no change": []}
        for number in range(ROUNDS):
            for name in (*(f"src/0/{one}/file{one}00.py" for one in (1, 2, 3)), f"new{number}.py"):
                (root / name).write_text(f"round = {number}\n")
            times["git status"].append(timed(git, root, "--no-optional-locks", "status"))
            times["3 edits, 1 new"].append(timed(checkpoint, store))
            times["no change"].append(timed(checkpoint, store))
    is_met = show(f"A checkpoint of {files:,} files", times, "git status", TARGET)
    return [is_met, figure("The first", first, FIRST_SECONDS, "s")]


def measure() -> list[bool]:
    return [is_met for files in SIZES for is_met in measure_at(files)]
