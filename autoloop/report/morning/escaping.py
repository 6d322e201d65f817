"""Keeps what others wrote from being read as markdown, and this machine out of a pasted report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from autoloop.core.text import clip, one_line

T = TypeVar("T")

# A code span that stands alone, with the punctuation after it, or else any word.
_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:!?]*)(?!\S)|\S+")
# GitHub finds mentions, references and addresses after it has read any backslash, so only a code
# span stops them.
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~@#$]|://|www\.|gh-\d|:[\w+-]+:|\b[0-9a-f]{7,40}\b", re.I)
# The place in a line's start at which a backslash keeps it from opening a list or a heading.
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
# An absolute path, as its first folder or its drive, and the rest.
_ABSOLUTE = re.compile(
    r"(?:(?<![\w.~/:…*-])|(?<=file://))(/[\w.-]+|[A-Za-z]:)((?:[/\\]+[\w.@+~-]+)+)"
)
# An id like this may well stand in a text as something else: it is tiny, a word or a number.
_AMBIGUOUS_ID = re.compile(r".{1,4}|[A-Za-z-]{1,15}|[\d.]{1,9}")


@dataclass(frozen=True)
class Room:
    """How much the markdown shows of each thing."""

    iterations: int
    bullets: int
    # The items of a list that is written on one line.
    in_line: int
    characters: int


@dataclass(frozen=True)
class MarkdownText:
    """Writes what others wrote as markdown that shows it as it is, and that fits the room."""

    room: Room
    anonymous: Anonymous | None

    def text(self, words: str, limit: int = 0) -> str:
        return text(self._public(words), limit or self.room.characters)

    def path(self, path: str) -> str:
        return code(path, self.room.characters)

    def shell_line(self, line: str) -> str:
        return code(self._public(line), self.room.characters)

    def bullets(
        self, items: Sequence[T], write: Callable[[T], str], *, total: int = 0, most: int = 0
    ) -> str:
        """Lists the first items. `total` is how many there are, if `items` is only a part."""
        lines = _first(items, write, most or self.room.bullets, total)
        return "\n".join(f"- {line}" for line in lines)

    def in_line(self, items: Sequence[T], write: Callable[[T], str], *, total: int = 0) -> str:
        return "; ".join(_first(items, write, self.room.in_line, total))

    def _public(self, words: str) -> str:
        return self.anonymous(words) if self.anonymous else words


def _first(items: Sequence[T], write: Callable[[T], str], most: int, total: int) -> list[str]:
    lines = [write(item) for item in items[:most]]
    more = (total or len(items)) - len(lines)
    if more:
        lines.append(f"and {more:,} more")
    return lines


def text(words: str, limit: int) -> str:
    """Returns the words as one line of markdown that shows them as they were written."""
    line = _WORD.sub(_inert, one_line(words, limit))
    return _OPENS_A_BLOCK.sub(r"\1\\", line)


def _inert(match: re.Match[str]) -> str:
    """Puts a word in a code span if it was in one, or if markdown would act on it."""
    word = match[0]
    if match[1]:
        return f"{code(match[1])}{match[2]}"
    if not _ACTIVE.search(word):
        return word
    bare = word.rstrip(".,;:")
    punctuation = word.removeprefix(bare)
    return f"{code(bare)}{punctuation}"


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
