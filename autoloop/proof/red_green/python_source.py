"""Reads the functions of a Python file, and how each can be emptied."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from autoloop.proof import syntax
from autoloop.proof.red_green.function import Function, SourceFile
from autoloop.proof.syntax import PythonFunction

# What a value may be made of, if making it is no work.
_PLAIN = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.UnaryOp, ast.USub, ast.expr_context),
)


class _Lines(NamedTuple):
    data: bytes
    # Where each line starts.
    offsets: list[int]


def read(data: bytes) -> SourceFile:
    tree = syntax.parse_python(data)
    lines = _Lines(data, syntax.line_offsets(data))
    functions = tuple(_functions_in(tree, (), lines, frozenset()))
    for node in ast.walk(tree):
        if isinstance(node, PythonFunction | ast.ClassDef | ast.Module):
            node.body = [statement for statement in node.body if not _is_remark(statement)]
    return SourceFile(ast.unparse(tree), functions, frozenset(_names_in(tree)))


def _is_remark(statement: ast.stmt) -> bool:
    """Whether a statement is a docstring or the like, which counts as a comment."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _names_in(node: ast.AST, *, is_in_body: bool = False) -> Iterator[str]:
    if not is_in_body or isinstance(node, PythonFunction | ast.arg):
        for field in ("id", "name", "asname", "arg", "attr"):
            name = getattr(node, field, None)
            if isinstance(name, str):
                yield name
    for child in ast.iter_child_nodes(node):
        yield from _names_in(child, is_in_body=is_in_body or isinstance(node, PythonFunction))


def _functions_in(
    parent: ast.AST, scope: tuple[str, ...], lines: _Lines, given: frozenset[str]
) -> Iterator[Function]:
    """Yields the outermost functions under a node. `given` has the parameters around them."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, PythonFunction):
            own = {one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)}
            yield _function(node, (*scope, node.name), lines, given | own)
        elif isinstance(node, ast.ClassDef):
            yield from _functions_in(node, (*scope, node.name), lines, given)
        elif not isinstance(node, ast.expr):
            yield from _functions_in(node, scope, lines, given)


def _function(
    node: PythonFunction,
    key: tuple[str, ...],
    lines: _Lines,
    given: frozenset[str],
) -> Function:
    has_docstring = ast.get_docstring(node) is not None
    body = node.body[1:] if has_docstring and len(node.body) > 1 else node.body
    line_start = lines.offsets[syntax.first_line(body[0]) - 1]
    start = line_start + body[0].col_offset
    end = lines.offsets[(body[-1].end_lineno or 1) - 1] + (body[-1].end_col_offset or 0)
    indent = lines.data[line_start:start]
    # The comment is for a check that runs a type checker before its tests.
    after_leaving = b"; " if indent.strip() else b"  # type: ignore\n" + indent
    inner = tuple(_functions_in(node, key, lines, given))
    own_work = any(_does_work(statement, given) for statement in body)
    return Function(
        key=key,
        code="\n".join(map(ast.unparse, body)),
        start=start,
        end=end,
        does_work=own_work or any(function.does_work for function in inner),
        emptying=((start, start, _leaving(node).encode() + after_leaving),),
        indent=indent,
        inner=inner,
    )


def _leaving(function: PythonFunction) -> str:
    """Returns a bare `return`, or the function's only one if that gives a constant."""
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
    is_fixed = returns == function.body[-1:] and isinstance(returns[0].value, ast.Constant)
    return ast.unparse(returns[0]) if is_fixed else "return"


def _does_work(statement: ast.stmt, given: frozenset[str]) -> bool:
    if isinstance(statement, ast.Pass | ast.Raise | PythonFunction) or _is_remark(statement):
        return False
    if isinstance(statement, ast.Expr):
        return not _hands_on(statement.value, given)
    if isinstance(statement, ast.Return | ast.Assign | ast.AnnAssign):
        value = statement.value
        return value is not None and not (_is_plain(value) or _hands_on(value, given))
    return True


def _hands_on(value: ast.expr, given: frozenset[str]) -> bool:
    """Whether it only calls a function that was given, as an empty wrapper does."""
    call = value.value if isinstance(value, ast.Await) else value
    if not (isinstance(call, ast.Call) and ast.unparse(call.func) in given):
        return False
    passed = [one.value if isinstance(one, ast.Starred) else one for one in call.args]
    return all(map(_is_plain, [*passed, *(keyword.value for keyword in call.keywords)]))


def _is_plain(value: ast.AST) -> bool:
    """Whether a value is only put together from constants and names, as `Limits(10)` is."""
    if isinstance(value, ast.Call):
        given = [*value.args, *(keyword.value for keyword in value.keywords)]
        are_constants = all(isinstance(argument, ast.Constant) for argument in given)
        return isinstance(value.func, ast.Name) and are_constants
    if isinstance(value, ast.Dict) and None in value.keys:  # it merges others
        return False
    return isinstance(value, _PLAIN) and all(map(_is_plain, ast.iter_child_nodes(value)))
