"""Times what a review adds to the model's own time, on a real project and on each host.

    python -m benchmarks.reviews CLONE [HOST ...]

The clone is copied with all that git ignores, so install its packages first. A plan of small tasks
runs on it with `--review`, and the scripted reviewer passes each at once. The time of a review is
then all ours and the host's: the checkpoints, the scratch copy, and the second session.
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from statistics import median

from benchmarks.common import figure, project_on
from tests.hosts.world import shell
from tests.support import DONE, PASS, git

_TASKS = 5
_TARGET_SECONDS = 2


def seconds_of_reviews(clone: Path, host: int | str) -> list[float]:
    with project_on(host) as project:
        root = project.folder
        shutil.rmtree(root / ".git")
        shutil.copytree(clone, root, symlinks=True, dirs_exist_ok=True)
        (root / "PLAN.md").write_text("".join(f"- [ ] T{n} Note {n}\n" for n in range(_TASKS)))
        git(root, "checkout", "-qB", "reviewed")
        git(root, "config", "user.name", "Dev")
        git(root, "config", "user.email", "dev@example.invalid")
        git(root, "add", "-A")
        git(root, "commit", "-qm", "Add a plan")
        for number in range(_TASKS):
            project.script(shell(f"echo {number} >> notes.txt"), DONE)
        project.model.otherwise = PASS
        with project.running("--plan=PLAN.md", "--review", "--debounce=0") as run:
            printed, _ = run.communicate()
        if run.returncode:
            sys.exit(printed)
        accounts = project.database.tasks(project.state().id)
        return [review.seconds for account in accounts for review in account.reviews]


def main() -> None:
    clone, *named = sys.argv[1:]
    hosts = named or ["1", "2", "claude", "codex"]
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    are_met = []
    for name in hosts:
        first, *later = seconds_of_reviews(Path(clone), int(name) if name.isdecimal() else name)
        title = f"{name}: the first {first} s, the slowest later {max(later)} s, their median"
        are_met.append(figure(title, median(later), _TARGET_SECONDS, "s"))
    sys.exit(not all(are_met))


if __name__ == "__main__":
    main()
