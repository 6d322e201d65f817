"""A long loop on a real OpenCode, with trouble mixed in by seed. Every turn must be accounted for.

The trouble is compactions, hand edits, provider errors, and kills of autoloop and of the host.
"""

from __future__ import annotations

import argparse
import random
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

from autoloop.demo.model import CONTEXT_TOKENS, Request
from autoloop.demo.reply import Reply
from benchmarks.common import opencode
from tests.hosts.world import Project, Session
from tests.support import DONE

# How often each happens, for each iteration.
COMPACTION, ERROR = 1 / 30, 1 / 60
BLOWS = {"edit": 1 / 25, "stale edit": 1 / 80, "kill child": 1 / 50, "kill host": 1 / 250}
_CONTINUATION = re.compile(r"\[autoloop\] Iteration (\d+)\. Go on")


class Soak:
    def __init__(self, project: Project, iterations: int, seed: int) -> None:
        self.project, self.iterations, self.seed = project, iterations, seed
        self.happened: Counter[str] = Counter()
        self.faults: list[str] = []
        # The iteration that the model is answering, and each that it has answered in full.
        self.current, self.answered = 0, Counter[int]()
        self.notes: list[str] = []
        # Iterations whose turn may have died with the host.
        self.cut_off: set[int] = set()
        self._failed: set[int] = set()
        self._failures: list[Reply] = []
        self._buffer = ""
        self._server = ExitStack()

    def answer(self, request: Request) -> Reply:
        self.project.model.requests.clear()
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
        number = self.current = max([self.current, *recalled, *(number for number, _ in seen)])
        chance = random.Random(f"{self.seed} {number}")
        if chance.random() < ERROR and number not in self._failed:
            self._failed.add(number)
            self._failures = self.project.failing("Not now", chance.choice([429, 500, 529]))
            self.happened["provider error"] += 1
        if self._failures:
            return self._failures.pop(0)
        self.answered[number] += 1
        is_full = chance.random() < COMPACTION and self.answered[number] == 1
        self.happened["compaction"] += is_full
        end = DONE if number >= self.iterations else f"## Next Steps\n- [ ] turn {number + 1}"
        tokens = CONTEXT_TOKENS - 1000 if is_full else 100
        return Reply(f"## Completed\n- [x] turn {number}\n\n{end}", prompt_tokens=tokens)

    def run(self) -> None:
        project, chance = self.project, random.Random(self.seed)
        project.model.otherwise = self.answer
        with self._server:
            self._server.enter_context(project.home.serving())
            session = project.session()
            session.start("--debounce 0 --max unlimited --stall off --backoff 1s Count")
            # The last ones are left alone, so that the loop can't end under a blow.
            for number in range(1, self.iterations - 50):
                project.until(lambda n=number: self.current >= n)
                if number % 100 == 0:
                    print(f"Iteration {number}", flush=True)
                for blow in (blow for blow, often in BLOWS.items() if chance.random() < often):
                    time.sleep(chance.uniform(0, 0.2))
                    if self.current < self.iterations - 40:
                        self.strike(blow, session)
            while not project.state().ending.ended:
                before = self.current
                project.until(lambda n=before: self.current > n or project.state().ending.ended)
            session.project.until(lambda: not session.is_busy())

    def strike(self, blow: str, session: Session) -> None:
        project = self.project
        self.happened[blow] += 1
        if blow.endswith("edit"):
            self.notes.append(note := f"Note {len(self.notes)}.")
            text = (
                self._buffer if blow == "stale edit" and self._buffer else project.file.read_text()
            )
            # The buffer that is kept for a later, stale save is another editor's.
            (spare := project.file.with_suffix(".swap")).write_text(f"{text}\n{note}\n")
            spare.replace(project.file)
            project.until(lambda: note in project.state().loop.notes)
            self._buffer = project.state().document.text
        elif blow == "kill child":
            (child,) = project.until(project.children)
            child.kill()
            project.until(lambda: child not in project.children())
        else:
            project.home.server.process.kill()
            project.until(lambda: project.state().loop.reason == "host-restarted")
            self.cut_off.add(project.state().loop.iteration)
            self._failures = []
            self._server.close()
            self._server.enter_context(project.home.serving())
            session.start("resume")

    def audit(self) -> list[str]:
        state, faults = self.project.state(), list(dict.fromkeys(self.faults))
        accounts = [account for _, account in self.project.database.decisions(state.id)]
        decided = Counter(one["iteration"] for one in accounts if one["rule"] != "retry")
        listed = Counter(state.loop.completed)
        for number in range(self.iterations + 1):
            counts = (self.answered[number], decided[number], listed[f"turn {number}"])
            if max(counts) > 1 or (min(counts) < 1 and number not in self.cut_off):
                faults.append(f"iteration {number}: answered, decided, listed {counts} times")
        faults += [f"lost: {note}" for note in self.notes if note not in state.loop.notes]
        if (state.loop.reason, state.loop.iteration) != ("done", self.iterations):
            faults.append(f"it ended as {state.loop.reason} at {state.loop.iteration}")
        return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opencode", type=int, choices=(1, 2), default=2)
    parser.add_argument("--iterations", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with opencode(given.opencode) as home, Project(home, home.folder / "soak") as project:
        (soak := Soak(project, given.iterations, given.seed)).run()
        faults = soak.audit()
    print(", ".join(f"{name}: {count}" for name, count in sorted(soak.happened.items())))
    print("\n".join(faults) or "Every turn is accounted for once, or was cut off with its host.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
