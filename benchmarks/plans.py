"""From one task's last reply to the next task's first request, beside other ways to run a plan.

autoloop runs with `--fresh`, and takes checkpoints and commits. ralphy and ralph-tui are measured
if they are on PATH. They refuse to run as root, so root runs them as nobody.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from benchmarks.common import project_on, show
from tests.hosts.world import Project, shell
from tests.support import DONE, git

TASKS, WARM_UP, NOBODY = 12, 2, 65534
_OURS = "autoloop"
# A real reply takes a while, in which the host and autoloop finish what nothing waits for.
REPLY_SECONDS = 0.5


def gaps(host: int | str, run: Callable[[Project], object]) -> list[float]:
    """In each task the agent writes one file, and then says that it is done."""
    began: list[float] = []
    ended: list[float] = []

    def answer(request: Request) -> Reply:
        if "wrote-it" not in request.text:
            began.append(time.perf_counter())
            return shell(f"echo work > file{len(began)}.txt; echo wrote-it")
        time.sleep(REPLY_SECONDS)
        ended.append(time.perf_counter())
        return Reply(f"{DONE}\n\n<promise>COMPLETE</promise>")

    with project_on(host) as project:
        _write_plans(project.folder)
        project.model.otherwise = answer
        run(project)
    assert len(began) == len(ended) == TASKS, (len(began), len(ended))
    turns = list(zip(began, ended, strict=True))[WARM_UP:]
    return [asked - replied for (_, replied), (asked, _) in pairwise(turns)]


def _write_plans(root: Path) -> None:
    titles = [f"Write file {number}" for number in range(1, TASKS + 1)]
    (root / "PRD.md").write_text("".join(f"- [ ] {title}\n" for title in titles))
    stories = [
        {"id": f"US-{at:03}", "title": title, "description": title, "priority": at, "passes": False}
        for at, title in enumerate(titles, 1)
    ]
    (root / "prd.json").write_text(json.dumps({"name": "Files", "userStories": stories}))
    (root / ".ralph-tui").mkdir()
    (root / ".ralph-tui/config.toml").write_text('envPassthrough = ["ANTHROPIC_API_KEY"]\n')
    git(root, "config", "user.name", "test")
    git(root, "config", "user.email", "test@example.invalid")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Begin")


def _ours(project: Project) -> None:
    project.autoloop("run", "--plan", "PRD.md", "--fresh", "--debounce=0")


def _peer(project: Project, program: str, *arguments: str) -> None:
    found, scratch = Path(shutil.which(program) or program), project.home.folder.parent
    environment = project.home.environment | {"PWD": str(project.folder)}
    environment["PATH"] += f"{os.pathsep}{found.parent}"
    who = {"user": NOBODY, "group": NOBODY} if os.getuid() == 0 else {}
    for path in (scratch, *scratch.rglob("*")) if who else ():
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    options = {"cwd": project.folder, "env": environment, "stdin": subprocess.DEVNULL, **who}
    subprocess.run([found, *arguments], check=True, capture_output=True, timeout=300, **options)


def _peers(agent: str) -> dict[str, Callable[[Project], None]]:
    tui = f"run --prd prd.json --agent {agent} --headless --no-setup --no-notify --delay 0"
    lines = {"ralphy": f"--{agent} --prd PRD.md --no-browser", "ralph-tui": f"{tui} --iterations 0"}
    return {
        name: lambda project, name=name, line=line: _peer(project, name, *line.split())
        for name, line in lines.items()
        if shutil.which(name)
    }


def _bare_codex(project: Project) -> None:
    for _ in range(TASKS):
        project.home.run("codex", "exec", "-s", "workspace-write", "Go on", cwd=project.folder)


def measure() -> list[bool]:
    met = []
    rivals = {
        "claude": _peers("claude"),
        1: _peers("opencode"),
        "codex": {"codex exec": _bare_codex},
    }
    for host, others in rivals.items():
        times = {name: gaps(host, run) for name, run in {**others, _OURS: _ours}.items()}
        best = min(others or [_OURS], key=lambda name: sorted(times[name])[len(times[name]) // 2])
        target = 1 if host == "codex" or not others else 0.5
        title = f"Between two tasks on {'OpenCode 1' if host == 1 else host}"
        met.append(show(title, times, best, target, _OURS) and bool(others))
    return met
