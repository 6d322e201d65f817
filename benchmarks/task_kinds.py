"""Counts the runs of the check, and autoloop's own seconds, for each kind of task in a project.

    python -m benchmarks.task_kinds CLONE --check CMD [--prepare CMD] KIND=COMMIT ...

Each loop starts at a commit's parent, and the agent makes the commit's change in one turn. KIND is
any name, of which two have a meaning: for `fix` the commit's tests are there from the start, and
`review` adds `--review`. The --prepare command installs the project's packages, once.

The host is in memory, so the seconds have none of a host's. reviews.py times a reviewer's host.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

from autoloop.core.arguments import Start
from autoloop.core.evidence import Check
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.proof.file_roles import is_test_or_settings
from autoloop.system import command
from benchmarks.checkpoints import timed
from tests.controller.chat import Chat, ScriptedHost
from tests.support import DONE, PASS, git

_NO_TEST = "No test: what the code does is as it was."
_MOST_CLAIMS = 3


class ReviewingHost(ScriptedHost):
    async def review(self, session, request):
        return PASS


class CheckRuns:
    """Stands in for `command.run`, and notes where each run was and how long it took."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._run = command.run
        self.places: list[str] = []
        self.seconds = 0.0

    def __call__(self, program, options, *, apart):
        began = time.perf_counter()
        ended = self._run(program, options, apart=apart)
        self.seconds += time.perf_counter() - began
        self.places.append("project" if options.folder == self._root else "copy")
        return ended


def go_to_start(root: Path, kind: str, commit: str) -> None:
    git(root, "checkout", "-qf", "-B", "work", f"{commit}^")
    if kind == "fix":
        changed = git(root, "diff", "--name-only", "HEAD", commit).splitlines()
        git(root, "checkout", commit, "--", *filter(is_test_or_settings, changed))
        git(root, "commit", "-qm", "Add the test that fails")


def play(root: Path, kind: str, commit: str, check: str) -> str:
    go_to_start(root, kind, commit)
    task = git(root, "log", "-1", "--format=%B", commit).strip()
    settings = {"checks": (Check(check),), "debounce_ms": 0, "review": kind == "review"}
    runs = CheckRuns(root)
    database = Database(root.with_name("state"))
    with closing(Chat(Controller(root, database), kind)) as chat:
        chat.open(ReviewingHost(kind))
        with mock.patch.object(command, "run", runs):
            seconds = timed(chat.commands.start, chat.origin(), Start(task, settings))
            seconds += timed(chat.send)
            git(root, "restore", "--source", commit, "--staged", "--worktree", ".")
            claims = 0
            while chat.loop.active and claims < _MOST_CLAIMS:
                reply = f"{_NO_TEST}\n\n{DONE}" if claims else DONE
                seconds += timed(lambda: chat.reply(reply, tool=not claims, changed_files=False))  # noqa: B023
                claims += 1
        state = chat.state
        if not state.ending.ended:
            chat.commands.cancel(state.id)
    ending = state.ending.grounds.done_as if state.ending.grounds else state.loop.reason
    return (
        f"{kind:10}{ending:15}claims {claims}  runs {len(runs.places)} "
        f"({runs.places.count('copy')} in the copy) {runs.seconds:6.1f} s  "
        f"autoloop {seconds - runs.seconds:5.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--check", required=True)
    parser.add_argument("--prepare", default="")
    parser.add_argument("tasks", nargs="+", metavar="KIND=COMMIT")
    given = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        git(root.parent, "clone", "-q", "--shared", str(given.clone.resolve()), root.name)
        git(root, "config", "user.name", "Dev")
        git(root, "config", "user.email", "dev@example.invalid")
        subprocess.run(given.prepare, shell=True, cwd=root, check=True)
        for task in given.tasks:
            kind, _, commit = task.partition("=")
            print(play(root, kind, commit, given.check), flush=True)


if __name__ == "__main__":
    main()
