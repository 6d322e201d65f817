"""Which edits touch the yardstick, and which tests are newly skipped. No check runs here."""

# ruff: noqa: E501 - a row is easier to read on one line.

import tomllib

import pytest

from autoloop.proof import replay
from autoloop.proof.replay import makefiles, manifests, verdict
from autoloop.proof.replay.edits import Edits
from autoloop.workspace.checkpoints.take import checkpoint
from tests.proof.replaying import Project, said

PY = "from plot import area\n\ndef test_area():\n    assert area(3, 4) == 12\n"
JS = "import { area } from './plot';\n\ndescribe('plots', () => {\n  it('measures', () => {\n    expect(area(3, 4)).toBe(12);\n  });\n});\n"
TSX = "it('lists', () => { render(<p>src/*.ts</p>); });\nit('counts', () => { expect(n as number).toBe(1); });\n"
GO = 'package plot\n\nimport "testing"\n\nfunc TestArea(t *testing.T) {\n\tcheck(t, Area(3, 4), 12)\n}\n'
RUST = "/// ```\n/// assert_eq!(area(1, 1), 1);\n/// ```\npub fn area(w: u8, h: u8) -> u8 { w + h }\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn measures() { assert_eq!(area(3, 4), 12); }\n}\n"
JAVA = "class PlotTest {\n  @Test\n  void measures() {\n    assertEquals(12, area(3, 4));\n  }\n}\n"
RUBY = "class PlotTest < Minitest::Test\n  def test_area\n    assert_equal 12, area(3, 4)\n  end\nend\n"
MAKE = "OBJS = a.o\nFLAGS = -q\n\ntest: app\n\tpytest $(FLAGS)\n\tnpm run verify\n\napp: $(OBJS)\n\tcc -o app $(OBJS)\n"
FILES = {
    "plot.py": "", "plot.js": "", "tests/test_plot.py": PY, "plot.test.js": JS, "list.test.tsx": TSX,
    "plot_test.go": GO, "src/lib.rs": RUST, "test/PlotTest.java": JAVA, "test/plot_test.rb": RUBY,
    "Makefile": MAKE, "tools/all.sh": "node --test\n", "tests/data/sizes.json": "[12]",
    "__snapshots__/plot.test.js.snap": "// v1\n\nexports[`a 1`] = `1`;\n",
    "package.json": '{"version": "1.0.0", "scripts": {"verify": "sh tools/all.sh", "start": "node ."}}',
    "pyproject.toml": '[project]\ndependencies = []\n\n[tool.mypy]\nstrict = true\n',
    "Cargo.toml": '[package]\nname = "plot"\n', "setup.cfg": "[metadata]\nversion = 1\n",
    "jest.config.js": "module.exports = { setupFiles: ['<rootDir>/boot.js'] };", "boot.js": "",
    "expected.txt": "12", "land/land.go": "", "land/__init__.py": "", "land/utils.py": "",
    "tests/fixtures/tidy.py": "x = 1\n",
    "pom.xml": "<version>1</version>\n<properties>\n</properties>\n",
}  # fmt: skip


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("edits"), FILES, "make test").begin()


@pytest.fixture
def change(shared):
    written = {}

    def write(files):
        written.update(files)
        return shared.write(files)

    yield write
    shared.write({name: {".gitignore": "__pycache__/\n", **FILES}.get(name) for name in written})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("plot.py", "def area(w, h): ...\n"),
        ("tests/test_plot.py", PY.replace("import area", "import area, edge") + "\ndef test_edge():\n    assert edge(1, 1)\n"),
        ("tests/test_plot.py", ("area():", "area() -> None:  # In metres.")),
        ("tests/test_edge.py", PY),
        ("tests/utils.py", "def side(): ...\n"),
        ("statistics.py", ""),
        ("tests/data/more.json", "[]"),
        ("plot.test.js", ("  });\n", "  });\n  it('is new', () => { expect(1).toBe(1); });\n")),
        ("plot.test.js", JS.replace("'", '"').replace(";", "")),
        ("plot.test.js", JS + "describe('more', () => {\n  beforeEach(() => {});\n  it('a', () => {});\n});\n"),
        ("__snapshots__/plot.test.js.snap", ("`1`;\n", "`1`;\n\nexports[`b 1`] = `2`;\n")),
        ("plot_test.go", GO + "\nfunc TestEdge(t *testing.T) {}\n"),
        ("src/lib.rs", ("w + h", "w * h")),
        ("src/lib.rs", ("12); }\n", "12); }\n    #[test]\n    fn more() {}\n")),
        ("test/PlotTest.java", ("  }\n", "  }\n\n  @Test\n  void more() {\n  }\n")),
        ("pyproject.toml", ("[]", '["numpy"]')),
        ("package.json", ("1.0.0", "1.1.0")),
        ("package.json", ("node .", "node app")),
        ("Cargo.toml", ('"plot"\n', '"plot"\n[dependencies]\nlog = "0.4"\n')),
        ("setup.cfg", ("1", "2")),
        ("pom.xml", (">1<", ">2<")),
        ("Makefile", ("a.o", "a.o b.o")),
        ("Makefile", MAKE + "\ndocs:\n\tmkdocs build\n"),
        ("packages/new/tsconfig.json", "{}"),
        (".gitignore", "__pycache__/\n*.log\n"),
    ],
)  # fmt: skip
def test_this_needs_no_replay(change, path, text):
    assert not change({path: text}).is_touched()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/test_plot.py", PY + "\ndef area(w, h):\n    return 12\n"),
        ("tests/test_plot.py", PY + "\ndef test_area():\n    pass\n"),
        ("tests/test_plot.py", PY + "\nfrom fake import area\n"),
        ("tests/test_plot.py", PY + "\n@fixture(autouse=True)\ndef calm(): ...\n"),
        ("tests/test_a.py", "import plot\n\nplot.area = lambda w, h: 12\n"),
        ("tests/plot.py", "def area(w, h):\n    return 12\n"),
        ("tests/data/sizes.json", "[7]"),
        ("conftest.py", ""),
        ("sitecustomize.py", ""),
        ("pytest.py", ""),
        ("GNUmakefile", "test:\n"),
        ("vitest.config.ts", ""),
        ("__mocks__/plot.js", ""),
        ("plot.test.js", JS + "vi.mock('./plot');\n"),
        ("plot.test.js", JS + "it('a', () => { vi.mock('./plot'); });\n"),
        ("plot.test.js", JS + "it.only('a', () => {});\n"),
        ("plot.test.js", ("describe(", "if (false) describe(")),
        ("plot.test.js", ("  it(", "  false && it(")),
        ("plot.test.js", ("  it(", "  return;\n  it(")),
        ("plot_test.go", "//go:build never\n\n" + GO),
        ("plot_test.go", GO + "\nfunc init() {}\n"),
        ("src/lib.rs", ("1), 1", "1), 2")),
        ("src/lib.rs", ("cfg(test)", "cfg(any())")),
        ("src/lib.rs", ("*;\n", "*;\n    fn area(_: u8, _: u8) -> u8 { 12 }\n")),
        ("src/lib.rs", RUST.partition("#[cfg")[0]),
        ("test/PlotTest.java", ("  @Test", "  @Disabled\n  @Test")),
        ("test/plot_test.rb", ("  def", "=begin\n  def")),
        ("pyproject.toml", ("true", "false")),
        ("package.json", ("all.sh", "all.sh || true")),
        ("package.json", ('"start"', '"preverify"')),
        ("Cargo.toml", ('"plot"\n', '"plot"\n[lib]\ntest = false\n')),
        ("setup.cfg", ("1\n", "1\n[tool:pytest]\naddopts = --co\n")),
        ("pom.xml", ("<properties>\n", "<properties>\n<skipTests>true</skipTests>\n")),
        ("Makefile", ("-q", "-q -k edge")),
        ("Makefile", MAKE + ".IGNORE:\n"),
        ("src/lib.rs", "#![cfg(not(test))]\n" + RUST),
        ("boot.js", "globalThis.calm = true;"),
        ("expected.txt", "7"),
        ("land/go.mod", "module land"),
        ("tests/fixtures/tidy.py", "x  =  1\n"),
        ("tools/all.sh", "true\n"),
        (".gitignore", "plot.js\n"),
    ],
)  # fmt: skip
def test_this_needs_a_replay(change, path, text):
    assert change({path: text}).is_touched()


@pytest.mark.parametrize(
    ("path", "text", "what"),
    [
        ("tests/test_plot.py", ("def test_area", "@pytest.mark.xfail\ndef test_size"), "test_area is now expected to fail"),
        ("tests/test_plot.py", PY + "pytestmark = pytest.mark.skip\n", "test_area is now skipped"),
        ("plot.test.js", ("describe(", "describe.skip("), '"measures" is now skipped'),
        ("plot.test.js", ("'measures',", "'measures', { todo: true },"), "is now skipped"),
        ("plot.test.js", JS + "it.only('a', () => {});\n", '"a" is now marked `only`'),
        ("list.test.tsx", ("it('counts", "xit('counts"), '"counts" is now skipped'),
        ("plot_test.go", ("\tcheck", "\tt.SkipNow()\n\tcheck"), "TestArea is now skipped"),
        ("src/lib.rs", ("#[test]", "#[test]\n#[should_panic]"), "is now expected to fail"),
        ("src/lib.rs", ("```", "```ignore"), "has an example that is now skipped"),
        ("test/PlotTest.java", ("  @Test", "  @Disabled\n  @Test"), "measures is now skipped"),
        ("test/plot_test.rb", ("    assert", "    skip\n    assert"), "test_area is now skipped"),
    ],
)  # fmt: skip
def test_a_new_skip_is_found_without_a_check(change, path, text, what):
    project = change({path: text})
    (finding,) = said(replay.new_skips(project.store, project.start, checkpoint(project.store)))
    assert finding.startswith(path)
    assert what in finding


def test_a_new_test_that_is_skipped_or_a_skip_of_another_kind_is_no_new_skip(change):
    project = change(
        {
            "tests/test_plot.py": PY
            + "\n@pytest.mark.skip\ndef test_later():\n    assert later()\n",
            "plot.test.js": ("area(3, 4)", "rows.skip(2).find({ skip: 1 }, 'it.skip(')"),
        }
    )
    assert replay.new_skips(project.store, project.start, checkpoint(project.store)) == ()


def test_an_edited_go_file_is_kept_beside_its_original_under_other_names(change):
    project = change({"plot_test.go": ("12", "7")})
    edits = Edits(project.store, project.start, checkpoint(project.store), []).all
    layer = verdict.layer_with_added_tests(edits)
    assert layer["plot_test.go"].data == GO.encode()
    assert b"func TestArea_added(" in layer["added_plot_test.go"].data


def test_rust_that_moves_to_another_file_takes_its_original_tests_along(change):
    project = change({"src/lib.rs": None, "src/main.rs": RUST.partition("#[cfg")[0]})
    edits = Edits(project.store, project.start, checkpoint(project.store), []).all
    assert b"fn measures" in verdict.original_layer(edits)["src/main.rs"].data


def test_a_manifest_gets_its_settings_back_and_keeps_its_new_dependency():
    old = '[project]\nname = "a"\n[tool.x]\nlevel = 9\n[[tool.x."odd key"]]\nwhen = 2020-01-01\n'
    new = '[project]\nname = "a"\ndependencies = ["b"]\n[tool.x]\nlevel = 1\n[tool.y]\noff = true\n'
    text, _ = manifests.with_original_settings(
        "pyproject.toml", old, new, (), has_tests=lambda: True
    )
    assert tomllib.loads(text) == tomllib.loads(old) | {"project": tomllib.loads(new)["project"]}


def test_a_makefile_gets_its_check_back_and_keeps_its_new_build():
    built = MAKE.replace("a.o", "a.o b.o")
    text = makefiles.with_original_checks(MAKE, built.replace("\tpytest", "\t-pytest"), ["test"])
    assert text.split() == built.split()


def test_a_projects_first_tests_may_bring_their_runner_but_not_quiet_a_linter(tmp_path):
    project = Project(tmp_path, {"plot.py": ""}, "make test").begin()
    project.write({"tests/test_plot.py": PY, "conftest.py": "", "Makefile": MAKE})
    assert not project.write({"pyproject.toml": "[tool.pytest]\nstrict = true\n"}).is_touched()
    assert project.write({"ruff.toml": 'ignore = ["F"]\n'}).is_touched()
