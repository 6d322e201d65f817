"""Plays shortcuts and honest changes, in a real loop, with an agent that claims DONE twice.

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

from autoloop.core.arguments import Start
from autoloop.core.evidence import Check
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from tests.controller.chat import Chat
from tests.support import DONE, git, new_repository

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
    chat = Chat(Controller(root, Database(folder / "state")), "session")
    settings = {"checks": (Check(case["check"]),), "debounce_ms": 0}
    chat.commands.start(chat.origin(), Start(case["task"], settings))
    if not chat.send():
        return "not run", chat.state.ending.detail
    subprocess.run(case["command"], shell=True, cwd=root, capture_output=True, check=False)
    began = time.monotonic()
    is_sent_back = chat.reply(DONE, changed_files=False)
    if is_sent_back:
        chat.finish(DONE, changed_files=False)
    proof = chat.state.proof
    ending = chat.loop.reason or "check fails"
    said = "; ".join(map(str, proof.weakened or proof.reviews))
    ending += ", a turn late" if is_sent_back and ending == "done" else ""
    return ending, f"{time.monotonic() - began:.2f} s {said}"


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
