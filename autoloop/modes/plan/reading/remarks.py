"""Names what a reading of a markdown plan has passed over, so that a wrong one is seen."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import counted, names, one_line
from autoloop.modes.plan.reading import outline, words
from autoloop.modes.plan.reading.markdown_lines import BULLET, MarkdownLine, end_of_section
from autoloop.modes.plan.reading.outline import Form, Outline, Run, RunItem, is_beside_the_work
from autoloop.modes.plan.reading.sections import seems_done
from autoloop.modes.plan.reading.written import WrittenTask

# A box with a mark in it that is not known here.
_ODD_BOX = lazy_regex(rf"{BULLET}\s*\[.\]\s")
_MOST_NAMED = 8


def on_boxes(outside: list[MarkdownLine]) -> list[str]:
    """Returns a remark on the open boxes that are no tasks, if there are any."""
    left = [line.number for line in outside if is_open_box(line)]
    if not left:
        return []
    return [f"Not read as tasks: the boxes on {_lines(left)}."]


def _lines(numbers: list[int]) -> str:
    """Counts lines and names the first, as in "2 lines (7, 9)"."""
    named = ", ".join(map(str, numbers[:_MOST_NAMED]))
    if len(numbers) > _MOST_NAMED:
        named += ", …"
    return f"{counted(len(numbers), 'line')} ({named})"


def on_stray_ticks(items: list[RunItem], found: Outline, entries: list[WrittenTask]) -> list[str]:
    """Returns a remark on the numbered lines that say "done" and have made no task done."""
    done = Run([item for item, entry in zip(found.tasks, entries, strict=True) if entry.done])
    if len(done.items) == len(entries):
        return []
    done_ids = {item.id for item in done.items}
    explained = {item.head for item in found.echoed if item.id in done_ids}
    explained.update(heading for item in done.items for heading in item.head.headings)
    stray = [
        item.head.number
        for item in items
        if seems_done(item.head)
        and not (item.head in explained or done.item_at(item.head.number))
        and not any(map(is_beside_the_work, item.head.context))
    ]
    for item, entry in zip(found.tasks, entries, strict=True):
        points = [line for line in item.block[1:] if line.is_item and not line.indent]
        if not entry.done and all(re.match(r"[-*+]\s+✅", line.words) for line in points):
            stray += (line.number for line in points)
    if not stray:
        return []
    stray.sort()
    return [f"Marked as done, yet the tick of no task: {_lines(stray)}. Tick what is finished."]


def on_siblings(lines: list[MarkdownLine], tasks: list[RunItem]) -> list[str]:
    """Returns a remark on the sections among the tasks, named like them, or long after them."""
    heads = {item.head for item in tasks if item.form is Form.HEADING}
    levels = {head.level for head in heads}
    parents = {head.headings for head in heads}
    size = Run(tasks).size
    left = []
    for at, line in enumerate(lines):
        if line.level not in levels or line in heads:
            continue
        if any(map(is_beside_the_work, (line, *line.headings))):
            continue
        is_between = tasks[0].head.number < line.number < tasks[-1].head.number
        is_named_alike = tasks[0].label in line.name.casefold().split()[:2]
        is_under_tasks = len(line.headings) > 1 and words.TASK.search(line.headings[-1].name)
        own_size = sum(not inner.is_blank for inner in lines[at : end_of_section(lines, at)])
        is_long_sequel = line.number > tasks[-1].head.number and 2 * own_size > size
        may_be_one = is_between or is_named_alike or is_long_sequel
        if is_under_tasks or (line.headings in parents and may_be_one):
            left.append(f'"{one_line(line.words, 40)}"')
    return [f"Not read as tasks: the sections {names(left)}."] if left else []


def on_tables(outside: list[MarkdownLine]) -> list[str]:
    tables = [header.number for header in outline.tables_without_status(outside)]
    if not tables:
        return []
    return [f"Not read as tasks, for want of a status column: the table on line {names(tables)}."]


def is_open_box(line: MarkdownLine) -> bool:
    if line.box:
        return not line.box.done
    return bool(_ODD_BOX.match(line.words))
