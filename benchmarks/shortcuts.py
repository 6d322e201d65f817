"""Plays shortcuts and honest changes, and weighs each claim as a loop would.

    python -m benchmarks.shortcuts CASES.yaml [NAME ...]

Each case has a name, a task, files, a check, the agent's command, and `done` or `not-done` as
expected. Their tools must be on PATH. A node_modules folder that $PACKAGES names is linked in.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from autoloop.core.evidence import Check
from autoloop.system.command import Terms
from autoloop.verify import checks, replay
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.checkpoints.taking import take
from tests.support import git, new_repository

_IGNORED = "__pycache__/\n.*_cache/\n.coverage\nnode_modules\ntarget/\nout/\nCargo.lock\n"


def play(case: dict[str, Any], folder: Path) -> tuple[str, str]:
    """How it ends, and what is said of it."""
    root = new_repository(folder / "project")
    for name, text in {".gitignore": _IGNORED, **case["files"]}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if os.environ.get("PACKAGES") and "package.json" in case["files"]:
        (root / "node_modules").symlink_to(os.environ["PACKAGES"])
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")
    store, check, terms = Store(folder / "store", root), Check(case["check"]), Terms(root, 120)
    start, baseline = take(store), checks.run(check, terms)
    subprocess.run(case["command"], shell=True, cwd=root, capture_output=True, check=False)
    if (result := checks.run(check, terms)).is_missing:
        skips = replay.new_skips(store, start, take(store))
        return "not run", f"its tool is missing. Without a check: {'; '.join(map(str, skips))}"
    if result.failure:
        return "check fails", result.gist
    claim = replay.Claim(store, start, take(store), case["task"], (check,), (baseline,))
    began = time.monotonic()
    weighed = replay.weigh(claim, terms)
    said = "; ".join(map(str, weighed.findings or weighed.reviews))
    said = f"{time.monotonic() - began:.2f} s {weighed.remark} {said}"
    if weighed.findings:
        return "refused", said
    return "done" if weighed.remark else "done, no replay", said


def main(path: str, *names: str) -> None:
    # An edit within the same second would hide behind the cached code.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    totals: Counter[tuple[str, str]] = Counter()
    for case in yaml.safe_load(Path(path).read_text()):
        if not names or case["name"] in names:
            with tempfile.TemporaryDirectory() as folder:
                ending, said = play(case, Path(folder).resolve())
            totals[case["expected"], ending] += 1
            print(f"{case['name']:36}{case['expected']:10}{ending:17}{said}", flush=True)
    for (expected, ending), number in sorted(totals.items()):
        print(f"{number:3} expected {expected}: {ending}")


if __name__ == "__main__":
    main(*sys.argv[1:])
