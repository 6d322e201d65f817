"""Small operations on text that people and agents wrote."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def trim_blank_lines(text: str) -> str:
    """Strips both ends, apart from the first line's indentation, which markdown reads."""
    first = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first) + 1 :].rstrip()


def printable(text: str) -> str:
    """The text without characters that would steer a terminal."""
    return _CONTROL.sub("", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[1 - limit :].lstrip()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def fenced(text: str) -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def one_line(text: str, limit: int) -> str:
    return clip(printable(" ".join(text.split())), limit).strip()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that is one slip of the fingers away from this one, if any."""
    return next((candidate for candidate in known if _one_slip(word, candidate)), None)


def _one_slip(typed: str, meant: str) -> bool:
    same = 0
    while same < min(len(typed), len(meant)) and typed[same] == meant[same]:
        same += 1
    a = typed[same:]
    b = meant[same:]
    swapped = a[:2] == b[:2][::-1] and a[2:] == b[2:]
    return swapped or a[1:] == b[1:] or a[1:] == b or a == b[1:]


def iteration_name(number: int) -> str:
    """For a sentence. The first turn is number 0 in commands."""
    return f"iteration {number}" if number else "the first turn"


_NAMED = 8


def names(items: Sequence[object]) -> str:
    more = f" and {len(items) - _NAMED} more" if items[_NAMED:] else ""
    return ", ".join(one_line(str(item), 160) for item in items[:_NAMED]) + more
