"""Makes tasks of a markdown plan's check boxes.

A *block* is the lines of one task: its box, and all that is indented below it.
"""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import unix_lines
from autoloop.modes.plan.reading.dependencies import id_family
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine, end_of_item
from autoloop.modes.plan.reading.written import WrittenTask, plain

Block = list[MarkdownLine]

# The id at the start of a task, perhaps in bold: "Task 3", T012, US-003, 2.1 or "3.".
_LEADING_ID = lazy_regex(
    r"[*_`\[]{0,3}(?:(?i:task|step)\s+(\d+(?:\.\d+)*[a-zA-Z]?)"
    r"|(T\d+(?:\.\d+)*[a-zA-Z]?|[A-Z]{1,8}-[A-Z]?\d+(?:\.\d+)*[a-zA-Z]?"
    r"|\d+(?:\.\d+)+[a-zA-Z]?|\d+(?=[.):])))"
    r"[.):]?[*_`\]]{0,3}:?(?:\s+(?:[-–—]\s+)?|$)"
)
# The heading of one of spec-kit's phases that all later ones wait for.
_BLOCKING = lazy_regex(
    r"\W*phase\s+[\w.]+\W+(?:setup|foundation)|.*(?:\(blocking|blocks all|blocking prereq)", re.I
)


def leading_id(words: str) -> str:
    found = _LEADING_ID.match(words)
    return (found[1] or found[2]) if found else ""


def numbered_lines(lines: list[MarkdownLine]) -> set[int]:
    """Returns the lines of the boxes with a T number. A lone "T1000" is only a word."""
    ids = {line.number: leading_id(line.words) for line in lines if line.box}
    found = {number: own for number, own in ids.items() if re.match(r"T\d", own)}
    if len(found) > 1 or any(own.startswith("T0") for own in found.values()):
        return set(found)
    return set()


def box_blocks(lines: list[MarkdownLine], numbered: set[int]) -> list[Block]:
    blocks: list[Block] = []
    at = 0
    last = 0
    while at < len(lines):
        line = lines[at]
        end = at + 1
        if line.box and line.words:
            # A box that a person adds right below a numbered one is a task too.
            is_added = bool(blocks) and last == at and line.indent == blocks[-1][0].indent
            if not numbered or line.number in numbered or is_added:
                end = end_of_item(lines, at)
                last = end
                blocks.append(lines[at:end])
        at = end
    return blocks


def box_tasks(text: str, blocks: list[Block]) -> list[WrittenTask]:
    entries = [_box_task(text, block) for block in blocks]
    _drop_chance_ids(entries, blocks)
    return entries


def _box_task(text: str, block: Block) -> WrittenTask:
    head = block[0]
    box = block[0].box
    assert box
    found = _LEADING_ID.match(head.words)
    title = head.words[found.end() :] if found else head.words
    # Bold goes if the id took one of its ends, or if it spans the whole title.
    if title.count("**") % 2 or (title.startswith("**") and title.find("**", 2) == len(title) - 2):
        title = title.replace("**", "")
    parts = [line.box for line in block[1:] if line.box and not line.box.is_optional]
    return WrittenTask(
        own_id=leading_id(head.words),
        title=title or head.words,
        text=unix_lines(text[head.start : block[-1].end]),
        done=box.done,
        line=head.number,
        start=head.start,
        end=block[-1].end,
        tick=[edit for each in (box, *parts) for edit in each.set(True)],
        untick=[edit for each in (box, *parts) for edit in each.set(False)],
        reopen=box.set(False),
        words=frozenset(plain(line.words) for line in block),
        has_open_parts=not all(part.done for part in parts),
    )


def _drop_chance_ids(entries: list[WrittenTask], blocks: list[Block]) -> None:
    """Takes back what only looks like an id, as in "UTF-8 names", in a list without ids."""
    families: dict[str, set[str]] = {}
    for entry in entries:
        families.setdefault(id_family(entry.own_id), set()).add(entry.own_id)
    if 2 * sum(bool(entry.own_id) for entry in entries) > len(entries):
        return
    for entry, block in zip(entries, blocks, strict=True):
        is_alone = len(families[id_family(entry.own_id)]) < 2
        if entry.own_id and is_alone and not re.match(r"T0|\w+-0", entry.own_id):
            entry.own_id = ""
            entry.title = block[0].words


def kind_of_checklist(entries: list[WrittenTask]) -> str:
    ids = [entry.own_id for entry in entries]
    if ids and all(own[:1].isdigit() for own in ids):
        if any("_Requirements:" in entry.text for entry in entries) and "." not in ids[0]:
            return "Kiro"
        if all("." in entry.own_id and re.match(r"\d+\. ", entry.phase) for entry in entries):
            return "OpenSpec"
    return "checklist"


def set_stages(entries: list[WrittenTask]) -> None:
    """Notes for each task how many blocking phases come before it, and if its own is one."""
    stage = 0
    phase = ""
    blocks = False
    for entry in entries:
        if entry.phase != phase:
            if blocks:
                stage += 1
            phase = entry.phase
            blocks = bool(_BLOCKING.match(entry.phase))
        entry.stage = stage
        entry.blocks = blocks
