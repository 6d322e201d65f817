"""Finds the tasks in markdown: `Task N` sections, else boxes with a T number, else outer boxes."""

from __future__ import annotations

import re

from autoloop.core.text import counted, trim_blank_lines, unix_lines
from autoloop.modes.plan.reading import mentions, sections
from autoloop.modes.plan.reading.lines import BULLET, Line, scan
from autoloop.modes.plan.reading.source import Edit, Entry, Source, edited, plain

_ID = re.compile(
    r"[*_`\[]{0,3}(?:(?i:task|step)\s+(\d+(?:\.\d+)*[a-zA-Z]?)"
    r"|(T\d+(?:\.\d+)*[a-zA-Z]?|[A-Z]{1,8}-\d+(?:\.\d+)*[a-zA-Z]?|\d+(?:\.\d+)+[a-zA-Z]?|\d+(?=[.):])))"
    r"[.):]?[*_`\]]{0,3}:?(?:\s+(?:[-–—]\s+)?|$)"
)
_CRITERIA = re.compile(
    r"[\W\d]*(?:(?:acceptance|success|completion|exit)\s+criteria|definition of done|done when"
    r"|acceptance\W*$|criteria\W*$)",
    re.I,
)
_PHASE = re.compile(r"\W*phase\b", re.I)
_BLOCKING = re.compile(
    r"\W*phase\s+[\w.]+\W+(?:setup|foundation)|.*(?:\(blocking|blocks all|blocking prereq)", re.I
)
_RULE = re.compile(r"([-*_])(?:\s*\1){2,}")
_ODD_BOX = re.compile(rf"{BULLET}\s*\[.\]\s")
_MOST_NAMED = 8


def read(text: str) -> Source:
    lines = scan(text)
    numbered = _numbered(lines)
    blocks = sections.find(lines, with_stories=not numbered)
    headings, criteria = _context(lines)
    is_criteria = False
    if blocks:
        entries = [sections.entry(text, block) for block in blocks]
    else:
        blocks = _boxes(lines, numbered)
        proper = [block for block in blocks if numbered or block[0].number not in criteria]
        is_criteria = not proper
        blocks = proper or blocks
        entries = [_entry(text, block) for block in blocks]
        _drop_chance_ids(entries, blocks)
    for entry, block in zip(entries, blocks, strict=True):
        entry.group = headings[entry.line - 1]
        inner = (line for line in block[1:] if line.box or line.level)
        entry.parts = [own for line in inner if (own := _own_id(line.words))]
    kind = "spec-kit" if numbered else _kind(entries)
    if blocks and blocks[0][0].level:
        kind = "task sections"
    if kind == "spec-kit":
        _stage(entries)
    inside = {line.number for block in blocks for line in block}
    outside = [line for line in lines if line.number not in inside and not line.is_quoted]
    mentions.note_dependencies(entries, blocks, outside)
    title = next((line.words for line in outside if line.level == 1), "")
    prose = unix_lines(edited(text, (Edit(one.start, one.end, "") for one in entries)))
    prose = trim_blank_lines(re.sub(r"\n{3,}", "\n\n", prose.removeprefix("\ufeff")))
    return Source(kind, title, prose, entries, _remarks(outside), is_criteria=is_criteria)


def _own_id(words: str) -> str:
    found = _ID.match(words)
    return (found[1] or found[2]) if found else ""


def _numbered(lines: list[Line]) -> set[int]:
    """The lines of the boxes with a T number. A lone "T1000" in a list is only a word."""
    ids = {line.number: _own_id(line.words) for line in lines if line.box}
    found = {number: own for number, own in ids.items() if re.match(r"T\d", own)}
    return set(found) if len(found) > 1 or any(o[1] == "0" for o in found.values()) else set()


def _context(lines: list[Line]) -> tuple[list[str], set[int]]:
    """Each line's phase, and the lines that stand under a name such as "Success criteria"."""
    phases = []
    criteria = set()
    is_labelled = False
    above: list[Line] = []
    phase = ""
    is_under = False
    for line in lines:
        if line.level:
            above = [one for one in above if one.level < line.level]
        phases.append(phase if not line.level else _phase_of(above))
        if line.level:
            above.append(line)
            phase = _phase_of(above)
            is_labelled = False
            is_under = any(_CRITERIA.match(one.words) for one in above)
        elif line.words and not (line.is_item or line.is_quoted or line.indent):
            is_labelled = bool(_CRITERIA.match(line.words))
        if is_under or is_labelled:
            criteria.add(line.number)
    return phases, criteria


def _phase_of(headings: list[Line]) -> str:
    named = [one for one in headings if _PHASE.match(one.words)]
    named = [one for one in named if one.level > 1][:1] or named
    return next((one.words for one in named or reversed(headings) if named or one.level > 1), "")


def _boxes(lines: list[Line], numbered: set[int]) -> list[list[Line]]:
    blocks: list[list[Line]] = []
    at = 0
    last = 0
    while at < len(lines):
        line = lines[at]
        end = at + 1
        if line.box and line.words:
            # A box that a person adds right below a numbered one is a task too.
            is_added = bool(blocks) and last == at and line.indent == blocks[-1][0].indent
            if not numbered or line.number in numbered or is_added:
                end = last = _end_of_item(lines, at)
                blocks.append(lines[at:end])
        at = end
    return blocks


def _end_of_item(lines: list[Line], first: int) -> int:
    indent = lines[first].indent
    end = first + 1
    for at in range(first + 1, len(lines)):
        line = lines[at]
        if line.is_blank:
            continue
        is_deeper = line.indent >= indent + (2 if line.is_item else 1)
        # People paste an error right below its task.
        is_pasted = at == end and not (line.is_item or _RULE.fullmatch(line.words))
        if line.level or not (line.continues or is_deeper or is_pasted):
            break
        end = at + 1
    return end


def _entry(text: str, block: list[Line]) -> Entry:
    head = block[0]
    box = block[0].box
    assert box
    found = _ID.match(head.words)
    title = head.words[found.end() :] if found else head.words
    if title.count("**") % 2 or (title.startswith("**") and title.find("**", 2) == len(title) - 2):
        title = title.replace("**", "")
    return Entry(
        own_id=_own_id(head.words),
        title=title or head.words,
        text=unix_lines(text[head.start : block[-1].end]),
        done=box.done,
        line=head.number,
        start=head.start,
        end=block[-1].end,
        tick=box.set(True),
        untick=box.set(False),
        reopen=box.set(False),
        words=frozenset(plain(line.words) for line in block),
    )


def _drop_chance_ids(entries: list[Entry], blocks: list[list[Line]]) -> None:
    """In a list with no ids, "UTF-8 names" and "2.5 times faster" have none either."""
    families: dict[str, set[str]] = {}
    for entry in entries:
        families.setdefault(mentions.family(entry.own_id), set()).add(entry.own_id)
    if 2 * sum(bool(entry.own_id) for entry in entries) > len(entries):
        return
    for entry, block in zip(entries, blocks, strict=True):
        is_alone = len(families[mentions.family(entry.own_id)]) < 2
        if entry.own_id and is_alone and not re.match(r"T0|\w+-0", entry.own_id):
            entry.own_id = ""
            entry.title = block[0].words


def _kind(entries: list[Entry]) -> str:
    ids = [entry.own_id for entry in entries]
    if ids and all(own[:1].isdigit() for own in ids):
        if any("_Requirements:" in entry.text for entry in entries) and "." not in ids[0]:
            return "Kiro"
        if all("." in one.own_id and re.match(r"\d+\. ", one.group) for one in entries):
            return "OpenSpec"
    return "checklist"


def _stage(entries: list[Entry]) -> None:
    stage = 0
    phase = ""
    blocks = False
    for entry in entries:
        if entry.group != phase:
            stage += blocks
            phase = entry.group
            blocks = bool(_BLOCKING.match(entry.group))
        entry.stage = stage
        entry.blocks = blocks


def _remarks(outside: list[Line]) -> list[str]:
    left = [
        str(line.number)
        for line in outside
        if (not line.box.done if line.box else _ODD_BOX.match(line.words))
    ]
    if not left:
        return []
    named = ", ".join(left[:_MOST_NAMED]) + (", …" if len(left) > _MOST_NAMED else "")
    return [f"Not read as tasks: the boxes on {counted(len(left), 'line')} ({named})."]
