"""What `--sandbox` adds to a run's start, to a turn and to each program that is started."""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from unittest import mock

from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from autoloop.run.sandbox import entered
from autoloop.system import command, folders
from benchmarks.common import figure, project_on, scratch
from tests.hosts.world import WORK, Project
from tests.support import new_repository

HOSTS = {"OpenCode 1": 1, "OpenCode 2": 2, "Claude Code": "claude", "Codex": "codex"}
RUNS = 7
TURNS = 10
MOST_START_MILLISECONDS = 100
MOST_TURN_RATIO = 1.1


@dataclass
class Timing:
    """In seconds: to the first request, and the median of a turn with one shell command."""

    start: float
    turn: float


def time_run(project: Project, *flags: str) -> Timing:
    turns_began = []
    steps = 0

    def answer(_: Request) -> Reply:
        nonlocal steps
        steps += 1
        if steps % 2 == 0:
            return Reply(f"That was step {steps}.")
        turns_began.append(time.perf_counter())
        return WORK

    project.model.otherwise = answer
    limits = ("--debounce=0", f"--max={TURNS}", "--poll=off")
    began = time.perf_counter()
    project.autoloop("run", *limits, *flags, "Go on", code=3)
    project.autoloop("cancel")
    turns = [later - earlier for earlier, later in pairwise(turns_began)]
    return Timing(turns_began[0] - began, median(turns))


def cpu_milliseconds(work: Callable[[], object]) -> float:
    """The median, with that of the processes that it starts. Other load changes it little."""

    def so_far() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(20):
        before = so_far()
        work()
        times.append(so_far() - before)
    return median(times) * 1000


def show_own_costs() -> None:
    with scratch() as (home, _):
        variables = {"HOME": str(home), "PATH": os.environ["PATH"]}
        with mock.patch.dict(os.environ, variables, clear=True):
            folders.state_folder().mkdir(parents=True)
            root = new_repository(home / "project")

            def set_up() -> None:
                with entered(root, in_worktrees=False):
                    pass

            def run_a_check() -> None:
                command.run("true", command.CommandOptions(root, 60), apart=False)

            print(f"\nSetting a sandbox up takes {cpu_milliseconds(set_up):.0f} ms of CPU")
            plain = cpu_milliseconds(run_a_check)
            with entered(root, in_worktrees=False):
                print(f"Each program takes {cpu_milliseconds(run_a_check) - plain:.0f} ms more")


def measure() -> list[bool]:
    show_own_costs()
    verdicts = []
    for title, host in HOSTS.items():
        with project_on(host) as project:
            time_run(project, "--sandbox")  # a new home's first start is slow
            pairs = [(time_run(project), time_run(project, "--sandbox")) for _ in range(RUNS)]
        start = median(plain.start for plain, _ in pairs)
        turn = median(plain.turn for plain, _ in pairs)
        print(f"\n{title} takes {start:.2f} s to start and {turn * 1000:.0f} ms for a turn")
        added = median(confined.start - plain.start for plain, confined in pairs) * 1000
        ratio = median(confined.turn / plain.turn for plain, confined in pairs)
        verdicts.append(figure("What --sandbox adds to that", added, MOST_START_MILLISECONDS, "ms"))
        verdicts.append(figure("A turn with it, over one without", ratio, MOST_TURN_RATIO))
    return verdicts
