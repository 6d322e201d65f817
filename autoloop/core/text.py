"""Small operations on text that people and agents wrote."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

from autoloop.core import message
from autoloop.core.lazy import lazy_regex

# Control characters but tab and newline, marks of text direction, and lone surrogates.
_CONTROL = lazy_regex(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_NAMES = 8


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def trim_blank_lines(text: str) -> str:
    """Strips both ends, apart from the first line's indentation, which markdown reads."""
    first = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first) + 1 :].rstrip()


def printable(text: str) -> str:
    """Returns the text without characters that would steer a terminal."""
    return _CONTROL.sub("", text)


def clip(text: str, limit: int) -> str:
    """Cuts the text's end off, so that it has at most `limit` characters."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def tail(text: str, limit: int) -> str:
    """Cuts the text's start off, so that it has at most `limit` characters."""
    return text if len(text) <= limit else "…" + text[1 - limit :].lstrip()


def both_ends(text: str, limit: int) -> str:
    """Cuts the text's middle out, so that it has at most `limit` characters."""
    start = limit // 2
    return text if len(text) <= limit else text[:start] + tail(text, limit - start)


def counted(number: int, noun: str) -> str:
    """Returns words such as "1 file" or "2 files"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def fenced(text: str) -> str:
    """Puts the text in a code fence that nothing in it can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}\n{text}\n{fence}"


def strings_in(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields each string in a JSON value, at any depth, as (the nearest key, the string)."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from strings_in(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from strings_in(inner, key)
    elif isinstance(value, str):
        yield key, value


def one_line(text: str, limit: int) -> str:
    """Returns the text as one printable line of at most `limit` characters."""
    if isinstance(text, message.Message):  # which keeps the commands that are not cut off
        flat = message.edit_prose(text, lambda prose: printable(re.sub(r"\s+", " ", prose)))
        return clip(flat.strip(), limit)
    return clip(printable(" ".join(text.split())), limit).strip()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word that is one slip of the fingers away from this one, if any."""
    return next((candidate for candidate in known if _one_slip(word, candidate)), None)


def _one_slip(typed: str, meant: str) -> bool:
    """Whether the words differ at most by one swapped, wrong, extra or missing letter."""
    same = 0
    while same < min(len(typed), len(meant)) and typed[same] == meant[same]:
        same += 1
    a = typed[same:]
    b = meant[same:]
    swapped = a[:2] == b[:2][::-1] and a[2:] == b[2:]
    return swapped or a[1:] == b[1:] or a[1:] == b or a == b[1:]


def iteration_name(number: int) -> str:
    """Names an iteration in a sentence. The first turn is number 0 in commands."""
    return f"iteration {number}" if number else "the first turn"


def names(items: Sequence[object]) -> str:
    """Lists the first few items, and says how many more there are."""
    more = f" and {len(items) - _MOST_NAMES} more" if items[_MOST_NAMES:] else ""
    return ", ".join(one_line(str(item), 160) for item in items[:_MOST_NAMES]) + more


def as_sentence(text: str) -> str:
    """Ends a text with a full stop, unless it is empty or has an end of its own."""
    has_end = not text or text.rstrip('")').endswith((".", "!", "?", "…"))
    return text if has_end else text + "."


def sentences_of(*parts: str) -> str:
    """Joins the parts that are not empty, with a space between them."""
    return message.join(" ", parts)


def lines_of(*parts: str) -> str:
    """Joins the parts that are not empty, each on a line of its own."""
    return message.join("\n", parts)
