"""Keeps what others wrote from being read as markdown, and this machine out of a pasted report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import clip, one_line

T = TypeVar("T")

_CODE_SPAN = lazy_regex(r"(?<!`)(`{1,2})(?!`)([^\n]+?)(?<!`)\1(?!`)")
# A word, without the quotes, brackets and punctuation around it.
_WORD = lazy_regex(r"""([^\s("'](?:\S*[^\s.,;:!?)"'])?)""")
# GitHub finds mentions, references and addresses after it has read any backslash, so only a code
# span stops them.
_ACTIVE = lazy_regex(r"[`@#$]|://|www\.|gh-\d|!\d|:[\w+-]|\b[0-9a-f]{7,40}\b", re.I)
# What a backslash stops. An underscore between two letters is no markup.
_MARKUP = lazy_regex(r"[\\*\[\]<&|~]|(?<![^\W_])_|_(?![^\W_])")
# The place in a line's start at which a backslash keeps it from opening a list or a heading.
_OPENS_A_BLOCK = lazy_regex(r"^(\d+(?=[.)](?: |$))|(?=[-+=>]))")
# An absolute path, as its first folder or its drive, and the rest.
_ABSOLUTE = lazy_regex(
    r"(?:(?<![\w.~/:…*-])|(?<=file://))(/[\w.-]+|[A-Za-z]:)((?:[/\\]+[\w.@+~-]+)+)"
)
# An id like this may well stand in a text as something else: it is tiny, a word or a number.
_AMBIGUOUS_ID = lazy_regex(r".{1,4}|[A-Za-z-]{1,15}|[\d.]{1,9}")


@dataclass(frozen=True)
class Room:
    """How much the description shows of each thing."""

    tasks: int
    bullets: int
    # The items of a list that is written on one line.
    in_line: int
    characters: int


@dataclass(frozen=True)
class MarkdownText:
    """Writes what others wrote as markdown that shows it as it is, and that fits the room."""

    room: Room
    anonymous: Anonymous

    def text(self, words: str, limit: int = 0) -> str:
        return text(self.anonymous(words), limit or self.room.characters)

    def path(self, path: str) -> str:
        return code(path, self.room.characters)

    def shell_line(self, line: str) -> str:
        return code(self.anonymous(line), self.room.characters)

    def bullets(
        self, items: Sequence[T], write: Callable[[T], str] | None = None, *, most: int = 0
    ) -> str:
        """Lists the first items, as text unless `write` is given."""
        write = write or (lambda item: self.text(str(item)))
        lines = _first(items, write, most or self.room.bullets, total=0)
        return "\n".join(f"- {line}" for line in lines)

    def in_line(self, items: Sequence[T], write: Callable[[T], str], *, total: int = 0) -> str:
        """Names the first items. `total` is how many there are, if `items` is only a part."""
        return ", ".join(_first(items, write, self.room.in_line, total))


def _first(items: Sequence[T], write: Callable[[T], str], most: int, total: int) -> list[str]:
    lines = [write(item) for item in items[:most]]
    more = (total or len(items)) - len(lines)
    if more:
        lines.append(f"and {more:,} more")
    return lines


def code_spans(words: str) -> Iterator[tuple[bool, str]]:
    """Splits a text at its backticks. Each piece comes with whether it stood between two."""
    end = 0
    for span in _CODE_SPAN.finditer(words):
        yield False, words[end : span.start()]
        yield True, span[2].strip() or span[2]
        end = span.end()
    yield False, words[end:]


def text(words: str, limit: int) -> str:
    """Returns the words as one line of markdown that shows them as they were written."""
    pieces = []
    for is_code, piece in code_spans(one_line(words, limit)):
        if is_code:
            pieces.append((True, piece))
        else:
            pieces += [(bool(_ACTIVE.search(part)), part) for part in _WORD.split(piece) if part]
    line = ""
    # Two code spans that touch would read as one, with backticks in it.
    for is_code, group in groupby(pieces, key=lambda piece: piece[0]):
        joined = "".join(piece for _, piece in group)
        line += code(joined) if is_code else _MARKUP.sub(r"\\\g<0>", joined)
    return _OPENS_A_BLOCK.sub(r"\1\\", line)


def code(words: str, limit: int = 10_000) -> str:
    """Returns the words as a code span, between more backticks than they have in a row."""
    words = clip(visible(words), limit)
    longest_run = max(map(len, re.findall("`+", words)), default=0)
    ticks = "`" * (longest_run + 1)
    space = " " if longest_run else ""
    return f"{ticks}{space}{words}{space}{ticks}"


def visible(name: str) -> str:
    """Spells out a line break or the like, so that two names never look the same."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


class Anonymous:
    """Takes this machine's folders and a loop's sessions out of a text."""

    def __init__(self, root: str, sessions: Iterable[str]) -> None:
        self._root = re.compile(rf"(?<![\w.]){re.escape(root)}(?:([/\\])|(?![\w-]))")
        self._home = re.compile(rf"(?<![\w.]){re.escape(str(Path.home()))}(?![\w-])")
        ids = {session for session in sessions if session}
        patterns = [_id_pattern(session) for session in sorted(ids, key=len, reverse=True)]
        matches_nothing = "(?!)"
        self._session = re.compile("|".join(patterns) or matches_nothing)

    def __call__(self, words: str) -> str:
        words = self._root.sub(lambda match: "" if match[1] else ".", words)
        words = self._home.sub("~", words)
        words = _ABSOLUTE.sub(_last_part, words)
        return self._session.sub("[session]", words)


def _id_pattern(session: str) -> str:
    """Returns a pattern for the places where this text is a session's id."""
    escaped = re.escape(session)
    if not _AMBIGUOUS_ID.fullmatch(session):
        return rf"(?<![^\W_]){escaped}(?![^\W_])"
    return rf"(?<=--session[ =]){escaped}(?!\S)|(?<=auto-loop\.){escaped}(?=\.local\.md)"


def _last_part(match: re.Match[str]) -> str:
    """Shortens an absolute path to its last part."""
    first = match[1]
    # A route such as /api/users looks the same, but starts with no folder of this machine.
    is_path = first.endswith(":") or (len(first) < 100 and Path(first).is_dir())
    if not is_path:
        return match[0]
    return "…/" + re.split(r"[/\\]", match[2])[-1]
