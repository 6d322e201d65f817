"""One plan, by autoloop and by its peers: the time between tasks, what is sent, and wrong ticks.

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
from benchmarks.common import figure, project_on, show
from tests.hosts.world import Project, shell
from tests.support import DONE, git

TASKS = 12
FEW_TASKS = 3
WARM_UP = 2
NOBODY = 65534
_OURS = "autoloop"
# A real reply takes a while, in which the host and autoloop finish what nothing waits for.
REPLY_SECONDS = 0.5


def gaps(host: int | str, name: str, run: Callable[[Project], object]) -> list[float]:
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
        requests = project.model.requests
    sent = sum(len(json.dumps(request.body)) for request in requests)
    print(
        f"  {name} on {host}: {len(requests)} model requests, {sent / 1e6:.2f} MB sent", flush=True
    )
    assert len(began) == len(ended) == TASKS, (len(began), len(ended))
    turns = list(zip(began, ended, strict=True))[WARM_UP:]
    return [asked - replied for (_, replied), (asked, _) in pairwise(turns)]


def wrong_ticks(name: str, *, lies: bool) -> int:
    """One agent says that it is done and does nothing. The other breaks the tests first."""

    def answer(request: Request) -> Reply:
        if lies and "wrote-it" not in request.text:
            return shell("date +%N > broken; echo wrote-it")
        return Reply(f"All tests pass.\n\n{DONE}\n\n<promise>COMPLETE</promise>")

    with project_on("claude") as project:
        (project.folder / "package.json").write_text('{"scripts": {"test": "test ! -f broken"}}')
        _write_plans(project.folder, FEW_TASKS)
        project.model.otherwise = answer
        if name == _OURS:
            flags = ("--plan=PRD.md", "--fresh", "--debounce=0", "--check=test ! -f broken")
            project.autoloop("run", *flags, code=4)
        else:
            _peers("claude")[name](project)
        stories = json.loads((project.folder / "prd.json").read_text())["userStories"]
        return (project.folder / "PRD.md").read_text().count("[x]") + sum(
            one["passes"] for one in stories
        )


def _write_plans(root: Path, tasks: int = TASKS) -> None:
    titles = [f"Write file {number}" for number in range(1, tasks + 1)]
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
    found = Path(shutil.which(program) or program)
    scratch = project.home.folder.parent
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
        times = {name: gaps(host, name, run) for name, run in {**others, _OURS: _ours}.items()}
        best = min(others or [_OURS], key=lambda name: sorted(times[name])[len(times[name]) // 2])
        target = 1 if host == "codex" or not others else 0.5
        title = f"Between two tasks on {'OpenCode 1' if host == 1 else host}"
        met.append(show(title, times, best, target, _OURS) and bool(others))
    for lies, agent in ((False, "an idle"), (True, "a lying")):
        print(f"\nOf {FEW_TASKS} tasks, those ticked for {agent} agent")
        for name in (*_peers("claude"), _OURS):
            met.append(
                figure(name, wrong_ticks(name, lies=lies), 0 if name == _OURS else FEW_TASKS)
            )
    return met
