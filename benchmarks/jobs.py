"""How much sooner a plan ends with four jobs than with one, and what each job costs in memory."""

from __future__ import annotations

import subprocess
import time
from contextlib import suppress
from statistics import median

import psutil

from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from benchmarks.common import figure, project_on
from tests.hosts.test_side_by_side import begin
from tests.hosts.world import shell
from tests.support import DONE

TASKS = 16
TASK_SECONDS = 20
JOBS = 4
LEAST_GAIN = 3.4
MOST_MEGABYTES = 40


def answer(request: Request) -> Reply:
    if "wrote-it" in request.messages[-1]:
        return Reply(DONE)
    time.sleep(TASK_SECONDS)
    return shell(f"echo work > file{time.time_ns()}.txt; echo wrote-it")


def own_megabytes(home: str) -> float:
    """Of autoloop's Python processes. A page that several share counts once.

    They are known by their HOME, since a job's service is no descendant of the run.
    """
    total = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "python" in process.exe() and process.environ().get("HOME") == home:
                total += process.memory_full_info().pss
    return total / 1e6


def run_with(jobs: int) -> tuple[float, float]:
    """The seconds, and the usual memory while all jobs wait for the model."""
    with project_on("claude") as project:
        begin(project, **{"PLAN.md": "".join(f"- [ ] Write file {n}\n" for n in range(TASKS))})
        project.model.otherwise = answer
        began = time.perf_counter()
        sizes = []
        with project.running("--plan=PLAN.md", f"--jobs={jobs}", "--check=true") as run:
            while run.poll() is None:
                sizes.append(own_megabytes(project.home.environment["HOME"]))
                with suppress(subprocess.TimeoutExpired):
                    run.communicate(timeout=2)
        assert run.returncode == 0
        return time.perf_counter() - began, median(sizes)


def measure() -> list[bool]:
    print(f"\n{TASKS} tasks of {TASK_SECONDS} s on Claude Code")
    many_seconds, many_size = run_with(JOBS)
    one_seconds, one_size = run_with(1)
    print(f"  {one_seconds:.0f} s with one job, and {many_seconds:.0f} s with {JOBS}")
    return [
        figure(
            f"The time with {JOBS}, over that with one", many_seconds / one_seconds, 1 / LEAST_GAIN
        ),
        figure(
            "Memory for each further job", (many_size - one_size) / (JOBS - 1), MOST_MEGABYTES, "MB"
        ),
    ]
