"""The morning report as markdown that can be pasted into a pull request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autoloop.core.text import counted, fenced
from autoloop.core.values import spell_seconds
from autoloop.report.mode import ModeReport
from autoloop.report.morning import Facts, wording
from autoloop.report.morning.escaping import Anonymous, MarkdownText, Room

# GitHub takes 65,536 characters, and the person may want to add some.
_MOST_BYTES = 60_000
# The first in which the report fits is used.
_ROOMS = (
    Room(iterations=40, bullets=25, in_line=5, characters=400),
    Room(iterations=20, bullets=12, in_line=3, characters=200),
    Room(iterations=6, bullets=4, in_line=1, characters=80),
)
# Of too many iterations, these are shown at the start, and the rest of the room goes to the last.
_FIRST_ITERATIONS = 3


def blocks(facts: Facts, mode: ModeReport, anonymous: Anonymous | None = None) -> list[str]:
    """Returns the report's paragraphs and lists. `anonymous` is for one that is passed on."""
    for room in _ROOMS:
        writer = _Writer(facts, mode, MarkdownText(room, anonymous))
        written = [block for block in writer.blocks() if block]
        if sum(len(block.encode()) + 2 for block in written) <= _MOST_BYTES:
            break
    return written


@dataclass(frozen=True)
class _Writer:
    facts: Facts
    mode: ModeReport
    write: MarkdownText

    def blocks(self) -> Iterator[str]:
        facts = self.facts
        yield f"# Loop {facts['id']}: {wording.headline(facts)}"
        yield f"**Task:** {self.write.text(facts['task'])}"
        yield from self._needs()
        yield from self._outcome()
        if facts["tasks"]:
            yield "## Tasks"
            yield self.write.bullets(
                facts["tasks"], self._task, most=2 * self.write.room.iterations
            )
        yield from self.mode.markdown_section(facts, self.write)
        yield from self._titled_list("## Fallbacks", facts["fallbacks"])
        yield from self._titled_list("## Assumptions", facts["assumptions"])
        yield from self._iterations()
        if facts["commands"]:
            yield "## Review or undo"
            yield self._commands(facts["commands"])

    def _titled_list(self, title: str, items: Sequence[str]) -> Iterator[str]:
        if items:
            yield title
            yield self.write.bullets(items, self.write.text)

    def _needs(self) -> Iterator[str]:
        write = self.write
        yield "## Needs you"
        if not self.facts["needs"]:
            yield wording.all_clear(self.facts)
        for need in self.facts["needs"]:
            detail = write.text(need["detail"] or "", limit=4 * write.room.characters)
            yield f"**{write.text(need['title'])}.** {detail}".strip()
            yield write.bullets(need["items"], write.path if need["itemsArePaths"] else write.text)
            if need["commands"]:
                yield self._commands(need["commands"])

    def _outcome(self) -> Iterator[str]:
        write = self.write
        outcome = self.facts["outcome"]
        proof = self.facts["proof"]
        figures = (
            counted(outcome["iterations"], "iteration"),
            spell_seconds(outcome["seconds"]),
            f"{wording.tokens(outcome)} tokens" if outcome["tokens"] else "tokens unknown",
            wording.cost(outcome) if outcome["cost"] else "cost unknown",
        )
        yield "## Outcome"
        rests_on = write.text(wording.rests_on(self.facts, self.mode), 2 * write.room.characters)
        yield f"**{wording.headline(self.facts)}.** {rests_on}"
        yield from self._about_work(proof)
        yield " · ".join(figures)
        if proof["checks"]:
            yield wording.checks_ran(self.facts)
            yield write.bullets(proof["checks"], self._check)
        judge = proof["judge"]
        if judge:
            yield f"**The judge ({judge['verdict'] or 'failed'}):** {write.text(judge['reason'])}"
        yield from self._titled_list("**Completed, by its own list:**", outcome["completed"])
        yield from self._titled_list("**Next:**", outcome["nextSteps"])
        changes = outcome["changes"]
        if changes:
            yield f"**Files:** {wording.changed(changes)}"
            yield write.bullets(changes["files"], self._file_with_size, total=changes["count"])
        else:
            yield f"**Files:** not known. {write.text(outcome['whyNoChanges'])}"

    def _about_work(self, done: Facts) -> Iterator[str]:
        """Yields the tests that show a loop or a task, and what the agent said of it."""
        write = self.write
        shown_by = wording.more_shown_by(done)
        if shown_by:
            yield f"Shown by: {write.in_line(shown_by, write.shell_line)}"
        if done["summary"]:
            limit = 3 * write.room.characters
            yield f"The agent's summary: {write.text(done['summary'], limit=limit)}"

    def _check(self, check: Facts) -> str:
        line = f"{wording.check_result(check)}: {self.write.shell_line(check['check'])}"
        if check["failure"]:
            line += f" ({self.write.text(check['failure'])})"
        return line

    def _file(self, file: Facts) -> str:
        remark = "" if file["status"] == "changed" else f" ({file['status']})"
        return f"{self.write.path(file['path'])}{remark}"

    def _file_with_size(self, file: Facts) -> str:
        size = "" if file["added"] is None else f" +{file['added']} -{file['removed']}"
        return f"{self._file(file)}{size}"

    def _task(self, task: Facts) -> str:
        figures = [wording.task_result(task)]
        if task["commit"]:
            figures.append(f"commit `{task['commit'][:7]}`")
        cost = wording.task_cost(task)
        if cost:
            figures.append(cost)
        name = self.write.text(f"{task['id']} {task['title']}".strip())
        lines = [f"**{name}:** {' · '.join(figures)}"]
        if task["detail"]:
            lines.append(self.write.text(task["detail"], limit=2 * self.write.room.characters))
        lines += self._about_work(task)
        action = task["command"]
        if action:
            lines.append(f"{action['label']}: `{action['command']}`")
        return "\n  - ".join(lines)

    def _iterations(self) -> Iterator[str]:
        iterations = self.facts["iterations"]
        if not iterations:
            return
        yield "## Iterations"
        too_many = len(iterations) - self.write.room.iterations
        if too_many <= 0:
            yield self._iteration_list(iterations)
            return
        shown_again = _FIRST_ITERATIONS + too_many
        hidden = iterations[_FIRST_ITERATIONS:shown_again]
        yield self._iteration_list(iterations[:_FIRST_ITERATIONS])
        yield (
            f"Iterations {hidden[0]['iteration']} to {hidden[-1]['iteration']} are left out "
            f"here. `autoloop report {self.facts['id']} --json` has them all."
        )
        yield self._iteration_list(iterations[shown_again:])

    def _iteration_list(self, iterations: Sequence[Facts]) -> str:
        return "\n".join(line for iteration in iterations for line in self._iteration(iteration))

    def _iteration(self, iteration: Facts) -> Iterator[str]:
        write = self.write
        figures = " · ".join([wording.result(iteration), *wording.figures(iteration)])
        yield f"- **{wording.iteration_title(iteration['iteration'])}:** {figures}"
        completed = write.in_line(iteration["completed"], write.text)
        if completed:
            yield f"  - Completed: {completed}"
        changes = iteration["changes"]
        if changes and changes["count"]:
            names = write.in_line(changes["files"], self._file, total=changes["count"])
            yield f"  - Files: {names}"
        failed = [check["check"] for check in iteration["checks"] if not check["passed"]]
        if failed:
            yield f"  - Failed: {write.in_line(failed, write.shell_line)}"

    def _commands(self, actions: Sequence[Facts]) -> str:
        """Puts each label above its command, since not every shell takes a comment after one."""
        lines = []
        for action in actions:
            label = action["label"]
            command = action["command"]
            if self.write.anonymous and _names_a_session(command):
                label += ": there are several loops here, so see this one's report on a terminal"
                command = f"autoloop report {self.facts['id']}"
            lines += [f"# {label}", command]
        return fenced("\n".join(lines))


def _names_a_session(command: str) -> bool:
    words = command.split()
    options = words[: words.index("--")] if "--" in words else words
    return "--session" in options
