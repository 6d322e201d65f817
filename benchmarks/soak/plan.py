"""A plan under `autoloop run`, in the checkout or with jobs, and a person who interferes."""

from __future__ import annotations

import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from autoloop.loop.state import LoopState
from autoloop.modes.plan.wording import IN_A_ROW
from autoloop.system.process import having, is_alive, stop_all
from benchmarks.soak import plan_audit
from benchmarks.soak.chance import deal
from benchmarks.soak.plan_agent import SHARED, PlanAgent
from tests.hosts.world import Project
from tests.support import git, until

_STOPS = ("pause", "ctrl-c", "restore", "commit")
# How often each happens, for each task.
BLOWS = dict.fromkeys(_STOPS, 0.08) | dict.fromkeys(("kill run", "kill service", "kill host"), 0.14)
# The last tasks are left alone, so that the plan can't end under a blow.
_CALM = 4
_SERVICES = {"autoloop.hosts.hooks", "autoloop.hosts.opencode.child"}


class PlanSoak:
    def __init__(self, project: Project, tasks: int, jobs: int, seed: int) -> None:
        self.project = project
        self.jobs = jobs
        self.kinds = (*BLOWS, "blocked", "rate limit", *(["conflict"] if jobs > 1 else []))
        self.happened: Counter[str] = Counter()
        self.faults: list[str] = []
        self._chance = random.Random(seed)
        self._agent = PlanAgent(project, tasks, self._chance, self.happened)
        self._blows = deal(self._chance, BLOWS, range(2, tasks - _CALM))
        self._log = project.home.folder / "run.log"
        self._run: subprocess.Popen[bytes]
        # The person's uncommitted work, and the files that they have committed since.
        self._mine = ""
        self._committed: list[str] = []

    def run(self) -> None:
        self._set_up()
        flags = ["--plan=PLAN.md", f"--check=test -f {SHARED}", "--debounce=0", "--backoff=1s"]
        try:
            self._start(*flags, *([f"--jobs={self.jobs}"] if self.jobs else []))
            for number, blow in self._blows.items():
                self._agent.hold_after(number + 1)
                self._follow(partial(self._has_begun, number))
                time.sleep(self._chance.uniform(0, 0.6))  # to fall anywhere in a task
                if self._run.poll() is None:
                    print(f"Task {len(self._agent.begun)}: {blow}", flush=True)
                    self._strike(blow)
            self._agent.release()
            self._follow(lambda: False)
            self._ended("the end", 4)
            assert self._has_begun(len(self._agent.tasks)), "the plan stopped short"
        except AssertionError:
            print(self._log.read_text()[-5000:])
            raise
        finally:
            self._agent.release()
            stop_all(self._processes())

    def _set_up(self) -> None:
        folder = self.project.folder
        self.project.model.otherwise = self._agent
        git(folder, "config", "user.name", "test")
        git(folder, "config", "user.email", "test@example.invalid")
        files = {"PLAN.md": self._agent.plan(), SHARED: "", "my-edit": "1\n", "my-staged": "1\n"}
        for name, text in files.items():
            (folder / name).write_text(text)
        git(folder, "add", *files)
        git(folder, "commit", "-qm", "Begin")
        (folder / "my-staged").write_text("2\n")
        git(folder, "add", "my-staged")
        for name in ("my-edit", "my-staged", "my-untracked"):
            (folder / name).write_text("3\n")
        self._mine = self._uncommitted()

    def _uncommitted(self) -> str:
        folder = self.project.folder
        status = git(folder, "--no-optional-locks", "status", "--porcelain=2", "my-*")
        return status + "".join(path.read_text() for path in sorted(folder.glob("my-*")))

    def _start(self, *flags: str) -> None:
        """Returns once an agent is at work."""
        project = self.project
        before = self._agent.requests
        with self._log.open("a") as log:
            self._run = subprocess.Popen(
                [project.home.command, "run", *flags],
                cwd=project.folder,
                env=project.home.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self._await_request(before)

    def _await_request(self, before: int) -> None:
        self.project.until(lambda: self._agent.requests > before or self._run.poll() is not None)

    def _has_begun(self, tasks: int) -> bool:
        return len(self._agent.begun) >= tasks

    def _follow(self, is_far_enough: Callable[[], bool]) -> None:
        """Until then, or until the plan has stopped for good."""
        while not is_far_enough():
            self._await_request(self._agent.requests)
            if self._run.poll() is not None:
                if IN_A_ROW not in self._plan().ending.detail:
                    return
                self._start("--resume")

    def _plan(self) -> LoopState:
        return next(x for x in self.project.database.history(self.project.folder) if not x.parent)

    def _strike(self, blow: str) -> None:
        if blow in ("kill service", "kill host"):
            self._kill(blow)
        elif blow == "commit" and self.jobs:  # the checkout is the person's all the time
            self._commit()
        else:
            if blow in ("kill run", "ctrl-c"):
                self._run.send_signal(signal.SIGKILL if blow == "kill run" else signal.SIGINT)
            else:
                self.project.autoloop("pause", "--session", self._plan().loop.session)
            self._agent.release()
            self._ended(blow, -signal.SIGKILL if blow == "kill run" else 130)
            if blow == "commit":
                self._commit()
            elif blow == "restore":
                self._restore()
            self._start("--resume")
        self.happened[blow] += 1

    def _kill(self, blow: str) -> None:
        def victims() -> list[int]:
            if blow == "kill service":
                return [one.pid for one in self._processes() if _is_service(one)]
            hosts = (x.owner.host for x in self.project.database.all_live() if x.loop.active)
            return [host.pid for host in hosts if is_alive(host) and host.pid != self._run.pid]

        while True:
            with suppress(psutil.NoSuchProcess):  # its job has just ended
                psutil.Process(self._chance.choice(self.project.until(victims))).kill()
                break
        self._agent.release()
        # Only a job's host is started again by the run itself.
        if blow == "kill host" and not self.jobs:
            self._ended(blow, 1)
            self._start("--resume")

    def _ended(self, cause: str, code: int) -> None:
        """Waits for the run to exit, and for all that it started to go."""
        self.project.until(lambda: self._run.poll() is not None)
        if self._run.returncode != code:
            said = self._log.read_text()[-1500:]
            self.faults.append(f"at {cause} the run exited {self._run.returncode}:\n{said}")
        try:
            until(lambda: not self._processes(), seconds=20)
        except AssertionError:
            left = self._processes()
            self.faults.append(f"left after {cause}: {[one.cmdline() for one in left]}")
            stop_all(left)
        found = self._uncommitted()
        if found != self._mine:
            self.faults.append(f"after {cause} the person's work is:\n{found}")

    def _processes(self) -> list[psutil.Process]:
        """Only what this soak has started has its home folder."""
        return list(having("HOME", lambda home: home == str(self.project.home.folder)))

    def _commit(self) -> None:
        self._committed.append(name := f"note-{len(self._committed)}")
        (self.project.folder / name).write_text("mine\n")
        git(self.project.folder, "add", name)
        git(self.project.folder, "commit", "-qm", name, name)

    def _restore(self) -> None:
        plan = self._plan()

        def files() -> dict[str, bytes]:
            return {x.name: x.read_bytes() for x in Path(plan.root).iterdir() if x.is_file()}

        before = files()
        self.project.autoloop("restore", "start", "--loop", str(plan.id))
        found = files()
        if found["PLAN.md"].decode() != self._agent.plan() or any(x[0] == "T" for x in found):
            self.faults.append(f"a restore of the start left {sorted(found)}")
        if found != before:
            self.project.autoloop("restore", "--undo", "--loop", str(plan.id))
        if files() != before:
            self.faults.append(f"an undo left {files()}, not {before}")

    def audit(self) -> None:
        folder = self.project.folder
        subjects = git(folder, "log", "--format=%s").splitlines()
        others = [one for one in subjects if self.jobs or not one.startswith("T")]
        if others != [*reversed(self._committed), "Begin"]:
            self.faults.append(f"the person's branch has {others}")
        self.faults += [f"lost: {x}" for x in self._committed if not (folder / x).exists()]
        self.faults += plan_audit.faults_of(self.project, self._agent, self._plan().id)


def _is_service(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(_SERVICES.intersection(process.cmdline()))
    return False
