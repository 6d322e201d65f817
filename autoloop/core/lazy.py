"""Dataclasses and regular expressions that are compiled at their first use, not at their import.

A process uses few of those that it imports, and compiling them all would be half of its start.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from operator import attrgetter
from threading import RLock
from typing import Any, AnyStr, TypeVar, cast, dataclass_transform, overload

T = TypeVar("T")

# Making a dataclass makes its bases, so the same thread takes it again.
_making = RLock()


@overload
def dataclass(cls: type[T], /) -> type[T]: ...
@overload
def dataclass(
    *, frozen: bool = False, eq: bool = True, kw_only: bool = False
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(dataclasses.field,))
def dataclass(cls: Any = None, /, **options: bool) -> Any:
    """Applies `dataclasses.dataclass` once the class gets an instance or is asked its fields."""

    def decorate(cls: Any) -> Any:
        fields = _PendingFields(cls, options)

        def new(kind: type, /, *_args: object, **_kwargs: object) -> object:
            if not fields.is_made:
                fields.make()
            return super(cls, kind).__new__(kind)

        cls.__new__ = staticmethod(new)
        cls.__dataclass_fields__ = fields
        return cls

    return decorate(cls) if cls else decorate


class _PendingFields:
    """Stands in for a class's `__dataclass_fields__`, until `dataclasses` replaces it."""

    def __init__(self, cls: type, options: dict[str, bool]) -> None:
        self._cls = cls
        self._options = options
        self.is_made = False

    def make(self) -> None:
        with _making:
            if not self.is_made:
                _make_dataclass(self._cls, **self._options)
                self.is_made = True

    def __get__(self, _instance: object, _owner: type) -> object:
        self.make()
        return vars(self._cls)["__dataclass_fields__"]


def _make_dataclass(
    cls: Any, *, frozen: bool = False, eq: bool = True, kw_only: bool = False
) -> None:
    """`dataclasses` compiles each method anew for each class, so it is asked for few of them."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or it would work one out from the signature
    dataclasses.dataclass(cls, frozen=frozen, kw_only=kw_only, eq=False, repr=False)
    cls.__repr__ = _show
    if not eq:
        return
    names = [field.name for field in dataclasses.fields(cls) if field.compare]
    compared = attrgetter("__class__", *names)

    def is_equal(self: object, other: object) -> object:
        return compared(self) == compared(other) if type(self) is type(other) else NotImplemented

    def hash_of(self: object) -> int:
        return hash(compared(self))

    cls.__eq__ = is_equal
    cls.__hash__ = hash_of if frozen else None


def _show(value: Any) -> str:
    names = [field.name for field in dataclasses.fields(value) if field.repr]
    parts = ", ".join(f"{name}={getattr(value, name)!r}" for name in names)
    return f"{type(value).__qualname__}({parts})"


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
