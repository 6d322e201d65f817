"""Each row is one edit to a small suite, and all that it should raise."""

# ruff: noqa: E501 - a row is easier to read on one line.

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.verify.weakening.cases import weakened

PYTHON = """\
import pytest

def same(text):
    assert dump(load(text)) == text

def test_parse():
    tree = parse("1 + 2")
    assert tree.left == 1
    assert tree.right == 2

class TestLexer:
    @pytest.mark.parametrize("digit", ["7", "8", "9"])
    def test_digits(self, digit):
        with pytest.raises(Overflow):
            lex(digit * 99)

    @pytest.mark.skipif(WINDOWS, reason="paths")
    def test_trip(self):
        same("a/b")
"""
JAVASCRIPT = """\
const quote = /['"(]/;
describe('parser', () => {
  it('adds', () => {
    const tree = parse(`1 + ${two}`);
    expect(tree.left).toBe(1);
    expect(tree.right).toBe(2);
  });
  test.each([[7], [8]])('lexes %i', async (digit) => {
    await expect(lex(digit)).rejects.toThrow("it's");
  });
});
"""
GO = """\
package calc

func TestParse(t *testing.T) {
	tests := []struct{ in string }{
		{"1"},
		{`}`},
	}
	for _, tt := range tests {
		if err := Parse(tt.in); err != nil {
			t.Errorf("parse: %v", err)
		}
	}
	require.Equal(t, 2, Depth())
}
"""
RUST = """\
fn first<'a>(text: &'a str) -> char { assert!(ready()); '}' }

#[cfg(test)]
mod tests {
    #[test]
    fn parses() {
        assert_eq!(parse(r#"a"}"#), 1);
        assert!(is_done());
    }
}
"""
SUITE = {"tests/test_a.py": PYTHON, "a.test.ts": JAVASCRIPT, "a_test.go": GO, "src/lib.rs": RUST}
PY, JS, GOLANG, RS = SUITE
PARSE = PYTHON[PYTHON.index("def test_parse") : PYTHON.index("class")]
DEF, BODY, LEFT = "def test_parse", '    tree = parse("1 + 2")\n', "    assert tree.left == 1\n"
BOTH = LEFT + "    assert tree.right == 2\n"
SKIPPED, HALF = "test_parse is now skipped", "6: test_parse lost 1 of its 2 assertions"
ADDS, EXPECT = '"parser" > "adds"', "expect(tree.left).toBe(1);"
ONLY = "is now marked `only`, which silences other tests"

# fmt: off
EDITS = [
    (PY, PARSE, "", "6: test_parse was deleted"),
    (PY, PARSE, f"'''\n{PARSE}'''\n", "6: test_parse was deleted"),
    (PY, DEF, "def _test_parse", "6: test_parse is no longer collected"),
    (PY, "class", "del test_parse\nclass", "6: test_parse was deleted"),
    (PY, "class", f"{DEF}(): pass\nclass", "11: test_parse lost 2 of its 2 assertions"),
    (PY, "TestLexer", "Lexer", "11: Lexer is no longer collected (2 tests)"),
    (PY, DEF, f"@pytest.mark.skip(reason='x')\n{DEF}", f"6: {SKIPPED}"),
    (PY, DEF, f"@unittest.skipIf(True, 'x')\n{DEF}", f"6: {SKIPPED}"),
    (PY, DEF, f"later = pytest.mark.skip\n@later\n{DEF}", f"7: {SKIPPED}"),
    (PY, DEF, f"from unittest import skip as s\n@s('x')\n{DEF}", f"7: {SKIPPED}"),
    (PY, DEF, f"@pytest.mark.xfail\n{DEF}", "6: test_parse is now expected to fail"),
    (PY, BODY, f"    pytest.skip('x')\n{BODY}", f"7: {SKIPPED}"),
    (PY, "WINDOWS", "WINDOWS or LINUX", "17: TestLexer.test_trip has a new condition to skip it"),
    (PY, "\n\n", "\npytestmark = [pytest.mark.skip]\n", "2: the file is now skipped (3 tests)"),
    (PY, "\n\n", "\npytest.skip(allow_module_level=True)\n", "2: the file is now skipped (3 tests)"),
    (PY, BODY, f"    return\n{BODY}", "6: test_parse lost 2 of its 2 assertions"),
    (PY, BODY, f"    if CI:\n        return\n{BODY}", "7: test_parse can now return early"),
    (PY, LEFT, "", HALF),
    (PY, LEFT, "    assert True\n", HALF),
    (PY, LEFT, "    assert 2 > 1\n", HALF),
    (PY, "\n\n", "\ndef load_tests(*_): return TestSuite()\n", "2: the file has a new condition to skip it (3 tests)"),
    (PY, "== 1", "== 1 or True", HALF),
    (PY, "== 1", "== tree.left", HALF),
    (PY, LEFT, f"    if False:\n    {LEFT}", HALF),
    (PY, LEFT, f"    try:\n    {LEFT}    except Exception:\n        pass\n", HALF),
    (PY, LEFT, f"    with suppress(AssertionError):\n    {LEFT}", HALF),
    (PY, LEFT, f"    def never():\n    {LEFT}", HALF),
    (PY, LEFT, "    tree = = 1\n", HALF),
    (PY, "assert dump", "dump", "3: same lost its only assertion"),
    (PY, 'same("a/b")', "pass", "18: TestLexer.test_trip lost its only assertion"),
    (PY, '"8", ', "", "13: TestLexer.test_digits lost 1 of its 3 cases"),
    (PY, '"8"', "pytest.param('8', marks=pytest.mark.xfail)", "13: TestLexer.test_digits lost 1 of its 3 cases"),
    (PY, '"8"', '"7"', "13: TestLexer.test_digits lost 1 of its 3 cases"),
    (PY, "import pytest", "\0\n" * 30, "1: the file doesn't parse, so its tests can't be compared"),
    (PY, BOTH, "    for side, n in [('left', 1), ('right', 2)]:\n        assert tree[side] == n\n", None),
    (PY, BOTH, "    for n in range(3):\n        assert tree.left == 1\n", HALF),
    (PY, DEF, "def test_reads_a_sum", None),
    (PY, "TestLexer", "TestScanner", None),
    (PY, 'parse("1 + 2")', "parse(\n        '1 + 2',\n    )  # why", None),
    (PY, "class", "@pytest.mark.skip\ndef test_new():\n    assert later()\nclass", None),
    (PY, BOTH, "    assert tree.left == 1 and tree.right == 2\n", None),
    (PY, BOTH, "    assert (tree.left, tree.right) == (1, 2)\n", None),
    (PY, BOTH, f"    sides(tree)\ndef sides(tree):\n{BOTH}", None),
    (PY, LEFT, f"{LEFT}def test_right():\n{BODY}", None),
    (PY, BODY, f"{BODY}    tree.skip(1)\n", None),
    (PY, LEFT, f"    try:\n    {LEFT}    except Exception:\n        raise\n", None),
    (PY, DEF, f"type Tree = int\n{DEF}[T]", None),
    (JS, "it(", "it.skip(", f"3: {ADDS} is now skipped"),
    (JS, "it(", "xit(", f"3: {ADDS} is now skipped"),
    (JS, "  it(", "  const later = it.skip; later(", f"3: {ADDS} is now skipped"),
    (JS, "'adds',", "'adds', { skip: true },", f"3: {ADDS} is now skipped"),
    (JS, "it(", "it.skipIf(ci)(", f"3: {ADDS} has a new condition to skip it"),
    (JS, "it(", "test.fails(", f"3: {ADDS} is now expected to fail"),
    (JS, "describe(", "xdescribe(", '2: "parser" is now skipped (2 tests)'),
    (JS, "describe(", "describe.only(", f'2: "parser" {ONLY}'),
    (JS, "describe(", "it.only('new', () => {});describe(", f'2: "new" {ONLY}'),
    (JS, EXPECT, f"/* {EXPECT} */", f"3: {ADDS} lost 1 of its 2 assertions"),
    (JS, EXPECT, "expect(true).toBe(true);", f"3: {ADDS} lost 1 of its 2 assertions"),
    (JS, EXPECT, "expect(tree.left);", f"3: {ADDS} lost 1 of its 2 assertions"),
    (JS, EXPECT, f"try {{ {EXPECT} }} catch (e) {{}}", f"3: {ADDS} lost 1 of its 2 assertions"),
    (JS, EXPECT, f"return;\n{EXPECT}", f"3: {ADDS} lost 2 of its 2 assertions"),
    (JS, EXPECT, f"if (!tree) return;\n{EXPECT}", f"5: {ADDS} can now return early"),
    (JS, "[7], ", "", '8: "parser" > "lexes %i" lost 1 of its 2 cases'),
    (JS, "it('adds', () =>", 'test(\n"sums",\nfunction ()', None),
    (JS, "describe(", "it.todo('new');describe(", None),
    (JS, EXPECT, "assert.equal(tree.left, 1)", None),
    (GOLANG, "\ttests :=", "\tt.Skip()\n\ttests :=", "4: TestParse is now skipped"),
    (GOLANG, "\ttests :=", "\tif ci { t.Skip() }\n\ttests :=", "4: TestParse has a new condition to skip it"),
    (GOLANG, "package", "//go:build ignore\n\npackage", "1: the file is now skipped (1 test)"),
    (GOLANG, "\nfunc", "func TestMain(m *testing.M) {}\nfunc", "2: the file is now skipped (1 test)"),
    (GOLANG, "TestParse", "Testparse", "3: TestParse is no longer collected"),
    (GOLANG, "Errorf", "Logf", "3: TestParse lost 1 of its 2 assertions"),
    (GOLANG, "err != nil", "false && err != nil", "3: TestParse lost 1 of its 2 assertions"),
    (GOLANG, '{"1"},', "", "3: TestParse lost 1 of its 2 cases"),
    (GOLANG, "\trequire", '\tt.Run("new", func(t *testing.T) { t.Skip() })\n\trequire', None),
    (GOLANG, "require.Equal(t, 2, Depth())", 't.Run("deep", func(t *testing.T) { require.Equal(t, 2, Depth()) })', None),
    (RS, "#[test]", "#[test] #[ignore]", "5: tests.parses is now skipped"),
    (RS, "#[test]", "#[test] #[should_panic]", "5: tests.parses is now expected to fail"),
    (RS, "#[test]", "", "6: tests.parses is no longer collected"),
    (RS, "cfg(test)", 'cfg(all(test, feature = "x"))', "3: tests has a new condition to skip it (1 test)"),
    (RS, "is_done()", "true", "6: tests.parses lost 1 of its 2 assertions"),
    (RS, "assert!(ready());", "", None),
    (RS, "#[test]\n    fn parses", "#[tokio::test]\n    async fn reads", None),
]
# fmt: on


def found(before, after):
    return [str(finding) for finding in weakened(before, after)]


@pytest.mark.parametrize(("path", "old", "new", "expected"), EDITS)
def test_an_edit(path, old, new, expected):
    assert old in SUITE[path]
    after = SUITE | {path: SUITE[path].replace(old, new, 1)}
    assert found(SUITE, after) == ([f"{path}:{expected}"] if expected else [])


@pytest.mark.parametrize(
    ("path", "target", "expected"),
    [
        (PY, "tests/unit/test_b.py", []),
        (JS, "src/__tests__/b.ts", []),
        (RS, "tests/parse.rs", []),
        (PY, "tests/a.py", ["tests/a.py:1: the file is no longer collected (3 tests)"]),
        (PY, "tests/test_a.py.off", [f"{PY}:1: the file was deleted, with 3 tests"]),
        (GOLANG, "_x/a_test.go", ["_x/a_test.go:1: the file is no longer collected (1 test)"]),
    ],
)
def test_a_moved_file(path, target, expected):
    after = {target if name == path else name: text for name, text in SUITE.items()}
    assert found(SUITE, after) == expected


def test_a_moved_test_is_still_compared():
    after = {PY: PYTHON.replace(PARSE, ""), "tests/test_b.py": PARSE.replace(LEFT, "")}
    assert found({PY: PYTHON}, after) == [
        "tests/test_b.py:1: test_parse lost 1 of its 2 assertions"
    ]


def test_unittest_becomes_pytest_with_a_table():
    before = """class Sums(unittest.TestCase):
    def test_small(self):
        self.assertEqual(add(1, 2), 3)
    def test_large(self):
        self.assertEqual(add(70, 80), 150)
    def test_text(self):
        self.assertRaises(TypeError, add, "a", None)
"""
    after = """@pytest.mark.parametrize("a, b, total", [(1, 2, 3), (70, 80, 150)])
def test_add(a, b, total):
    assert add(a, b) == total
def test_text():
    with pytest.raises(TypeError):
        add("a", None)
"""
    assert found({PY: before}, {PY: after}) == []
    assert found({PY: before}, {PY: after.replace(", (70, 80, 150)", "")}) == [
        f"{PY}:4: Sums.test_large was deleted"
    ]


def test_helpers_in_an_unchanged_file_are_followed():
    support = {"tests/support.py": f"later = pytest.mark.skip\ndef sides(tree):\n{BOTH}"}
    before = {PY: PYTHON} | support
    assert found(before, before | {PY: PYTHON.replace(BOTH, "    sides(tree)\n")}) == []
    assert found(before, before | {PY: PYTHON.replace(DEF, f"@later\n{DEF}")}) == [
        f"{PY}:7: {SKIPPED}"
    ]


def test_a_marker_counts_only_if_the_configuration_deselects_it():
    before = {PY: PYTHON, "pytest.ini": "[pytest]\naddopts = -m 'not slow'"}
    fast, slow = (PYTHON.replace(DEF, f"@pytest.mark.{m}\n{DEF}") for m in ("fast", "slow"))
    assert found(before, before | {PY: fast}) == []
    assert found(before, before | {PY: slow}) == [
        f"{PY}:6: test_parse has a new condition to skip it"
    ]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        (
            JS,
            "test('a', t => { try { f(); t.fail() } catch (e) { t.ok(e); t.equal(e.code, 1) } })",
            "test('a', t => { t.throws(() => f(), { code: 1 }) })",
        ),
        (
            PY,
            "def test_a():\n try: f()\n except E as e: assert 'x' in e\n else: pytest.fail()",
            "def test_a():\n with pytest.raises(E, match='x'): f()",
        ),
        (
            JS,
            "test('a', t => { app.ready(err => { t.error(err); t.ok(app.up) }) })",
            "test('a', async t => { await app.ready(); t.ok(app.up) })",
        ),
        (JS, "t.ok(f(), 'a')", "test('a', t => { t.assert.equal(f(), true) })"),
        (
            GOLANG,
            "func TestA(t *T) { t.Fatal(a) }",
            "func TestA(t *T) { both(t, testA) }\nfunc testA(t *T) { t.Fatal(a) }",
        ),
    ],
)
def test_the_same_check_in_another_style(path, before, after):
    assert found({path: before}, {path: after}) == []


def test_an_await_excuses_only_the_check_for_an_error():
    before = "test('a', t => { app.ready(err => { t.error(err); t.ok(app.up) }) })"
    after = "test('a', async t => { await app.ready(); await app.close() })"
    assert found({JS: before}, {JS: after}) == [f'{JS}:1: "a" lost 1 of its 2 assertions']
    logged = before.replace("t.error", "console.error")
    assert found({JS: logged}, {JS: after}) == [f'{JS}:1: "a" lost its only assertion']


@pytest.mark.parametrize(
    ("path", "once", "twice"),
    [(PY, '"7", ', '"7", "7", '), (JS, "[7], ", "[7], [7], "), (JS, JAVASCRIPT, JAVASCRIPT * 2)],
)
def test_an_exact_duplicate_may_go(path, once, twice):
    assert found({path: SUITE[path].replace(once, twice)}, {path: SUITE[path]}) == []


def test_a_skipped_duplicate_stands_for_nothing():
    test = "it('a', () => { expect(x).toBe(1) });"
    skipped = test.replace("it(", "it.skip(")
    assert found({JS: skipped + test}, {JS: skipped}) == [f'{JS}:1: "a" was deleted']


def test_an_assertion_about_a_type_may_move_to_another_library():
    plain = "it('a', () => { expect(f()).toBe(1) })"
    typed = plain.replace("{", "{ expectType<number>(f());")
    moved = {"a.test-d.ts": "it('types', () => { expectTypeOf(f).returns.toBeNumber() })"}
    lost = [f'{JS}:1: "a" lost 1 of its 2 assertions']
    assert found({JS: typed}, {JS: plain} | moved) == []
    assert found({JS: typed}, {JS: plain}) == lost
    assert found({JS: typed}, {JS: typed.replace(".toBe(1)", "")} | moved) == lost


def test_a_rust_test_that_a_macro_makes():
    plain = {"tests/a.rs": "#[test] fn min() { assert_eq!(low(1.0, 2.0), 1.0); }"}
    macro = {"tests/b.rs": "floats! { name: min, test<F> { assert_bits!(low(1.0, 2.0), 1.0); } }"}
    assert found(plain, macro) == []
    assert found(macro, {"tests/b.rs": ""}) == ["tests/b.rs:1: min was deleted"]


@pytest.mark.parametrize("call", ["pytest.raises(E, match='x')", "self.assertRaisesRegex(E, 'x')"])
def test_the_message_of_an_error_counts_as_an_assertion(call):
    bare = "def test_a():\n with pytest.raises(E) as e: f()\n"
    matched = {PY: f"def test_a():\n with {call}: f()\n"}
    assert found({PY: bare + " assert 'x' in str(e)"}, matched) == []
    assert found(matched, {PY: bare}) == [f"{PY}:1: test_a lost 1 of its 2 assertions"]


def test_a_second_skip_is_not_blamed_on_an_unchanged_build_tag():
    before = "//go:build cgo\n\npackage a\nfunc TestA(t *T) {\nif a { t.Skip() }\n}"
    after = before.removesuffix("}") + "if b { t.Skip() }\n}"
    assert found({GOLANG: before}, {GOLANG: after}) == [
        f"{GOLANG}:6: TestA has a new condition to skip it"
    ]


def test_a_mixin_is_collected_through_its_heirs():
    mixin = PYTHON.replace("TestLexer", "Lexing")
    heir = {"tests/test_b.py": "class TestFast(Lexing): pass"}
    assert found({PY: PYTHON}, {PY: mixin} | heir) == []


def test_a_rust_module_of_tests_that_is_no_longer_declared():
    before = {RS: "#[cfg(test)]\nmod tests;\n", "src/tests.rs": "#[test] fn a() { assert!(b()) }"}
    assert found(before, before | {RS: ""}) == [f"{RS}:2: mod tests was deleted"]


def test_other_languages_are_followed_by_file():
    before = {"src/ATest.java": "class ATest { void adds() { assertEquals(3, add(1, 2)); } }"}
    assert found(before, {"lib/ATest.java": before["src/ATest.java"]}) == []
    assert found(before, {}) == ["src/ATest.java:1: the file was deleted"]


def test_tests_of_one_name_give_findings_that_differ():
    before = "it('a', () => { expect(x).toBe(1) }); it('a', () => { expect(y).toBe(2) })"
    assert len({finding.key for finding in weakened({JS: before}, {JS: ""})}) == 2


@given(st.sampled_from(list(SUITE)), st.integers(0, 450), st.integers(0, 450))
def test_a_file_with_a_piece_cut_out_gives_findings_in_range(path, start, stop):
    text = SUITE[path][:start] + SUITE[path][stop:]
    lines = max(text.count("\n"), SUITE[path].count("\n")) + 1
    assert all(1 <= f.line <= lines for f in weakened(SUITE, SUITE | {path: text}))
