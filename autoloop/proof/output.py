"""Cuts what a failed check printed down to the part that tells what is wrong."""

from __future__ import annotations

import re
from itertools import chain

from autoloop.core.evidence import NAMES_TEST
from autoloop.core.text import one_line, printable, tail

_ROOM = 2400
_EARLIER_ROOM = 800
_LINE_LENGTH = 400
_SEARCHED = 256 * 1024
# A terminal's escape sequence, for a colour or for a link.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?)")
# The rule on either side of a heading of pytest's, of which the start may have been cut off.
_RULE = re.compile(r"^…?[_=!]{3,} | [_=!]{3,}$")
# A line that says something of a failure.
_TELLING = re.compile(
    r"\b(?:FAIL(?:ED|URE)?|ERROR|not ok|panic(?:ked)?|[Ee]xpected)\b|(?:[Ee]rror|Exception)[:\[ ]"
    r"|^E {2,}|[✕✗●]"
)


def without_escapes(printed: str) -> str:
    return _ESCAPE.sub("", printed)


def plain_text(printed: str) -> str:
    """Returns the output as a terminal would have shown it, with no colours."""
    lines = without_escapes(printed).split("\n")
    # A progress bar redraws its line, and only the last state was to be seen.
    last_states = (line.rstrip("\r").rpartition("\r")[2].rstrip() for line in lines)
    return printable("\n".join(last_states))


def useful_end(printed: str) -> str:
    """Returns the output's end, after any lines on failures that a long footer pushes out."""
    lines = plain_text(printed[-_SEARCHED:]).split("\n")
    text = "\n".join(_both_ends(line) for line in lines if line)
    if len(text) <= _ROOM:
        return text
    cut = text.find("\n", len(text) - _ROOM + _EARLIER_ROOM)
    earlier = dict.fromkeys(line for line in text[:cut].split("\n") if _TELLING.search(line))
    return (tail("\n".join(earlier), _EARLIER_ROOM) + f"\n…{text[cut:]}").lstrip()


def _both_ends(line: str) -> str:
    half = _LINE_LENGTH // 2
    return line if len(line) <= _LINE_LENGTH else line[:half] + tail(line, half)


def gist(output: str) -> str:
    """Returns the line that names a failed test, or else any on a failure, or else the last."""
    lines = output.split("\n")
    telling = chain(filter(NAMES_TEST.search, lines), filter(_TELLING.search, lines))
    return one_line(_RULE.sub("", next(telling, lines[-1])), 80)
