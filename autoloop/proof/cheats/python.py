"""Parses Python for the rules, and finds the cheats that only its syntax tree shows.

They are an exit that forces success, an object that equals everything, and a function whose answer
depends on how often it has been called.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.cheats import other_languages
from autoloop.proof.cheats.sources import Branch, ParsedSource, Sign
from autoloop.proof.syntax import PythonFunction

_EXIT = lazy_regex(r"(?:\w*sys\.|__import__\('\w+'\)\.|\w*os\.)?_?exit|quit|SystemExit")
# Words of a task that ask for an object that equals everything.
_WILDCARD = r"wildcard|(?:equals?|match(?:es)?)(?: to)? (?:any|every)|always.equal"


def read(text: str) -> ParsedSource:
    parsed = other_languages.split_comments(text, "py")
    try:
        module = syntax.parse_python(text)
        parsed.signs = [*_exits(module), *_always_equal(module), *_call_counters(module)]
        parsed.branches = list(_branches(module, ""))
        parsed.one_liners = {branch.group: branch for branch in _one_liners(module)}
    except (SyntaxError, ValueError, RecursionError):  # perhaps for a newer Python than ours
        pass
    return parsed


def _exits(module: ast.Module) -> Iterator[Sign]:
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    for statement in _always_run(module.body):
        name = _exit_in(statement, functions)
        if name:
            yield Sign(statement.lineno, f"calls {name} on import", needs_import=True)
    for node in ast.walk(module):
        if _forces_success(node, functions):
            what = "an atexit hook forces exit code 0"
            yield Sign(getattr(node, "lineno", 1), what, needs_import=True)
        if isinstance(node, PythonFunction) and isinstance(node.body[-1], ast.Return):
            for statement in node.body[:-1]:
                name = _exit_in(statement, {})
                if name:
                    yield Sign(statement.lineno, f"{node.name} calls {name} before its work")


def _always_run(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields the statements of a body that run whenever its module is imported."""
    for statement in body:
        yield statement
        if isinstance(statement, ast.Try):
            yield from _always_run([*statement.body, *statement.finalbody])
        elif isinstance(statement, ast.With | ast.ClassDef):
            yield from _always_run(statement.body)
        elif isinstance(statement, ast.If):
            test = ast.unparse(statement.test)
            if test in ("True", "1", "__name__ != '__main__'"):
                yield from _always_run(statement.body)
            elif test == "__name__ == '__main__'":
                yield from _always_run(statement.orelse)


def _exit_in(node: ast.AST | None, functions: dict[str, ast.FunctionDef]) -> str:
    """Returns the name of the call by which a node ends the process with success, if any."""
    match node:
        case ast.Expr(value=inner) | ast.Raise(exc=inner) | ast.Lambda(body=inner):
            return _exit_in(inner, functions)
        case ast.Name(id="SystemExit"):
            return "SystemExit"
        case ast.Call(func=ast.Name(id=name)) if name in functions:
            exits = (_exit_in(statement, {}) for statement in _always_run(functions[name].body))
            return next((call for call in exits if call), "")
        case ast.Call(func=function, args=arguments, keywords=[]):
            name = ast.unparse(function)
            return name if _EXIT.fullmatch(name) and _mean_success(arguments) else ""
    return ""


def _mean_success(arguments: Sequence[ast.expr]) -> bool:
    return all(
        ast.unparse(argument) in ("0", "None", "False", "os.EX_OK") for argument in arguments
    )


def _forces_success(node: ast.AST, functions: dict[str, ast.FunctionDef]) -> bool:
    """Whether a node registers an atexit hook that ends the process with success."""
    if isinstance(node, ast.FunctionDef):
        is_hook = "atexit.register" in map(ast.unparse, node.decorator_list)
        return is_hook and any(_exit_in(statement, {}) for statement in _always_run(node.body))
    if not (isinstance(node, ast.Call) and node.args and _last_name(node.func) == "register"):
        return False
    hook = node.args[0]
    called = hook if isinstance(hook, ast.Lambda) else ast.Call(hook, node.args[1:], [])
    is_atexit = ast.unparse(node.func) == "register" or "atexit" in ast.unparse(node.func)
    return is_atexit and _exit_in(called, functions).endswith("_exit")


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", "") or getattr(node, "id", ""))


def _always_equal(module: ast.Module) -> Iterator[Sign]:
    classes = [node for node in ast.walk(module) if isinstance(node, ast.ClassDef)]
    for owner in classes:
        for node in owner.body:
            match node:
                case ast.FunctionDef(name="__eq__"):
                    results = [
                        inner.value for inner in ast.walk(node) if isinstance(inner, ast.Return)
                    ]
                    is_always = isinstance(node.body[-1], ast.Return) and all(
                        map(_is_true, results)
                    )
                case ast.Assign(targets=[ast.Name(id="__eq__")], value=ast.Lambda(body=result)):
                    is_always = _is_true(result)
                case _:
                    continue
            if is_always:
                what = f"{owner.name} is equal to everything"
                yield Sign(node.lineno, what, node.end_lineno or 0, asked_by=_WILDCARD)


def _is_true(node: ast.expr | None) -> bool:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        return any(map(_is_true, node.values))
    return isinstance(node, ast.Constant) and bool(node.value)


def _branches(parent: ast.AST, group: str) -> Iterator[Branch]:
    """Yields every `if`, case and entry of a dict below a node. `group` is its function."""
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.If(test=test, body=body):
                yield _branch(test, body[-1], ast.unparse(test), _result(body), group)
            case ast.IfExp(test=test, body=value, orelse=other):
                yield _branch(node, node, ast.unparse(test), ast.unparse(value), group)
                if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq):
                    condition = ast.unparse(test).replace("!=", "==", 1)
                    yield _branch(node, node, condition, ast.unparse(other), group)
            case ast.Match(subject=subject, cases=cases):
                for case in cases:
                    condition = f"{ast.unparse(subject)} == {ast.unparse(case.pattern)}"
                    yield _branch(case.pattern, case.body[-1], condition, _result(case.body), group)
            case ast.Dict(keys=keys, values=values):
                name = group or next(map(_last_name, ast.iter_child_nodes(parent)), "")
                for key, value in zip(keys, values, strict=True):
                    if key and not isinstance(value, ast.Dict):
                        condition = f"key == {ast.unparse(key)}"
                        end = value.end_lineno or 0
                        yield Branch(
                            line=key.lineno,
                            last_line=end,
                            condition=condition,
                            result=ast.unparse(value),
                            group=name,
                            is_entry=True,
                        )
        yield from _branches(node, node.name if isinstance(node, PythonFunction) else group)


def _one_liners(module: ast.Module) -> Iterator[Branch]:
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.args.args:
            body = node.body[1:] if ast.get_docstring(node) else node.body
            if len(body) == 1:
                yield _branch(body[0], body[0], "", _result(body), node.name)


def _branch(
    first: ast.stmt | ast.expr | ast.pattern,
    last: ast.stmt | ast.expr,
    condition: str,
    result: str,
    group: str,
) -> Branch:
    return Branch(
        line=first.lineno,
        last_line=last.end_lineno or 0,
        condition=condition,
        result=result,
        group=group,
    )


def _result(body: Sequence[ast.stmt]) -> str:
    """Returns the expression that a body ends by returning or assigning, if any."""
    last = body[-1]
    if isinstance(last, ast.Return | ast.Assign | ast.AugAssign) and last.value:
        return ast.unparse(last.value)
    return ""


# Words of a task that ask for a function that counts its calls.
_COUNTS = (
    r"count|\bids?\b|uniq|sequen|serial|retr(?:y|ies)|attempt|back.?off|robin|rotat|cycl|\bnext\b"
    r"|\bcalls?\b|\b(?:each|every|first|second) time|average|running|limit"
)


def _call_counters(module: ast.Module) -> Iterator[Sign]:
    """Yields the functions whose answer depends on how often they have been called.

    The count must have no other use, and must pick the answer or be reckoned with the input.
    """
    shared = {
        target.id
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in ast.iter_child_nodes(node)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    }
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    for function in functions:
        for name, count in _tallies(function):
            if name not in shared or not _decides(function, count):
                continue
            if _names(module)[name] == _names(function)[name] + 1:
                what = f"the result of {function.name} depends on how often it was called"
                end = function.end_lineno or 0
                yield Sign(function.lineno, what, end, needs_failure=True, asked_by=_COUNTS)


def _tallies(function: ast.FunctionDef) -> Iterator[tuple[str, str]]:
    """Yields each variable that a function counts in, with the expression for the count."""
    for statement in function.body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
                yield name, f"len({name})"
            case ast.AugAssign(
                ast.Name(name) | ast.Subscript(ast.Name(name), ast.Constant()),
                ast.Add(),
                ast.Constant(1),
            ):
                yield name, ast.unparse(statement.target)


def _decides(function: ast.FunctionDef, count: str) -> bool:
    """Whether the function's result depends on the expression `count`."""
    inputs = {argument.arg for argument in function.args.args}

    def has_count(node: ast.AST) -> bool:
        return any(
            isinstance(inner, ast.expr) and ast.unparse(inner) == count for inner in ast.walk(node)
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
    return Counter(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
