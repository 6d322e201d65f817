"""Splits a file of tests into its tests, groups, imports and the rest. Nothing is run."""

from __future__ import annotations

from dataclasses import replace

from autoloop.proof import syntax
from autoloop.proof.outline import js_go_rust, other_languages, python
from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, SkipMark

__all__ = ["OutlinePart", "Shape", "Skip", "SkipMark", "read"]

_READERS = {
    "python": python.read,
    "javascript": js_go_rust.read_javascript,
    "go": js_go_rust.read_go,
    "rust": js_go_rust.read_rust,
}


def read(path: str, data: bytes) -> list[OutlinePart]:
    """Returns a file's parts in the order of the text. A test also has the marks around it."""
    reader = _READERS.get(syntax.language(path), other_languages.read)
    try:
        parts = reader(path, data)
    except (SyntaxError, ValueError, RecursionError):
        parts = other_languages.read(path, data)
    marked = [part for part in parts if part.marks and part.shape is not Shape.TEST]
    return [_with_outer_marks(part, marked) for part in parts]


def _with_outer_marks(part: OutlinePart, marked: list[OutlinePart]) -> OutlinePart:
    if not marked or part.shape is not Shape.TEST:
        return part
    outer = [mark for other in marked if _covers(other, part) for mark in other.marks]
    return replace(part, marks=(*part.marks, *outer))


def _covers(other: OutlinePart, test: OutlinePart) -> bool:
    """Whether a mark on `other` applies to the test, which is inside it or uses it."""
    if other.shape is Shape.DEFINITION:
        return other.name in test.words
    scope = (*other.scope, other.name) if other.shape is Shape.GROUP else other.scope
    return test.scope[: len(scope)] == scope
