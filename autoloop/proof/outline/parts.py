"""What is kept of each piece of a test file, whatever its language."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from functools import cached_property

from autoloop.core.lazy import dataclass


class Shape(Enum):
    """What kind of thing a part is."""

    TEST = auto()
    # The head of a class, a module or a `describe`. What is inside follows, in its scope.
    GROUP = auto()
    # One for each name that is bound.
    IMPORT = auto()
    # It does nothing until its name is used.
    DEFINITION = auto()
    # Whatever acts on its scope unasked, such as a hook or a mock.
    STATEMENT = auto()


class Skip(StrEnum):
    """The ways to keep a test from failing. Each value follows the test's name in a finding."""

    SKIPPED = "is now skipped"
    EXPECTED_TO_FAIL = "is now expected to fail"
    ONLY = "is now marked `only`, which silences other tests"
    RETURNS = "now returns early"


@dataclass(frozen=True)
class SkipMark:
    skip: Skip
    # The code of the one row of a table that it is on, if so.
    row: str = ""


@dataclass(frozen=True)
class OutlinePart:
    shape: Shape
    # The names of the groups that it is in, outermost first.
    scope: tuple[str, ...]
    name: str
    line: int
    # Its span, in bytes.
    start: int
    end: int
    # Its text without layout and comments, which stays the same while the meaning does.
    code: str
    marks: tuple[SkipMark, ...] = ()

    @property
    def label(self) -> str:
        return " > ".join((*self.scope, self.name))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.code))


def marks_in(code: str, patterns: Mapping[Skip, str]) -> tuple[SkipMark, ...]:
    """Returns a mark for each match of each pattern. The code's strings must have been emptied."""
    return tuple(
        SkipMark(skip) for skip, pattern in patterns.items() for _ in re.finditer(pattern, code)
    )
