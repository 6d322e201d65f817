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
    """In the order of the text. Each test has the marks of all that is around it too."""
    try:
        parts = _READERS.get(syntax.language(path), other_languages.read)(path, data)
    except (SyntaxError, ValueError, RecursionError):
        parts = other_languages.read(path, data)
    marked = [part for part in parts if part.marks and part.shape is not Shape.TEST]
    return [
        replace(
            part, marks=part.marks + tuple(m for o in marked if _covers(o, part) for m in o.marks)
        )
        if marked and part.shape is Shape.TEST
        else part
        for part in parts
    ]


def _covers(other: OutlinePart, test: OutlinePart) -> bool:
    if other.shape is Shape.DEFINITION:
        return other.name in test.words
    scope = (*other.scope, other.name) if other.shape is Shape.GROUP else other.scope
    return test.scope[: len(scope)] == scope
