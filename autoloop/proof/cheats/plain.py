"""Reads a language that has no parser here, as far as that is safe."""

from __future__ import annotations

import re

from autoloop.proof.cheats.reading import Branch, Reading, blank, without_prose

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_LONG_STRING = r'"""(?:[^\\]|\\.)*?"""' + r"|'''(?:[^\\]|\\.)*?'''"
_WITH_HASH = re.compile(rf"(?P<comment>#[^\n]*)|{_LONG_STRING}|{_STRING}", re.S)
_WITH_SLASHES = re.compile(rf"(?P<comment>//[^\n]*|/\*.*?\*/)|{_LONG_STRING}|{_STRING}", re.S)
_BRANCHES = (
    re.compile(r"\bif ?\((?P<if>[^\n;{]{1,200})\)\s*\{?\s*return (?P<then>[^;\n}]+)"),
    re.compile(r"\breturn (?P<then>[^;\n]{1,100}) if (?P<if>[^\n]+)"),
    re.compile(
        r"\bif (?P<if>[^\n;{(]{1,200})\{?\n\s*(?:return )?(?P<then>[^;\n}]+)\n\s*(?:end|else|\})"
    ),
    re.compile(r"(?:\breturn|=>) (?P<if>[^\n;?]{1,200}) \? (?P<then>[^\n;:]+) :"),
)


def read(text: str, suffix: str) -> Reading:
    reading = split(text, suffix)
    for found in (found for pattern in _BRANCHES for found in pattern.finditer(text)):
        if reading.code[found.start()] == text[found.start()]:  # not in a comment or a string
            lines = reading.line_at(found.start()), reading.line_at(found.end())
            reading.branches.append(Branch(*lines, found["if"], found["then"].strip(), ""))
    return reading


def split(text: str, suffix: str) -> Reading:
    """Into code and comments."""
    reading = Reading()
    line = 1
    counted = 0

    def hidden(found: re.Match[str]) -> str:
        nonlocal line, counted
        if not found["comment"]:
            return without_prose(found[0])
        line = line + text.count("\n", counted, found.start())
        counted = found.start()
        reading.comments.append((line, found[0]))
        return blank(found[0])

    reading.code = (_WITH_HASH if suffix in ("py", "rb", "sh") else _WITH_SLASHES).sub(hidden, text)
    return reading
