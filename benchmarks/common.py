"""What the benchmarks share: a sealed host, an agent that works on, and a way to report."""

from __future__ import annotations

import json
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from autoloop.demo import sandbox
from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from tests.hosts.hooks.world import HookHome, HookProject
from tests.hosts.world import Home, Project
from tests.support import REPOSITORY

Times = Mapping[str, list[float]]
ENDLESS = "--debounce 0 --max unlimited --stall off --poll off"
_GOAL_JUDGE = "You are now the reviewer for the session's goal"


@contextmanager
def scratch() -> Iterator[tuple[Path, str]]:
    """A folder, and a proxy that refuses all outside traffic."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Path(folder).resolve(), f"http://127.0.0.1:{closed.getsockname()[1]}"


@contextmanager
def opencode(major: int, *, installed: bool = True) -> Iterator[Home]:
    with scratch() as (folder, proxy):
        home = Home(folder / "home", major, sandbox.fetch(major, REPOSITORY / ".cache"), proxy)
        if installed:
            home.autoloop("install")
        yield home


@contextmanager
def project_on(host: int | str, root: Path | None = None) -> Iterator[Project]:
    """For `autoloop run`."""
    with scratch() as (folder, proxy):
        program = sandbox.fetch(host, REPOSITORY / ".cache")
        root = root or folder / "project"
        if isinstance(host, int):
            project = Project(Home(folder / "home", host, program, proxy), root)
        else:
            home = HookHome(folder / "home", host, program, proxy).installed()
            project = HookProject(home, root)
        with project:
            yield project


class Agent:
    """Each turn `reads` a file and then reports. It holds back its answer in turn `last`."""

    def __init__(
        self, project: Project, last: int, *, new_items: bool = True, reads: bool = True
    ) -> None:
        self._reads = reads
        self.turns = 0
        self.other_calls = 0
        # From the end of each turn to the first request of the next.
        self.gaps: list[float] = []
        self.gate = project.gate()
        self._project = project
        self._last = last
        self._new_items = new_items
        self._replied_at = 0.0
        (project.folder / "notes.txt").write_text("Notes.\n")
        project.model.otherwise = self

    def __call__(self, request: Request) -> Reply:
        now = time.perf_counter()
        if _GOAL_JUDGE in request.messages[-1]:
            self.other_calls += 1
            verdict = {"verdict": "continue", "reason": f"{self.turns}", "next_step": "Go on."}
            return Reply(json.dumps(verdict))
        if request.body["messages"][-1]["role"] != "tool":
            if self.turns:
                self.gaps.append(now - self._replied_at)
            gate = self.gate if self.turns == self._last else None
            path = str(self._project.folder / "notes.txt")
            if self._reads or gate:
                return Reply(tool="read", arguments={"path": path}, gate=gate)
        self.turns += 1
        item = self.turns if self._new_items else self.turns % 10
        self._replied_at = time.perf_counter()
        return self.report(
            f"That was turn {self.turns}.\n\n## Completed\n- [x] Ported module {item} and its tests"
            f"\n\n## Next Steps\n- [ ] Port module {self.turns + 1}"
        )

    def report(self, text: str) -> Reply:
        return Reply(text)

    def wait(self, gaps: int) -> None:
        """Waits for one gap after another, so that each has the whole time-out."""
        for wanted in range(len(self.gaps) + 1, gaps + 1):
            self._project.until(lambda wanted=wanted: len(self.gaps) >= wanted)


def show(title: str, times: Times, baseline: str, target: float, *judged: str) -> bool:
    """True if the target is met by those that are `judged`, or else by all."""
    print(f"\n{title}")
    misses = 0
    for name, values in times.items():
        ratio = median(values) / median(times[baseline])
        verdict = ""
        if ratio > target and name in (judged or times):
            misses += 1
            verdict = f"  missed: the target is {target}"
        print(f"  {name:34}{median(values) * 1000:8.1f} ms{ratio:7.2f}x{verdict}", flush=True)
    return not misses


def figure(name: str, value: float, most: float, unit: str = "") -> bool:
    verdict = f"  missed: the target is {most}" if value > most else ""
    print(f"  {name:58}{value:8.4g} {unit}{verdict}", flush=True)
    return value <= most
