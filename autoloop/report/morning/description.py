"""The morning report as a pull request's description, for a reader who has only the branch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import names, sentences_of
from autoloop.report.morning import Facts, wording
from autoloop.report.morning.escaping import Anonymous, MarkdownText, Room
from autoloop.report.morning.facts import MorningReport
from autoloop.report.morning.wording import Block

# GitHub takes 65,536 characters, and the person may want to add some.
_MOST_BYTES = 60_000
# The first in which the description fits is used.
_ROOMS = (
    Room(tasks=80, bullets=12, in_line=6, characters=400),
    Room(tasks=60, bullets=6, in_line=3, characters=120),
    Room(tasks=10, bullets=3, in_line=1, characters=60),
)
# The kinds of need that are about the work, and not about the person's machine.
_FOR_REVIEWER = {
    "accept": "Not accepted yet",
    "refused": "Refused, and perhaps not put right",
    "checks": "Fails",
    "not-verified": "Not verified, so read it first",
    "unproved": "Ticked by hand, and not proved",
    "review": "Changed test",
    "flaky": "Flaky check",
    "left-out": "Left out",
    "additions": "The agent added to the plan",
}
_DONE = ("done", "committed")
_LIST_MARK = lazy_regex(r"^\s*(?:[-*+•]|#+) +(?:\[[ xX]\] +)?|^\s*(?=\d+[.)] )")


def text(report: MorningReport, anonymous: Anonymous) -> str:
    for room in _ROOMS:
        writer = _Writer(report, MarkdownText(room, anonymous))
        written = "\n\n".join(filter(None, writer.paragraphs()))
        if len(written.encode()) <= _MOST_BYTES:
            break
    return written


@dataclass(frozen=True)
class _Writer:
    report: MorningReport
    write: MarkdownText

    @property
    def facts(self) -> Facts:
        return self.report.facts

    def paragraphs(self) -> Iterator[str]:
        facts = self.facts
        yield self._long(_as_prose(facts["purpose"]))
        has_result = facts["outcome"]["reason"] == "done" or self.report.mode.has_kept_work()
        if not (has_result or wording.has_tasks(facts)):
            yield "**This work is not finished.**"
        yield from _section("What changed", self._changes())
        yield from _section("What to look at", self._to_look_at())
        yield from _section("Not done", self._not_done())
        yield self._checks()

    def _changes(self) -> str:
        facts = self.facts
        if not wording.has_tasks(facts):
            (block,) = wording.blocks(facts, self.report.mode)
            return "\n".join(self._about(block))
        done = [task for task in facts["tasks"] if task["outcome"] in _DONE]
        return self.write.bullets(done, self._task, most=self.write.room.tasks)

    def _task(self, task: Facts) -> str:
        block = wording.task_block(task, self.facts)
        line = f"**{self.write.text(block.name)}**"
        if block.commits:
            line += self._cited(block.commits)
        elif any(other["commits"] for other in self.facts["tasks"]):
            line += " (not committed)"
        if task["asked"]:
            line += f": {self.write.text(_as_prose(task['asked']))}"
        return "\n  ".join([line, *self._about(block)])

    def _cited(self, commits: Sequence[str]) -> str:
        """Names the commits that the reader has, which GitHub links."""
        ids = [commit[:7] for commit in commits if commit in self.report.commits_on_branch]
        return f" ({', '.join(ids)})" if ids else ""

    def _about(self, block: Block) -> Iterator[str]:
        """Yields the lines of a list about a task or a loop."""
        write = self.write
        if block.summary:
            yield f"- {self._long(_as_prose(block.summary))}"
        if block.ending:
            yield f"- {self._long(block.ending)}"
        for listing in block.listings:
            if listing.is_for_reviewer and len(listing.items) == 1:
                yield f"- {listing.title}: {write.text(listing.items[0])}"
            elif listing.is_for_reviewer:
                yield f"- {listing.title}:"
                yield from (f"  {line}" for line in write.bullets(listing.items).splitlines())
        changes = block.changes or {"files": [], "count": 0}
        byproducts = self.report.mode.state.saving.byproducts
        files = [file for file in changes["files"] if file["path"] not in byproducts]
        if files:
            total = changes["count"] - len(changes["files"]) + len(files)
            yield f"- Files: {write.in_line(files, self._file, total=total)}"

    def _file(self, file: Facts) -> str:
        remark = " (deleted)" if file["status"] == "deleted" else ""
        return self.write.path(file["path"]) + remark

    def _to_look_at(self) -> str:
        lists = [self.write.bullets(_overruled(self.facts))]
        lists += [
            self._findings(need) for need in self.facts["needs"] if need["kind"] in _FOR_REVIEWER
        ]
        for listing in wording.listings_of_loop(self.facts):
            if listing.is_for_reviewer:
                lists.append(self.write.bullets([f"{listing.title}: {i}" for i in listing.items]))
        return "\n".join(filter(None, lists))

    def _findings(self, need: Facts) -> str:
        label = _FOR_REVIEWER[need["kind"]]
        commits = {task["key"]: task["commits"] for task in self.facts["tasks"]}

        def finding(place: int) -> str:
            line = f"{label}: {self.write.text(wording.without_edit_ids(need['items'][place]))}"
            link = need["links"][place] if need["links"] else None
            if link and link["path"]:
                line += self._cited(commits.get(link["task"], ()))
            return line

        return self.write.bullets(range(len(need["items"])), finding)

    def _not_done(self) -> str:
        facts = self.facts
        if not wording.has_tasks(facts):
            questions = [need["question"] for need in facts["needs"] if need["question"]]
            return self.write.bullets([f"The agent asks: {_as_prose(one)}" for one in questions])
        lines = []
        not_begun = []
        for task in facts["tasks"]:
            if task["outcome"] == "open" and not task["waitsFor"]:
                not_begun.append(task["id"])
            elif task["outcome"] not in (*_DONE, "by-hand"):
                lines.append(_not_done(task, facts))
        if not_begun:
            lines.append(f"Not begun: {names(not_begun)}")
        return self.write.bullets(lines)

    def _checks(self) -> str:
        facts = self.facts
        results = [
            f"{self.write.shell_line(check['check'])} ({wording.check_result(check).lower()})"
            for check in facts["proof"]["checks"]
        ]
        return sentences_of(
            "A coding agent wrote this change and its summaries.",
            f"autoloop's checks: {self.write.in_line(results, str)}." if results else "",
            wording.checks_ran(facts),
            self.write.text(wording.judge(facts)),
        )

    def _long(self, words: str) -> str:
        return self.write.text(words, 3 * self.write.room.characters)


def _section(title: str, body: str) -> list[str]:
    return [f"## {title}", body] if body else []


def _overruled(facts: Facts) -> list[str]:
    said = "The author overruled the reviewing model"
    if not wording.has_tasks(facts):
        return [f"{said}: {point}" for point in facts["proof"]["overruled"]]
    return [
        f"{said} on {wording.task_name(task)}: {point}"
        for task in facts["tasks"]
        for point in task["overruled"]
    ]


def _not_done(task: Facts, facts: Facts) -> str:
    block = wording.task_block(task, facts)
    # It was done once, and has been sent back since.
    earlier = " (its earlier work is in this change)" if block.commits else ""
    if task["question"]:
        return f"{block.name}{earlier}. The agent asks: {_as_prose(task['question'])}"
    return f"{block.name}{earlier}: {block.result}"


def _as_prose(text: str) -> str:
    """Joins a text's lines, and ends each item of a list as a sentence."""
    prose = ""
    was_item = False
    for line in filter(str.strip, wording.without_bold(text).splitlines()):
        is_item = bool(_LIST_MARK.match(line))
        starts_anew = is_item or (was_item and not line[0].isspace())
        if prose and starts_anew and prose[-1] not in ".,;:!?":
            prose += "."
        prose += f" {_LIST_MARK.sub('', line, count=1).strip()}"
        was_item = is_item or (was_item and not starts_anew)
    return prose.strip()
