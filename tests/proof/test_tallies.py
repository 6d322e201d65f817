"""Reading runners' output test by test. The files in outputs/ are what the real runners printed."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from autoloop.core.evidence import Check, Result
from autoloop.core.tally import FailedTest, Mended, Tally
from autoloop.proof import checks, runners
from autoloop.proof.output import plain_text
from autoloop.system.command import CommandOptions

OUTPUTS = Path(__file__).with_name("outputs")
PYTEST = "tests/test_a.py::test_"
SUMS = ["sum > carries", "sum > deep > throws", "top"]
RUST = ["src/lib.rs: tests::bad", "tests/it.rs: bad", "src/lib.rs - one"]
GO = ["ex.com/m/a: TestBad", "ex.com/m/a: TestSub/one_x"]


def within(start, names):
    return [start + name for name in names]


# The failed tests, what did not load, the counts of passed and skipped, and whether it is whole.
READINGS = {
    "pytest": (within(PYTEST, ["bad", "par[a - b]", "par[c d]]", "both"]), [], 1, 9, True),
    "pytest-colour-qq": ([PYTEST + "bad"], [], 1, 1, True),
    "pytest-xdist": ([PYTEST + "bad"], [], 1, 1, True),
    "pytest-x": ([PYTEST + "bad"], [], 1, 0, False),
    "pytest-import": ([], ["tests/test_imp.py"], 0, 0, False),
    "pytest-unnamed": ([], [], 1, 9, False),
    "unittest": (
        within("tests.test_a.A.test_", ["err", "bad", "sub", "xp"]),
        ["tests.test_a.B", "tests.test_imp"],
        2,
        2,
        False,
    ),
    "go": ([*GO, "ex.com/m/c: TestP"], ["ex.com/m/b"], None, None, False),
    "go-v": (GO, [], 3, 1, True),
    "cargo": (RUST[:1], [], 2, 1, False),
    "cargo-all": (RUST, [], 3, 1, True),
    "cargo-compile": ([], ["m"], 0, 0, False),
    "jest": (within("j/a.test.js > ", SUMS), ["j/b.test.js"], 3, 1, False),
    "jest-colour-verbose": (within("j/a.test.js > ", SUMS), [], 3, 1, True),
    "vitest": (within("v/a.test.mjs > ", SUMS), ["v/b.test.mjs"], 3, 1, False),
    "mocha": (SUMS, [], 3, 1, True),
    "node-tap": (SUMS, ["/project/n/b.test.js"], 3, 1, False),
    "node-spec": (SUMS, [], 3, 1, True),
    "tape": (["one > should be strictly equal", "two > should be strictly equal"], [], 1, 1, True),
}


def printed(name):
    return plain_text((OUTPUTS / f"{name}.txt").read_text(encoding="utf-8"))


def read(name):
    (run,) = runners.runs_in(printed(name))
    return runners.joined([run])


@pytest.mark.parametrize("name", READINGS)
def test_a_runners_output_is_read_test_by_test(name):
    tests, unloaded, passed, skipped, is_whole = READINGS[name]
    tally = read(name)
    assert sorted(one.name for one in tally.failed if one.is_test) == sorted(tests)
    assert [one.name for one in tally.failed if not one.is_test] == unloaded
    assert tally.passed == passed
    assert tally.skipped == skipped
    assert tally.is_whole is is_whole


@pytest.mark.parametrize(
    ("name", "test", "why"),
    [
        ("pytest", PYTEST + "par[a - b]", "ValueError: bad a - b\nsecond line"),
        ("pytest", PYTEST + "both", "assert 0"),
        ("pytest-import", "tests/test_imp.py", "ImportError: cannot import name 'nope'"),
        ("unittest", "tests.test_a.A.test_err", "NameError: name 'nope'"),
        ("go", "ex.com/m/b", "b/b_test.go:3:27: undefined: Nope"),
        ("go-v", GO[0], "a_test.go:5: got 1, want 2"),
        ("cargo", RUST[0], "assertion `left == right` failed"),
        ("cargo-compile", "m", "error[E0425]: cannot find function `nope`"),
        ("jest", "j/b.test.js", "Cannot find module './nope'"),
        ("vitest", f"v/a.test.mjs > {SUMS[1]}", "ReferenceError: nope"),
        ("mocha", SUMS[1], "ReferenceError: nope"),
        ("node-tap", "/project/n/b.test.js", "Error: Cannot find module './nope'"),
        ("node-spec", SUMS[1], "ReferenceError: nope"),
    ],
)
def test_each_failure_says_why(name, test, why):
    (failure,) = (one for one in read(name).failed if one.name == test)
    assert failure.why.startswith(why)


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("pytest-x", PYTEST + "ok"),
        ("pytest-xdist", PYTEST + "ok"),
        ("unittest", "tests.test_a.A.test_doc"),
        ("go-v", "ex.com/m/a: TestSub/two"),
        ("cargo", "src/lib.rs: tests::panics"),
        ("jest-colour-verbose", "j/a.test.js > sum > deep > works"),
        ("mocha", "sum > deep > works"),
        ("node-tap", "sum > deep > works"),
        ("node-spec", "sum > deep > works"),
    ],
)
def test_a_passed_test_is_named_as_it_would_be_if_it_failed(name, test):
    assert test in read(name).passed_names


@pytest.mark.parametrize("name", READINGS)
def test_output_that_is_cut_off_never_passes_for_a_whole_run_with_other_failures(name):
    lines = printed(name).split("\n")
    for end in range(len(lines)):
        for run in runners.runs_in("\n".join(lines[:end])):
            if run.is_whole and run.failed:
                assert set(run.failed_names) <= set(read(name).failed_names)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a check whose programs replay what the real ones printed."""
    programs = {
        "pytest": f"cat {OUTPUTS}/pytest.txt; exit 1",
        "go": f"cat {OUTPUTS}/go-v.txt; exit 1",
        "make": f"cat {OUTPUTS}/pytest.txt {OUTPUTS}/go-v.txt; exit 2",
        "mocha": f"cat {OUTPUTS}/mocha.txt; exit 3",
        "npm": "printf '\\n> shop@1.0.0 test\\n> %s\\n\\n' \"$SCRIPT\"; mocha",
        "ruff": "echo Fine",
        "eslint": "echo Untidy; exit 1",
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    return lambda line, seconds=60: checks.run(Check(line), CommandOptions(tmp_path, seconds))


@pytest.mark.parametrize(
    ("line", "failures", "is_whole"),
    [
        ("ruff check . && pytest", 4, True),
        ("ruff check .; pytest | tee log; echo done", 4, True),
        ("pytest; go test ./...", 6, True),
        ("pytest && go test ./...", 4, False),
        ("pytest && ruff check .", 4, False),
        ("eslint .; pytest", 4, False),
        ("eslint . || rc=1; pytest || rc=1; exit $rc", 4, False),
        ("mocha --bail", 3, False),
        ("SCRIPT='eslint . && mocha' npm test", 3, True),
        ("SCRIPT='mocha && jest' npm test", 3, False),
    ],
)
def test_a_tally_is_whole_only_if_it_accounts_for_the_whole_check(run, line, failures, is_whole):
    tally = run(line).tally
    assert len(tally.failed) == failures
    assert tally.is_whole is is_whole


@pytest.mark.parametrize(
    "line", ["eslint . && pytest", "make test", "pytest || true; ruff check ."]
)
def test_output_that_is_not_understood_is_unreadable(run, line):
    assert run(line).tally is None


def test_a_run_that_times_out_is_unreadable(run):
    assert run("pytest; sleep 60", seconds=0.3).tally is None


def test_all_of_a_long_output_is_read_and_the_excerpt_has_the_first_failure(run, tmp_path):
    (tmp_path / "test_many.py").write_text(
        "import pytest\n"
        "def price(n): raise KeyError(f'no price for {n}')\n"
        "def test_fine(): pass\n"
        "@pytest.mark.parametrize('n', range(40))\n"
        "def test_price(n): print('noise\\n' * 2000); price(n)\n"
    )
    line = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q --tb=short"
    result = run(line)
    assert len(result.tally.failed) == 40
    assert result.tally.is_whole
    excerpt = result.excerpt(3000)
    assert len(excerpt) <= 3000
    assert "test_many.py:2: in price" in excerpt
    assert "E   KeyError: 'no price for 0'" in excerpt
    assert "40 failed, 1 passed" in excerpt
    assert run(f"{line} -k fine").tally.passed == 1


def test_the_excerpt_of_unreadable_output_has_its_first_complaint(run):
    excerpt = run("echo 'a.c:3: error: first'; echo '  detail'; seq 9000; exit 1").excerpt(3000)
    assert excerpt.startswith("a.c:3: error: first\n  detail\n")
    assert excerpt.endswith("\n9000")


def result(failed, passed=None, skipped=0, **more):
    """Returns a result with a failed test for each word."""
    tally = Tally(tuple(map(FailedTest, failed.split())), passed, skipped, **more)
    return Result(Check("tests"), "exit 1" if failed else "", tally=tally)


def stopped(failed, passed=None, **more):
    return result(failed, passed, is_whole=False, **more)


UNREADABLE = Result(Check("tests"), "exit 1")


@pytest.mark.parametrize(
    ("before", "now", "broken", "is_excused"),
    [
        (result("a", 5), result("a", 9), "", True),
        (result("a b", 5), result("a", 6), "", True),
        (result("a", 5), result("a b", 4), "b", False),
        (result("a", 5), result("b", 5), "b", False),
        (result("", 5), result("a", 4), "a", False),
        (result("a", 5), stopped("a", 2), "", False),
        (result("a", 5), UNREADABLE, "", False),
        (UNREADABLE, result("a b", 4), "", True),
        # The run stops sooner, at the same place, and further on.
        (stopped("a", 5), stopped("b", 2), "b", False),
        (stopped("a", 5), stopped("a b", 9), "b", False),
        (stopped("a", 5), stopped("b", 9), "", True),
        (stopped("a", 5), result("a b", 9), "", True),
        # Only one package was cut short.
        (stopped("p:a", hidden_in=("p:",)), result("p:b q:c"), "q:c", False),
        (stopped("p:a", hidden_in=("p:",)), result("p:a p:b"), "", True),
    ],
)
def test_a_failure_is_excused_unless_it_is_known_to_be_worse(before, now, broken, is_excused):
    assert [failure.name for failure in now.broken_since(before)] == broken.split()
    assert now.is_excused_by(before) is is_excused


@pytest.mark.parametrize(
    ("now", "mended"),
    [
        pytest.param(result("b", 2), Mended(("a",)), id="as many tests"),
        pytest.param(result("b", 9, passed_names=("a",)), Mended(("a",)), id="named"),
        pytest.param(result("b", 1, skipped=1), Mended(), id="skipped"),
        pytest.param(result("b", 1), Mended(), id="gone"),
        pytest.param(result("b", 2, passed_names=("c", "d")), Mended(), id="replaced"),
        pytest.param(result("b", 3), Mended(perhaps=("a",)), id="more tests"),
        pytest.param(result("b"), Mended(perhaps=("a",)), id="no counts"),
        pytest.param(stopped("b", 2), Mended(perhaps=("a",)), id="stopped"),
        pytest.param(UNREADABLE, Mended(), id="unreadable"),
    ],
)
def test_a_test_is_mended_only_if_it_is_known_to_pass(now, mended):
    assert now.mended_since(result("a b", 1)) == mended


def test_tests_of_one_name_are_told_apart():
    twice = runners.joined([result("a a").tally]).failed_names
    assert twice == ("a", "a (2)")


def test_what_is_stored_is_bounded():
    stored = Result(Check("tests"), "exit 1", tally=read("cargo-all"), printed="all").for_record()
    assert stored.tally.failed_names == tuple(RUST)
    assert not any(failure.report for failure in stored.tally.failed)
    assert not stored.tally.passed_names
    assert not stored.printed
    assert replace(stored, tally=result("a " * 501).tally).for_record().tally is None
