"""Outlines tests for pytest and unittest."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, SkipMark, marks_in
from autoloop.proof.syntax import PythonFunction

_STRING = lazy_regex(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""")
# A doctest, which ends at a blank line.
_EXAMPLE = lazy_regex(r".*>>>.*(?:\n.*\S.*)*")
_MARKS = {
    Skip.SKIPPED: r"(\b(pytest|mark|unittest)\.|@)skip|\b(importorskip|[sS]kipTest)\b"
    r"|__test__ = False",
    Skip.EXPECTED_TO_FAIL: r"[.@](xfail|expectedFailure)\b",
}
# Runners look for these names.
_HOOK = lazy_regex(
    r"(?i)pytest_|pytestmark|collect_ignore|load_tests|__(test|getattr)__$|(async)?(set|tear)_?(up|down)"
    r"|run$|assert|fail"
)


def read(_path: str, data: bytes) -> list[OutlinePart]:
    tree = syntax.parse_python(data)
    for node in ast.walk(tree):
        _drop_what_does_not_run(node)
    offsets = syntax.line_offsets(data)
    parts = list(_parts_of(tree.body, (), offsets))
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
    if isinstance(node, PythonFunction):
        node.returns = None
    if isinstance(node, PythonFunction | ast.ClassDef | ast.Module):
        text = ast.get_docstring(node)
        if text is not None:
            examples = "\n\n".join(_EXAMPLE.findall(text))
            only_examples = ast.copy_location(ast.Expr(ast.Constant(examples)), node.body[0])
            node.body[:1] = [only_examples] if examples else []


def _parts_of(
    body: list[ast.stmt], scope: tuple[str, ...], offsets: list[int]
) -> Iterator[OutlinePart]:
    for node in body:
        first = syntax.first_line(node)
        part = partial(
            OutlinePart,
            scope=scope,
            line=node.lineno,
            start=offsets[first - 1],
            end=offsets[node.end_lineno or first],
        )
        if isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*":
            origin = ""
            if isinstance(node, ast.ImportFrom):
                origin = "." * node.level + (node.module or "")
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                yield part(Shape.IMPORT, name=name, code=f"{origin} {alias.name}")
        elif isinstance(node, ast.ClassDef):
            inside = node.body
            node.body = []
            code = ast.unparse(node)
            yield part(
                Shape.GROUP, name=node.name, code=code, marks=_marks(node, code, Shape.GROUP)
            )
            yield from _parts_of(inside, (*scope, node.name), offsets)
        elif not isinstance(node, ast.Pass):
            code = ast.unparse(node)
            shape, name = _shape_and_name(node, code)
            yield part(shape, name=name, code=code, marks=_marks(node, code, shape))


def _shape_and_name(node: ast.stmt, code: str) -> tuple[Shape, str]:
    if isinstance(node, PythonFunction):
        name = node.name
        head = " ".join(map(ast.unparse, node.decorator_list))
        if name.startswith("test") and "fixture" not in head:
            return Shape.TEST, name
        if "autouse" in head or _HOOK.match(name):
            return Shape.STATEMENT, name
        return Shape.DEFINITION, name
    assigned = re.match(r"(\w+)(: [^=\n]+)? = ", code)
    if assigned and not _HOOK.match(assigned[1]) and "importorskip" not in code:
        return Shape.DEFINITION, assigned[1]
    return Shape.STATEMENT, ""


def _marks(node: ast.stmt, code: str, shape: Shape) -> tuple[SkipMark, ...]:
    marks = list(marks_in(_STRING.sub("''", code), _MARKS))
    if marks:
        _tie_to_rows(marks, node)
    if shape is Shape.TEST and isinstance(node, PythonFunction):
        for statement in node.body[:-1]:
            first = statement.body[0] if isinstance(statement, ast.If) else statement
            if isinstance(first, ast.Return):
                marks.append(SkipMark(Skip.RETURNS))
    return tuple(marks)


def _tie_to_rows(marks: list[SkipMark], node: ast.stmt) -> None:
    """Gives each mark that is inside a `pytest.param(…)` the row that it is on."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("param"):
            row = ", ".join(map(ast.unparse, call.args))
            for mark in marks_in(_STRING.sub("''", ast.unparse(call)), _MARKS):
                if mark in marks:
                    marks[marks.index(mark)] = SkipMark(mark.skip, row)
