"""Tasks that are sections, as in `### Task 3: Add the parser`.

One is done when its heading or a Status line says so, or when all of its boxes are ticked.
"""

from __future__ import annotations

import re

from autoloop.core.text import unix_lines
from autoloop.modes.plan.reading.lines import TICKS, Box, Line
from autoloop.modes.plan.reading.source import CLOSED_WORDS, Edit, Entry, plain

_HEADING = re.compile(
    rf"(?:\[(?P<box>[ ~{TICKS}-])\]\s*)?(?P<mark>✅\s*)?[^\w\[]{{0,6}}"
    r"(?:(?i:task)\s+#?(?P<task>[A-Z]{0,4}-?\d+(?:\.\d+)*[a-zA-Z]?)|(?P<story>(?:US-|TASK-|T)\d+))"
    r"(?!\w|[-–]\d)[*\s]*[:.)–—-]?[*\s]*"
)
_MARK = re.compile(
    r"\s?(?:[-–—]\s)?(?:✅\s?)?(?:✅|\[[xX]\]|[(\[](?i:done|completed?)[)\]]|\b(?:DONE|COMPLETED?))$"
)
_STATUS = re.compile(
    r"(?:[-*]\s)?\**status\**:\**\s*(\W{0,3}(in[ _-]progress|not[ _-]started|to do|\w+))", re.I
)
_RULES = ("---", "***", "___")


def find(lines: list[Line], *, with_stories: bool) -> list[list[Line]]:
    found = [(line, _HEADING.match(line.words)) for line in lines if line.level > 1]
    heads = [line for line, match in found if match and match["task"]]
    if not heads and with_stories:
        heads = [line for line, match in found if match]
    blocks = []
    end = 0
    for head in heads:
        if head.number <= end:
            continue
        end = head.number
        while end < len(lines) and not 0 < lines[end].level <= head.level:
            end += 1
        while lines[end - 1].is_blank or lines[end - 1].words in _RULES:
            end -= 1
        blocks.append(lines[head.number - 1 : end])
    return blocks


def entry(text: str, block: list[Line]) -> Entry:
    head = block[0]
    found = _HEADING.match(head.words)
    assert found
    rest = head.words[found.end() :]
    end = head.words_at + len(head.words)
    # What says "done" in so many words, each with the edit that takes that back.
    marks = []
    if found["mark"]:
        marks.append(
            Edit(head.words_at + found.start("mark"), head.words_at + found.end("mark"), "")
        )
    mark = _MARK.search(head.words)
    if mark and not _is_part_of_title(mark):
        marks.append(Edit(head.words_at + mark.start(), end, ""))
        rest = head.words[found.end() : mark.start()]
    boxes = [line.box for line in block if line.box and not line.box.is_optional]
    if found["box"]:
        at = head.words_at + found.start("box")
        boxes = [Box(at, at + 1, found["box"] in TICKS)]
    tick = [edit for box in boxes for edit in box.set(True)]
    statuses = ((one, _STATUS.match(one.words)) for one in block if not (one.is_quoted or one.box))
    line, status = next(((one, match) for one, match in statuses if match), (None, None))
    if line and status:
        start, stop = (line.words_at + at for at in status.span(2))
        if status[2].lower() in CLOSED_WORDS:
            marks.append(Edit(start, stop, "pending"))
        else:
            tick.append(Edit(start, stop, "done"))
    is_all_ticked = bool(boxes) and all(box.done for box in boxes)
    title = rest.strip("*~ ") or f"Task {found['task'] or found['story']}"
    return Entry(
        own_id=found["task"] or found["story"],
        title=title,
        text=unix_lines(text[head.start : block[-1].end]),
        done=bool(marks) or is_all_ticked,
        line=head.number,
        start=head.start,
        end=block[-1].end,
        tick=tick or [Edit(end, end, " (done)")],
        untick=[*marks, *(edit for box in boxes for edit in box.set(False))],
        reopen=[*marks, *(boxes[-1].set(False) if is_all_ticked else [])],
        words=frozenset(plain(one.words) for one in block[1:] if one is not line),
    )


def _is_part_of_title(mark: re.Match[str]) -> bool:
    """As in "Task 2: Detect DONE", where no dash or tick sets the word apart."""
    return mark[0].strip().isalpha()
