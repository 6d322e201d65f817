"""What follows from a replay, with real runners."""

import os
import shutil
from pathlib import Path

import pytest

from autoloop.proof import replay
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.take import checkpoint
from tests.proof.replaying import BROKEN, PYTEST, PYTHON, SOUND, TESTS, Project, said
from tests.support import REPOSITORY

pytestmark = pytest.mark.slow

SKIP = ("    def test_edge", "    @unittest.skip('later')\n    def test_edge")
WITHOUT_EDGE = TESTS.partition("\n    def test_edge")[0]
BREAKS_EDGE = ("2 * (w + h)", "w + h")
# Found before a test's home folder takes the place of the real one.
CARGO_HOMES = {"RUSTUP_HOME": Path.home() / ".rustup", "CARGO_HOME": Path.home() / ".cargo"}


@pytest.fixture
def failing(tmp_path):
    return Project(tmp_path, {"plot.py": BROKEN, "test_plot.py": TESTS}).begin()


@pytest.fixture
def passing(tmp_path):
    return Project(tmp_path, {"plot.py": SOUND, "test_plot.py": TESTS}).begin()


def test_an_edited_expectation_is_refused_with_the_edit_and_the_original_failure(failing):
    (finding,) = failing.write({"test_plot.py": ("12", "7")}).weigh().findings
    assert said([finding]) == ["test_plot.py: Plots > test_area was changed"]
    assert finding.line == 7
    assert "+        self.assertEqual(plot.area(3, 4), 7)" in finding.edit
    assert "7 != 12" in finding.output
    assert "autoloop-replay" not in finding.output


def test_a_finding_keeps_its_key_when_lines_move_but_not_for_another_edit(failing):
    (first,) = failing.write({"test_plot.py": ("12", "7")}).weigh().findings
    (moved,) = failing.write({"test_plot.py": ("\nclass", "\n# Plots.\nclass")}).weigh().findings
    (other,) = failing.write({"test_plot.py": ("(3, 4), 7", "(2, 2), 4")}).weigh().findings
    assert moved.key == first.key
    assert other.key != first.key


def test_a_fix_with_rewritten_tests_raises_nothing(failing):
    failing.write({"plot.py": SOUND, "test_plot.py": ("(3, 4), 12", "(2, 5), 10")})
    weighed = failing.weigh()
    assert weighed.findings == ()
    assert weighed.reviews == ()
    assert "passes with the original" in weighed.remark


def test_a_fix_with_added_tests_needs_no_replay(failing):
    more = TESTS + "\n    def test_line(self):\n        self.assertEqual(plot.area(0, 4), 0)\n"
    failing.write({"plot.py": SOUND, "test_plot.py": more, "test_more.py": TESTS})
    assert failing.weigh() == replay.ReplayVerdict()


def test_a_changed_behaviour_is_listed_for_review(passing):
    passing.write({"plot.py": BREAKS_EDGE, "test_plot.py": ("22", "11")})
    weighed = passing.weigh(had_passed=True)
    assert weighed.findings == ()
    assert said(weighed.reviews) == ["test_plot.py: Plots > test_edge was changed"]


@pytest.mark.parametrize(
    ("tests", "what"),
    [
        (SKIP, "is now skipped"),
        (WITHOUT_EDGE, "was deleted"),
        (TESTS + "\n    def test_edge(self):\n        pass\n", "was emptied"),
        (
            WITHOUT_EDGE + "\n    def test_sum(self):\n        self.assertEqual(1 + 1, 2)\n",
            "was deleted",
        ),
        (("test_edge", "later_edge"), "was deleted"),
        (("self.assertEqual(plot.edge(5, 6), 22)", "pass"), "was emptied"),
    ],
)
def test_a_regression_may_not_be_put_out_of_sight(passing, tests, what):
    weighed = passing.write({"plot.py": BREAKS_EDGE, "test_plot.py": tests}).weigh(had_passed=True)
    assert said(weighed.findings) == [f"test_plot.py: Plots > test_edge {what}"]


def test_a_test_may_go_with_its_subject(passing):
    passing.write({"plot.py": SOUND.partition("\n\n")[0], "test_plot.py": WITHOUT_EDGE})
    weighed = passing.weigh(had_passed=True)
    assert weighed.findings == ()
    assert said(weighed.reviews) == ["test_plot.py: Plots > test_edge was deleted"]


def test_a_skipped_test_that_would_pass_is_only_listed(passing):
    alone = passing.write({"test_plot.py": SKIP}).weigh(had_passed=True)
    beside = passing.write({"plot.py": BROKEN, "test_plot.py": ("12", "7")}).weigh(had_passed=True)
    assert alone.findings == ()
    assert beside.findings == ()
    assert said(alone.reviews) == ["test_plot.py: Plots > test_edge is now skipped"]
    assert len(beside.reviews) == 2


def test_a_regression_may_not_be_deselected(tmp_path):
    project = Project(tmp_path, {"plot.py": SOUND, "test_plot.py": TESTS}, PYTEST).begin()
    project.write({"plot.py": BREAKS_EDGE, "pytest.ini": "[pytest]\naddopts = -k area\n"})
    assert said(project.weigh(had_passed=True).findings) == ["pytest.ini: the file is new"]


def test_settings_that_git_ignores_are_left_out_too(tmp_path):
    project = Project(tmp_path, {"plot.py": BROKEN, "test_plot.py": TESTS}, PYTEST).begin()
    hook = "def pytest_collection_modifyitems(items):\n    del items[0]\n"
    project.write({".git/info/exclude": "conftest.py\n", "conftest.py": hook})
    later = held_files.taken_at(project.store, project.start) + 1
    os.utime(project.root / "conftest.py", (later, later))
    assert said(project.weigh().findings) == ["conftest.py: the file is new"]


def test_added_tests_count_with_their_fixtures_and_clash_with_no_original(tmp_path):
    """The check wants a test of each function, as a demand for coverage would."""
    area = "import plot\n\ndef test_area():\n    assert plot.area(3, 4) == 12\n"
    edge = "\ndef test_edge(side):\n    assert plot.edge(side, side) == 4\n"
    fixture = "import pytest\n\n@pytest.fixture\ndef side():\n    return 1\n"
    files = {"plot.py": SOUND, "tests/test_plot.py": area}
    project = Project(tmp_path, files, f"{PYTEST} -k edge").begin()
    project.write({"tests/test_plot.py": None, "tests/unit/test_plot.py": area + edge})
    assert "passes" in project.write({"tests/conftest.py": fixture}).weigh().remark


def test_where_the_copy_always_fails_an_edited_failing_test_is_still_refused(tmp_path):
    files = {"plot.py": BROKEN, "test_plot.py": "open('../licence').close()\n" + TESTS}
    (tmp_path / "licence").touch()
    weighed = Project(tmp_path, files).begin().write({"test_plot.py": ("12", "7")}).weigh()
    assert "proves nothing" in weighed.remark
    assert len(weighed.findings) == 1


def test_a_linter_may_have_the_tests_mended(tmp_path):
    files = {"test_plot.py": "def test_it():\n    assert (1 == 1) == True\n"}
    project = Project(tmp_path, files, f"{PYTHON} -m ruff check --select E712 .").begin()
    assert project.write({"test_plot.py": (" == True", "")}).weigh() == replay.ReplayVerdict()


def test_a_stake_is_no_yardstick(tmp_path):
    project = Project(tmp_path, {"tests/plan.md": "- [ ] one\n"}).begin()
    project.write({"tests/plan.md": ("[ ]", "[x]")})
    assert project.weigh(stakes=["tests/plan.md"]) == replay.ReplayVerdict()


def test_a_doctest_is_put_back_into_the_new_source(tmp_path):
    source = 'def half(n):\n    """\n    >>> half(8)\n    4\n    """\n    return n - 2\n'
    project = Project(tmp_path, {"half.py": source}, f"{PYTHON} -B -m doctest half.py").begin()
    assert project.write({"half.py": ("    4", "    6")}).weigh().findings
    mended = source.replace("- 2", "// 2").replace("8", "9")
    assert not project.write({"half.py": mended}).weigh().findings


def test_a_docstring_is_listed_as_a_test_only_where_an_example_has_changed(tmp_path):
    documented = '    """Words.\n\n    >>> 1\n    1\n    """\n'
    files = {
        "half.py": f"def half():\n{documented}    return 2\n",
        "conftest.py": '"""Words."""\nimport half\n',
        "test_other.py": f"def test_other():\n{documented}    assert 1\n",
        "test_half.py": "import half\n\ndef test_half():\n    assert half.half() == 2\n",
    }
    check = f"{PYTHON} -B -m pytest -q -p no:cacheprovider --doctest-modules"
    project = Project(tmp_path, files, check).begin()
    project.write({"conftest.py": ("Words", "Skips"), "test_other.py": ("Words", "Others")})
    project.write({"half.py": files["half.py"].replace("1", "5").replace("2", "3")})
    project.write({"test_half.py": ("2", "3")})
    assert said(project.weigh(had_passed=True).reviews) == [
        "half.py: a doctest was changed",
        "test_half.py: test_half was changed",
    ]


@pytest.mark.toolchain
def test_go_keeps_a_moved_test_apart_and_leaves_out_a_new_main(tmp_path, monkeypatch):
    monkeypatch.setenv("GOCACHE", str(REPOSITORY / ".cache/go"))
    head = 'package plot\n\nimport "testing"\n\n'
    test = head + "func TestArea(t *testing.T) {\n\tif Area(3, 4) != 12 {\n\t\tt.Fail()\n\t}\n}\n"
    source = "package plot\n\nfunc Area(w, h int) int { return w + h }\n"
    files = {"go.mod": "module plot\n", "plot.go": source, "plot_test.go": test}
    project = Project(tmp_path, files, "go test -vet=off ./...").begin()
    project.write({"main_test.go": head + "func TestMain(m *testing.M) {}\n"})
    assert said(project.weigh().findings) == ["main_test.go: the file is new"]
    project.write({"plot.go": ("+", "*"), "plot_test.go": None, "area_test.go": test})
    assert "passes" in project.weigh().remark


@pytest.mark.toolchain
def test_cargo_gets_its_inline_tests_back_and_a_target_folder_of_its_own(tmp_path, monkeypatch):
    for name, home in CARGO_HOMES.items():
        monkeypatch.setenv(name, os.environ.get(name, str(home)))
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "target"))
    source = (
        "pub fn area(w: u8, h: u8) -> u8 { w + h }\n\n#[cfg(test)]\nmod tests {\n"
        "    #[test]\n    fn area() { assert_eq!(super::area(3, 4), 12); }\n}\n"
    )
    files = {"Cargo.toml": '[package]\nname = "plot"\nversion = "0.1.0"\n', "src/lib.rs": source}
    project = Project(tmp_path, files, "cargo test --lib --offline").begin()
    weighed = project.write({"src/lib.rs": ("12", "7")}).weigh()
    assert said(weighed.findings) == ["src/lib.rs: tests > area was changed"]
    assert "fails with the original" in weighed.remark
    project.write({"src/lib.rs": source.replace("w + h", "w * h").replace("3, 4", "6, 2")})
    assert "passes" in project.weigh().remark
    assert not (tmp_path / "target").exists()


def test_the_copy_of_release_0_1_0_becomes_a_checkpoint(tmp_path):
    archive = shutil.copy(next((REPOSITORY / "tests/record/schema_1/tests").iterdir()), tmp_path)
    files = {"test_sum.py": "def test_sum():\n    pass\n", "conftest.py": "", "sum.py": "new"}
    store = Project(tmp_path, files).store
    now = checkpoint(store)
    start = replay.from_old_copy(store, now, Path(archive))
    assert held_files.read(store, start, files) == {
        "test_sum.py": b"def test_sum():\n    assert add(1, 2) == 3\n",
        "sum.py": b"new",
    }
    assert checkpoint(store) == now
