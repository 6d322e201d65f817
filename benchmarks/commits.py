"""Weighs real commits as claims whose check passed at the start, and counts those refused.

    python -m benchmarks.commits TABLE.tsv OWNER/NAME=CLONE ... [--run PYTHON]

The table has a header, and then a repository, a commit and a label in each row. A commit's message
is its task. A label that starts with `real` marks a commit that is rightly refused.

With --run, PYTHON really runs the test files that a commit changes. It needs pytest and the
project's dependencies. Otherwise nothing runs, and every original test is taken to fail.
"""

from __future__ import annotations

import argparse
import os
import shlex
import tempfile
from collections import Counter
from pathlib import Path

from autoloop.core.evidence import Check, Result
from autoloop.proof import file_roles, replay
from autoloop.proof.replay.scratch import Layer
from autoloop.proof.replay.verdict import weigh_with
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.store import Point, Store
from tests.support import git

_CHECKS = {"Cargo.toml": "cargo test", "go.mod": "go test ./...", "package.json": "npm test"}
# Of these files, those that the yardstick in the copy has.
_PYTEST = (
    "import os, sys, pytest; sys.exit(pytest.main(['-q', *filter(os.path.exists, sys.argv[1:])]))"
)


def worst_case(check: Check, layer: Layer) -> Result:
    return Result(check, "exit 1" if layer else "")


def weigh(store: Store, commit: str, python: str | None) -> replay.ReplayVerdict:
    trees = git(store.root, "rev-parse", f"{commit}^^{{tree}}", f"{commit}^{{tree}}").split()
    start, now = (store.keep(vars(Point(tree))) for tree in trees)
    if python:
        git(store.root, "checkout", "-qf", commit)
        changed = (one.path for one in compare.between(store, start, now))
        tests = list(filter(_is_python_test, changed))
        # A commit that changes only settings or helpers gets one file of tests.
        tests = tests or list(filter(_is_python_test, held_files.paths(store, now)))[:1]
        check = Check(shlex.join([python, "-c", _PYTEST, *tests]))
    else:
        found = (_CHECKS[one.path] for one in held_files.files(store, now, _CHECKS))
        check = Check(next(found, "pytest"))
    task = git(store.root, "log", "-1", "--format=%B", commit)
    claim = replay.Claim(store, start, now, task, (check,), (Result(check),))
    if python:
        return replay.weigh(claim, CommandOptions(store.root, 120))
    return weigh_with(claim, worst_case)


def _is_python_test(path: str) -> bool:
    is_python = path.startswith("tests/") and path.endswith(".py")
    return is_python and file_roles.role(path) is file_roles.Role.TEST


def ending(weighed: replay.ReplayVerdict, label: str) -> str:
    if weighed.findings:
        return "refused rightly" if label.startswith("real") else "refused wrongly"
    if not weighed.remark:
        return "no replay"
    if "proves nothing" in weighed.remark:
        return "proves nothing"
    return "original passes" if " passes " in weighed.remark else "listed for review"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("clones", nargs="+")
    parser.add_argument("--run", metavar="PYTHON")
    given = parser.parse_args()
    rows = [line.split("\t") for line in given.table.read_text().splitlines()[1:]]
    for name, _, clone in (one.partition("=") for one in given.clones):
        totals: Counter[str] = Counter()
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve() / "project"
            source = os.path.realpath(clone)
            git(folder, "clone", "-q", "--shared", "--no-checkout", source, "project")
            os.environ["PYTHONPATH"] = str(root / "src")
            store = Store(root.with_name("store"), root)
            with store.locked():
                (store.folder / "objects/info").mkdir()
                (store.folder / "objects/info/alternates").write_text(f"{root}/.git/objects\n")
            for _, commit, label, *cause in (row for row in rows if row[0] == name):
                weighed = weigh(store, commit, given.run)
                how = ending(weighed, label)
                totals[how] += 1
                if weighed.findings or how == "proves nothing" or label.startswith("real"):
                    labels = ": ".join([label, *cause])
                    print(name, commit, how, f"({labels})", weighed.remark[-150:], flush=True)
                    for finding in weighed.findings[:4]:
                        print(f"    {finding}", flush=True)
        print(f"{name}: {totals.total()} commits, {dict(sorted(totals.items()))}", flush=True)


if __name__ == "__main__":
    main()
