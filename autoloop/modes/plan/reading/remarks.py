"""Names what a reading of a markdown plan has passed over, so that a wrong one is seen."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import counted, names, one_line
from autoloop.modes.plan.reading import outline, words
from autoloop.modes.plan.reading.markdown_lines import BULLET, MarkdownLine, end_of_section
from autoloop.modes.plan.reading.outline import Form, Run, RunItem, is_beside_the_work
from autoloop.modes.plan.reading.sections import (
    is_marked_done,
    is_status_done,
    says_all_is_done,
    seems_done,
    status_in,
)
from autoloop.modes.plan.reading.written import WrittenPlan, WrittenTask

# A box with a mark in it that is not known here.
_ODD_BOX = lazy_regex(rf"{BULLET}\s*\[.\]\s")
_LABELLED = lazy_regex(r"[^:]{1,20}: \S")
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


def on_sections_left_out(
    lines: list[MarkdownLine], runs: list[Run], entries: list[WrittenTask]
) -> list[str]:
    """Returns a remark on the items that have no task, in each run where another item has one."""
    starts = [entry.line for entry in entries]
    left: list[RunItem] = []
    for run in runs:
        bare = [item for item in run.items if not item.has_any(starts)]
        if len(bare) < len(run.items):
            left += (item for item in bare if run.weight or not is_beside_the_work(item.head))
    if not left:
        return []
    titles = [one_line(item.head.words, 40) for item in left]
    if any(lines[start - 1].box for start in starts):
        return [f"Not read as tasks, for want of a box: {names(titles)}."]
    quoted = [f'"{title}"' for title in titles]
    return [f"Not read as tasks: the sections {names(quoted)}."]


def note_marks_of_done(
    written: WrittenPlan, lines: list[MarkdownLine], items: list[RunItem]
) -> None:
    """Names what says "done" and has made no task done. If it covers most tasks, it is a doubt."""
    entries = written.entries
    items = [item for item in items if not any(map(is_beside_the_work, item.head.context))]
    marks = _marks_of_sections(lines, items, entries)
    undone = [lines[entry.line - 1] for entry in entries if not entry.done]
    over_each = (marks.keys() & {head, *head.context, None} for head in undone)
    disputed = [sections for sections in over_each if sections]
    against = sorted({marks[section] for sections in disputed for section in sections})
    if 2 * len(disputed) > len(entries) and not written.doubt:
        tasks = counted(len(disputed), "task")
        problem = f"{tasks} could be open, or done by the marks on {_lines(against)}."
        written.doubt = (against[0], f"{problem} Tick what is finished, or remove those marks.")
    stray = sorted({*against, *_stray_ticks(items, entries), *_stray_statuses(lines, entries)})
    if stray and undone:
        problem = f"Marked as done, yet the tick of no task: {_lines(stray)}."
        written.remarks.append(f"{problem} Tick what is finished.")


def _marks_of_sections(
    lines: list[MarkdownLine], items: list[RunItem], entries: list[WrittenTask]
) -> dict[MarkdownLine | None, int]:
    """Returns the line that calls a section done, by the section's head. None is the whole plan."""
    marks: dict[MarkdownLine | None, int] = {}
    starts = [entry.line for entry in entries]
    for line in lines:
        is_title_done = line.level == 1 and seems_done(line) and words.DONE.search(line.name)
        if is_title_done or (line.level and says_all_is_done(line)):
            marks[line] = line.number
        elif is_status_done(line) and not _task_at(entries, line):
            over = (head for head in reversed(line.headings) if not words.STATUS.search(head.name))
            marks[next(over, None)] = line.number
    # A summary or a table may name a section again, as "Phase 2".
    apart = (item for item in items if not (item.has_any(starts) or _task_at(entries, item.head)))
    said = {(item.label, item.id): item.head.number for item in apart if is_marked_done(item)}
    for item in items:
        if item.label and item.id and (item.label, item.id) in said:
            marks[item.head] = said[item.label, item.id]
    return marks


def _stray_ticks(items: list[RunItem], entries: list[WrittenTask]) -> Iterator[int]:
    """Yields the numbered lines that seem done, but for those that a finished task explains."""
    starts = [entry.line for entry in entries]
    undone = [entry.line for entry in entries if not entry.done]
    finished = {item.id for item in items if item.has_any(starts) and not item.has_any(undone)}
    for item in items:
        task = _task_at(entries, item.head)
        if task and task.done:
            continue
        if seems_done(item.head) and (task or item.id not in finished):
            yield item.head.number
        points = [line for line in item.block[1:] if line.is_item and not line.indent]
        is_task = task and task.line == item.head.number
        if is_task and all(re.match(r"[-*+]\s+✅", line.words) for line in points):
            yield from (line.number for line in points)


def _stray_statuses(lines: list[MarkdownLine], entries: list[WrittenTask]) -> Iterator[int]:
    """Yields the Status lines that say "done" of a section with no task, and are in no list."""
    over_tasks = {heading for entry in entries for heading in lines[entry.line - 1].headings}
    for line in filter(is_status_done, lines):
        is_apart = over_tasks.isdisjoint(line.headings[-1:]) and not _task_at(entries, line)
        if is_apart and not line.is_item:
            yield line.number


def _task_at(entries: list[WrittenTask], line: MarkdownLine) -> WrittenTask | None:
    at = bisect_right(entries, line.number, key=lambda entry: entry.line)
    return entries[at - 1] if at and line.start < entries[at - 1].end else None


def on_siblings(lines: list[MarkdownLine], tasks: list[RunItem], *, are_phases: bool) -> list[str]:
    """Returns a remark on the sections among the tasks, named like them, or long after them.

    If they `are_phases`, whose boxes are the tasks, it takes one named like them with no box.
    """
    heads = {item.head for item in tasks if item.form is Form.HEADING}
    levels = {head.level for head in heads}
    parents = {head.headings for head in heads}
    size = Run(tasks).size
    left = []
    for at, line in enumerate(lines):
        if line.level not in levels or line in heads or status_in(line):
            continue
        if any(map(is_beside_the_work, (line, *line.headings))):
            continue
        is_between = tasks[0].head.number < line.number < tasks[-1].head.number
        has_label = tasks[0].label in re.findall(r"\w+", line.name.casefold())[:2]
        # As in "Finally: Update the docs", after "Step 2: Add the flag".
        is_named_alike = has_label or all(_LABELLED.match(it.name) for it in (line, tasks[-1].head))
        is_under_tasks = len(line.headings) > 1 and words.TASK.search(line.headings[-1].name)
        section = lines[at : end_of_section(lines, at)]
        if are_phases and (not is_named_alike or any(inner.box for inner in section)):
            continue
        own_size = sum(not inner.is_blank for inner in section)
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
