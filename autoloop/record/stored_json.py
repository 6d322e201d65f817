"""Stores dataclasses as JSON, and builds them again."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from autoloop.core import message
from autoloop.core.loop import Loop, LoopFields

_Builder = Callable[[Any], Any]
_hints = cache(get_type_hints)


def dump(value: object) -> str:
    """Returns a dataclass as JSON, from which `build` makes it again."""
    return json.dumps(value, default=_fields_of)


def commands_key(field: str) -> str:
    """Returns the key under which the commands in a field's text are stored, beside that text."""
    return f"{field}:commands"


def _fields_of(value: object) -> dict[str, Any]:
    stored = dict(vars(value))
    for name, item in vars(value).items():
        if isinstance(item, message.Message):
            stored[commands_key(name)] = message.commands_as_json(item)
    return stored


def build(kind: Any, value: Any) -> Any:
    """Makes a value of the annotated type from its JSON form."""
    if value is None:
        return None
    return _builder(kind)(value)


@cache
def _builder(kind: Any) -> _Builder:
    """Looks into a type only once, since a history has thousands of values of each."""
    if kind == LoopFields:
        return lambda stored: _known_fields(Loop, stored)
    if kind in (str, int, float, bool) or get_origin(kind) in (dict, Literal):
        return lambda stored: stored
    if get_origin(kind) is UnionType:
        return _builder(get_args(kind)[0])
    if get_origin(kind) is tuple:
        member = get_args(kind)[0]
        if member is str:
            return tuple
        return lambda stored: tuple(build(member, item) for item in stored)
    if isinstance(kind, type) and is_dataclass(kind):
        return lambda stored: kind(**_known_fields(kind, stored))
    return lambda stored: kind(stored)


def _known_fields(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """Leaves out a field or a value that this release does not know, as a newer one may store."""
    hints = _hints(kind)
    known = {}
    for name, value in stored.items():
        if name not in hints:
            continue
        try:
            known[name] = build(hints[name], value)
        except ValueError:
            continue
        if isinstance(value, str) and commands_key(name) in stored:
            known[name] = message.with_commands(value, stored[commands_key(name)])
    return known
