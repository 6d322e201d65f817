"""Under `autoloop run --fresh`, from one session's last reply to the next one's first request."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

from autoloop.demo import sandbox
from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from benchmarks.common import figure, opencode, scratch
from tests.hosts.hooks.world import HookHome, HookProject
from tests.hosts.world import Home, Project
from tests.support import REPOSITORY

# In milliseconds, on an idle machine with two cores.
TARGETS: dict[int | str, int] = {"claude": 112, "codex": 172, 1: 200, 2: 200}
ITERATIONS, WARM_UP = 20, 2
# A real reply takes a while, in which the host and autoloop finish what nothing waits for.
REPLY_SECONDS = 0.5


@contextmanager
def project_on(host: int | str) -> Iterator[Project]:
    if isinstance(host, int):
        with opencode(host, installed=False) as home, Project(home, _folder(home)) as project:
            yield project
        return
    with scratch() as (folder, proxy):
        home = HookHome(folder / "home", host, sandbox.fetch(host, REPOSITORY / ".cache"), proxy)
        with HookProject(home.installed(), _folder(home)) as project:
            yield project


def _folder(home: Home) -> Path:
    return home.folder / uuid.uuid4().hex


def gaps(project: Project) -> list[float]:
    """The replies use no tool, so no checkpoint is in the gap."""
    turns: list[tuple[float, float]] = []

    def answer(_: Request) -> Reply:
        asked_at = time.perf_counter()
        time.sleep(REPLY_SECONDS)
        turns.append((asked_at, time.perf_counter()))
        return Reply(f"## Completed\n- [x] Step {len(turns)}")

    project.model.otherwise = answer
    flags = ("--fresh", "--debounce=0", "--stall=off", f"--max={WARM_UP + ITERATIONS}")
    project.autoloop("run", *flags, "Count", code=3)
    return [asked - replied for (_, replied), (asked, _) in pairwise(turns[WARM_UP:])]


def measure() -> list[bool]:
    print("\nWith --fresh, from a reply to the next session's first request")
    met = []
    for host, target in TARGETS.items():
        with project_on(host) as project:
            name = f"OpenCode {host}" if isinstance(host, int) else host
            met.append(figure(name, median(gaps(project)) * 1000, target, "ms"))
    return met
