"""The message of an attempt's commit: the one in the agent's reply, or else the task's title."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import clip, one_line, printable, unix_lines

TRAILER = "Autoloop-Task"
_MOST_CHARACTERS = 8000
_LONGEST_TITLE = 1000
_WIDTH = 72
# A heading, a bold line or a label, which may have the message itself after its colon.
_HEADING = lazy_regex(
    r" {0,3}(?:#+ +|[-*+] +(?=.*:[*_]*\s+\S))?[*_]*(?:\w+ )?commit message[*_]*"
    r"(?::[*_]*\s*(?P<message>.*)|\s*)",
    re.I,
)
_FENCE = lazy_regex(r" {0,3}(`{3,}|~{3,})")
# Another heading, a rule, a bold line or the promise.
_END_OF_SECTION = lazy_regex(r"#+ |-{3,}\s*$|\*\*[^*]+\*\*:?\s*$|.*<promise>", re.I)
_ANY_TRAILER = lazy_regex(r"(?:[\w-]+|BREAKING CHANGE): \S")


def in_reply(text: str) -> str:
    """Returns what stands under the reply's last "Commit Message" heading outside code."""
    if "commit message" not in text.lower():
        return ""
    lines = unix_lines(text).split("\n")
    message = ""
    fence = ""
    for number, line in enumerate(lines):
        opening = _FENCE.match(line)
        heading = _HEADING.fullmatch(line)
        if fence:
            if _closes(line, fence):
                fence = ""
        elif opening:
            fence = opening[1]
        elif heading:
            message = _unquoted(heading["message"] or "") or _section(lines[number + 1 :])
    return _cleaned(message)


def _section(lines: Sequence[str]) -> str:
    """Returns the code block that a section opens with, or else all of its text."""
    body = "\n".join(lines).strip("\n ").split("\n")
    taken = []
    opening = _FENCE.match(body[0])
    if opening:
        for line in body[1:]:
            if _closes(line, opening[1]):
                break
            taken.append(line)
        return "\n".join(taken)
    for line in body:
        if _END_OF_SECTION.match(line):
            break
        taken.append(line)
    return "\n".join([_unquoted(taken[0]), *taken[1:]]) if taken else ""


def _closes(line: str, fence: str) -> bool:
    return line.strip().startswith(fence) and not line.strip().strip(fence[0])


def _unquoted(line: str) -> str:
    """Returns a subject without the dash, backticks or quotes that set it off."""
    line = line.strip().removeprefix("- ").removeprefix("> ")
    quoted = re.fullmatch(r'`([^`]+)`|"([^"]+)"|\*\*([^*]+)\*\*', line)
    return quoted[quoted.lastindex or 0] if quoted else line


def _cleaned(message: str) -> str:
    """Tidies a message, and drops our trailer, which would pass it off as another task's."""
    lines = printable(message).split("\n")
    own = [line.rstrip() for line in lines if not line.lstrip().startswith(f"{TRAILER}:")]
    subject, _, body = "\n".join(own).strip().partition("\n")
    body = body.strip("\n")
    return clip(f"{subject}\n\n{body}".strip(), _MOST_CHARACTERS)


def from_title(title: str, body: str) -> str:
    return with_paragraph(one_line(title, _LONGEST_TITLE), body)


def with_paragraph(message: str, paragraph: str) -> str:
    wrapped = textwrap.fill(one_line(paragraph, 600), _WIDTH, break_on_hyphens=False)
    return f"{message}\n\n{wrapped}".strip()


def trailer(mark: str) -> str:
    """Returns the line by which autoloop finds an attempt's commit again."""
    return f"{TRAILER}: {one_line(mark, 1000)}"


def with_trailer(message: str, mark: str) -> str:
    """Adds our trailer. It joins any others, as git reads only the last paragraph for them."""
    message = printable(message).strip() or "Finish a task"
    _, *body = message.split("\n\n")
    has_trailers = body and all(map(_ANY_TRAILER.match, body[-1].split("\n")))
    separator = "\n" if has_trailers else "\n\n"
    return f"{message}{separator}{trailer(mark)}\n"
