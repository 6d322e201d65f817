"""Puts other people's text into a message, as data and within its room."""

from __future__ import annotations

from collections.abc import Callable

from autoloop.core.text import clip, fenced

LEAST_ROOM = 40


def quote(title: str, text: str, room: int, file: str) -> str:
    if not text:
        return ""
    part = fitted(text, max(room, LEAST_ROOM), clip)
    return f"{title}\n{fenced(part)}" + ("" if part == text else f"\nRead the rest in {file}.")


def fitted(text: str, room: int, cut: Callable[[str, int], str]) -> str:
    part = cut(text, room)
    # A long run of backticks needs a longer fence.
    while len(fenced(part)) > room + 10 and len(part) > 3:
        part = cut(text, len(part) * 3 // 4)
    return part


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
