"""The agent's own failed run stands until a pass covers it, and nothing else counts as one."""

import subprocess
import sys

import pytest

from autoloop.core.turn import Call
from autoloop.proof import own_runs

RED = "FAILED tests/test_taxi.py::test_long - assert 1 == 2\n1 failed, 4 passed in 0.03s\n"
GREEN = "5 passed in 0.02s\n"


def call(command, code=0, output=""):
    return Call("shell", command, output, exit_code=code)


def kinds(*calls):
    together = own_runs.after((), calls)
    apart = own_runs.after(own_runs.after((), calls[:1]), calls[1:])
    assert together == apart
    return [run.kind for run in together]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("cd api && CI=1 timeout 60 uv run pytest -q 2>&1", "tests"),
        ("source .venv/bin/activate && python3 -m unittest", "tests"),
        (r".venv\Scripts\python.exe -m pytest", "tests"),
        ("bash -lc 'npx vitest run'", "tests"),
        ("pnpm --filter web run test:unit", "tests"),
        ("make -C api -j 4 test", "tests"),
        ("./gradlew clean test", "tests"),
        ("sh scripts/run_tests.sh", "tests"),
        ("cat > a.py <<'E'\nx = 1\nE\npytest", "tests"),
        ("lein test", "tests"),
        ("hatch test", "tests"),
        ("stack --nix test", "tests"),
        ("gleam build", "build"),
        ("nx lint web", "linter"),
        ("npm run build", "build"),
        ("npx tsc --noEmit", "build"),
        ("make", "build"),
        ("uvx ruff check .", "linter"),
        ("cargo clippy -- -D warnings", "linter"),
    ],
)
def test_a_run_fails_by_its_own_exit_code_and_its_pass_clears_it(command, kind):
    assert kinds(call(command, 1, "No good")) == [kind]
    assert kinds(call(command, 1, "No good"), call(command)) == []


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest", RED),
        ("pytest", "\x1b[31m=== 2 errors in 0.10s ===\x1b[0m"),
        ("python -m unittest", "Ran 2 tests in 0.001s\n\nFAILED (failures=1)"),
        ("npx jest", "Tests:       3 failed, 1 passed, 4 total"),
        ("npm test", " Test Files  2 failed | 9 passed (11)\n      Tests  80 passed (80)"),
        ("node --test", "# pass 1\n# fail 1"),
        ("go test ./...", "FAIL\ttaxi\t0.002s\nok  \tmaps\t0.001s\nFAIL"),
        ("cargo test", "test result: FAILED. 0 passed; 1 failed"),
        ("mvn -q test", "[ERROR] Tests run: 3, Failures: 0, Errors: 1, Skipped: 0"),
        ("./gradlew test", "BUILD FAILED in 2s"),
        ("bundle exec rspec", "2 examples, 1 failure"),
        ("dotnet test", "Failed!  - Failed:     1, Passed:     0"),
        ("make test", "make: *** [Makefile:2: test] Error 1"),
        ("tsc", "taxi.ts(2,3): error TS2322: No."),
        ("eslint .", "✖ 2 problems (1 error, 1 warning)"),
        ("mypy .", "Found 1 error in 1 file (checked 2 source files)"),
    ],
)
@pytest.mark.parametrize("rest", ["2>&1 | tail -20", "|| true", "> log 2>&1; tail -n 5 log"])
def test_where_the_exit_code_is_hidden_the_summary_tells(command, output, rest):
    assert len(kinds(call(f"{command} {rest}", 0, output))) == 1


def test_an_echoed_exit_code_is_believed():
    assert kinds(call('pytest >/dev/null; echo "exit: $?"', 0, "exit: 1\n")) == ["tests"]
    assert kinds(call("pytest", 1, RED), call("pytest >/dev/null; echo $?", 0, "0\n")) == []


@pytest.mark.parametrize(
    "one",
    [
        call("grep -r pytest .", 1),
        call("pytest | grep FAILED", 1),
        call("pytest && grep -q fare notes.md", 1, GREEN),
        call("cd nowhere && pytest", 1, "bash: line 1: cd: nowhere: No such file or directory"),
        call("pytest", 127, "bash: pytest: command not found"),
        call("python -m pytest", 1, "/usr/bin/python: No module named pytest"),
        call("pytest --fast", 4, "pytest: error: unrecognized arguments: --fast"),
        call("npm run lint", 1, 'npm error Missing script: "lint"'),
        call("make test", 2, "make: *** No rule to make target 'test'.  Stop."),
        call("ruff check tax.py", 1, "E902 No such file or directory\nFound 1 error."),
        call("mypy tax.py", 2, "tax.py: error: Cannot read file\nFound 1 error in 1 file"),
        call("pytest", None, RED),
        call("timeout 5 pytest", 124, RED),
        call("pytest &", 0, RED),
        call("pytest --version", 1),
        call("ruff check --fix . | tail", 0, "Found 2 errors (2 fixed, 0 remaining)."),
        call("eslint . | tail", 0, "✖ 2 problems (0 errors, 2 warnings)"),
        call("git stash && pytest; git stash pop", 0, RED),
        call("cd $(mktemp -d) && pytest", 1, RED),
        call("cat test.log", 0, RED),
        call("pytest > /dev/null; cat old.log", 0, RED),
        call("pytest | tail", 0, "4 passed, 1 xfailed in 0.02s"),
        call("pytest -s", 0, RED + GREEN),
        call("pytest -s | tail", 0, RED + GREEN),
        call("! pytest", 0, RED),
        call("echo 'pytest", 2),
        call("test -f made", 1),
        call("ls tests", 2),
        call("git add tests", 1),
        call("sed -i s/a/b/ taxi.py; pytest | tail; git checkout taxi.py", 0, RED),
        call("cp taxi.py keep; sed -i s/a/b/ taxi.py; pytest | tail; mv keep taxi.py", 0, RED),
    ],
    ids=lambda one: one.given,
)
def test_nothing_else_counts(one):
    assert kinds(one) == []


def test_a_run_between_a_stash_and_its_pop_is_on_old_code():
    calls = [call("git stash"), call("pytest", 1, RED), call("git stash pop")]
    assert own_runs.after((), calls) == ()
    assert len(own_runs.after((), [*calls, calls[1]])) == 1


@pytest.mark.parametrize(
    ("rerun", "is_cleared"),
    [
        ("python -m pytest tests/ -q | tail -3", True),
        ("make test", True),
        ("pytest tests/test_taxi.py", True),
        ("pytest tests/test_taxi.py::test_long", True),
        ("pytest -k long", True),
        ("pytest --lf", True),
        ("pytest tests/test_maps.py", False),
        ("pytest tests/test_taxi.py::test_short", False),
        ("pytest -k 'not long'", False),
        ("pytest --deselect tests/test_taxi.py::test_long", False),
        ("ruff check .", False),
        ("black tests", False),
    ],
)
def test_a_narrower_pass_clears_only_what_it_takes_in(rerun, is_cleared):
    assert (kinds(call("pytest", 1, RED), call(rerun, 0, GREEN)) == []) == is_cleared


@pytest.mark.parametrize(
    ("rerun", "output", "standing"),
    [
        ("make test | tail", "Some tests went wrong.", ["tests"]),
        ("make test > log || true", "", ["tests"]),
        ("make test | grep wrong", "", []),
    ],
)
def test_a_result_that_is_not_understood_clears_no_failure(rerun, output, standing):
    assert kinds(call("make test", 2, "No good"), call(rerun, 0, output)) == standing


def test_a_failed_test_file_that_was_thrown_away_is_forgotten():
    probe = call("pytest test_probe.py", 1, "FAILED test_probe.py::test_it")
    assert kinds(probe, call("rm test_probe.py")) == []
    assert kinds(call("pytest", 1, RED), call("rm tests/test_taxi.py")) == ["tests"]


def test_one_linter_does_not_answer_for_another_and_passing_tests_were_built():
    assert kinds(call("mypy .", 1), call("ruff check .")) == ["linter"]
    assert kinds(call("cargo build", 101), call("cargo test")) == []
    both = call("ruff check . && mypy .", 1, "Found 1 error in 1 file (checked 2 source files)")
    assert kinds(both, call("mypy .")) == []


def test_what_is_kept_is_bounded():
    calls = [call(f"pytest test_{n}x.py # {'y' * 2000}", 1, "z\n" * 9000) for n in range(20)]
    runs = own_runs.after((), calls)
    size = sum(len(run.command + run.output) for run in runs)
    assert size > 0
    assert size < 25_000


def test_a_turn_with_no_run_loads_no_parser():
    code = (
        "import sys; from autoloop.core.turn import Call; from autoloop.proof import own_runs;"
        "own_runs.after((), [Call('shell', 'ls', exit_code=1)]);"
        "sys.exit('autoloop.core.shell.parser' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("task", "is_expected"),
    [
        ("Write a failing test for the rounding bug.", True),
        ("Add a test that reproduces the crash. Do not fix it.", True),
        ("Run the tests and report which ones fail.", True),
        ("Find out why the build is broken, without changing anything.", True),
        ("Fix the failing tests.", False),
        ("Write a failing test, then make it pass.", False),
        ("Find out why the tests fail and fix them.", False),
        ("Add a report page that lists failed payments.", False),
        ("Add a flag which hides warnings.", False),
        ("Add tests for the parser.", False),
    ],
)
def test_some_tasks_ask_for_a_failure(task, is_expected):
    assert own_runs.is_expected(task) == is_expected
