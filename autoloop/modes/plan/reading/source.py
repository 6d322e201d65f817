"""What a reader finds in a plan's text, with the places that an edit needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

DONE_WORDS = frozenset(
    ("done", "complete", "completed", "passed", "passing", "pass", "finished", "implemented")
)
# Nobody wants these run either.
CLOSED_WORDS = DONE_WORDS | {"true", "yes", "closed", "cancelled", "canceled", "skipped", "wontfix"}


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class Entry:
    """A task as it is written. Its id and key are filled in once all are known."""

    own_id: str
    title: str
    text: str
    done: bool
    line: int
    start: int
    end: int
    # Those that make it read as done, as untouched, and as open with the least change.
    tick: list[Edit]
    untick: list[Edit]
    reopen: list[Edit]
    # What it asks for, in pieces, without its ticks.
    words: frozenset[str]
    # Its phase.
    group: str = ""
    priority: float = 0
    needs: list[str] = field(default_factory=list)
    # Its subtasks' ids, by which others may name it.
    parts: list[str] = field(default_factory=list)
    stage: int = 0
    blocks: bool = False
    id: str = ""
    key: str = ""


@dataclass
class Source:
    kind: str
    title: str
    prose: str
    # As they stand in the file.
    entries: list[Entry]
    remarks: list[str] = field(default_factory=list)
    is_json: bool = False
    # Its only boxes say when a goal is met.
    is_criteria: bool = False


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order."""
    pieces = []
    at = 0
    for edit in sorted(edits, key=lambda one: (one.start, one.end)):
        pieces += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join([*pieces, text[at:]])


def plain(text: str) -> str:
    return " ".join(text.casefold().split())
