"""The report as markdown that can be pasted into a pull request."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autoloop.core.text import counted, fenced
from autoloop.core.values import spell_seconds
from autoloop.modes.score import numbers
from autoloop.report.morning import escaping, wording
from autoloop.report.morning.facts import Facts

# GitHub takes 65,536 characters, and the person may want to add some.
_MOST_BYTES = 60_000
_FIRST_ITERATIONS = 3


@dataclass(frozen=True)
class _Room:
    iterations: int
    items: int
    items_of_iteration: int
    characters: int


# The first in which the report fits is used.
_ROOMS = (_Room(40, 25, 5, 400), _Room(20, 12, 3, 200), _Room(6, 4, 1, 80))


def blocks(facts: Facts, anonymous: Callable[[str], str] | None = None) -> list[str]:
    """Blank lines go between them. `anonymous` is for a report that may leave this machine."""
    for room in _ROOMS:
        written = [block for block in _Writer(facts, room, anonymous).blocks() if block]
        if sum(len(block.encode()) + 2 for block in written) <= _MOST_BYTES:
            break
    return written


@dataclass(frozen=True)
class _Writer:
    facts: Facts
    room: _Room
    anonymous: Callable[[str], str] | None

    def blocks(self) -> Iterator[str]:
        yield f"# Loop {self.facts['id']}: {wording.headline(self.facts)}"
        yield f"**Task:** {self._text(self.facts['task'])}"
        yield from self._needs()
        yield from self._outcome()
        yield from self._tasks()
        yield from self._score()
        fallbacks = self.facts["fallbacks"]
        if fallbacks:
            yield from ("## Fallbacks", self._list(fallbacks, self._text))
        assumptions = self.facts["assumptions"]
        if assumptions:
            yield from ("## Assumptions", self._list(assumptions, self._text))
        yield from self._iterations()
        commands = self.facts["commands"]
        if commands:
            yield "## Review or undo"
            yield from self._commands(commands)

    def _needs(self) -> Iterator[str]:
        yield "## Needs you"
        if not self.facts["needs"]:
            yield wording.all_clear(self.facts)
        for need in self.facts["needs"]:
            yield f"**{self._text(need['title'])}.** {self._text(need['detail'] or '', 4)}".strip()
            yield self._list(need["items"], self._path if need["itemsArePaths"] else self._text)
            yield from self._commands(need["commands"])

    def _outcome(self) -> Iterator[str]:
        outcome = self.facts["outcome"]
        proof = self.facts["proof"]
        figures = (
            counted(outcome["iterations"], "iteration"),
            spell_seconds(outcome["seconds"]),
            f"{wording.tokens(outcome)} tokens" if outcome["tokens"] else "tokens unknown",
            wording.cost(outcome) if outcome["cost"] else "cost unknown",
        )
        yield "## Outcome"
        yield f"**{wording.headline(self.facts)}.** {wording.rests_on(self.facts)}"
        yield " · ".join(figures)
        if proof["checks"]:
            yield wording.checks_ran(self.facts)
            yield self._list(proof["checks"], self._check)
        judge = proof["judge"]
        if judge:
            yield f"**The judge ({judge['verdict'] or 'failed'}):** {self._text(judge['reason'])}"
        for title, key in (("Completed, by its own list", "completed"), ("Next", "nextSteps")):
            if outcome[key]:
                yield from (f"**{title}:**", self._list(outcome[key], self._text))
        changes = outcome["changes"]
        if changes:
            yield f"**Files:** {wording.changed(changes)}"
            yield self._list(changes["files"], self._file, changes["count"])
        else:
            yield f"**Files:** not known. {self._text(outcome['whyNoChanges'])}"

    def _tasks(self) -> Iterator[str]:
        tasks = self.facts["tasks"]
        if tasks:
            most = 2 * self.room.iterations
            yield "## Tasks"
            yield "\n".join(f"- {line}" for line in _first(tasks, self._task, most, 0))

    def _score(self) -> Iterator[str]:
        score = self.facts["score"]
        if not score:
            return
        line = numbers.sparkline([score["first"], *(one["score"] for one in score["tries"])][-60:])
        yield from ("## Score", f"{score['summary']} `{line}`")
        yield self._list(score["tries"], self._try)

    def _try(self, tried: Facts) -> str:
        line = self._text(wording.one_try(tried))
        offer = tried["command"]
        return f"{line}. {offer['label']}: {self._shell_line(offer['command'])}" if offer else line

    def _task(self, task: Facts) -> str:
        commit = task["commit"] and f"commit `{task['commit'][:7]}`"
        figures = filter(None, (wording.task_result(task), commit, wording.task_cost(task)))
        name = self._text(f"{task['id']} {task['title']}".strip())
        lines = [f"**{name}:** {' · '.join(figures)}"]
        lines += [self._text(task["detail"])] if task["detail"] else []
        offer = task["command"]
        if offer:
            lines.append(f"{offer['label']}: `{offer['command']}`")
        return "\n  - ".join(lines)

    def _iterations(self) -> Iterator[str]:
        iterations = self.facts["iterations"]
        if not iterations:
            return
        yield "## Iterations"
        if len(iterations) > self.room.iterations:
            rest = _FIRST_ITERATIONS - self.room.iterations
            yield "\n".join(map(self._iteration, iterations[:_FIRST_ITERATIONS]))
            hidden = iterations[_FIRST_ITERATIONS:rest]
            iterations = iterations[rest:]
            yield (
                f"Iterations {hidden[0]['iteration']} to {hidden[-1]['iteration']} are left out "
                f"here. `autoloop report {self.facts['id']} --json` has them all."
            )
        yield "\n".join(map(self._iteration, iterations))

    def _iteration(self, iteration: Facts) -> str:
        figures = " · ".join([wording.result(iteration), *wording.figures(iteration)])
        changes = iteration["changes"] or {"files": [], "count": 0}
        failed = [check["check"] for check in iteration["checks"] if not check["passed"]]
        parts = {
            "Completed": self._inline(iteration["completed"], self._text),
            "Files": self._inline(changes["files"], self._name, changes["count"]),
            "Failed": self._inline(failed, self._shell_line),
        }
        lines = [f"  - {title}: {said}" for title, said in parts.items() if said]
        return "\n".join(
            [f"- **{wording.iteration_title(iteration['iteration'])}:** {figures}", *lines]
        )

    def _commands(self, commands: Sequence[Facts]) -> Iterator[str]:
        """Each is alone on its line, since not every shell takes a comment after it."""
        lines = []
        for one in commands:
            label = one["label"]
            line = one["command"]
            if self.anonymous and " --session " in line.partition(" -- ")[0]:
                label += ": there are several loops here, so see this one's report on a terminal"
                line = f"autoloop report {self.facts['id']}"
            lines += [f"# {label}", line]
        if lines:
            yield fenced("\n".join(lines))

    def _list(self, items: Sequence[Any], spell: Callable[[Any], str], total: int = 0) -> str:
        return "\n".join(f"- {line}" for line in _first(items, spell, self.room.items, total))

    def _inline(self, items: Sequence[Any], spell: Callable[[Any], str], total: int = 0) -> str:
        return "; ".join(_first(items, spell, self.room.items_of_iteration, total))

    def _text(self, words: str, times: int = 1) -> str:
        return escaping.text(self._public(words), times * self.room.characters)

    def _shell_line(self, line: str) -> str:
        return self._path(self._public(line))

    def _public(self, words: str) -> str:
        return self.anonymous(words) if self.anonymous else words

    def _path(self, path: str) -> str:
        return escaping.code(path, self.room.characters)

    def _name(self, file: Facts) -> str:
        remark = "" if file["status"] == "changed" else f" ({file['status']})"
        return f"{self._path(file['path'])}{remark}"

    def _file(self, file: Facts) -> str:
        size = "" if file["added"] is None else f" +{file['added']} -{file['removed']}"
        return f"{self._name(file)}{size}"

    def _check(self, check: Facts) -> str:
        failure = f" ({self._text(check['failure'])})" if check["failure"] else ""
        return f"{wording.check_result(check)}: {self._shell_line(check['check'])}{failure}"


def _first(items: Sequence[Any], spell: Callable[[Any], str], most: int, total: int) -> list[str]:
    lines = [spell(item) for item in items[:most]]
    more = (total or len(items)) - len(lines)
    return [*lines, f"and {more:,} more"] if more else lines
