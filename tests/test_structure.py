"""The shape of the code: a core with no I/O, layers that look one way, and no import cycle."""

import ast
import graphlib
import re

import pytest

from autoloop.loop.state import PARTS
from tests.support import REPOSITORY

# Each may import itself and those before it.
LAYERS = (
    *("core", "bundle", "system", "workspace", "store", "verify", "report", "controller"),
    *("driver", "hook", "hosts", "run", "demo", "cli"),
)
PURE = {
    *("__future__", "collections.abc", "contextlib", "dataclasses", "datetime", "decimal"),
    *("difflib", "email.utils", "enum", "functools", "hashlib", "itertools", "json", "math"),
    *("bisect", "re", "shlex", "statistics", "typing", "urllib.parse", "zoneinfo", "markdown_it"),
    *("textwrap", "tree_sitter", "tree_sitter_bash"),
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


def outside(*folders):
    return [name for name in TREES if name.split(".")[1:2] not in ([one] for one in folders)]


def test_hosts_import_neither_the_controller_nor_the_record_nor_the_driver_itself():
    barred = ("autoloop.controller", "autoloop.loop.database", "autoloop.loop.driver.driver")
    hosts = (name for name in TREES if name.startswith("autoloop.hosts"))
    assert [(a, b) for a in hosts for b in imports(a) if b.startswith(barred)] == []


def test_only_the_workspace_calls_git():
    """Other folders neither start git nor hand its arguments to a runner of the workspace."""
    runner_methods = {"git", "start_git"}

    def names_git(node):
        if isinstance(node, ast.Attribute):
            return node.attr in runner_methods
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") != "which":
            words = node.args
        else:
            words = getattr(node, "elts", [])
        return bool(words) and getattr(words[0], "value", None) == "git"

    def is_runner(node):
        is_function = isinstance(node, ast.FunctionDef)
        return is_function and getattr(node.args.vararg, "arg", "") == "arguments"

    others = outside("workspace")
    assert [name for name in others if "autoloop.workspace.git" in imports(name)] == []
    assert [name for name in others if any(map(names_git, ast.walk(TREES[name])))] == []

    # So that the two assertions above cover every runner.
    helpers = set(TREES) - set(others) - {"autoloop.workspace.git"}
    nodes = [node for name in helpers for node in ast.walk(TREES[name])]
    runners = {node.name for node in nodes if is_runner(node) and not node.name.startswith("_")}
    assert runners == runner_methods


def test_only_the_controller_changes_a_loops_state():
    def changes_state(node):
        if not isinstance(node, ast.Attribute):
            return False
        owner = getattr(node.value, "attr", None) or getattr(node.value, "id", "")
        if isinstance(node.ctx, ast.Store):
            return owner in PARTS or owner == "state"
        writers = {"loops": ("change", "amend", "create"), "database": ("save",), "state": ("go",)}
        return node.attr in writers.get(owner.lstrip("_"), ())

    changers = [name for name in TREES if any(map(changes_state, ast.walk(TREES[name])))]
    assert "autoloop.loop.turns" in changers
    assert [name for name in changers if name in outside("controller", "core")] == []


def test_a_phase_is_set_only_through_the_table():
    def sets_phase(node):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        return is_set and node.attr == "phase"

    setters = [name for name in TREES if any(map(sets_phase, ast.walk(TREES[name])))]
    assert setters == ["autoloop.loop.state"]
