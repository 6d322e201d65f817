"""Markdown line by line: headings, boxes, and what is only quoted.

A CommonMark parser gives no offsets, and loses the tasks of a list that a person indented unevenly.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from autoloop.core.errors import StateFileError
from autoloop.modes.plan.reading.written import TextEdit

TICKS = "xX✓✔✅☑"
BULLET = r"(?:[-*+•–—]|\d{1,9}[.)])"
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
# What comes along with a line that is pasted from a terminal or a web page.
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\u200b\ufeff]")
_MARGIN = re.compile(rf"^(?:\s|{_UNSEEN.pattern})+")
_ITEM = re.compile(rf"{BULLET}\s")
_BOX = re.compile(
    rf"(?:{BULLET}\s*|(?=\[[ xX]\]\s))\[(\s?[{TICKS}~/>!?-]\ufe0f?\s?|\s{{0,2}})\](?![(\[:])"
    r"(\\?\*(?=\s))?\s*"
)
_HEADING = re.compile(r"(#{1,6})(?:\s+|$)")
_FENCE = re.compile(rf"(?:{BULLET}\s+)?(`{{3,}}(?=[^`]*$)|~{{3,}})\s*(.*)")
_COMMENT_OR_CODE = re.compile(r"`[^`]*`|<!--")
_FRONTMATTER_KEY = re.compile(r"[\w-]+:")


@dataclass(frozen=True)
class Box:
    # Of what stands between the brackets.
    start: int
    end: int
    done: bool
    # Kiro's star.
    is_optional: bool = False

    def set(self, done: bool) -> list[TextEdit]:
        return [] if done == self.done else [TextEdit(self.start, self.end, "x" if done else " ")]


@dataclass
class MarkdownLine:
    number: int
    # Without the line's end. `words_at` is past its indentation, and past a box or the #s.
    start: int
    end: int
    words_at: int
    words: str
    indent: int
    # In a fence, a comment, a quote or the frontmatter.
    is_quoted: bool = False
    # Within a fence or comment that an earlier line opened.
    continues: bool = False
    is_item: bool = False
    level: int = 0
    box: Box | None = None

    @property
    def is_blank(self) -> bool:
        return not (self.words or self.box or self.level)


def scan(text: str) -> list[MarkdownLine]:
    lines = []
    for number, found in enumerate(_LINE.finditer(text, int(text.startswith("\ufeff"))), 1):
        whole = found[1]
        margin = len(whole) - len(words := _MARGIN.sub("", whole, count=1))
        start = found.start()
        indent = len(_UNSEEN.sub("", whole[:margin]).expandtabs(4))
        lines.append(
            MarkdownLine(number, start, found.end(1), start + margin, words.rstrip(), indent)
        )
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
    return lines


def _is_indented_code(lines: list[MarkdownLine], line: MarkdownLine) -> bool:
    """It follows a sentence. Under a heading it is a list that was pasted indented."""
    if line.indent < 4 or line.number < 3:
        return False
    lead, above = lines[line.number - 3 : line.number - 1]
    if above.is_blank:
        return bool(lead.words) and not lead.level
    return above.is_quoted and above.indent >= 4 and not above.continues


def _goes_on(lines: list[MarkdownLine], line: MarkdownLine) -> bool:
    return bool(line.indent) or not lines[line.number - 2].is_blank


def _classify(line: MarkdownLine) -> None:
    found = _BOX.match(line.words)
    if found:
        start, end = (line.words_at + at for at in found.span(1))
        line.box = Box(start, end, any(mark in TICKS for mark in found[1]), bool(found[2]))
    elif line.indent < 4 and (found := _HEADING.match(line.words)):
        line.level = len(found[1])
    line.is_item = bool(line.box or _ITEM.match(line.words))
    if found:
        line.words_at += found.end()
        line.words = line.words[found.end() :]


def _mark_frontmatter(lines: list[MarkdownLine]) -> None:
    if lines[0].words == "---" and len(lines) > 2 and _FRONTMATTER_KEY.match(lines[1].words):
        end = next((line.number for line in lines[1:] if line.words == "---"), 0)
        for line in lines[:end]:
            line.is_quoted = True


def _mark_fences_and_comments(lines: list[MarkdownLine]) -> None:
    fence = ""
    depth = 0
    is_markdown = False
    opened = 0
    for line in (line for line in lines if not line.is_quoted):
        found = _FENCE.fullmatch(line.words)
        if opened:
            line.is_quoted = True
            line.continues = True
            if not fence:
                opened = 0 if "-->" in line.words else opened
            elif found and line.words.startswith(fence):
                # Plans quote whole documents, and seldom lengthen the outer fence for that.
                depth += int(is_markdown and found[1] == fence) if found[2] else -1
                opened = opened if depth else 0
        elif found:
            fence = found[1]
            depth = 1
            opened = line.number
            line.is_quoted = True
            is_markdown = found[2] in ("md", "markdown")
        elif "<!--" in line.words:
            line.is_quoted = line.words.startswith("<!--")
            if _opens_comment(line.words):
                fence = ""
                opened = line.number
    if opened and any(_is_like_task(line.words) for line in lines[opened:]):
        what, end = ("code fence", fence) if fence else ("comment", "-->")
        problem = f"this {what} is never closed, and hides the tasks below it. Close it with {end}"
        raise StateFileError(opened, f"{problem} where it ends.")


def _opens_comment(words: str) -> bool:
    starts = [one.end() for one in _COMMENT_OR_CODE.finditer(words) if one[0] == "<!--"]
    return bool(starts) and "-->" not in words[starts[-1] :]


def _is_like_task(words: str) -> bool:
    return bool(_BOX.match(words) or re.match(r"#+ Task \d", words))
