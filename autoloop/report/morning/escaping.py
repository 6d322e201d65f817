"""Keeps what others wrote from being read as markdown, and this machine out of a pasted report."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from autoloop.core.text import clip, one_line

_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:!?]*)(?!\S)|\S+")
# GitHub finds mentions, references and addresses after it has read any backslash, so only a code
# span stops them.
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~@#$]|://|www\.|gh-\d|:[\w+-]+:|\b[0-9a-f]{7,40}\b", re.I)
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_ABSOLUTE = re.compile(
    r"(?:(?<![\w.~/:…*-])|(?<=file://))(/[\w.-]+|[A-Za-z]:)((?:[/\\]+[\w.@+~-]+)+)"
)
# An id like this may well stand in a text as something else: it is tiny, a word or a number.
_AMBIGUOUS_ID = re.compile(r".{1,4}|[A-Za-z-]{1,15}|[\d.]{1,9}")


def text(words: str, limit: int) -> str:
    """One line that shows as it was written."""

    def quiet(match: re.Match[str]) -> str:
        if match[1]:
            return f"{code(match[1])}{match[2]}"
        if not _ACTIVE.search(word := match[0]):
            return word
        bare = word.rstrip(".,;:")
        return f"{code(bare)}{word[len(bare) :]}"

    return _OPENS_A_BLOCK.sub(r"\1\\", _WORD.sub(quiet, one_line(words, limit)))


def code(words: str, limit: int = 10_000) -> str:
    words = clip(visible(words), limit)
    ticks = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    space = " " if "`" in words else ""
    return f"{ticks}{space}{words}{space}{ticks}"


def visible(name: str) -> str:
    """With a line break or the like spelt out, so that two names never look the same."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in name)


class Anonymous:
    """Takes this machine's folders and a loop's sessions out of a text."""

    def __init__(self, root: str, sessions: Iterable[str]) -> None:
        self._root = re.compile(rf"(?<![\w.]){re.escape(root)}(?:([/\\])|(?![\w-]))")
        self._home = re.compile(rf"(?<![\w.]){re.escape(str(Path.home()))}(?![\w-])")
        ids = sorted(filter(None, set(sessions)), key=len, reverse=True)
        self._session = re.compile("|".join(map(_as_id, ids)) or "(?!)")

    def __call__(self, words: str) -> str:
        words = self._root.sub(lambda match: "" if match[1] else ".", words)
        words = _ABSOLUTE.sub(_last_part, self._home.sub("~", words))
        return self._session.sub("[session]", words)


def _as_id(session: str) -> str:
    """A pattern for the places where this text is a session's id."""
    text = re.escape(session)
    if not _AMBIGUOUS_ID.fullmatch(session):
        return rf"(?<![^\W_]){text}(?![^\W_])"
    return rf"(?<=--session[ =]){text}(?!\S)|(?<=auto-loop\.){text}(?=\.local\.md)"


def _last_part(match: re.Match[str]) -> str:
    """A route such as /api/users looks the same, but starts with no folder of this machine."""
    is_path = match[1].endswith(":") or (len(match[1]) < 100 and Path(match[1]).is_dir())
    return "…/" + re.split(r"[/\\]", match[2])[-1] if is_path else match[0]
