"""A plan, and the scripted agent that works through it."""

from __future__ import annotations

import random
import re
import threading
from collections import Counter

from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from benchmarks.soak.chance import deal
from tests.hosts.world import Project, shell
from tests.support import DONE

# Tasks that add a line to this file conflict when they run side by side.
SHARED = "shared.txt"
# What share of the tasks is of each kind.
_KINDS = {"shares": 0.4, "blocked": 0.1, "rate limit": 0.1, "depends": 0.1}


class PlanAgent:
    def __init__(
        self, project: Project, tasks: int, chance: random.Random, happened: Counter[str]
    ) -> None:
        kinds = deal(chance, _KINDS, range(2, tasks + 1))
        self.tasks = {f"T{number}": kinds.get(number, "") for number in range(1, tasks + 1)}
        self.begun: set[str] = set()
        self.requests = 0
        blocked = [task for task, kind in self.tasks.items() if kind == "blocked"]
        # The others succeed if they are tried again. Three that never do would hold the plan.
        self.hopeless = blocked[:2]
        self._blocked = set(blocked)
        self._failures = {
            task: project.failing("Slow down", 429)
            for task, kind in self.tasks.items()
            if kind == "rate limit"
        }
        self._project = project
        self._happened = happened
        self._horizon = tasks
        self._gate = threading.Event()

    def hold_after(self, tasks: int) -> None:
        """Any further task waits for `release`, so that the plan can't outrun the person."""
        self._horizon = tasks

    def release(self) -> None:
        self._horizon = len(self.tasks)
        gate = self._gate
        self._gate = threading.Event()
        gate.set()

    def plan(self) -> str:
        lines = []
        free = "T1"
        for task, kind in self.tasks.items():
            after = f" (depends on {free})" if kind == "depends" else ""
            lines.append(f"- [ ] {task} Step{after}\n  Write {task}.txt\n")
            free = free if kind in ("blocked", "shares") else task
        return "".join(lines)

    def __call__(self, request: Request) -> Reply:
        self._project.model.requests.clear()
        task = re.findall(r"Write (T\d+)\.txt", request.text)[-1]
        last = request.messages[-1]
        gate = self._gate
        is_new = task not in self.begun
        self.begun.add(task)
        self.requests += 1
        if is_new and len(self.begun) > self._horizon:
            gate.wait()
        failures = self._failures.get(task)
        if failures:
            self._happened["rate limit"] += len(failures) == 1
            return failures.pop(0)
        if "conflict with theirs" in last:
            self._happened["conflict"] += 1
        if f"wrote {task}." not in last:
            return shell(self._command(task))
        if task in self._blocked or task in self.hopeless:
            self._blocked.discard(task)
            self._happened["blocked"] += 1
            return Reply("I need a key.\n\n<promise>BLOCKED</promise>")
        return Reply(DONE)

    def _command(self, task: str) -> str:
        """It can be run again, as after a kill or a conflict, where it keeps both sides."""
        steps = [f"echo {task} > {task}.txt"]
        if self.tasks[task] == "shares":
            steps.append(f"lines=$(grep '^T' {SHARED} | grep -vx {task})")
            steps.append(f"printf '%s\\n' $lines {task} > {SHARED}")
        return "; ".join([*steps, f"printf 'wrote %s.' {task}"])
