"""Splits a file of tests into its tests, groups, imports and the rest. Nothing is run."""

from __future__ import annotations

from dataclasses import replace

from autoloop.proof import syntax
from autoloop.proof.outline import compiled, javascript, lines, python
from autoloop.proof.outline.parts import Mark, Part, Shape, Skip

__all__ = ["Mark", "Part", "Shape", "Skip", "read"]

_READERS = {
    "python": python.read,
    "javascript": javascript.read,
    "go": compiled.read_go,
    "rust": compiled.read_rust,
}


def read(path: str, data: bytes) -> list[Part]:
    """In the order of the text. Each test has the marks of all that is around it too."""
    try:
        parts = _READERS.get(syntax.language(path), lines.read)(path, data)
    except (SyntaxError, ValueError, RecursionError):
        parts = lines.read(path, data)
    marked = [part for part in parts if part.marks and part.shape is not Shape.TEST]
    return [
        replace(
            part, marks=part.marks + tuple(m for o in marked if _covers(o, part) for m in o.marks)
        )
        if marked and part.shape is Shape.TEST
        else part
        for part in parts
    ]


def _covers(other: Part, test: Part) -> bool:
    if other.shape is Shape.DEFINITION:
        return other.name in test.words
    scope = (*other.scope, other.name) if other.shape is Shape.GROUP else other.scope
    return test.scope[: len(scope)] == scope
