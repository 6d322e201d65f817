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


def prose(reply: str) -> str:
    """The reply without code blocks, quotations, comments and thinking.

    Every heading comes back as `# text` and every list item as `- text`, with `  ` before each
    further line of an item.
    """
    return _without_asides("\n".join(_blocks(unix_lines(reply))))


def unmask(text: str) -> str:
    return text.replace(_MASK, "<")


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # late: it takes longer to import than Python to start

    # With HTML on, a line such as <details> opens a block that swallows the fence after it.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    parser.core.ruler.enableOnly(["block"])
    parser.inline.ruler.enableOnly(["text", "escape", "backticks"])
    return parser


def _blocks(reply: str) -> Iterator[str]:
    source = reply.split("\n")
    quoted = 0
    marker = ""
    for token in _parser().parse(reply):
        if token.type.startswith("blockquote_"):
            quoted += token.nesting
        elif token.type == "list_item_open":
            marker = "- "
        elif token.type == "list_item_close":
            marker = ""
        elif token.type == "heading_open" and token.markup.startswith("#"):
            marker = "# "
        elif token.type == "inline" and token.map and not quoted:
            first, *rest = _mask_code(token.content).split("\n")
            yield marker + first
            for line, raw in zip(rest, source[token.map[0] + 1 : token.map[1]], strict=False):
                indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
                # CommonMark joins an indented line to the paragraph above; its writer meant code.
                text = line.strip().replace("<", _MASK) if indent >= 4 else line.strip()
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
    last_close = {name: match.start() for match, name, closes in marks if closes}
    kept: list[str] = []
    position = 0
    inside = ""
    for match, name, closes in marks:
        starts_line = text[match.start() - 1 : match.start()] in ("", "\n")
        if inside:
            if closes and name == inside:
                inside, position = "", match.end()
        elif not closes:
            # One that is never closed hides the rest only if it begins a line: else it's a mention.
            if starts_line or last_close.get(name, -1) > match.start():
                kept.append(text[position : match.start()] + ("`…`" if name == "code" else ""))
                inside = name
        elif name.startswith("think"):  # some providers drop the opening tag
            kept, position = [], match.end()
    return "".join(kept) + ("" if inside else text[position:])
