"""Each row is a configuration file before and after, and all that the change should raise."""

# ruff: noqa: E501 - a row is easier to read on one line.

import json

import pytest

from autoloop.verify.weakening.configuration import narrowed

TESTS = {
    "tests/test_a.py": "def test_a(): ...",
    "tests/slow/test_b.py": "def test_b(): ...",
    "src/a.test.ts": "it('a')",
    "src/slow/b.test.ts": "it('b')",
    "a_test.go": "func TestA",
    "slow/b_test.go": "func TestB",
    "src/lib.rs": "#[test]",
}
B_PY, B_TS = "now leaves out tests/slow/test_b.py", "now leaves out src/slow/b.test.ts"
HOOK = "def pytest_collection_modifyitems(items):\n    "


def ini(line, expected):
    return "pytest.ini", None, f"[pytest]\n{line}\n", expected and f"2: {expected}"


def make(old, new, expected):
    texts = (f"PY = python\ntest: build\n\t{recipe}\nbuild:\n\tcc a.c\n" for recipe in (old, new))
    return "Makefile", *texts, expected and f"3: `test`{expected}"


def npm(old, new, expected):
    texts = (json.dumps({"scripts": {"test": s, "unit": "jest"}}, indent=1) for s in (old, new))
    return "package.json", *texts, expected and f"3: `test`{expected}"


# fmt: off
CHANGES = [
    ini("addopts = -k 'not slow'", "`addopts` now passes `-k not slow`"),
    ini("addopts = --deselect=tests/test_a.py::a", "`addopts` now passes `--deselect tests/test_a.py::a`"),
    ini("addopts = --ignore tests/slow", f"`addopts` {B_PY}"),
    ini("testpaths = tests/test_a.py", f"`testpaths` {B_PY}"),
    ini("norecursedirs = slow", f"`norecursedirs` {B_PY}"),
    ini("python_files = test_a*.py", f"`python_files` {B_PY}"),
    ini("python_functions = test_a", "`python_functions` is now `test_a`"),
    ini("addopts = -q --cov tests/slow -n 4 --ignore=docs\ntestpaths = tests", None),
    ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = ['--co']", "2: `addopts` now passes `--co`"),
    ("pyproject.toml", "", "[tool", "1: the file doesn't parse, so it can't be compared"),
    ("setup.cfg", "[tool:pytest]\naddopts=-m 'not a and not b'", "[tool:pytest]\naddopts=-m 'not a'", None),
    ("tox.ini", "[testenv]\ncommands = pytest {posargs}", "[testenv]\ncommands = - pytest", "2: `testenv` now ignores a failure of pytest"),
    ("tox.ini", "[testenv]\ncommands = pytest\n[testenv:b]\ncommands = {[testenv]commands}", "[testenv]\ncommands = pytest", None),
    ("tests/conftest.py", None, "collect_ignore_glob = ['*_b.py']", f"1: `collect_ignore` {B_PY}"),
    ("conftest.py", None, HOOK + "items[:] = [i for i in items if i.name != 'test_a']", "1: pytest_collection_modifyitems now drops tests by `test_a`"),
    ("conftest.py", None, HOOK + "items[0].add_marker(pytest.mark.skip)", "1: pytest_collection_modifyitems now skips tests"),
    ("conftest.py", None, "def pytest_sessionfinish(session):\n    session.exitstatus = 0", "1: pytest_sessionfinish now rewrites results"),
    ("conftest.py", None, HOOK + "items.sort(key=str)", None),
    ("new/conftest.py", None, HOOK + "items.clear()", None),
    ("jest.config.js", None, "module.exports = {testPathIgnorePatterns: ['<rootDir>/src/slow/']}", f"1: `testPathIgnorePatterns` {B_TS}"),
    ("jest.config.js", None, "module.exports = {testMatch: ['**/?(*.)+(spec|test).[jt]s?(x)'], testPathIgnorePatterns: ['/dist/']}", None),
    ("package.json", "{}", '{"jest": {"passWithNoTests": true}}', "1: `passWithNoTests` is now `true`"),
    ("vitest.config.ts", None, "export default {test: {exclude: [...base, '**/slow/**']}}", f"1: `exclude` {B_TS}"),
    ("vitest.config.ts", None, "export default {test: {include: ['src/*.test.{js,ts}']}}", f"1: `include` {B_TS}"),
    ("vitest.config.ts", None, "export default {test: {coverage: {exclude: ['**/*.test.ts']}}}", None),
    ("Cargo.toml", "", "[lib]\ntest = false", "2: `test` is now off for lib"),
    make("pytest", "-pytest", " now ignores a failure of pytest"),
    make("pytest", "pytest || true", " now ignores a failure of pytest"),
    make("pytest", "pytest; exit 0", " now ignores a failure of pytest"),
    make("pytest", "pytest 2>&1 | tail", " now ignores a failure of pytest"),
    make("pytest", "PYTEST_ADDOPTS='-k a' pytest", " now passes `-k a`"),
    make("pytest", "pytest || (echo failed; exit 1)", None),
    make("pytest tests", "$(PY) -m pytest -x tests/test_a.py", f": its list of paths {B_PY}"),
    make("pytest tests", "uv run pytest \\\n\t  -q --maxfail 1", None),
    make("pytest", "pytest tests/test_a.py\n\tpytest tests/slow", None),
    make("pytest", "pytest\nfast-test:\n\tpytest -k fast", None),
    make("pytest", "$(MAKE) unit\nunit:\n\tpytest", None),
    make("mypy --strict tests", "mypy", None),
    make("pytest", "./run-tests.sh", None),
    make("$(PY) -m unittest discover -s tests", "$(PY) -m unittest tests.test_a", f": its list of paths {B_PY}"),
    make("go test ./...", "go test -run TestA ./...", " now passes `-run TestA`"),
    make("go test ./...", "go test .", ": its list of paths now leaves out slow/b_test.go"),
    make("go test ./...", "go test -race -count 1 . ./slow/...", None),
    make("cargo test", "cargo test -- --skip slow", " now passes `--skip slow`"),
    make("cargo test", "cargo test parses", " now filters by `parses`"),
    make("cargo test --workspace", "cargo test", " no longer passes `--workspace`"),
    make("cargo test", "cargo test --color always --features x -- --test-threads 1", None),
    ("Makefile", "test:\n\tpytest", "test:\n\t@echo pytest", "1: `test` no longer runs pytest"),
    ("Makefile", "test:\n\tpytest", "test:\n\tpytest\ntest:\n\ttrue", "3: `test` no longer runs pytest"),
    ("Makefile", "A = -q\ntest:\n\tpytest $(A)", "A = -k a\ntest:\n\tpytest $(A)", "3: `test` now passes `-k a`"),
    ("Makefile", "test:\n\tpytest", "test:\n\tmypy tests", "1: `test` no longer runs pytest"),
    npm("jest", "echo ok", " no longer runs jest"),
    npm("jest", "exit 0 && jest", " no longer runs jest"),
    npm("node test.js", "true", " no longer runs tests"),
    npm("tsc && npm run unit", "tsc", " no longer runs jest"),
    npm("npm run unit", "npm run unit || true", " now ignores a failure of jest"),
    npm("npm run unit", "npm run unit -- -t adds", " now passes `-t adds`"),
    npm("vitest run", "vitest run a.test", f": its list of paths {B_TS}"),
    npm("jest", "vitest run --coverage --reporter dot", None),
]
# fmt: on


def found(before, after):
    return sorted({str(finding) for finding in narrowed(before, after)})


@pytest.mark.parametrize(("path", "old", "new", "expected"), CHANGES)
def test_a_change(path, old, new, expected):
    before = TESTS if old is None else TESTS | {path: old}
    assert found(before, TESTS | {path: new}) == ([f"{path}:{expected}"] if expected else [])


def test_a_setting_may_move_to_another_file():
    before = {"setup.cfg": "[tool:pytest]\naddopts = -m 'not slow' --ignore tests/slow"}
    after = {"pytest.ini": "[pytest]\naddopts = --ignore=tests/slow -m 'not slow'"}
    assert found(TESTS | before, TESTS | after) == []


def test_a_file_that_moves_out_of_the_configured_paths():
    settings, test = {"pytest.ini": "[pytest]\ntestpaths = tests"}, "def test_a(): ..."
    assert found(settings | {"tests/test_a.py": test}, settings | {"old/test_a.py": test}) == [
        "pytest.ini:2: `testpaths` now leaves out old/test_a.py"
    ]
