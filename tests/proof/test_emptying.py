"""Emptying new functions, in a form that still runs or compiles."""

import os
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from autoloop.proof.red_green.changed_tests import changed_tests
from autoloop.proof.red_green.source_change import SourceChange
from autoloop.workspace.checkpoints.held_files import File
from tests.support import REPOSITORY

# Found before a test's home folder takes the place of the real one.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))


def versions(path, old, new):
    files = [None if text is None else File(dedent(text).encode()) for text in (old, new)]
    return {path: tuple(files)}


def emptied(path, new, old=None):
    layer = SourceChange(versions(path, old, new)).emptied_layer()
    return layer[path].data.decode() if layer else None


def python_after_emptying(new, old=None):
    names = {}
    exec(emptied("a.py", new, old), names)
    return names


def output_of(folder, *command):
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


@pytest.mark.parametrize(
    ("source", "call", "result"),
    [
        ("def f(é): return é + 1", "f(1)", None),
        ('def f(n):\n\t"""Doc."""\n\treturn n + 1\n', "f(1), f.__doc__", (None, "Doc.")),
        ("def f(n):\r\n    yield n + 1\r\n", "list(f(1))", []),
        ("def f(n):\n    @staticmethod\n    def g(): return n + 1\n    return g\n", "f(1)", None),
        ("class A:\n    @property\n    def n(self):\n        return 1 + 1\n", "A().n", None),
        ("a = []\ndef f(n):\n    a.append(n)\n    return True\n", "f(1), a", (True, [])),
        ("def f(n):\n    if n:\n        return False\n    return True\n", "f(0)", None),
        ("def f(a, b):\n    return {**a, **b}\n", "f({}, {})", None),
        ("if True:\n    def f(n):\n        global m\n        return n + 1\n", "f(1)", None),
    ],
)
def test_a_new_python_function_does_nothing(source, call, result):
    assert eval(call, python_after_emptying(source)) == result


def test_a_changed_function_keeps_its_new_parameter_and_gets_its_old_body():
    old = "def f(n):\n    return n + 1\n"
    new = "def f(n, step=1):\n    return n + step\n"
    assert python_after_emptying(new, old)["f"](1, step=5) == 2


def test_a_function_that_was_only_renamed_is_left_and_so_is_its_caller():
    old = "def _a(n):\n    return n + 1\ndef f(n):\n    return _a(n) * 2\n"
    assert emptied("a.py", old.replace("_a", "_b"), old) is None


def test_a_getter_is_not_given_the_old_body_of_its_setter():
    old = "class A { get n() { return this.m } set n(m) { this.m = m } }"
    assert emptied("a.js", old.replace("return this.m", "return +this.m"), old) is None


def test_a_new_function_is_told_from_an_old_one_of_the_same_name():
    old = "def _(n):\n    return n + 1\nfirst = _\n"
    names = python_after_emptying(old + "def _(n):\n    return n + 2\n", old)
    assert (names["first"](1), names["_"](1)) == (2, None)


def test_a_function_that_holds_a_new_one_keeps_it():
    old = "function api() { return { get(n) { return n + 1 } } }"
    new = "function api() { return { get(n) { return n + 1 }, limit() {} } }"
    assert emptied("a.js", new, old) is None


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", 'def f():\n    """To do."""\n'),
        ("a.py", "def f(n):\n    raise NotImplementedError(n)\n"),
        ("a.py", "def f(n):\n    return {'allowed': True, 'n': n}\n"),
        (
            "a.py",
            "class A:\n    def __init__(self, n):\n        self.n = n\n        self.a = set()",
        ),
        ("a.js", "class A { constructor(n) { this.n = n; this.a = new Map() } f() { return 1 } }"),
        ("a.ts", "export const f = async (n: number) => { throw new Error(`No ${n}`) }"),
        ("a.go", 'package a\nfunc F(n int) (*A, error) { return &A{n: n}, errors.New("no") }'),
        ("a.py", "def f(g):\n    def h(*a, **k):\n        return g(*a, **k)\n    return h\n"),
        ("a.js", "const f = (most) => async (req, res, next) => { await next() }"),
        ("a.go", 'package a\nfunc F() { panic("to do") }'),
        ("a.rs", "fn f(n: u8) -> Result<A, E> { Ok(A { n, all: Vec::new() }) }"),
        ("a.rs", 'fn f() -> String { "no".to_string() }\nfn g() { todo!() }'),
    ],
)
def test_a_stub_is_as_good_as_empty_already(path, source):
    assert emptied(path, source) is None


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "n = 1\n", "n = (1)  # TODO: more\n"),
        ("a.py", "def f():\n    g()\n", 'def f():\n    """To do: more."""\n    g()\n'),
        ("a.ts", "let n = 1\n", "let n = 1; /* TODO: more */\n"),
        ("a.go", "package a\n", "package a\n\n// TODO: more\n"),
        ("a.rs", "fn f() {}\n", "fn f() {}\n#[test]\nfn more() {}\n"),
    ],
)
def test_comments_and_tests_are_no_change_to_the_source(path, old, new):
    assert SourceChange(versions(path, old, new)).old_layer() == {}


def test_the_old_rust_source_gets_the_new_tests():
    new = "fn f() -> u8 { 2 }\n#[cfg(test)]\nmod tests { #[test] fn two() {} }\n"
    layer = SourceChange(versions("a.rs", "fn f() -> u8 { 1 }\n", new)).old_layer()
    assert layer["a.rs"].data.split() == new.replace("2", "1").encode().split()


@pytest.mark.parametrize(
    ("path", "test", "name", "is_meant"),
    [
        ("test_a.py", "def test_one(): f()", "test_a.py::test_one[1-2]", True),
        ("test_a.py", "def test_one(): f()", "test_a.py::test_one_more", False),
        ("a_test.go", "package a\nfunc TestOne(t *testing.T) {}", "a: TestOne/sub", True),
        ("a.test.js", "test('adds 1 + 2', () => {})", "a.test.js: sum > adds 1 + 2", True),
        ("a.test.js", "test.each(rows)('adds %i to $b', () => {})", "adds 1 to 2", True),
        ("a.test.js", "describe('sum', () => { it(row.name, () => {}) })", "sum > one", True),
        ("a.test.js", "describe('sum', () => { it(row.name, () => {}) })", "area > one", False),
    ],
)
def test_a_runners_name_is_matched_to_the_changed_test(path, test, name, is_meant):
    found = changed_tests(versions(path, None, test), {}, has_doctests=False)
    assert bool(found.called(name)) == is_meant


@pytest.mark.toolchain
def test_emptied_javascript_runs(tmp_path):
    source = """\
    class A extends Map { constructor(n) { super(); this.n = n + 1 } get m() { return this.size } }
    const f = (n) => ({ n: n + 1 })
    function* g(n) { yield n + 1 }
    const o = { h(n) { console.log(n); return true } }
    console.log(JSON.stringify([new A(1).n, new A(1).m, f(1), [...g(1)], o.h(1)]))
    """
    (tmp_path / "a.js").write_text(emptied("a.js", source))
    assert output_of(tmp_path, "node", "a.js") == "[null,null,null,[],true]"


@pytest.mark.toolchain
def test_emptied_go_compiles_with_its_imports_and_gives_zero_values(tmp_path, monkeypatch):
    monkeypatch.setenv("GOCACHE", str(REPOSITORY / ".cache/go"))
    main = 'func main() { a, b := F(1); os.Stdout.WriteString(a + G("x")); _ = b }\n'
    head = 'package main\nimport ("os"; "strconv")\n' + main
    new = """\
    func F(n int) (string, error) { return strconv.Itoa(n), nil }
    func G[T any](value T) string { return strconv.Quote("x") }
    func I() bool { println(strconv.Itoa(1)); return true }
    func H(n int) (sum int) { sum += n; return }
    """
    old = 'package main\nimport "os"\n' + main
    (tmp_path / "a.go").write_text(emptied("a.go", head + new, old))
    assert output_of(tmp_path, "go", "run", "a.go") == ""


@pytest.mark.toolchain
def test_emptied_rust_gives_defaults_and_leaves_what_has_none(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    old = """\
    #![deny(warnings)]
    #[derive(Debug)] struct A(u8);
    fn main() { println!("{:?}", (f("ab"), g(1), h(1).0, i(1).count(), j(1), k())); }
    """
    new = """\
    fn f(text: &str) -> &str { &text[1..] }
    fn g(n: u8) -> std::io::Result<Option<u8>> { Ok(Some(n + 1)) }
    fn h(n: u8) -> A { A(n + 1) }
    fn i(n: u8) -> impl Iterator<Item = u8> { 0..n }
    fn k() -> bool { println!("To do"); true }
    const fn j(n: u8) -> u8 { n + 1 }
    """
    (tmp_path / "a.rs").write_text(emptied("a.rs", old + new, old))
    output_of(tmp_path, "rustc", "a.rs")
    assert output_of(tmp_path, tmp_path / "a") == '("", Ok(None), 2, 1, 2, true)'
