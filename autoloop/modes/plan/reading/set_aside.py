"""Keeps what a markdown plan itself sets aside from being run, however its tasks were found.

A task under a name such as "Out of scope" or "Steps to reproduce" is left out, and the name is
given. One that is still wanted stays in the plan and is held: it is marked on its own line, it
stands under a status such as "Blocked", or another task waits for it.
"""

from __future__ import annotations

from autoloop.core.text import names, one_line
from autoloop.modes.plan.reading import words
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine
from autoloop.modes.plan.reading.surroundings import prose_of
from autoloop.modes.plan.reading.words import State
from autoloop.modes.plan.reading.written import WrittenPlan, WrittenTask


def apply(text: str, lines: list[MarkdownLine], written: WrittenPlan) -> None:
    """Holds or takes out the tasks that are set aside. With none left, it says why."""
    # What each task that is to be taken out stands under, by its line.
    under: dict[int, str] = {}
    for entry in written.entries:
        head = lines[entry.line - 1]
        name = next((over.sets_aside for over in head.context if over.sets_aside), "")
        if name and words.state_of(name) is not State.HELD:
            under[entry.line] = name
        else:
            entry.held = entry.held or _own_mark(entry) or name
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


def _own_mark(entry: WrittenTask) -> str:
    """Returns what a task's own title says against running it."""
    is_struck = entry.title.startswith("~~") and "~~" in entry.title[2:]
    return words.put_off_in_title(entry.title) or ("struck out" if is_struck else "")
