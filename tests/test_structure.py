"""The shape of the code: pure rules, layers that look one way, and a loop that knows no mode."""

import ast
import graphlib
import re
from collections import Counter

import pytest

from autoloop.core.loop import MODES
from autoloop.loop.state import PARTS
from tests.support import REPOSITORY

# Each may import itself and those before it.
LAYERS = (
    *("core", "bundle", "system", "workspace", "statefile", "proof", "record", "loop", "report"),
    *("modes", "session", "hook", "hosts", "run", "demo", "cli"),
)
BELOW_THE_LOOP = LAYERS[: LAYERS.index("loop")]
PURE_LIBRARIES = {
    *("__future__", "collections", "contextlib", "dataclasses", "datetime", "decimal"),
    *("difflib", "email.utils", "enum", "functools", "hashlib", "itertools", "json", "math"),
    *("bisect", "re", "shlex", "statistics", "typing", "urllib.parse", "zoneinfo", "markdown_it"),
    *("operator", "textwrap", "threading", "tree_sitter", "tree_sitter_bash"),
}
IMPURE_CALLS = {"open", "print", "input", "now", "today", "utcnow", "__import__", "exec", "eval"}
TREES = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in (REPOSITORY / "autoloop").rglob("*.py")
}


def inside(*packages):
    """Lists the modules in these packages, such as `loop.rules`."""
    starts = tuple(f"autoloop.{package}." for package in packages)
    return [module for module in TREES if f"{module}.".startswith(starts)]


def outside(*packages):
    return [module for module in TREES if module not in inside(*packages)]


def imports(module):
    """Yields what a module imports, inside functions too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in named)


def imports_between(importers, imported):
    return [(module, name) for module in importers for name in imports(module) if name in imported]


def names_in(module):
    """Returns the names of a module's variables, attributes, arguments, functions and classes."""
    fields = ("id", "attr", "name", "arg")
    found = {getattr(node, field, None) for node in ast.walk(TREES[module]) for field in fields}
    return {name for name in found if isinstance(name, str)}


def having(is_wanted):
    """Lists the modules with a node that the function accepts."""
    return [module for module, tree in TREES.items() if any(map(is_wanted, ast.walk(tree)))]


PURE = inside(
    *("core", "loop.rules", "loop.wording", "loop.state.parts", "loop.state.files"),
    *("loop.state.usage", "loop.state.phases", "modes.score.numbers"),
    *(f"modes.{mode}.{part}" for mode in MODES for part in ("rules", "wording")),
)


def test_there_is_no_import_cycle():
    graph = {module: {*imports(module)} & {*TREES} for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_imports_only_those_below_it(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    assert inside(layer)
    assert imports_between(inside(layer), inside(*above)) == []


def test_every_folder_is_a_layer():
    assert set(outside(*LAYERS)) <= {"autoloop", "autoloop.__main__"}


@pytest.mark.parametrize("module", PURE)
def test_the_core_the_rules_and_the_wording_have_no_io_no_clock_and_no_host(module):
    imported = set(imports(module))
    libraries = {name for name in imported if name not in TREES}
    assert {name for name in libraries if not {name, name.split(".")[0]} & PURE_LIBRARIES} == set()
    data = ["autoloop.loop.state", *inside(*(f"modes.{mode}.state" for mode in MODES))]
    assert imported - libraries - {*PURE, *data} == set()
    called = (node.func for node in ast.walk(TREES[module]) if isinstance(node, ast.Call))
    called_names = {getattr(one, "id", None) or getattr(one, "attr", "") for one in called}
    assert called_names & IMPURE_CALLS == set()
    assert {
        name for name in names_in(module) if re.search("(?i)opencode|claude|codex", name)
    } == set()


@pytest.mark.parametrize("module", inside("loop", "report", "session"))
def test_the_plain_loop_knows_no_plan_and_no_score(module):
    names = names_in(module) - {"PLAN_MODE"}  # that is a host's read-only mode
    words = {word.lower() for name in names for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}
    assert words & {"plan", "plans", "score", "scores", "minimize", "maximize"} == set()
    assert imports_between([module], inside("modes")) == []


@pytest.mark.parametrize("mode", MODES)
def test_no_mode_knows_another(mode):
    others = inside(*(f"modes.{other}" for other in MODES if other != mode))
    assert inside(f"modes.{mode}")
    assert imports_between(inside(f"modes.{mode}"), others) == []


def test_hosts_import_neither_the_controller_nor_the_record_nor_the_driver_itself():
    barred = inside(
        "loop.controller", "loop.store", "loop.database", "loop.driver.driver", "record"
    )
    assert imports_between(inside("hosts"), barred) == []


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
    assert imports_between(others, ["autoloop.workspace.git"]) == []
    assert set(having(names_git)) & set(others) == set()

    # So that the two assertions above cover every runner.
    helpers = set(inside("workspace")) - {"autoloop.workspace.git"}
    nodes = [node for name in helpers for node in ast.walk(TREES[name])]
    runners = {node.name for node in nodes if is_runner(node) and not node.name.startswith("_")}
    assert runners == runner_methods


def test_only_the_loop_and_the_modes_change_a_loops_state():
    def changes_state(node):
        if not isinstance(node, ast.Attribute):
            return False
        owner = getattr(node.value, "attr", None) or getattr(node.value, "id", "")
        if isinstance(node.ctx, ast.Store):
            return owner in PARTS or owner == "state"
        writers = {"loops": ("change", "amend", "create"), "database": ("save",), "state": ("go",)}
        return node.attr in writers.get(owner.lstrip("_"), ())

    changers = [module for module in having(changes_state) if module not in inside(*BELOW_THE_LOOP)]
    assert "autoloop.loop.turns" in changers
    assert set(changers) - set(inside("loop", "modes")) == set()


def test_a_phase_is_set_only_through_the_table():
    def sets_phase(node):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        return is_set and node.attr == "phase"

    cannot_have_a_loop = inside(*BELOW_THE_LOOP, "modes.plan.reading")
    assert set(having(sets_phase)) - set(cannot_have_a_loop) == {"autoloop.loop.state"}


def test_no_two_public_classes_share_a_name():
    classes = [node for tree in TREES.values() for node in tree.body if type(node) is ast.ClassDef]
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []
