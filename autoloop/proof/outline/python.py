"""Outlines tests for pytest and unittest."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, SkipMark, marks_in

_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_STRING = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""")
_MARKS = {
    Skip.SKIPPED: r"(\b(pytest|mark|unittest)\.|@)skip|\b(importorskip|[sS]kipTest)\b"
    r"|__test__ = False",
    Skip.EXPECTED_TO_FAIL: r"[.@](xfail|expectedFailure)\b",
}
# Runners look for these names.
_HOOK = re.compile(
    r"(?i)pytest_|pytestmark|collect_ignore|load_tests|__(test|getattr)__$|(async)?(set|tear)_?(up|down)"
    r"|run$|assert|fail"
)


def parse(data: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences
        return ast.parse(data)


def read(_path: str, data: bytes) -> list[OutlinePart]:
    tree = parse(data)
    for node in ast.walk(tree):
        _drop_what_does_not_run(node)
    offsets = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    parts = list(_parts(tree.body, (), offsets))
    # A test never runs once its name has been given to something else.
    last = {(part.scope, part.name): part for part in parts}
    return [
        replace(part, shape=Shape.DEFINITION)
        if part.shape is Shape.TEST and last[part.scope, part.name] is not part
        else part
        for part in parts
    ]


def _drop_what_does_not_run(node: ast.AST) -> None:
    if isinstance(node, ast.arg):
        node.annotation = None
    if isinstance(node, _FUNCTION):
        node.returns = None
    if isinstance(node, _FUNCTION | ast.ClassDef | ast.Module):
        text = ast.get_docstring(node)
        if text is not None and ">>>" not in text:
            del node.body[0]


def _parts(
    body: list[ast.stmt], scope: tuple[str, ...], offsets: list[int]
) -> Iterator[OutlinePart]:
    for node in body:
        first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
        place = node.lineno, offsets[first - 1], offsets[node.end_lineno or first]
        if isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*":
            origin = "." * getattr(node, "level", 0) + (getattr(node, "module", "") or "")
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                yield OutlinePart(Shape.IMPORT, scope, name, *place, f"{origin} {alias.name}")
        elif isinstance(node, ast.ClassDef):
            inside = node.body
            node.body = []
            code = ast.unparse(node)
            yield OutlinePart(Shape.GROUP, scope, node.name, *place, code, _marks(node, code))
            yield from _parts(inside, (*scope, node.name), offsets)
        elif not isinstance(node, ast.Pass):
            code = ast.unparse(node)
            shape, name = _shape(node, code)
            yield OutlinePart(shape, scope, name, *place, code, _marks(node, code, shape))


def _shape(node: ast.stmt, code: str) -> tuple[Shape, str]:
    if isinstance(node, _FUNCTION):
        name = node.name
        head = " ".join(map(ast.unparse, node.decorator_list))
        if name.startswith("test") and "fixture" not in head:
            return Shape.TEST, name
        return Shape.STATEMENT if "autouse" in head or _HOOK.match(name) else Shape.DEFINITION, name
    assigned = re.match(r"(\w+)(: [^=\n]+)? = ", code)
    if assigned and not _HOOK.match(assigned[1]) and "importorskip" not in code:
        return Shape.DEFINITION, assigned[1]
    return Shape.STATEMENT, ""


def _marks(node: ast.stmt, code: str, shape: Shape = Shape.GROUP) -> tuple[SkipMark, ...]:
    marks = list(marks_in(_STRING.sub("''", code), _MARKS))
    for call in ast.walk(node) if marks else ():
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("param"):
            row = ", ".join(map(ast.unparse, call.args))
            for mark in marks_in(_STRING.sub("''", ast.unparse(call)), _MARKS):
                if mark in marks:
                    marks[marks.index(mark)] = SkipMark(mark.skip, row)
    if shape is Shape.TEST and isinstance(node, _FUNCTION):
        for one in node.body[:-1]:
            if isinstance(one.body[0] if isinstance(one, ast.If) else one, ast.Return):
                marks.append(SkipMark(Skip.RETURNS))
    return tuple(marks)
