"""The shape of the code: a core with no I/O, layers that look one way, and no import cycle."""

import ast
import graphlib
import re

import pytest

from tests.support import REPOSITORY

# Each may import itself and those before it.
LAYERS = ("core", "bundle", "store", "verify", "controller", "hook", "hosts", "demo", "cli")
PURE = {
    *("__future__", "collections.abc", "contextlib", "dataclasses", "datetime", "decimal"),
    *("difflib", "email.utils", "enum", "functools", "hashlib", "itertools", "json", "math"),
    *("bisect", "re", "shlex", "typing", "urllib.parse", "zoneinfo", "markdown_it"),
    *("tree_sitter", "tree_sitter_bash"),
}
IMPURE_CALLS = {"open", "print", "input", "now", "today", "utcnow", "__import__", "exec", "eval"}
TREES = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in (REPOSITORY / "autoloop").rglob("*.py")
}
CORE = [name for name in TREES if name.startswith("autoloop.core.")]


def imports(module):
    """Those inside functions too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in named)


def test_there_is_no_import_cycle():
    graph = {module: {*imports(module)} & {*TREES} for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_each_layer_imports_only_those_below_it():
    def height(module):
        layer = module.split(".")[1]
        return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)

    pairs = ((a, b) for a in TREES if "." in a for b in imports(a) if b in TREES and "." in b)
    assert [(a, b) for a, b in pairs if height(b) > height(a)] == []


@pytest.mark.parametrize("module", CORE)
def test_the_core_has_no_io_no_clock_and_no_host(module):
    outside = {name for name in imports(module) if not name.startswith("autoloop.core")}
    assert {name for name in outside if not {name, name.split(".")[0]} & PURE} == set()
    nodes = list(ast.walk(TREES[module]))
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    assert {
        getattr(f, "id", None) or getattr(f, "attr", "") for f in called
    } & IMPURE_CALLS == set()
    names = (getattr(node, field, "") for node in nodes for field in ("id", "attr", "name"))
    assert [name for name in names if re.search("opencode|claude|codex", name or "", re.I)] == []
