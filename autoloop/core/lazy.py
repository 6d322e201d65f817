"""Dataclasses and regular expressions that cost nothing until their first use.

A process uses few of those that it imports, and compiling them all would be half of its start.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from dataclasses import MISSING
from functools import cache
from operator import attrgetter
from threading import RLock
from typing import Any, AnyStr, TypeVar, cast, dataclass_transform, overload

T = TypeVar("T")

# Reading a class's fields reads those of its bases, so the same thread takes it again.
_reading_fields = RLock()


@overload
def dataclass(cls: type[T], /) -> type[T]: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, kw_only: bool = False
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(dataclasses.field,))
def dataclass(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, kw_only: bool = False
) -> Any:
    """Is like `dataclasses.dataclass`, whose `replace`, `fields` and `asdict` take the result.

    That one compiles up to six methods anew for each class. Here it only reads the fields, once
    they are needed, and all classes share the methods below.
    """

    def decorate(cls: Any) -> Any:
        cls.__dataclass_fields__ = _PendingFields(cls, kw_only)
        cls.__match_args__ = _PositionalNames()  # type: ignore[misc]
        cls.__init__ = _initialise
        cls.__repr__ = _show
        if eq:
            cls.__eq__ = _is_equal
            cls.__hash__ = _hash if frozen else None
        if frozen:
            cls.__setattr__ = _refuse_change
            cls.__delattr__ = _refuse_change
        return cls

    return decorate(cls) if cls else decorate


class _PendingFields:
    """Stands in for a class's `__dataclass_fields__`, until `dataclasses` replaces it."""

    def __init__(self, cls: type, kw_only: bool) -> None:
        self._cls = cls
        self._kw_only = kw_only

    def __get__(self, _instance: object, _owner: type) -> object:
        cls = self._cls
        with _reading_fields:
            if vars(cls)["__dataclass_fields__"] is self:
                cls.__doc__ = cls.__doc__ or cls.__name__  # or one is worked out, which is slow
                dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=self._kw_only)
        return vars(cls)["__dataclass_fields__"]


class _PositionalNames:
    def __get__(self, _instance: object, owner: type) -> tuple[str, ...]:
        return _shape_of(owner).positional


class _Shape:
    """What the shared methods have to know of one class."""

    def __init__(self, cls: type) -> None:
        fields = dataclasses.fields(cls)
        self.positional = tuple(field.name for field in fields if not field.kw_only)
        self.defaults = {field.name: field.default for field in fields}
        self.without_default = [field for field in fields if field.default is MISSING]
        self.compared = attrgetter("__class__", *(field.name for field in fields if field.compare))
        self.post_init = getattr(cls, "__post_init__", None)


_shape_of: Callable[[type], _Shape] = cache(_Shape)


def _initialise(self: object, /, *in_order: object, **by_name: object) -> None:
    shape = _shape_of(type(self))
    given = by_name
    if in_order:
        given = dict(zip(shape.positional, in_order, strict=False), **by_name)
    values = shape.defaults | given
    if len(given) != len(in_order) + len(by_name) or len(values) != len(shape.defaults):
        raise TypeError(f"{type(self).__name__} takes {', '.join(shape.defaults)}, each once.")
    for field in shape.without_default:
        if field.name not in given:
            if field.default_factory is MISSING:
                raise TypeError(f"{type(self).__name__} needs a value for {field.name}.")
            values[field.name] = field.default_factory()
    object.__setattr__(self, "__dict__", values)
    if shape.post_init:
        shape.post_init(self)


def _is_equal(self: object, other: object) -> object:
    if type(self) is not type(other):
        return NotImplemented
    compared = _shape_of(type(self)).compared
    return compared(self) == compared(other)


def _hash(self: object) -> int:
    return hash(_shape_of(type(self)).compared(self))


def _show(self: Any) -> str:
    names = [field.name for field in dataclasses.fields(self) if field.repr]
    parts = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
    return f"{type(self).__qualname__}({parts})"


def _refuse_change(self: object, name: str, _value: object = None) -> None:
    raise dataclasses.FrozenInstanceError(f"{type(self).__name__}.{name} can't be changed.")


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Is like `re.compile`. Use the result's methods: the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", _PendingRegex(pattern, flags))


class _PendingRegex:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)  # so that each method comes through here only once
        return found
