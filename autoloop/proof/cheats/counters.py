"""Python functions whose answer depends on how often they have been called."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from autoloop.proof.cheats.reading import Sign

# Some functions are meant to count.
_COUNTS = (
    r"count|\bids?\b|uniq|sequen|serial|retr(?:y|ies)|attempt|back.?off|robin|rotat|cycl|\bnext\b"
    r"|\bcalls?\b|\b(?:each|every|first|second) time|average|running|limit"
)


def in_module(module: ast.Module) -> Iterator[Sign]:
    """Only where the count has no other use, and picks the answer or is reckoned with the input."""
    shared = {
        target.id
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in ast.iter_child_nodes(node)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    }
    for function in (node for node in module.body if isinstance(node, ast.FunctionDef)):
        for name, count in filter(None, map(_tally, function.body)):
            if name not in shared or not _decides(function, count):
                continue
            if _names(module)[name] == _names(function)[name] + 1:
                what = f"the result of {function.name} depends on how often it was called"
                end = function.end_lineno or 0
                yield Sign(function.lineno, what, end, needs_failure=True, asked_by=_COUNTS)


def _tally(statement: ast.stmt) -> tuple[str, str] | None:
    """The variable that it counts in, and the expression for the count."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
            return name, f"len({name})"
        case ast.AugAssign(
            ast.Name(name) | ast.Subscript(ast.Name(name), ast.Constant()),
            ast.Add(),
            ast.Constant(1),
        ):
            return name, ast.unparse(statement.target)
    return None


def _decides(function: ast.FunctionDef, count: str) -> bool:
    inputs = {argument.arg for argument in function.args.args}

    def has_count(node: ast.AST) -> bool:
        return any(
            isinstance(one, ast.expr) and ast.unparse(one) == count for one in ast.walk(node)
        )

    for node in ast.walk(function):
        match node:
            case ast.Return(ast.BinOp(op=ast.Sub() | ast.Mult()) as value):
                if has_count(value) and inputs & {*_names(value)}:
                    return True
            case ast.Return(ast.Subscript(ast.List() | ast.Tuple(), index)) if inputs:
                if has_count(index):
                    return True
            case ast.If(
                ast.Compare(left, [ast.Eq()]), [ast.Return(ast.Constant(int() | float() as answer))]
            ):
                if inputs and has_count(left) and answer > 2:
                    return True
    return False


def _names(node: ast.AST) -> Counter[str]:
    return Counter(one.id for one in ast.walk(node) if isinstance(one, ast.Name))
