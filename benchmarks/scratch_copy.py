"""What it costs to bring a loop's scratch copy up to date, beside `git status` in the project.

`python -m benchmarks.scratch_copy CLONE` measures a project of yours, which it changes.
"""

from __future__ import annotations

import secrets
import sys
import tempfile
from pathlib import Path

from autoloop.proof import copy_folders
from autoloop.proof.replay.project_copy import ProjectCopy
from autoloop.workspace import project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.checkpoints.take import checkpoint
from benchmarks.checkpoints import project_of, timed
from benchmarks.common import show
from tests.support import git

SIZES = (100, 1000, 10_000)
PACKAGES = 1000
FILES_IN_A_PACKAGE = 50
TARGET = 5
# Each kind of task, with the ignored file that it also writes, and how often it is timed.
TASKS = {
    "After a task": ("", 15),
    "With a rebuilt file": ("built.log", 15),
    "With a new package": ("new.js", 3),
}
SEARCH = "The search, beside the check"


def install_packages(root: Path) -> None:
    """Files of 1.5 kB, ten to a folder, and the manifest that npm keeps beside its packages."""
    (root / ".git/info/exclude").write_text("node_modules/\n")
    for package in range(PACKAGES):
        for number in range(FILES_IN_A_PACKAGE):
            file = root / f"node_modules/kit{package}/part{number // 10}/file{number}.js"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("exports.value = 1\n" * 85)
    (root / "node_modules/.package-lock.json").write_text("{}")


def measure_in(root: Path, folder: Path) -> bool:
    store = Store(folder / "checkpoints/loop", root)
    edited = [root / path for path in project.tracked_files(root) if path.endswith((".js", ".py"))]
    project.hide_from_git(root, "built.log")
    shelf = next(root.glob(".venv/lib/*/site-packages"), root / "node_modules")
    times: dict[str, list[float]] = {name: [] for name in ("git status", *TASKS, SEARCH)}

    def do_a_task(ignored: str) -> str:
        """Commits the last task's work, edits three files and adds one."""
        git(root, "add", "-A")
        git(root, "commit", "--allow-empty", "-qm", "Do a task")
        name = secrets.token_hex(4)
        for file in edited[:3]:
            file.write_bytes(file.read_bytes() + b"\n")
        (root / f"{name}.txt").write_text("New.\n")
        if ignored == "new.js":
            (shelf / name).mkdir()
            (shelf / name / ignored).write_text(name)
        elif ignored:
            (root / ignored).write_text(name)
        return checkpoint(store)

    copy = ProjectCopy(store)
    try:
        first = timed(copy.update, do_a_task(""), carry_on)
        for kind, (ignored, rounds) in TASKS.items():
            for _ in range(rounds):
                now = do_a_task(ignored)
                times["git status"].append(timed(git, root, "--no-optional-locks", "status"))
                times[kind].append(timed(copy.update, now, carry_on))
        unopened = copy.update(now, carry_on)
        times[SEARCH] = [timed(copy.stale_among, unopened, carry_on) for _ in range(3)]
    finally:
        copy_folders.remove(copy.folder)
    title = f"The scratch copy of {len(project.tracked_files(root)):,} tracked files"
    is_met = show(title, times, "git status", TARGET, *TASKS)
    print(f"  {'The first':34}{first:8.1f} s")
    return is_met


def carry_on() -> None:
    """Nothing calls the copying off."""


def measure_at(files: int) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        root = project_of(folder / "project", files)
        install_packages(root)
        return measure_in(root, folder)


def measure() -> list[bool]:
    return [measure_at(files) for files in SIZES]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as spare:
        sys.exit(not measure_in(Path(sys.argv[1]).resolve(), Path(spare).resolve()))
