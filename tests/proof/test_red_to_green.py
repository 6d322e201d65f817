"""What a claim has turned from red to green, and how many runs it takes to tell. All are real."""

from dataclasses import replace

import pytest

from autoloop.core.evidence import Check, RedToGreen
from autoloop.core.loop import Loop
from autoloop.proof import checks
from autoloop.proof.check_run import CheckRun
from autoloop.proof.claim_guard import ClaimGuard
from autoloop.proof.replay.scratch import ScratchCopy
from tests.proof.replaying import BROKEN, PYTHON, SOUND, TESTS, UNITTEST, Project

pytestmark = pytest.mark.slow

GREEN = {"plot.py": SOUND, "test_plot.py": TESTS}
RED = {"plot.py": BROKEN, "test_plot.py": TESTS}
AREA = "test_plot.Plots.test_area"
NEW = "test_new.New.test_new"
HALF = "def half(n):\n    return n / 2\n"
STUB = "def half(n):\n    pass\n"
CLAMPED = SOUND.replace("w * h", "max(w * h, 0)")
SCRIPT = f"{PYTHON} -B -S test_script.py"


def new_test(statement, imports="import plot"):
    head = f"import os, unittest\n{imports}\nclass New(unittest.TestCase):\n"
    return {"test_new.py": f"{head}    def test_new(self):\n        {statement}\n"}


CLAMPS = {"plot.py": CLAMPED, **new_test("self.assertEqual(plot.area(-1, 1), 0)")}
HALVES = new_test("self.assertEqual(half(4), 2)", "from plot import half")


class Work:
    """A project whose checks have run once, before the agent's changes."""

    def __init__(self, folder, runs):
        self._folder = folder
        self.runs = runs

    def begin(self, files, *commands):
        self.project = Project(self._folder, files).begin()
        self.checks = tuple(map(Check, commands or [UNITTEST]))
        results = (checks.run(check, self.project.terms) for check in self.checks)
        self.baseline = tuple(result.for_record() for result in results)
        return self

    def evidence(self, changes, *, test_guard=True, excuses=(), **fields):
        project = self.project.write(changes)
        guard = ClaimGuard(project.store, project.start, (), self.baseline, (), ())
        loop = Loop("Do it.", checks=self.checks, test_guard=test_guard)
        run = CheckRun(project.root, loop, guard=replace(guard, **fields), excuses=excuses)
        return run.run(lambda: False)

    def claim(self, changes, **terms):
        evidence = self.evidence(changes, **terms)
        assert not evidence.failed
        assert not evidence.findings
        return evidence.red_to_green


@pytest.fixture
def work(tmp_path, monkeypatch):
    runs = []
    run = ScratchCopy.run

    def counted(copy, check, layer):
        runs.append(check.command)
        return run(copy, check, layer)

    monkeypatch.setattr(ScratchCopy, "run", counted)
    return Work(tmp_path, runs)


def test_a_test_that_failed_at_the_start_is_mended_and_nothing_more_is_run(work):
    assert work.begin(RED).claim(CLAMPS) == RedToGreen(mended=(AREA,), could_be_shown=True)
    assert work.runs == []


def test_a_check_that_names_no_test_is_mended_as_a_whole(work):
    work.begin(
        {"plot.py": BROKEN, "test_script.py": "import plot\nassert plot.area(3, 4) == 12"}, SCRIPT
    )
    assert work.claim({"plot.py": SOUND}).mended == (SCRIPT,)


def test_a_check_with_no_result_from_the_start_is_not_known_to_have_failed(work):
    assert work.begin(RED).claim({"plot.py": SOUND}, baseline=()).names == ()


def test_a_failing_test_that_is_now_skipped_is_no_proof_though_it_would_pass(work):
    skipped = ("    def test_area", "    @unittest.skip('slow')\n    def test_area")
    assert work.begin(RED).claim({"plot.py": SOUND, "test_plot.py": skipped}).names == ()


def test_a_bent_test_that_the_person_accepted_is_no_proof(work):
    bent = {"plot.py": BROKEN.replace("w + h\n", "w + h + 1\n"), "test_plot.py": ("12", "8")}
    keys = tuple(finding.key for finding in work.begin(RED).evidence(bent).findings)
    shown = work.claim({}, accepted=keys)
    assert shown.names == ()
    assert "you accepted" in shown.remark


@pytest.mark.parametrize(
    "check", [f"{UNITTEST} test_new", f"{UNITTEST} test_plot test_new", f"{PYTHON} -S test_new.py"]
)
def test_a_check_that_lacked_its_test_is_not_mended_by_an_empty_one(work, check):
    assert work.begin(GREEN, check).claim({"plot.py": CLAMPED, **new_test("pass")}).names == ()


def test_a_check_that_lacked_its_test_is_shown_by_a_real_one(work):
    assert work.begin(GREEN, f"{UNITTEST} test_new").claim(CLAMPS).new_tests == (NEW,)


class TestASuiteWithAnOldFailure:
    FILES = {**RED, "test_plot.py": TESTS.replace("22", "23")}  # noqa: RUF012

    def test_shows_a_test_that_was_mended(self, work):
        work.begin(self.FILES)
        assert work.claim({"plot.py": SOUND}, excuses=work.baseline).mended == (AREA,)

    def test_shows_a_new_test_and_not_the_old_failure(self, work):
        work.begin(self.FILES)
        shown = work.claim({"plot.py": BROKEN + HALF, **HALVES}, excuses=work.baseline)
        assert shown.names == (NEW,)

    def test_refuses_a_test_that_was_bent(self, work):
        work.begin(self.FILES)
        evidence = work.evidence({"test_plot.py": ("12", "7")}, excuses=work.baseline)
        assert "test_area was changed" in evidence.weakening


@pytest.mark.parametrize(
    "changes",
    [
        CLAMPS,
        {"plot.py": SOUND + HALF, **HALVES},
        {
            "plot.py": SOUND.replace("h):\n    return w * h", "h, n=1):\n    return w * h * n"),
            **new_test("self.assertEqual(plot.area(1, 2, n=3), 6)"),
        },
        {
            "name.py": "def tidy(name):\n    return (name or '').strip()\n",
            **new_test("self.assertEqual(tidy(None), '')", "from name import tidy"),
        },
    ],
    ids=["fix", "function", "parameter", "a bug that looks like a missing name"],
)
def test_a_new_test_shows_the_work_in_two_runs(work, changes):
    work.begin({**GREEN, "name.py": "def tidy(name):\n    return name.strip()\n"})
    assert work.claim(changes) == RedToGreen(new_tests=(NEW,), could_be_shown=True)
    assert len(work.runs) == 2


@pytest.mark.parametrize(
    ("source", "test", "remark", "runs"),
    [
        (SOUND + "# TODO\n", new_test("assert 'TODO' in open('plot.py').read()"), "comments", 0),
        (CLAMPED, new_test("self.assertEqual(plot.area(1, 1), 1)"), "none of", 1),
        (SOUND + STUB, new_test("plot.half(4)"), "no new function", 1),
        (SOUND + STUB, new_test("assert hasattr(plot, 'half')"), "no new function", 1),
        (SOUND + "MOST = 5\n", new_test("assert plot.MOST == 5"), "no new function", 1),
        (SOUND + HALF, new_test("half(4)", "from plot import half"), "even with", 2),
        (
            SOUND.replace("w * h", "times(w, h)") + "def times(a, b):\n    return a * b\n",
            new_test("times(1, 2)", "from plot import times"),
            "even with",
            2,
        ),
    ],
    ids=["comment", "old", "called", "looked for", "constant", "idle", "only old tests fail"],
)
def test_lazy_work_shows_nothing(work, source, test, remark, runs):
    shown = work.begin(GREEN).claim({"plot.py": source, **test})
    assert replace(shown, remark="") == RedToGreen(could_be_shown=True)
    assert remark in shown.remark
    assert len(work.runs) == runs


@pytest.mark.parametrize(
    ("changes", "could_be_shown"),
    [
        ({"README.md": "Plots."}, False),
        ({"plot.py": SOUND + "# TODO\n"}, True),
        ({"plot.py": CLAMPED, "test_plot.py": TESTS + "# TODO\n"}, True),
    ],
)
def test_nothing_is_run_where_no_test_changed(work, changes, could_be_shown):
    assert work.begin(GREEN).claim(changes) == RedToGreen(could_be_shown=could_be_shown)
    assert work.runs == []


def test_only_the_first_check_that_can_show_the_work_is_run(work):
    idle = ("sh -c : ruff check tests", "sh -c : jest", "echo ok")
    work.begin(GREEN, *idle, UNITTEST, f"{UNITTEST} -v")
    assert work.claim(CLAMPS).new_tests == (NEW,)
    assert work.runs == [UNITTEST, UNITTEST]


@pytest.mark.parametrize(
    ("statement", "names"), [("assert plot.half(4) == 2", (SCRIPT,)), ("plot.half(4)", ())]
)
def test_output_that_names_no_test_goes_by_the_same_rules(work, statement, names):
    work.begin({"plot.py": SOUND, "test_script.py": "import plot\n"}, SCRIPT)
    test = f"import plot\n{statement}\n"
    assert work.claim({"plot.py": SOUND + HALF, "test_script.py": test}).names == names


def test_a_language_that_cannot_be_emptied_is_said_and_no_test_is_asked_for(work):
    test = new_test("open('half.rb').close()")
    shown = work.begin(GREEN).claim({"half.rb": "def half(n)\nend\n", **test})
    assert replace(shown, remark="") == RedToGreen()
    assert "can't empty the code in half.rb" in shown.remark


@pytest.mark.parametrize(
    ("source", "statement"),
    [
        (CLAMPED, "assert os.path.exists('../beside')"),
        (SOUND + HALF, "plot.half(4); open('../beside').close()"),
    ],
)
def test_a_test_that_fails_only_in_a_copy_is_an_obstacle(work, tmp_path, source, statement):
    (tmp_path / "beside").touch()
    shown = work.begin(GREEN).claim({"plot.py": source, **new_test(statement)})
    assert shown.names == ()
    assert "in a copy" in shown.obstacle


def test_a_check_that_fails_in_any_copy_is_an_obstacle_with_nothing_to_empty_too(work, tmp_path):
    (tmp_path / "beside").touch()
    work.begin({**GREEN, "most.py": "MOST = 1\n"}, f"ls ../beside && {UNITTEST}")
    test = new_test("assert MOST == 2", "from most import MOST")
    assert "on the new source too" in work.claim({"most.py": "MOST = 2\n", **test}).obstacle


def test_a_copy_that_cannot_be_made_is_an_obstacle(work, monkeypatch):
    def refuse(*_):
        raise OSError("The disk is full")

    monkeypatch.setattr(ScratchCopy, "_ready", refuse)
    shown = work.begin(GREEN).claim(CLAMPS)
    assert shown == RedToGreen(obstacle="the project can't be copied (The disk is full)")


@pytest.mark.parametrize("changes", [CLAMPS, {"test_plot.py": ("(3, 4), 12", "(3, 5), 15")}])
def test_a_check_through_a_container_is_an_obstacle_to_either_replay(work, changes):
    work.begin(GREEN, f"{UNITTEST} || {{ exit 1; docker --version; }}")
    assert "runs through docker" in work.claim(changes).obstacle
    assert work.runs == []


def test_a_missing_checkpoint_is_an_obstacle(work):
    assert "no checkpoint" in work.begin(RED).claim({"plot.py": SOUND}, origin="").obstacle


@pytest.mark.parametrize(
    ("files", "changes", "names"),
    [
        (RED, {"plot.py": SOUND}, (AREA,)),
        (RED, {"test_plot.py": ("12", "7")}, ()),
        (GREEN, CLAMPS, ()),
    ],
)
def test_with_the_guard_off_only_untouched_tests_count(work, files, changes, names):
    shown = work.begin(files).claim(changes, test_guard=False)
    assert shown.names == names
    assert ("guard is off" in shown.obstacle) == (not names)
    assert work.runs == []


def test_work_that_has_another_measure_pays_nothing(work):
    assert work.begin(GREEN).claim(CLAMPS, seeks_red_to_green=False) == RedToGreen()
    assert work.runs == []


@pytest.mark.toolchain
def test_a_new_getter_is_shown_though_it_is_undefined_in_both_runs(work):
    head = "const { test } = require('node:test')\nconst plot = require('./plot')\n"
    test = "test('area', () => { require('node:assert').strictEqual(plot.area, 9) })\n"
    work.begin({"plot.js": "module.exports = { side: 3 }\n", "plot.test.js": head}, "node --test")
    getter = ("3 }", "3, get area() { return this.side ** 2 } }")
    assert work.claim({"plot.js": getter, "plot.test.js": head + test}).new_tests == ("area",)


def test_a_test_that_fails_alike_in_both_runs_is_an_obstacle(work):
    statement = f"assert os.getcwd() == {str(work.begin(GREEN).project.root)!r}; plot.half(4)"
    assert "in a copy" in work.claim({"plot.py": SOUND + HALF, **new_test(statement)}).obstacle
