"""Reads the functions of a Python file, and how each can be emptied."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import accumulate

from autoloop.proof.outline import python
from autoloop.proof.red_green.function import Function, SourceFile

_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
# What a value may be made of, if making it is no work.
_PLAIN = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.UnaryOp, ast.USub, ast.expr_context),
)


def read(data: bytes) -> SourceFile:
    tree = python.parse(data)
    offsets = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    functions = tuple(_functions_in(tree, (), data, offsets))
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTION | ast.ClassDef | ast.Module):
            node.body = [statement for statement in node.body if not _is_remark(statement)]
    return SourceFile(ast.unparse(tree), functions, frozenset(_names_in(tree)))


def _is_remark(statement: ast.stmt) -> bool:
    """Whether a statement is a docstring or the like, which counts as a comment."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _names_in(node: ast.AST, *, is_in_body: bool = False) -> Iterator[str]:
    if not is_in_body or isinstance(node, _FUNCTION | ast.arg):
        for field in ("id", "name", "asname", "arg", "attr"):
            name = getattr(node, field, None)
            if isinstance(name, str):
                yield name
    for child in ast.iter_child_nodes(node):
        yield from _names_in(child, is_in_body=is_in_body or isinstance(node, _FUNCTION))


def _functions_in(
    parent: ast.AST, scope: tuple[str, ...], data: bytes, offsets: list[int]
) -> Iterator[Function]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, _FUNCTION):
            yield _function(node, (*scope, node.name), data, offsets)
        elif isinstance(node, ast.ClassDef):
            yield from _functions_in(node, (*scope, node.name), data, offsets)
        elif not isinstance(node, ast.expr):
            yield from _functions_in(node, scope, data, offsets)


def _function(
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    key: tuple[str, ...],
    data: bytes,
    offsets: list[int],
) -> Function:
    has_docstring = ast.get_docstring(node) is not None
    body = node.body[1:] if has_docstring and len(node.body) > 1 else node.body
    line_start = offsets[python.first_line(body[0]) - 1]
    start = line_start + body[0].col_offset
    end = offsets[(body[-1].end_lineno or 1) - 1] + (body[-1].end_col_offset or 0)
    indent = data[line_start:start]
    # The comment is for a check that runs a type checker before its tests.
    leaving = b"return; " if indent.strip() else b"return  # type: ignore\n" + indent
    return Function(
        key=key,
        code="\n".join(map(ast.unparse, body)),
        start=start,
        end=end,
        does_work=any(map(_does_work, body)),
        emptying=((start, start, leaving),),
        indent=indent,
        inner=tuple(_functions_in(node, key, data, offsets)),
    )


def _does_work(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Pass | ast.Raise):
        return False
    if isinstance(statement, ast.Expr):
        return not _is_remark(statement)
    if isinstance(statement, ast.Return | ast.Assign | ast.AnnAssign):
        return statement.value is not None and not _is_plain(statement.value)
    return True


def _is_plain(value: ast.AST) -> bool:
    """Whether a value is only put together from constants and names, as `Limits(10)` is."""
    if isinstance(value, ast.Call):
        given = [*value.args, *(keyword.value for keyword in value.keywords)]
        are_constants = all(isinstance(argument, ast.Constant) for argument in given)
        return isinstance(value.func, ast.Name) and are_constants
    return isinstance(value, _PLAIN) and all(map(_is_plain, ast.iter_child_nodes(value)))
