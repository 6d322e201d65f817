"""Scans markdown line by line for headings, boxes, and what is only quoted.

A CommonMark parser gives no offsets, and loses the tasks of a list that a person indented unevenly.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import field
from itertools import groupby

from autoloop.core.errors import StateFileError
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.modes.plan.reading.words import LEGEND, TICKS, is_only_a_status
from autoloop.modes.plan.reading.written import TextEdit

BULLET = r"(?:[-*+•–—]|\d{1,9}[.)])"
_LINE = lazy_regex(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
# What comes along with a line that is pasted from a terminal or a web page.
_UNSEEN = lazy_regex(r"\x1b\[[\d;]*m|[\u200b\ufeff]")
_MARGIN = lazy_regex(rf"^(?:\s|{_UNSEEN.pattern})+")
_ODD_SPACE = lazy_regex("[\xa0\u202f]")
_ITEM = lazy_regex(rf"{BULLET}\s")
# A task's box. The groups are what stands between its brackets, and Kiro's star after it.
_BOX = lazy_regex(
    rf"(?:{BULLET}\s*|(?=\[[ xX]\]\s))\[(\s?[{TICKS}~/>!?-]\ufe0f?\s?|\s{{0,2}})\](?![(\[:])"
    r"(\\?\*(?=\s))?\s*"
)
_HEADING = lazy_regex(r"(#{1,6})(?:\s+|$)")
# A line that opens or closes a code block. The groups are the fence and its language.
_FENCE = lazy_regex(rf"(?:{BULLET}\s+)?(`{{3,}}(?=[^`]*$)|~{{3,}})\s*(.*)")
_COMMENT_OR_CODE = lazy_regex(r"`[^`]*`|<!--")
_FRONTMATTER_KEY = lazy_regex(r"[\w-]+:")
_NAME_LENGTH = 120
_RULE = lazy_regex(r"([-*_])(?:\s*\1){2,}")
# A line that names what follows it: it is in bold or a tag, or it ends with a colon.
_LABEL = lazy_regex(r"\W{0,4}\*\*[^*]+\*\*.{0,30}|<[\w-]+>|.{1,60}[:：]\**")


@dataclass(frozen=True)
class Box:
    # The span of what stands between the brackets.
    start: int
    end: int
    done: bool
    # Kiro marks an optional task with a star.
    is_optional: bool = False

    def set(self, done: bool) -> list[TextEdit]:
        """Returns the edit that ticks or unticks the box, or none if it is so already."""
        if done == self.done:
            return []
        return [TextEdit(self.start, self.end, "x" if done else " ")]


@dataclass(eq=False)
class MarkdownLine:
    number: int
    # The span leaves out the line's end. `words_at` is past its indentation, and past a box or the
    # #s.
    start: int
    end: int
    words_at: int
    words: str
    indent: int
    # It is in a fence, a comment, a quote or the frontmatter.
    is_quoted: bool = False
    # It is within a fence or a comment that an earlier line opened.
    continues: bool = False
    is_item: bool = False
    # The level of a heading, or 0.
    level: int = 0
    box: Box | None = None
    # The headings over it, from the outermost, and the label that it stands under, as "Files:".
    headings: tuple[MarkdownLine, ...] = field(default=(), repr=False)
    label: MarkdownLine | None = field(default=None, repr=False)
    # The words over it that set it aside, as "Out of scope".
    set_aside_by: str = ""

    @property
    def context(self) -> tuple[MarkdownLine, ...]:
        return (*self.headings, self.label) if self.label else self.headings

    @property
    def name(self) -> str:
        """What it calls the lines under it: its bold part, or else the start of its words."""
        field_name = None if self.level else re.match(r"\W{0,4}\*\*[^*]{1,40}\*\*", self.words)
        return field_name[0] if field_name else self.words[:_NAME_LENGTH]

    @property
    def is_rule(self) -> bool:
        return bool(_RULE.fullmatch(self.words))

    @property
    def is_blank(self) -> bool:
        return not (self.words or self.box or self.level)


def scan(text: str) -> list[MarkdownLine]:
    start = 1 if text.startswith("\ufeff") else 0
    lines = [_line(number, found) for number, found in enumerate(_LINE.finditer(text, start), 1)]
    _mark_frontmatter(lines)
    _mark_fences_and_comments(lines)
    is_in_list = False
    for line in lines:
        if line.is_quoted or not line.words:
            continue
        if line.words.startswith(">") or (not is_in_list and _is_indented_code(lines, line)):
            line.is_quoted = True
        else:
            _classify(line)
            is_in_list = line.is_item or (is_in_list and not line.level and _goes_on(lines, line))
    _note_context(lines)
    for is_box, group in groupby(lines, key=lambda line: bool(line.box)):
        if is_box:
            _quote_if_legend(text, list(group))
    return lines


def end_of_item(lines: list[MarkdownLine], first: int) -> int:
    """Returns the index after the last line of the list item that starts at `first`."""
    indent = lines[first].indent
    end = first + 1
    for at in range(first + 1, len(lines)):
        line = lines[at]
        if line.is_blank:
            continue
        is_deeper = line.indent >= indent + (2 if line.is_item else 1)
        # People paste an error right below its task.
        is_pasted = at == end and not (line.is_item or line.is_rule)
        if line.level or not (line.continues or is_deeper or is_pasted):
            break
        end = at + 1
    return end


def end_of_section(lines: list[MarkdownLine], first: int) -> int:
    """Returns the index after the last line of the section whose heading is at `first`."""
    end = first + 1
    while end < len(lines) and not 0 < lines[end].level <= lines[first].level:
        end += 1
    while lines[end - 1].is_blank or (lines[end - 1].is_rule and end - 1 > first):
        end -= 1
    return end


def _note_context(lines: list[MarkdownLine]) -> None:
    headings: tuple[MarkdownLine, ...] = ()
    label = None
    for line in lines:
        if line.level:
            headings = tuple(heading for heading in headings if heading.level < line.level)
        # A label that is a list item names only what is nested under it.
        is_own = bool(line.words) and not line.is_quoted
        if line.level or (label and label.is_item and is_own and line.indent <= label.indent):
            label = None
        line.headings = headings
        line.label = label
        if line.level:
            headings += (line,)
        elif is_own and not (line.box or line.indent) and not (line.is_item and label):
            line.label = None
            label = line if _LABEL.fullmatch(line.words) else None


def _quote_if_legend(text: str, boxes: list[MarkdownLine]) -> None:
    """Marks a row of boxes as quoted if it only says what each mark means."""
    meanings = [meaning for line in boxes for meaning in re.split(r"\[.\]", line.words)]
    marks = {text[line.box.start : line.box.end] for line in boxes if line.box}
    is_named = any(LEGEND.search(over.name) for over in boxes[0].context[-1:])
    statuses = sum(map(is_only_a_status, meanings))
    is_all_statuses = statuses > 1 and 2 * statuses >= len(meanings)
    if is_all_statuses or (is_named and len(marks) == len(boxes) > 1):
        for line in boxes:
            line.box = None
            line.is_quoted = True


def _line(number: int, found: re.Match[str]) -> MarkdownLine:
    whole = found[1]
    words = _MARGIN.sub("", whole, count=1)
    margin = whole[: len(whole) - len(words)]
    return MarkdownLine(
        number=number,
        start=found.start(),
        end=found.end(1),
        words_at=found.start() + len(margin),
        words=_ODD_SPACE.sub(" ", words).rstrip(),
        indent=len(_UNSEEN.sub("", margin).expandtabs(4)),
    )


def _is_indented_code(lines: list[MarkdownLine], line: MarkdownLine) -> bool:
    """Whether an indented line follows a sentence. Under a heading it is a pasted list."""
    if line.indent < 4 or line.number < 3:
        return False
    above = lines[line.number - 2]
    lead = lines[line.number - 3]
    if above.is_blank:
        return bool(lead.words) and not lead.level
    return above.is_quoted and above.indent >= 4 and not above.continues


def _goes_on(lines: list[MarkdownLine], line: MarkdownLine) -> bool:
    """Whether a line still belongs to the list above it."""
    return bool(line.indent) or not lines[line.number - 2].is_blank


def _classify(line: MarkdownLine) -> None:
    """Notes whether a line is a box, a heading or an item, and takes the box or the #s off."""
    box = _BOX.match(line.words)
    heading = _HEADING.match(line.words) if line.indent < 4 else None
    line.is_item = bool(box or _ITEM.match(line.words))
    if box:
        line.box = Box(
            start=line.words_at + box.start(1),
            end=line.words_at + box.end(1),
            done=any(mark in TICKS for mark in box[1]),
            is_optional=bool(box[2]),
        )
    elif heading:
        line.level = len(heading[1])
    prefix = box or heading
    if prefix:
        line.words_at += prefix.end()
        line.words = line.words[prefix.end() :]


def _mark_frontmatter(lines: list[MarkdownLine]) -> None:
    if lines[0].words == "---" and len(lines) > 2 and _FRONTMATTER_KEY.match(lines[1].words):
        end = next((line.number for line in lines[1:] if line.words == "---"), 0)
        for line in lines[:end]:
            line.is_quoted = True


def _mark_fences_and_comments(lines: list[MarkdownLine]) -> None:
    """Marks code blocks and comments as quoted, and refuses an open one that hides tasks."""
    rest = (line for line in lines if not line.is_quoted)
    for line in rest:
        fence = _FENCE.fullmatch(line.words)
        if fence:
            line.is_quoted = True
            if not _quote_code_block(rest, fence):
                _refuse_hidden_tasks(lines, line, what="code fence", closer=fence[1])
        elif "<!--" in line.words:
            line.is_quoted = line.words.startswith("<!--")
            if _opens_comment(line.words) and not _quote_comment(rest):
                _refuse_hidden_tasks(lines, line, what="comment", closer="-->")


def _quote_code_block(rest: Iterator[MarkdownLine], opener: re.Match[str]) -> bool:
    """Marks the lines up to the end of a code block, and returns whether it has an end."""
    fence, language = opener.groups()
    depth = 1
    for line in rest:
        line.is_quoted = True
        line.continues = True
        found = _FENCE.fullmatch(line.words)
        if not (found and line.words.startswith(fence)):
            continue
        if not found[2]:
            depth -= 1
        elif language in ("md", "markdown") and found[1] == fence:
            # Plans quote whole documents, and seldom lengthen the outer fence for that.
            depth += 1
        if depth == 0:
            return True
    return False


def _quote_comment(rest: Iterator[MarkdownLine]) -> bool:
    """Marks the lines up to the end of a comment, and returns whether it has an end."""
    for line in rest:
        line.is_quoted = True
        line.continues = True
        if "-->" in line.words:
            return True
    return False


def _refuse_hidden_tasks(
    lines: list[MarkdownLine], opener: MarkdownLine, *, what: str, closer: str
) -> None:
    if any(_is_like_task(line.words) for line in lines[opener.number :]):
        problem = f"this {what} is never closed, and hides the tasks below it."
        raise StateFileError(opener.number, f"{problem} Close it with {closer} where it ends.")


def _opens_comment(words: str) -> bool:
    starts = [found.end() for found in _COMMENT_OR_CODE.finditer(words) if found[0] == "<!--"]
    return bool(starts) and "-->" not in words[starts[-1] :]


def _is_like_task(words: str) -> bool:
    return bool(_BOX.match(words) or re.match(r"#+ Task \d", words))
