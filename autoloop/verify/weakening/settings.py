"""Reads what limits a runner in its own configuration files."""

from __future__ import annotations

import ast
import configparser
import json
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autoloop.verify.weakening import commands, python
from autoloop.verify.weakening.lexer import Tokens
from autoloop.verify.weakening.limits import Limit, LimitKind, line_of

_PYTEST_PATHS = {
    "testpaths": LimitKind.SELECT,
    "python_files": LimitKind.SELECT,
    "norecursedirs": LimitKind.EXCLUDE,
}
_PYTEST_NAMES = {"python_functions": "test", "python_classes": "Test"}
_JAVASCRIPT_PATHS = {
    **dict.fromkeys(("testMatch", "testRegex", "roots", "include", "dir"), LimitKind.SELECT),
    **dict.fromkeys(
        ("testPathIgnorePatterns", "modulePathIgnorePatterns", "exclude"), LimitKind.EXCLUDE
    ),
}
_JAVASCRIPT_FILTERS = {"passWithNoTests", "testNamePattern", "dangerouslyIgnoreUnhandledErrors"}


def table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def _list(value: object) -> list[str]:
    if isinstance(value, list):
        return [str(item) for item in value]
    return commands.words(str(value))


def _pytest(options: dict[str, Any], text: str, tests: list[str]) -> Iterator[Limit]:
    for limit in commands.limits("pytest", _list(options.get("addopts", "")), tests):
        name = f"`addopts` {limit.name}" if limit.kind is LimitKind.FILTER else "`addopts`"
        needle = limit.patterns[0] if limit.patterns else limit.name.split("`")[1].split()[-1]
        yield replace(limit, name=name, line=line_of(text, "addopts", needle))
    for key, kind in _PYTEST_PATHS.items():
        if patterns := tuple(_list(options.get(key, ""))):
            yield Limit(kind, f"`{key}`", patterns, line=line_of(text, key))
    for key, default in _PYTEST_NAMES.items():
        prefixes = _list(options.get(key, default))
        if not {prefix.rstrip("_*") for prefix in prefixes} & {default, ""}:
            yield Limit(
                LimitKind.FILTER, f"`{key}` is now `{' '.join(prefixes)}`", line=line_of(text, key)
            )


def _tampering(function: python.Function, node: ast.AST) -> str:
    """What this part of a hook or an automatic fixture does to tests."""
    name = python.last_name(node)
    is_written = not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    holder = python.last_name(getattr(node, "value", None))
    if isinstance(node, ast.Name | ast.Attribute) and name in ("skip", "skipif", "xfail"):
        return "skips tests"
    if function.name == "pytest_collection_modifyitems" and holder == "items":
        return "drops tests" * (is_written or name in ("remove", "pop", "clear"))
    if function.name in ("pytest_ignore_collect", "pytest_pyfunc_call", "pytest_runtestloop"):
        return "drops tests" * (isinstance(node, ast.Return) and node.value is not None)
    return "rewrites results" * (is_written and bool(holder) and name in ("outcome", "exitstatus"))


def _strings(node: ast.AST) -> list[str]:
    constants = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _conftest(text: str) -> Iterator[Limit]:
    tree = python.parse(text)
    lists = {
        python.last_name(node.targets[0]): _strings(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr):
            if any(python.last_name(n).startswith("collect_ignore") for n in ast.walk(node)):
                patterns = tuple(pattern.replace("*", "**") for pattern in _strings(node))
                yield Limit(LimitKind.EXCLUDE, "`collect_ignore`", patterns, line=node.lineno)
        elif isinstance(node, python.Function) and (
            node.name.startswith("pytest_")
            or any("autouse" in ast.dump(decorator) for decorator in node.decorator_list)
        ):
            inside = list(ast.walk(node))
            # The names that it looks for are part of the finding, so that one more is a new one.
            tests = [n for n in inside if isinstance(n, ast.Compare)]
            names = [s for n in tests for s in _strings(n)]
            names += [s for n in inside for s in lists.get(python.last_name(n), ())]
            for action in filter(None, {_tampering(node, inner) for inner in inside}):
                for name in [f" by `{name}`" for name in names] or [""]:
                    yield Limit(
                        LimitKind.FILTER, f"{node.name} now {action}{name}", line=node.lineno
                    )


def _javascript(text: str, within: str) -> Iterator[Limit]:
    """`within` is the key that holds the runner's settings, if any does."""
    tokens = Tokens(text, "javascript")
    selected: dict[str, Limit] = {}
    for at, token in enumerate(tokens.texts):
        key, line = token.removeprefix('"'), tokens.lines[at]
        owner = tokens[tokens.parents[at] - 2].removeprefix('"')
        is_vitest_key = key in ("include", "exclude", "dir")
        if tokens[at + 1] != ":" or (owner != within if within else is_vitest_key):
            continue
        value = tokens.span(range(at + 2, tokens.end(at + 2) + 1))
        patterns = tuple(part[1:].replace("\\\\", "\\") for part in value if part[0] == '"')
        if key in _JAVASCRIPT_FILTERS and value != ["false"]:
            yield Limit(
                LimitKind.FILTER, f"`{key}` is now `{''.join(patterns or value)}`", line=line
            )
        elif (kind := _JAVASCRIPT_PATHS.get(key)) and patterns:
            limit = Limit(
                kind, f"`{key}`", patterns, key.endswith(("Patterns", "Regex")), line=line
            )
            if kind is LimitKind.EXCLUDE:
                yield limit
            elif "..." not in value:
                # Each project of several selects its own share.
                earlier = selected[key].patterns if key in selected else ()
                selected[key] = replace(limit, patterns=earlier + patterns)
    yield from selected.values()


def _cargo(manifest: dict[str, Any], text: str) -> Iterator[Limit]:
    tables = [("package", table(manifest, "package")), ("lib", table(manifest, "lib"))]
    for kind in ("test", "bin"):
        if isinstance(states := manifest.get(kind), list):
            tables += [(f"{kind} {table(e).get('name')}", table(e)) for e in states]
    for name, values in tables:
        for key in ("autotests", "test", "doctest", "harness"):
            if values.get(key) is False:
                line = line_of(text, name.split()[-1], f"\n{key}", key)
                yield Limit(LimitKind.FILTER, f"`{key}` is now off for {name}", line=line)


def language(path: str) -> str:
    """Of the tests that this file can limit."""
    if path.endswith("Cargo.toml"):
        return "rust"
    return "python" if path.endswith((".ini", ".toml", ".cfg", ".py")) else "javascript"


def limits(path: str, text: str, tests: list[str]) -> Iterator[Limit]:
    """Raises ValueError if the file doesn't parse."""
    name = path.rpartition("/")[2]
    if name == "conftest.py":
        yield from _conftest(text)
    elif name == "Cargo.toml":
        yield from _cargo(tomllib.loads(text), text)
    elif name.endswith(".toml"):
        data = tomllib.loads(text)
        options = table(data, "pytest") or table(data, "tool", "pytest")
        yield from _pytest(table(options, "ini_options") or options, text, tests)
    elif name.endswith((".ini", ".cfg")):
        sections = ini(text)
        yield from _pytest(sections.get("pytest", sections.get("tool:pytest", {})), text, tests)
    elif name == "package.json":
        json.loads(text)
        yield from _javascript(text, "jest")
    elif ".config." in name:
        yield from _javascript(text, "" if name.startswith("jest") else "test")
