"""Finds the tasks in markdown: `Task N` sections, else boxes with a T number, else outer boxes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.core.text import counted, trim_blank_lines, unix_lines
from autoloop.modes.plan.reading.markdown_lines import BULLET, TICKS, Box, MarkdownLine, scan
from autoloop.modes.plan.reading.written import (
    CLOSED_WORDS,
    TextEdit,
    WrittenPlan,
    WrittenTask,
    edited,
    plain,
)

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


def read(text: str) -> WrittenPlan:
    lines = scan(text)
    numbered = _numbered(lines)
    blocks = _task_sections(lines, with_stories=not numbered)
    headings, criteria = _context(lines)
    is_criteria = False
    if blocks:
        entries = [_section_task(text, block) for block in blocks]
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
    _note_dependencies(entries, blocks, outside)
    title = next((line.words for line in outside if line.level == 1), "")
    prose = unix_lines(edited(text, (TextEdit(one.start, one.end, "") for one in entries)))
    prose = trim_blank_lines(re.sub(r"\n{3,}", "\n\n", prose.removeprefix("\ufeff")))
    return WrittenPlan(kind, title, prose, entries, _remarks(outside), is_criteria=is_criteria)


def _own_id(words: str) -> str:
    found = _ID.match(words)
    return (found[1] or found[2]) if found else ""


def _numbered(lines: list[MarkdownLine]) -> set[int]:
    """The lines of the boxes with a T number. A lone "T1000" in a list is only a word."""
    ids = {line.number: _own_id(line.words) for line in lines if line.box}
    found = {number: own for number, own in ids.items() if re.match(r"T\d", own)}
    return set(found) if len(found) > 1 or any(o[1] == "0" for o in found.values()) else set()


def _context(lines: list[MarkdownLine]) -> tuple[list[str], set[int]]:
    """Each line's phase, and the lines that stand under a name such as "Success criteria"."""
    phases = []
    criteria = set()
    is_labelled = False
    above: list[MarkdownLine] = []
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


def _phase_of(headings: list[MarkdownLine]) -> str:
    named = [one for one in headings if _PHASE.match(one.words)]
    named = [one for one in named if one.level > 1][:1] or named
    return next((one.words for one in named or reversed(headings) if named or one.level > 1), "")


def _boxes(lines: list[MarkdownLine], numbered: set[int]) -> list[list[MarkdownLine]]:
    blocks: list[list[MarkdownLine]] = []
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


def _end_of_item(lines: list[MarkdownLine], first: int) -> int:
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


def _entry(text: str, block: list[MarkdownLine]) -> WrittenTask:
    head = block[0]
    box = block[0].box
    assert box
    found = _ID.match(head.words)
    title = head.words[found.end() :] if found else head.words
    if title.count("**") % 2 or (title.startswith("**") and title.find("**", 2) == len(title) - 2):
        title = title.replace("**", "")
    return WrittenTask(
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


def _drop_chance_ids(entries: list[WrittenTask], blocks: list[list[MarkdownLine]]) -> None:
    """In a list with no ids, "UTF-8 names" and "2.5 times faster" have none either."""
    families: dict[str, set[str]] = {}
    for entry in entries:
        families.setdefault(_id_family(entry.own_id), set()).add(entry.own_id)
    if 2 * sum(bool(entry.own_id) for entry in entries) > len(entries):
        return
    for entry, block in zip(entries, blocks, strict=True):
        is_alone = len(families[_id_family(entry.own_id)]) < 2
        if entry.own_id and is_alone and not re.match(r"T0|\w+-0", entry.own_id):
            entry.own_id = ""
            entry.title = block[0].words


def _kind(entries: list[WrittenTask]) -> str:
    ids = [entry.own_id for entry in entries]
    if ids and all(own[:1].isdigit() for own in ids):
        if any("_Requirements:" in entry.text for entry in entries) and "." not in ids[0]:
            return "Kiro"
        if all("." in one.own_id and re.match(r"\d+\. ", one.group) for one in entries):
            return "OpenSpec"
    return "checklist"


def _stage(entries: list[WrittenTask]) -> None:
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


def _remarks(outside: list[MarkdownLine]) -> list[str]:
    left = [
        str(line.number)
        for line in outside
        if (not line.box.done if line.box else _ODD_BOX.match(line.words))
    ]
    if not left:
        return []
    named = ", ".join(left[:_MOST_NAMED]) + (", …" if len(left) > _MOST_NAMED else "")
    return [f"Not read as tasks: the boxes on {counted(len(left), 'line')} ({named})."]


_TASK_HEADING = re.compile(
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


def _task_sections(lines: list[MarkdownLine], *, with_stories: bool) -> list[list[MarkdownLine]]:
    found = [(line, _TASK_HEADING.match(line.words)) for line in lines if line.level > 1]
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


def _section_task(text: str, block: list[MarkdownLine]) -> WrittenTask:
    head = block[0]
    found = _TASK_HEADING.match(head.words)
    assert found
    rest = head.words[found.end() :]
    end = head.words_at + len(head.words)
    # What says "done" in so many words, each with the edit that takes that back.
    marks = []
    if found["mark"]:
        marks.append(
            TextEdit(head.words_at + found.start("mark"), head.words_at + found.end("mark"), "")
        )
    mark = _MARK.search(head.words)
    if mark and not _is_part_of_title(mark):
        marks.append(TextEdit(head.words_at + mark.start(), end, ""))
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
            marks.append(TextEdit(start, stop, "pending"))
        else:
            tick.append(TextEdit(start, stop, "done"))
    is_all_ticked = bool(boxes) and all(box.done for box in boxes)
    title = rest.strip("*~ ") or f"Task {found['task'] or found['story']}"
    return WrittenTask(
        own_id=found["task"] or found["story"],
        title=title,
        text=unix_lines(text[head.start : block[-1].end]),
        done=bool(marks) or is_all_ticked,
        line=head.number,
        start=head.start,
        end=block[-1].end,
        tick=tick or [TextEdit(end, end, " (done)")],
        untick=[*marks, *(edit for box in boxes for edit in box.set(False))],
        reopen=[*marks, *(boxes[-1].set(False) if is_all_ticked else [])],
        words=frozenset(plain(one.words) for one in block[1:] if one is not line),
    )


def _is_part_of_title(mark: re.Match[str]) -> bool:
    """As in "Task 2: Detect DONE", where no dash or tick sets the word apart."""
    return mark[0].strip().isalpha()


_MENTIONED_ID = r"(?:[A-Z]{1,8}-?)?\d+(?:\.\d+)*[a-zA-Z]?(?!\w)"
_NAMED = rf"(?:(?i:tasks?)\s)?[#`]?{_MENTIONED_ID}`?"
_ASIDE = r"(?:\s\([^()]{0,80}\))?"
_MENTION = re.compile(
    r"(?P<lead>(?i:\b(?:depends(?:[\s_-]?on)?|blocked[\s_-]by)|(?<=_)depends(?:\son)?"
    r"|(?:\b|(?<=_))(?:dependenc(?:y|ies)|deps|prerequisites?)(?=[*_]{0,2}:)|(?<=\()after))"
    rf"[*_]{{0,2}}:?[*_]{{0,2}}\s{{0,3}}\[?(?P<ids>{_NAMED}"
    rf"(?:{_ASIDE}\s?(?:,\s?and|,|and|&|\+|[-–]|through)\s?{_NAMED})*)"
    r"(?P<stop>\s?(?:[)\]_*;|(–—]|[.,](?:\s|$)|$))?"
)
_ONE = re.compile(rf"\([^()]*\)|([-–]|through)?\s?(?:(?i:tasks?)\s)?[#`]?({_MENTIONED_ID})")
_SUBJECT = re.compile(r"\b(T\d+[a-zA-Z]?)\W{0,3}$")


def _id_family(own_id: str) -> str:
    """What ids of one kind have in common: US-003 and US-12 give the same."""
    return re.split(r"\d", own_id, maxsplit=1)[0] + ("0" if own_id else "")


def _note_dependencies(
    entries: list[WrittenTask], blocks: list[list[MarkdownLine]], prose: list[MarkdownLine]
) -> None:
    families = {_id_family(entry.own_id) for entry in entries if entry.own_id} or {"0"}
    places = {entry.own_id or str(at + 1): at for at, entry in enumerate(entries)}
    ids = list(places) if len(places) == len(entries) else []

    def named(found: re.Match[str]) -> Iterator[str]:
        # "Depends on 3 things" names no task.
        if found["ids"][0].isdigit() and found["stop"] is None:
            return
        previous = ""
        for dash, one in _ONE.findall(found["ids"]):
            if one and _id_family(one) in families:
                if dash and previous in places and one in places:
                    yield from ids[places[previous] + 1 : places[one]]
                yield (previous := one)

    for entry, block in zip(entries, blocks, strict=True):
        for line in (line for line in block if not line.is_quoted):
            for found in _MENTION.finditer(line.words):
                entry.needs += (one for one in named(found) if one not in entry.parts)
    # spec-kit also lists them at the end, as "T006 depends on T004".
    for line in prose:
        for found in _MENTION.finditer(line.words):
            subject = _SUBJECT.search(line.words[max(0, found.start() - 20) : found.start()])
            if subject and subject[1] in places:
                known = (one for one in named(found) if one in places and one != subject[1])
                entries[places[subject[1]]].needs += known
