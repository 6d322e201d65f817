"""Builds the record's dataclasses again from the JSON that they were stored as."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from autoloop.core.loop import Loop
from autoloop.loop.state import LoopFields

_hints = cache(get_type_hints)


def build(kind: Any, value: Any) -> Any:
    """A value of the annotated type, from its JSON form."""
    if kind == LoopFields:
        return _known(Loop, value)
    if value is None or kind in (str, int, float, bool) or get_origin(kind) in (dict, Literal):
        return value
    if get_origin(kind) is UnionType:
        return build(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        member = get_args(kind)[0]
        return tuple(value if member is str else (build(member, item) for item in value))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**_known(kind, value))
    return kind(value)


def _known(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """A newer release may have stored a field, or a value, that this one does not know."""
    hints = _hints(kind)
    known = {}
    for name in stored.keys() & hints.keys():
        with suppress(ValueError):
            known[name] = build(hints[name], stored[name])
    return {name: known[name] for name in stored if name in known}
