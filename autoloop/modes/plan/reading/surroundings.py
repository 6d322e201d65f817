"""Makes a plan of the tasks found in markdown, with its title, phases, order and prose."""

from __future__ import annotations

import re
from bisect import bisect_right

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import trim_blank_lines, unix_lines
from autoloop.modes.plan.reading import remarks
from autoloop.modes.plan.reading.boxes import leading_id
from autoloop.modes.plan.reading.dependencies import note_dependencies, number_by_section
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine
from autoloop.modes.plan.reading.written import TextEdit, WrittenPlan, WrittenTask, edited

_PHASE = lazy_regex(r"\W*phase\b", re.I)
_PHASE_LENGTH = 1000


def with_surroundings(
    text: str, lines: list[MarkdownLine], entries: list[WrittenTask]
) -> WrittenPlan:
    """Puts the tasks together with what stands around them."""
    blocks = [
        lines[entry.line - 1 : bisect_right(lines, entry.end, key=lambda line: line.start)]
        for entry in entries
    ]
    for entry, block in zip(entries, blocks, strict=True):
        entry.phase = _phase_of(block[0].headings)[:_PHASE_LENGTH]
        inner_ids = (leading_id(line.words) for line in block[1:] if line.box or line.level)
        entry.parts = [own_id for own_id in inner_ids if own_id]
    inside = {line.number for block in blocks for line in block}
    outside = [line for line in lines if line.number not in inside and not line.is_quoted]
    note_dependencies(entries, blocks, outside)
    number_by_section(entries, blocks)
    return WrittenPlan(
        kind="",
        title=next((line.words for line in outside if line.level == 1), ""),
        prose=prose_of(text, entries),
        entries=entries,
        remarks=remarks.on_boxes(outside) + remarks.on_tables(outside),
    )


def prose_of(text: str, entries: list[WrittenTask]) -> str:
    """Returns the text without its tasks."""
    prose = unix_lines(edited(text, (TextEdit(entry.start, entry.end, "") for entry in entries)))
    return trim_blank_lines(re.sub(r"\n{3,}", "\n\n", prose.removeprefix("\ufeff")))


def _phase_of(headings: tuple[MarkdownLine, ...]) -> str:
    """Returns the outermost heading that says "Phase", or else the innermost below the title."""
    named = [heading for heading in headings if _PHASE.match(heading.name)]
    for heading in named:
        if heading.level > 1:
            return heading.words
    if named:
        return named[0].words
    if headings and headings[-1].level > 1:
        return headings[-1].words
    return ""
