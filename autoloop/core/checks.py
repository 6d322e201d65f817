"""Reads a check or a pin as it is written. A reader raises ValueError with what it expected."""

from __future__ import annotations

import re
from dataclasses import fields
from typing import Any

from autoloop.core import values
from autoloop.core.evidence import Check
from autoloop.core.text import nearest, one_line

# The keys that each kind of check may have besides its own.
_KINDS = {
    "command": ("folder", "equals", "review"),
    "script": ("args", "equals", "review"),
    "file": ("contains", "sha256", "review"),
}
_KEYS = [field.name for field in fields(Check)]
_IN_QUOTES = "a command that holds : or begins with [ or { in quotes"


def read_check(item: object) -> Check:
    """Reads a command, or a mapping in which every value is text or a list of it."""
    if isinstance(item, str):
        return Check(_text(item, "a command"))
    if not isinstance(item, dict):
        raise ValueError(_IN_QUOTES)
    given: dict[str, Any] = {key.lower(): value for key, value in item.items()}
    unknown = next((key for key in given if key not in _KEYS), None)
    if unknown:
        meant = nearest(unknown, _KEYS)
        raise ValueError(meant or f"one of {', '.join(_KEYS)} as the key, or {_IN_QUOTES}")
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1:
        raise ValueError("exactly one of command, script and file, after a - of its own")
    kind = kinds[0]
    stray = [key for key in given if key != kind and key not in _KINDS[kind]]
    if stray:
        raise ValueError(f"no {stray[0]}: a {kind} takes {', '.join(_KINDS[kind])}")
    return Check(**{key: _value(key, value) for key, value in given.items()})


def read_pin(item: object) -> str:
    return _text(item, "a path or a glob, such as tests/**")


def as_mapping(check: Check) -> dict[str, Any]:
    """Returns the mapping that `read_check` reads back as this check."""
    blank = Check()
    return {key: value for key, value in vars(check).items() if value != getattr(blank, key)}


def _value(key: str, value: object) -> Any:
    if key == "args":
        if not (isinstance(value, list) and all(isinstance(argument, str) for argument in value)):
            raise ValueError("args as a list, such as [--strict, out.txt]")
        return tuple(value)
    if not isinstance(value, str):
        raise ValueError(f"one value after {key}, in quotes if it begins with [ or {{")
    if key == "review":
        return values.switch(value.strip())
    if key == "folder":
        return _folder(value)
    if key == "sha256":
        value = value.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", value):
            raise ValueError(f"64 hex digits after sha256, not {one_line(value, 20) or 'none'}")
    if key == "contains" and not value:
        raise ValueError("the text to look for after contains")
    return _text(value, f"a value after {key}") if key in _KINDS else value


def _folder(value: str) -> str:
    path = _text(value, "a path after folder")
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or re.match(r"[/\\]|[A-Za-z]:[/\\]", path):
        raise ValueError("a folder inside the project, from its root, such as packages/web")
    return "/".join(names)


def _text(item: object, expected: str) -> str:
    if not (isinstance(item, str) and item.strip()) or "\0" in item:
        raise ValueError(expected)
    return item.strip()
