"""Builds the record's dataclasses again from the JSON that they were stored as."""

from __future__ import annotations

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from autoloop.core.loop import Loop
from autoloop.store.entry import LoopFields

_hints = cache(get_type_hints)


def build(kind: Any, value: Any) -> Any:
    """A value of the annotated type, from its JSON form."""
    if kind == LoopFields:
        known = _hints(Loop)
        return {name: build(known[name], value[name]) for name in value if name in known}
    if value is None or kind in (str, int, float, bool) or get_origin(kind) is dict:
        return value
    if get_origin(kind) is UnionType:
        return build(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        member = get_args(kind)[0]
        return tuple(value if member is str else (build(member, item) for item in value))
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints(kind)  # another release may have stored fields that this one lacks
        return kind(**{name: build(hints[name], value[name]) for name in value if name in hints})
    return kind(value)
