"""What `--sandbox` adds to a run's start and to a turn."""

from __future__ import annotations

import time
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from benchmarks.common import figure, project_on
from tests.hosts.world import WORK, Project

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


def measure() -> list[bool]:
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
