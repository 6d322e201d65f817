"""Finds the tasks in markdown: `Task N` sections, else boxes with a T number, else outer boxes.

A *block* is the lines of one task. Boxes come first here, then sections, and last the dependencies
that a plan states in words.
"""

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

# The id at the start of a task, perhaps in bold: "Task 3", T012, US-003, 2.1 or "3.".
_LEADING_ID = re.compile(
    r"[*_`\[]{0,3}(?:(?i:task|step)\s+(\d+(?:\.\d+)*[a-zA-Z]?)"
    r"|(T\d+(?:\.\d+)*[a-zA-Z]?|[A-Z]{1,8}-\d+(?:\.\d+)*[a-zA-Z]?|\d+(?:\.\d+)+[a-zA-Z]?|\d+(?=[.):])))"
    r"[.):]?[*_`\]]{0,3}:?(?:\s+(?:[-–—]\s+)?|$)"
)
# A heading or a label over boxes that say when a goal is met.
_CRITERIA = re.compile(
    r"[\W\d]*(?:(?:acceptance|success|completion|exit)\s+criteria|definition of done|done when"
    r"|acceptance\W*$|criteria\W*$)",
    re.I,
)
_PHASE = re.compile(r"\W*phase\b", re.I)
# The heading of one of spec-kit's phases that all later ones wait for.
_BLOCKING = re.compile(
    r"\W*phase\s+[\w.]+\W+(?:setup|foundation)|.*(?:\(blocking|blocks all|blocking prereq)", re.I
)
# A horizontal rule.
_RULE = re.compile(r"([-*_])(?:\s*\1){2,}")
# A box with a mark in it that is not known here.
_ODD_BOX = re.compile(rf"{BULLET}\s*\[.\]\s")
_MOST_NAMED = 8


def read(text: str) -> WrittenPlan:
    lines = scan(text)
    numbered = _numbered_lines(lines)
    phases, criteria = _phases_and_criteria(lines)
    is_criteria = False
    blocks = _task_sections(lines, with_stories=not numbered)
    has_sections = bool(blocks)
    if has_sections:
        entries = [_section_task(text, block) for block in blocks]
    else:
        blocks = _box_blocks(lines, numbered)
        proper = [block for block in blocks if numbered or block[0].number not in criteria]
        is_criteria = not proper
        blocks = proper or blocks
        entries = [_box_task(text, block) for block in blocks]
        _drop_chance_ids(entries, blocks)
    for entry, block in zip(entries, blocks, strict=True):
        entry.phase = phases[entry.line - 1]
        inner_ids = (_own_id(line.words) for line in block[1:] if line.box or line.level)
        entry.parts = [own_id for own_id in inner_ids if own_id]
    if has_sections:
        kind = "task sections"
    elif numbered:
        kind = "spec-kit"
        _set_stages(entries)
    else:
        kind = _kind_of_checklist(entries)
    inside = {line.number for block in blocks for line in block}
    outside = [line for line in lines if line.number not in inside and not line.is_quoted]
    _note_dependencies(entries, blocks, outside)
    return WrittenPlan(
        kind=kind,
        title=next((line.words for line in outside if line.level == 1), ""),
        prose=_prose(text, entries),
        entries=entries,
        remarks=_remarks(outside),
        is_criteria=is_criteria,
    )


def _prose(text: str, entries: list[WrittenTask]) -> str:
    """Returns the text without its tasks."""
    prose = unix_lines(edited(text, (TextEdit(entry.start, entry.end, "") for entry in entries)))
    return trim_blank_lines(re.sub(r"\n{3,}", "\n\n", prose.removeprefix("\ufeff")))


def _own_id(words: str) -> str:
    found = _LEADING_ID.match(words)
    return (found[1] or found[2]) if found else ""


def _numbered_lines(lines: list[MarkdownLine]) -> set[int]:
    """Returns the lines of the boxes with a T number. A lone "T1000" is only a word."""
    ids = {line.number: _own_id(line.words) for line in lines if line.box}
    found = {number: own for number, own in ids.items() if re.match(r"T\d", own)}
    if len(found) > 1 or any(own.startswith("T0") for own in found.values()):
        return set(found)
    return set()


def _phases_and_criteria(lines: list[MarkdownLine]) -> tuple[list[str], set[int]]:
    """Returns each line's phase, and the lines under a name such as "Success criteria"."""
    phases = []
    criteria = set()
    headings: list[MarkdownLine] = []
    phase = ""
    is_under_heading = False
    is_under_label = False
    for line in lines:
        if line.level:
            headings = [heading for heading in headings if heading.level < line.level]
            phases.append(_phase_of(headings))
            headings.append(line)
            phase = _phase_of(headings)
            is_under_heading = any(_CRITERIA.match(heading.words) for heading in headings)
            is_under_label = False
        else:
            phases.append(phase)
            if line.words and not (line.is_item or line.is_quoted or line.indent):
                is_under_label = bool(_CRITERIA.match(line.words))
        if is_under_heading or is_under_label:
            criteria.add(line.number)
    return phases, criteria


def _phase_of(headings: list[MarkdownLine]) -> str:
    """Returns the outermost heading that says "Phase", or else the innermost below the title."""
    named = [heading for heading in headings if _PHASE.match(heading.words)]
    for heading in named:
        if heading.level > 1:
            return heading.words
    if named:
        return named[0].words
    if headings and headings[-1].level > 1:
        return headings[-1].words
    return ""


def _box_blocks(lines: list[MarkdownLine], numbered: set[int]) -> list[list[MarkdownLine]]:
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
                end = _end_of_item(lines, at)
                last = end
                blocks.append(lines[at:end])
        at = end
    return blocks


def _end_of_item(lines: list[MarkdownLine], first: int) -> int:
    """Returns the index after the last line of the list item that starts at `first`."""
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


def _box_task(text: str, block: list[MarkdownLine]) -> WrittenTask:
    head = block[0]
    box = block[0].box
    assert box
    found = _LEADING_ID.match(head.words)
    title = head.words[found.end() :] if found else head.words
    # Bold goes if the id took one of its ends, or if it spans the whole title.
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
    """Takes back what only looks like an id, as in "UTF-8 names", in a list without ids."""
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


def _kind_of_checklist(entries: list[WrittenTask]) -> str:
    ids = [entry.own_id for entry in entries]
    if ids and all(own[:1].isdigit() for own in ids):
        if any("_Requirements:" in entry.text for entry in entries) and "." not in ids[0]:
            return "Kiro"
        if all("." in entry.own_id and re.match(r"\d+\. ", entry.phase) for entry in entries):
            return "OpenSpec"
    return "checklist"


def _set_stages(entries: list[WrittenTask]) -> None:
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


def _remarks(outside: list[MarkdownLine]) -> list[str]:
    """Returns a remark on the open boxes that are no tasks, if there are any."""
    left = [str(line.number) for line in outside if _is_open_box(line)]
    if not left:
        return []
    named = ", ".join(left[:_MOST_NAMED])
    if len(left) > _MOST_NAMED:
        named += ", …"
    return [f"Not read as tasks: the boxes on {counted(len(left), 'line')} ({named})."]


def _is_open_box(line: MarkdownLine) -> bool:
    if line.box:
        return not line.box.done
    return bool(_ODD_BOX.match(line.words))


# The start of a heading that is a task, as in `### Task 3: Add the parser`, or a story, as in `###
# US-003`. A box or a tick may come first.
_TASK_HEADING = re.compile(
    rf"(?:\[(?P<box>[ ~{TICKS}-])\]\s*)?(?P<mark>✅\s*)?[^\w\[]{{0,6}}"
    r"(?:(?i:task)\s+#?(?P<task>[A-Z]{0,4}-?\d+(?:\.\d+)*[a-zA-Z]?)|(?P<story>(?:US-|TASK-|T)\d+))"
    r"(?!\w|[-–]\d)[*\s]*[:.)–—-]?[*\s]*"
)
# The end of a heading that says that the task is done.
_DONE_MARK = re.compile(
    r"\s?(?:[-–—]\s)?(?:✅\s?)?(?:✅|\[[xX]\]|[(\[](?i:done|completed?)[)\]]|\b(?:DONE|COMPLETED?))$"
)
# A line such as `**Status:** in progress`. The second group is the status.
_STATUS = re.compile(
    r"(?:[-*]\s)?\**status\**:\**\s*(\W{0,3}(in[ _-]progress|not[ _-]started|to do|\w+))", re.I
)
_RULES = ("---", "***", "___")


def _task_sections(lines: list[MarkdownLine], *, with_stories: bool) -> list[list[MarkdownLine]]:
    """Returns the block of each section that is a task. Stories count only if none is."""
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
    """Reads a task that is a section.

    It is done when its heading or a Status line says so, or when all of its boxes are ticked.
    """
    head = block[0]
    found = _TASK_HEADING.match(head.words)
    assert found
    own_id = found["task"] or found["story"]
    # `unmark` takes back each thing that says "done" in so many words.
    title, unmark = _title_and_unmarking(head, found)
    boxes = [line.box for line in block if line.box and not line.box.is_optional]
    if found["box"]:
        at = head.words_at + found.start("box")
        boxes = [Box(start=at, end=at + 1, done=found["box"] in TICKS)]
    tick = [edit for box in boxes for edit in box.set(True)]
    status_line = next((line for line in block if _status_in(line)), None)
    status = _status_in(status_line) if status_line else None
    if status and status.text.lower() in CLOSED_WORDS:
        unmark.append(TextEdit(status.start, status.end, "pending"))
    elif status:
        tick.append(TextEdit(status.start, status.end, "done"))
    if not tick:
        end = head.words_at + len(head.words)
        tick.append(TextEdit(end, end, " (done)"))
    is_all_ticked = bool(boxes) and all(box.done for box in boxes)
    reopen = list(unmark)
    if is_all_ticked:
        reopen += boxes[-1].set(False)
    return WrittenTask(
        own_id=own_id,
        title=title or f"Task {own_id}",
        text=unix_lines(text[head.start : block[-1].end]),
        done=bool(unmark) or is_all_ticked,
        line=head.number,
        start=head.start,
        end=block[-1].end,
        tick=tick,
        untick=[*unmark, *(edit for box in boxes for edit in box.set(False))],
        reopen=reopen,
        words=frozenset(plain(line.words) for line in block[1:] if line is not status_line),
    )


def _title_and_unmarking(head: MarkdownLine, found: re.Match[str]) -> tuple[str, list[TextEdit]]:
    """Returns a heading's title, and the edits that remove its marks of being done."""
    at = head.words_at
    title = head.words[found.end() :]
    edits = []
    if found["mark"]:
        edits.append(TextEdit(at + found.start("mark"), at + found.end("mark"), ""))
    mark = _DONE_MARK.search(head.words)
    # In "Task 2: Detect DONE" no dash or tick sets the word apart, so it is part of the title.
    if mark and not mark[0].strip().isalpha():
        edits.append(TextEdit(at + mark.start(), at + len(head.words), ""))
        title = head.words[found.end() : mark.start()]
    return title.strip("*~ "), edits


def _status_in(line: MarkdownLine) -> TextEdit | None:
    """Returns the status that a line states, with its span, if the line is a Status line."""
    found = _STATUS.match(line.words)
    if not found or line.is_quoted or line.box:
        return None
    return TextEdit(line.words_at + found.start(2), line.words_at + found.end(2), found[2])


_MENTIONED_ID = r"(?:[A-Z]{1,8}-?)?\d+(?:\.\d+)*[a-zA-Z]?(?!\w)"
_NAMED_TASK = rf"(?:(?i:tasks?)\s)?[#`]?{_MENTIONED_ID}`?"
_ASIDE = r"(?:\s\([^()]{0,80}\))?"
# Words such as "depends on" or "blocked by", a list of ids, and what ends the list.
_MENTION = re.compile(
    r"(?P<lead>(?i:\b(?:depends(?:[\s_-]?on)?|blocked[\s_-]by)|(?<=_)depends(?:\son)?"
    r"|(?:\b|(?<=_))(?:dependenc(?:y|ies)|deps|prerequisites?)(?=[*_]{0,2}:)|(?<=\()after))"
    rf"[*_]{{0,2}}:?[*_]{{0,2}}\s{{0,3}}\[?(?P<ids>{_NAMED_TASK}"
    rf"(?:{_ASIDE}\s?(?:,\s?and|,|and|&|\+|[-–]|through)\s?{_NAMED_TASK})*)"
    r"(?P<stop>\s?(?:[)\]_*;|(–—]|[.,](?:\s|$)|$))?"
)
# In that list: an aside in brackets, or an id with the dash of a range before it.
_ID_IN_LIST = re.compile(rf"\([^()]*\)|([-–]|through)?\s?(?:(?i:tasks?)\s)?[#`]?({_MENTIONED_ID})")
# The id just before a mention, as in "T006 depends on T004".
_SUBJECT = re.compile(r"\b(T\d+[a-zA-Z]?)\W{0,3}$")


def _id_family(own_id: str) -> str:
    """Returns what ids of one kind have in common: US-003 and US-12 give the same."""
    return re.split(r"\d", own_id, maxsplit=1)[0] + ("0" if own_id else "")


def _note_dependencies(
    entries: list[WrittenTask], blocks: list[list[MarkdownLine]], prose: list[MarkdownLine]
) -> None:
    """Gives each task the needs that the plan states in words, as in "(depends on T012)".

    Only what has the form of the plan's own ids counts, so "depends on OAuth2" is just a sentence.
    """
    families = {_id_family(entry.own_id) for entry in entries if entry.own_id} or {"0"}
    places = {entry.own_id or str(at + 1): at for at, entry in enumerate(entries)}
    ids = list(places) if len(places) == len(entries) else []

    def named(found: re.Match[str]) -> Iterator[str]:
        # "Depends on 3 things" names no task.
        if found["ids"][0].isdigit() and found["stop"] is None:
            return
        previous = ""
        for dash, task_id in _ID_IN_LIST.findall(found["ids"]):
            if task_id and _id_family(task_id) in families:
                if dash and previous in places and task_id in places:
                    yield from ids[places[previous] + 1 : places[task_id]]
                yield task_id
                previous = task_id

    for entry, block in zip(entries, blocks, strict=True):
        for line in block:
            if line.is_quoted:
                continue
            for found in _MENTION.finditer(line.words):
                entry.needs += (need for need in named(found) if need not in entry.parts)
    # spec-kit also lists them at the end, as "T006 depends on T004".
    for line in prose:
        for found in _MENTION.finditer(line.words):
            subject = _SUBJECT.search(line.words[max(0, found.start() - 20) : found.start()])
            if subject and subject[1] in places:
                known = (need for need in named(found) if need in places and need != subject[1])
                entries[places[subject[1]]].needs += known
