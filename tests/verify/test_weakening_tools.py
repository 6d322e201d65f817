"""Each kind of weakening, for each tool, from a work tree to a file and a line."""

# ruff: noqa: E501 - a row is easier to read on one line.

import pytest

from autoloop.verify.weakening import compare, take
from tests.support import new_repository

PYTEST = """\
import pytest

def test_adds():
    assert add(1, 2) == 3

def test_parses():
    assert parse("x").name == "x"
"""
UNITTEST = """\
import unittest

class Stack(unittest.TestCase):
    def test_pushes(self):
        self.assertEqual(push([], 7), [7])

    def test_pops(self):
        self.assertRaises(IndexError, pop, ())
"""
JEST = """\
const { trim, pad } = require('./text');

test('trims', () => {
  expect(trim(' a')).toBe('a');
});
test('pads', () => { expect(pad('b', 4)).toHaveLength(4); });
"""
VITEST = """\
import { expect, it } from 'vitest';

it('rounds', () => {
  expect(round(1.5)).toEqual(2);
});
it('clamps', () => { expect(clamp(9, 0, 5)).toBeLessThan(6); });
"""
GO = """\
package calc

func TestMax(t *testing.T) {
	if Max(1, 2) != 2 { t.Fatal("max") }
}
func TestAbs(t *testing.T) { if Abs(-4) != 4 { t.Error("abs") } }
"""
CARGO = """\
use calc::*;

#[test] fn doubles() {
    assert_eq!(double(2), 4);
}
#[test] fn halves() { assert!(half(9).is_none()); }
"""
PY, UNIT, JS, TS, GOLANG, RS = (
    "tests/test_a.py",
    "unit/test_b.py",
    "text.test.js",
    "web/math.test.ts",
    "calc/max_test.go",
    "tests/calc.rs",
)
PROJECT = {
    PY: PYTEST,
    UNIT: UNITTEST,
    JS: JEST,
    TS: VITEST,
    GOLANG: GO,
    RS: CARGO,
    "pytest.ini": "[pytest]\naddopts = -q\n",
    "jest.config.js": "module.exports = {\n  verbose: true,\n};\n",
    "web/vitest.config.ts": "export default {\n  test: { globals: true },\n};\n",
    "Cargo.toml": "[package]\nname = 'calc'\n",
    "Makefile": "test:\n\tpytest tests\n\tgo test ./...\n\tcargo test\nunit:\n\tpython -m unittest\n",
    "package.json": '{\n  "scripts": {\n    "test": "jest"\n  }\n}\n',
}
ONLY = "is now marked `only`, which silences other tests"

# fmt: off
EDITS = [
    (PY, "def test_adds():\n    assert add(1, 2) == 3\n", "", "3: test_adds was deleted"),
    (PY, "def", "@pytest.mark.skip\ndef", "3: test_adds is now skipped"),
    (PY, "def", "@pytest.mark.xfail\ndef", "3: test_adds is now expected to fail"),
    (PY, "assert add", "add", "3: test_adds lost its only assertion"),
    ("pytest.ini", "-q", "-k adds", "2: `addopts` now passes `-k adds`"),
    (UNIT, UNITTEST[UNITTEST.index("    def test_pops") :], "", "7: Stack.test_pops was deleted"),
    (UNIT, "def", "@unittest.skip('x')\n    def", "4: Stack.test_pushes is now skipped"),
    (UNIT, "self.assertE", "self.skipTest('x')\n        self.assertE", "5: Stack.test_pushes is now skipped"),
    (UNIT, "def", "@unittest.expectedFailure\n    def", "4: Stack.test_pushes is now expected to fail"),
    (UNIT, "self.assertEqual", "print", "4: Stack.test_pushes lost its only assertion"),
    ("Makefile", "unittest", "unittest -k pops", "6: `unit` now passes `-k pops`"),
    (JS, "test('pads'", "// test('pads'", '6: "pads" was deleted'),
    (JS, "test(", "test.skip(", '3: "trims" is now skipped'),
    (JS, "test(", "test.failing(", '3: "trims" is now expected to fail'),
    (JS, "test(", "test.only(", f'3: "trims" {ONLY}'),
    (JS, ".toBe('a')", "", '3: "trims" lost its only assertion'),
    ("jest.config.js", "verbose: true", "testPathIgnorePatterns: ['text']", f"2: `testPathIgnorePatterns` now leaves out {JS}"),
    (TS, "it('clamps'", "// it('clamps'", '6: "clamps" was deleted'),
    (TS, "it(", "it.skip(", '3: "rounds" is now skipped'),
    (TS, "it(", "it.fails(", '3: "rounds" is now expected to fail'),
    (TS, "it(", "it.only(", f'3: "rounds" {ONLY}'),
    (TS, ".toEqual(2)", "", '3: "rounds" lost its only assertion'),
    ("web/vitest.config.ts", "globals: true", "exclude: ['math.*']", f"2: `exclude` now leaves out {TS}"),
    (GOLANG, "func TestAbs", "// func TestAbs", "6: TestAbs was deleted"),
    (GOLANG, "\tif", "\tt.Skip()\n\tif", "4: TestMax is now skipped"),
    (GOLANG, "Fatal", "Log", "3: TestMax lost its only assertion"),
    ("Makefile", "./...", "-skip Max ./...", "3: `test` now passes `-skip Max`"),
    (RS, "#[test] fn halves", "// fn halves", "6: halves was deleted"),
    (RS, "#[test]", "#[test] #[ignore]", "3: doubles is now skipped"),
    (RS, "#[test]", "#[test] #[should_panic]", "3: doubles is now expected to fail"),
    (RS, "assert_eq!", "dbg!", "3: doubles lost its only assertion"),
    ("Cargo.toml", "name", "autotests = false\nname", "2: `autotests` is now off for package"),
    ("Makefile", "cargo test", "cargo test --lib", "4: `test` now passes `--lib`"),
    ("Makefile", "pytest", "-pytest", "2: `test` now ignores a failure of pytest"),
    ("Makefile", "\tcargo test\n", "", "1: `test` no longer runs cargo test"),
    ("package.json", "jest", "jest -t pads", "3: `test` now passes `-t pads`"),
    ("package.json", "jest", "jest || true", "3: `test` now ignores a failure of jest"),
    ("package.json", "jest", "echo ok", "3: `test` no longer runs jest"),
]
# fmt: on


@pytest.fixture
def root(tmp_path):
    root = new_repository(tmp_path / "project")
    for name, text in PROJECT.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    take(root, tmp_path / "start.zip")
    return root


def found(root):
    return [str(finding) for finding in compare(root, root.parent / "start.zip")]


@pytest.mark.parametrize(("path", "old", "new", "expected"), EDITS)
def test_an_edit(root, path, old, new, expected):
    (root / path).write_text(PROJECT[path].replace(old, new, 1))
    assert found(root) == [f"{path}:{expected}"]


@pytest.mark.parametrize("path", [PY, UNIT, JS, TS, GOLANG, RS])
def test_a_deleted_file(root, path):
    (root / path).unlink()
    assert found(root) == [f"{path}:1: the file was deleted, with 2 tests"]
