"""A long loop in a session. Every turn must be accounted for, and every edit kept.

Only a turn that died with its host, or that a pause kept from being sent, may be missing.
"""

from __future__ import annotations

import random
import re
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import psutil

from autoloop.demo.model import CONTEXT_TOKENS, Request
from autoloop.demo.reply import Reply
from autoloop.loop.state.phases import Phase
from benchmarks.soak.chance import deal
from tests.hosts.hooks.world import HookProject, kill
from tests.hosts.world import Project, Session, shell
from tests.support import DONE, is_gone

# How often each happens, for each iteration. Turns with no tool call reach Claude Code's cap.
TURNS = {"compaction": 1 / 30, "provider error": 1 / 60, "new file": 1 / 6}
BLOWS = {
    "edit": 1 / 25,
    "stale edit": 1 / 80,
    "restore": 1 / 80,
    "undone restore": 1 / 160,
    "kill service": 1 / 50,
    "kill host": 1 / 250,
    "kill both": 1 / 500,
}
# The last iterations are left alone, so that the loop can't end under a blow.
_CALM = 30
_CONTINUATION = re.compile(r"\[autoloop\] Iteration (\d+)\. Go on")


class LoopSoak:
    kinds = (*TURNS, *BLOWS)

    def __init__(self, project: Project, iterations: int, seed: int) -> None:
        self.project = project
        self.iterations = iterations
        self.happened: Counter[str] = Counter()
        self.faults: list[str] = []
        # The iteration that the model is answering, and each that it has answered in full.
        self.current = 0
        self.answered = Counter[int]()
        self.notes: list[str] = []
        # Iterations whose turn may have died with the host or been kept from the model by a pause,
        # and those that a restore has taken back.
        self.cut_off: set[int] = set()
        self.taken_back: set[int] = set()
        # Those in which the agent has asked to write a file.
        self.wrote: set[int] = set()
        self.failed: set[int] = set()
        self._chance = random.Random(seed)
        self._turns = deal(self._chance, TURNS, range(5, iterations))
        self._blows = deal(self._chance, BLOWS, range(10, iterations - _CALM))
        self._failures: list[Reply] = []
        self._buffer = ""
        self._server = ExitStack()
        self._session: Session

    def answer(self, request: Request) -> Reply:
        self.project.model.requests.clear()
        number = self.current = self._iteration_of(request)
        kind = self._turns.pop(number, "")
        if kind == "provider error":
            status = random.Random(number).choice([429, 500, 529])
            self._failures = self.project.failing("Not now", status)
            self.failed.add(number)
            self.happened[kind] += 1
        if self._failures:
            return self._failures.pop(0)
        if kind in ("new file", "compaction"):  # Codex compacts only after a tool call
            self.wrote.add(number)
            self.happened["new file"] += 1
            full = 990_000 if self.project.host == "claude" else CONTEXT_TOKENS - 1000
            tokens = full if kind == "compaction" else 100
            return shell(f"echo work > turn-{number}", prompt_tokens=tokens)
        self.answered[number] += 1
        end = DONE if number >= self.iterations else f"## Next Steps\n- [ ] turn {number + 1}"
        return Reply(f"## Completed\n- [x] turn {number}\n\n{end}")

    def _summarize(self, _: Request) -> str:
        self.happened["compaction"] += 1
        return "## Objective\n- Carry on.\n"

    def _iteration_of(self, request: Request) -> int:
        seen = [
            (int(match[1]), "cut off by a failure" in message)
            for message in request.messages
            for match in _CONTINUATION.finditer(message)
        ]
        for (before, _), (number, is_retry) in pairwise(seen):
            if number <= before and not (number == before and is_retry):
                self.faults.append(f"continuation {number} came after {before}")
        # After a compaction the iteration is only in the recap.
        recalled = map(int, re.findall(r"\[autoloop\] Iteration (\d+) of a loop", request.text))
        return max([self.current, *recalled, *(number for number, _ in seen)])

    def run(self) -> None:
        project = self.project
        project.model.otherwise = self.answer
        project.model.summary = self._summarize
        with self._server:
            if not isinstance(project, HookProject):
                project.home.autoloop("install")
                self._server.enter_context(project.home.serving())
            self._session = project.session()
            self._session.start("--debounce 0 --max unlimited --stall off --backoff 1s Count")
            self._buffer = project.state().document.text
            for number in range(1, self.iterations + 1):
                project.until(partial(self._has_reached, number))
                if number % 100 == 0:
                    print(f"Iteration {number}", flush=True)
                blow = self._blows.get(number)
                if blow and self.current < self.iterations - 10:
                    time.sleep(self._chance.uniform(0, 0.2))  # to fall anywhere in a turn
                    self._strike(blow)
            project.until(lambda: project.state().ending.ended and not self._session.is_busy())

    def _has_reached(self, number: int) -> bool:
        return self.current >= number

    def _strike(self, blow: str) -> None:
        project = self.project
        if blow.endswith("edit"):
            self._edit(is_stale=blow == "stale edit")
        elif blow.endswith("restore"):
            self._restore(is_undone=blow == "undone restore")
        elif blow == "kill service":
            (service,) = project.until(project.children)
            service.kill()
            project.until(lambda: {*project.children()} - {service})
        else:
            self._kill_host(with_service=blow == "kill both")
        self.happened[blow] += 1

    def _edit(self, *, is_stale: bool) -> None:
        project = self.project
        self.notes.append(note := f"Note {len(self.notes)}.")
        text = self._buffer if is_stale else project.file.read_text()
        # The buffer that is kept for a later, stale save is another editor's.
        spare = project.file.with_suffix(".swap")
        spare.write_text(f"{text}\n{note}\n")
        spare.replace(project.file)
        project.until(lambda: note in project.state().loop.notes)
        self._buffer = project.state().document.text

    def _kill_host(self, *, with_service: bool) -> None:
        project = self.project
        if isinstance(project, HookProject):
            gone = project.sessions.pop()
        host = psutil.Process(project.state().owner.host.pid)
        victims = [host, *(project.until(project.children) if with_service else ())]
        kill(victims)
        project.until(lambda: all(map(is_gone, victims)))
        if with_service:  # nothing is left to notice, until the person looks
            project.autoloop("status")
        project.until(lambda: project.state().loop.reason == "host-restarted")
        self.cut_off.add(project.state().loop.iteration)
        self._failures = []
        if isinstance(project, HookProject):
            gone.kill()
            self._session = project.session(resume=self._session.id)
        else:
            self._server.close()
            self._server.enter_context(project.home.serving())
        self._session.start("resume")

    def _restore(self, *, is_undone: bool) -> None:
        project = self.project
        project.autoloop("pause")
        project.until(lambda: project.state().phase is Phase.STOPPED)
        last = project.state().loop.iteration
        # The pause came before the message was delivered, or before a failure was tried again.
        if self.current < last or (last in self.failed and not self.answered[last]):
            self.cut_off.add(last)
        gone = self.cut_off | self.taken_back
        target = self._chance.choice([n for n in range(last) if n not in gone][-8:])
        files = self._files()
        listed = self._listed()
        project.autoloop("restore", str(target))
        wanted = [n for n in files if n <= target], [n for n in listed if n <= target]
        found = (self._files(), self._listed())
        if found != wanted:
            self.faults.append(f"restore {target} at {last} left {found}, not {wanted}")
        if is_undone:
            project.autoloop("restore", "--undo")
            found = (self._files(), self._listed())
            if found != (files, listed):
                self.faults.append(f"undo at {last} left {found}, not {files, listed}")
        else:
            self.taken_back |= {*range(target + 1, last + 1)}
        project.autoloop("resume")

    def _files(self) -> list[int]:
        return sorted(int(path.name[5:]) for path in self.project.folder.glob("turn-*"))

    def _listed(self) -> list[int]:
        return [int(item[5:]) for item in self.project.state().loop.completed]

    def audit(self) -> None:
        state = self.project.state()
        faults = self.faults
        accounts = [account for _, account in self.project.database.decisions(state.id)]
        decided = Counter(one["iteration"] for one in accounts if one["rule"] != "retry")
        listed = Counter(self._listed())
        files = Counter(self._files())
        for number in range(self.iterations + 1):
            is_kept = number not in self.taken_back
            for what, found, wanted in (
                ("answered", self.answered, 1),
                ("decided", decided, 1),
                ("listed", listed, int(is_kept)),
                ("written", files, int(is_kept and number in self.wrote)),
            ):
                if found[number] != wanted and (found[number] or number not in self.cut_off):
                    faults.append(f"iteration {number} was {what} {found[number]} times")
        faults += [f"lost: {note}" for note in self.notes if note not in state.loop.notes]
        if (state.loop.reason, state.loop.iteration) != ("done", self.iterations):
            faults.append(f"it ended as {state.loop.reason} at {state.loop.iteration}")
