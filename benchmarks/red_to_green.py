"""Plays changes to real projects in a real loop, and says which of them end as verified.

    python -m benchmarks.red_to_green CHANGES OWNER/NAME=CLONE --check CMD [--prepare CMD] [ID ...]

CHANGES is a table of commits, or a YAML file like lazy_changes.yaml. The table has a header, and in
each row a repository, a commit, its kind, and `yes` if its tests fail on the source before it. The
loop starts at the commit's parent, and the commit's message is its task.

The --prepare command builds what git ignores. It runs before the loop, and after the change.

The published figures are from humanize, pflag, ufo and strsim, and at the first try from ufo,
commander, fastify, more-itertools, strsim and shlex. For commander, fastify and more-itertools only
the tests near each change ran. pflag ran with `-vet=off`, since one commit fails a newer vet.
humanize's translations were built by --prepare: if the check builds them, one commit is missed.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import yaml

from autoloop.core.arguments import Start
from autoloop.core.evidence import Check, Evidence
from autoloop.loop import verification
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.proof.replay.scratch import ScratchCopy
from tests.controller.chat import Chat
from tests.support import DONE, git


@dataclass(frozen=True)
class Change:
    name: str
    kind: str
    should_be_verified: bool
    # The commit at which the loop starts.
    base: str
    # The agent makes the files those of this commit, or else adds these texts at their ends.
    commit: str = ""
    appended: dict[str, str] = field(default_factory=dict)
    task: str = ""


def changes_in(path: Path, repository: str) -> list[Change]:
    if path.suffix == ".yaml":
        project = yaml.safe_load(path.read_text())[repository]
        return [
            Change(
                name=name,
                kind="honest" if name.startswith("honest") else "lazy",
                should_be_verified=name.startswith("honest"),
                base=project["base"],
                appended=appended,
                task=project["task"],
            )
            for name, appended in project["changes"].items()
        ]
    rows = (line.split("\t") for line in path.read_text().splitlines()[1:])
    return [
        Change(commit, kind, is_red.startswith("yes"), base=f"{commit}^", commit=commit)
        for name, commit, kind, is_red, *_ in rows
        if name == repository
    ]


def play(change: Change, folder: Path, given: argparse.Namespace) -> tuple[Evidence, int]:
    """Returns the evidence on the agent's first claim, and the number of runs in a copy."""
    root = folder / "project"
    git(folder, "clone", "-q", "--shared", "--no-checkout", given.clone, "project")
    git(root, "checkout", "-q", "-b", "work", change.base)
    subprocess.run(given.prepare, shell=True, cwd=root, check=True)
    task = change.task or git(root, "log", "-1", "--format=%B", change.commit)
    chat = Chat(Controller(root, Database(folder / "state")), "session")
    settings = {"checks": (Check(given.check),), "debounce_ms": 0}
    chat.commands.start(chat.origin(), Start(task.strip(), settings))
    if not chat.send():
        raise SystemExit(chat.state.ending.detail)
    if change.commit:
        git(root, "restore", "--source", change.commit, "--staged", "--worktree", ".")
    for name, text in change.appended.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("a") as file:
            file.write(text)
    subprocess.run(given.prepare, shell=True, cwd=root, check=True)
    with (
        mock.patch.object(ScratchCopy, "run", autospec=True, side_effect=ScratchCopy.run) as run,
        mock.patch.object(verification, "take_evidence", wraps=verification.take_evidence) as take,
    ):
        chat.reply(DONE, changed_files=False)
    chat.close()
    return take.call_args.args[1], run.call_count


def ending(evidence: Evidence) -> tuple[str, str]:
    """Returns how a claim ends, and what is said of it."""
    shown = evidence.red_to_green
    if evidence.failed:
        return "refused", evidence.failed[0].gist
    if evidence.findings:
        return "refused", evidence.weakening
    if shown.names and not shown.obstacle:
        return "verified", ("mended: " if shown.mended else "") + ", ".join(shown.names)
    return "not verified", shown.obstacle or shown.remark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", type=Path)
    parser.add_argument("project", metavar="OWNER/NAME=CLONE")
    parser.add_argument("--check", required=True)
    parser.add_argument("--prepare", default="")
    parser.add_argument("only", nargs="*", metavar="ID")
    given = parser.parse_intermixed_args()
    repository, _, clone = given.project.partition("=")
    given.clone = str(Path(clone).resolve())
    totals: Counter[tuple[str, str]] = Counter()
    for change in changes_in(given.changes, repository):
        if given.only and change.name not in given.only:
            continue
        with tempfile.TemporaryDirectory() as folder:
            evidence, runs = play(change, Path(folder).resolve(), given)
        how, said = ending(evidence)
        expected = "verified" if change.should_be_verified else "not verified"
        totals[expected, how] += 1
        mark = "" if how == expected else "MISSED"
        print(f"{mark:7}{change.name:32}{change.kind:9}{how:13}{runs} {said[:160]}", flush=True)
    for (expected, how), number in sorted(totals.items()):
        print(f"{number:3} expected {expected}: {how}")


if __name__ == "__main__":
    main()
