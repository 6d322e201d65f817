"""Keeps what a markdown plan itself sets aside from being run, however its tasks were found.

A task under a name such as "Out of scope" or "Steps to reproduce" is left out, and the name is
given. One that is still wanted stays in the plan and is held: it is marked on its own line, it
stands under a status such as "Blocked", or another task waits for it.
"""

from __future__ import annotations

import re

from autoloop.core.text import names, one_line
from autoloop.modes.plan.reading import words
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine, end_of_item, end_of_section
from autoloop.modes.plan.reading.surroundings import prose_of
from autoloop.modes.plan.reading.words import State
from autoloop.modes.plan.reading.written import WrittenPlan


def mark(lines: list[MarkdownLine]) -> None:
    """Notes on each line the words that set it aside. The plan's title sets nothing aside."""
    title = next((line for line in lines if line.level), None)
    for at, line in enumerate(lines):
        is_title = line is title and line.level == 1
        if is_title or line.set_aside_by or line.is_quoted or line.box or line.indent:
            continue
        name = words.aside_in_name(line.words[:120])
        put_off = words.put_off_in_title(line.words) if line.level else ""
        if name and not line.words.endswith("."):
            end = end_of_item(lines, at) if line.is_item else _end_of_reach(lines, at)
        elif put_off:
            name = put_off
            end = end_of_section(lines, at)
        else:
            continue
        for inner in lines[at + 1 : end]:
            inner.set_aside_by = name


def _end_of_reach(lines: list[MarkdownLine], first: int) -> int:
    """Returns the index at which a heading or a label ends, or the plan may turn to its work."""
    head = lines[first]
    end = end_of_section(lines, first) if head.level else len(lines)
    has_content = False
    is_after_list = False
    for at in range(first + 1, end):
        line = lines[at]
        if line.is_blank or line.indent or line.is_quoted or (line.is_rule and at == first + 1):
            continue
        is_new_box = line.box and not (lines[at - 1].is_item or lines[at - 1].indent)
        if line.is_rule or not (head.level or line.is_item):
            return at
        if (is_after_list and (line.level or is_new_box)) or (has_content and _opens_work(line)):
            return at
        if line.level:  # what is set aside comes in sections of its own
            break
        has_content = True
        if line.is_item:
            is_after_list = not line.box
    return end


def _opens_work(line: MarkdownLine) -> bool:
    """Whether a line is a name such as "Tasks:" or "Proposed fix", or the heading of "Task 1"."""
    if line.level and re.match(r"\D{0,12}\d", line.words):
        return bool(re.match(r"\D*1\b", line.words))
    is_name = line.level or (line.words.endswith((":", "*")) and not line.is_item)
    has_word = words.TASK.search(line.name) or words.WORK.search(line.name)
    return bool(is_name and has_word and len(line.name.split()) <= 3)


def apply(text: str, lines: list[MarkdownLine], written: WrittenPlan) -> None:
    """Holds or takes out the tasks that are set aside. With none left, it says why."""
    # What each task that is to be taken out stands under, by its line.
    under: dict[int, str] = {}
    for entry in written.entries:
        name = lines[entry.line - 1].set_aside_by
        if name and words.state_of(name) is not State.HELD:
            under[entry.line] = name
        elif not entry.held:
            struck = "struck out" if re.fullmatch(r"~~[^~]+~~\W*", entry.title) else ""
            entry.held = words.put_off_in_title(entry.title) or struck or name
    needed = {need for entry in written.entries if entry.line not in under for need in entry.needs}
    for entry in written.entries:
        if entry.line in under and not needed.isdisjoint((entry.own_id, *entry.parts)):
            entry.held = under.pop(entry.line)
            entry.needs = []
    if not under:
        return
    listed = names([f'"{one_line(name, 40)}"' for name in dict.fromkeys(under.values())])
    written.entries = [entry for entry in written.entries if entry.line not in under]
    written.prose = prose_of(text, written.entries)
    written.remarks.append(f"Not read as tasks: what stands under {listed}.")
    if not written.entries:
        problem = f"what stands under {listed} is no work to do, and no other task was found."
        written.doubt = (min(under), f"{problem} To run it as one task, give it with --file.")
