"""What is kept of a test, whatever its language. Layout, quotes and comments leave no trace."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

WHOLE_FILE = "the file"
# Starts the name of a case that stands for the declaration of a Rust module of tests.
MODULE = "mod "
# By convention these assert, wherever they are defined.
ASSERTING_NAME = re.compile(r"_*(assert|(check|verify|expect)(_|[A-Z]))")


class Effect(StrEnum):
    UNCOLLECTED = "is no longer collected"
    SKIP = "is now skipped"
    SKIP_IF = "has a new condition to skip it"
    RETURN = "can now return early"
    XFAIL = "is now expected to fail"
    ONLY = "is now marked `only`, which silences other tests"


@dataclass(frozen=True)
class Mark:
    effect: Effect
    line: int
    # The class, group or file that it is on. Empty if that is the test itself.
    owner: str = ""


@dataclass(eq=False)
class Case:
    """A test, or else a helper, a group or the top level of a file."""

    file: str
    line: int
    name: str
    scope: tuple[str, ...] = ()
    is_test: bool = False
    marks: list[Mark] = field(default_factory=list)
    # Names and literals, by which it is known after a move or under a new name.
    words: list[str] = field(default_factory=list)
    # The words of each assertion that can fail the test.
    assertions: list[tuple[str, ...]] = field(default_factory=list)
    # Functions, decorators and fixtures.
    uses: Counter[str] = field(default_factory=Counter)
    # Its decorators and markers by name, such as `slow`, with the line of each.
    labels: dict[str, int] = field(default_factory=dict)
    # The entries in its tables of cases, and the tables whose entries can't be counted.
    rows: int = 0
    open_tables: int = 0
    loops: int = 0
    # How many of its assertions are about an error that it catches by hand.
    in_handlers: int = 0

    def add_rows(self, rows: int | None) -> None:
        self.rows += rows or 0
        self.open_tables += rows is None

    def has(self, effect: Effect) -> bool:
        return any(mark.effect is effect for mark in self.marks)


class UnreadableError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line
