"""Reduces a markdown reply to what the agent says in its own voice."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from autoloop.core.text import unix_lines

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Stands for `<` inside inline code, so that no tag is seen there and list items keep their code.
_MASK = "\ue000"
_ASIDE = re.compile(r"<!--|-->|</?(think|thinking|reasoning|pre|code|blockquote)\b[^<>\n]*>", re.I)
_OPENING_THOUGHT = re.compile(r"\s*<(think|thinking|reasoning)>.*?(?<![` ])</\1>", re.I | re.S)


def prose(reply: str) -> str:
    """The reply without code blocks, quotations, comments and thinking.

    Every heading comes back as `## text` and every list item as `- text`, with `  ` before each
    further line of an item.
    """
    text = unix_lines(reply)
    # Thinking is not markdown: a fence that it leaves open must not swallow the answer.
    thinking = _OPENING_THOUGHT.match(text)
    if thinking:
        text = text[thinking.end() :]
    return _without_asides("\n".join(_blocks(text)))


def unmask(text: str) -> str:
    return text.replace(_MASK, "<")


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # late: it takes longer to import than Python to start

    # With HTML on, a line such as <details> opens a block that swallows the fence after it.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    parser.core.ruler.enableOnly(["block"])
    # The rules for these take quadratic time, and a quotation is easy to know by its first line.
    parser.block.ruler.disable(["blockquote", "reference", "lheading"])
    parser.inline.ruler.enableOnly(["text", "escape", "backticks"])
    return parser


def _blocks(reply: str) -> Iterator[str]:
    source = reply.split("\n")
    marker = ""
    for token in _parser().parse(reply):
        if token.type in ("list_item_open", "list_item_close"):
            marker = "- " if token.nesting > 0 else ""
        elif token.type == "heading_open":
            marker = f"{token.markup} "
        elif token.type == "inline" and token.map:
            lines = _mask_code(token.content).split("\n")
            typed = source[slice(*token.map)]
            for number, (line, raw) in enumerate(zip(lines, typed, strict=False)):
                text = line.strip()
                indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
                if text.startswith(">"):  # the quotation runs to the end of the paragraph
                    break
                if number == 0:
                    yield marker + text
                    continue
                # CommonMark joins an indented line to the paragraph above; its writer meant code.
                text = text.replace("<", _MASK) if indent >= 4 else text
                yield "  " + text if indent and marker == "- " else text
            yield ""
            marker = ""


def _mask_code(paragraph: str) -> str:
    if "`" not in paragraph or "<" not in paragraph:
        return paragraph
    parser = _parser()
    # A code span turns line breaks into spaces, which would put the lines out of step.
    tokens = parser.inline.parse(paragraph.replace("\n", "\0"), parser, {}, [])
    pieces = (
        token.markup + token.content.replace("<", _MASK) + token.markup
        if token.type == "code_inline"
        else token.markup or token.content
        for token in tokens
    )
    return "".join(pieces).replace("\0", "\n")


def _without_asides(text: str) -> str:
    marks = [
        (match, (match[1] or "--").lower(), match[0].startswith(("</", "-->")))
        for match in _ASIDE.finditer(text)
    ]
    kept: list[str] = []
    position = 0
    inside = ""
    for at, (match, name, closes) in enumerate(marks):
        before = text[match.start() - 1 : match.start()]
        after = text[match.end() : match.end() + 1]
        if inside:
            if closes and name == inside:
                inside = ""
                position = match.end()
        elif closes:
            if name.startswith("think") and before != " ":  # some providers drop the opening tag
                kept = []
                position = match.end()
        elif before in ("", "\n") or after == "\n" or _closes_nearby(text, marks, at):
            kept.append(text[position : match.start()] + ("`…`" if name == "code" else ""))
            inside = name
    return "".join(kept) + ("" if inside else text[position:])


def _closes_nearby(text: str, marks: list[tuple[re.Match[str], str, bool]], at: int) -> bool:
    """A tag in mid-sentence that its paragraph does not close is only being talked about."""
    opening, name, _ = marks[at]
    return any(
        closes and other == name and "\n\n" not in text[opening.end() : closing.start()]
        for closing, other, closes in marks[at + 1 : at + 5]
    )
