"""Puts the original tests back inside a source file: Rust's test modules, and doctests."""

from __future__ import annotations

import ast
import doctest
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.outline import js_go_rust

if TYPE_CHECKING:
    from tree_sitter import Node

# Where each piece is, by a name that stays while the code around it changes.
Spans = dict[tuple[str, ...], tuple[int, int]]

# The attribute of Rust code that is compiled only for tests.
_FOR_TESTS = lazy_regex(r"#\[cfg\((all\()?test\b")
# An attribute that can turn off a whole file, with its tests.
_SWITCH = lazy_regex(r"#!\[cfg\(")
# A run of doc comments, and the line of the item that they are about.
_RUST_DOC = lazy_regex(rb"(?:^[ \t]*//[/!].*\n)+(?=(?:[ \t]*#\[.*\n)*(.*))", re.M)
_RUST_NAME = lazy_regex(rb"\b(?:fn|struct|enum|trait|type|mod|macro_rules!) +(\w+)")
_FENCED = lazy_regex(rb"```.*?```", re.S)
# The last part of the key of a module's end, where a deleted test is put back.
_END = "the end"


def with_rust_tests(path: str, old: bytes, new: bytes) -> bytes:
    """Returns `new` with the test items of `old` in place of its own."""
    if b"test" not in old and b"test" not in new:
        return new
    was = dict(_test_items(js_go_rust.parse_tree(path, old), scope=()))
    now = dict(_test_items(js_go_rust.parse_tree(path, new), scope=()))
    changes = []
    for key, span in now.items():
        if key[-1] != _END:
            original = old[slice(*was[key])] if key in was else b""
            changes.append((*span, original))
    for key, span in was.items():
        is_gone = key not in now and key[-1] != _END and not _SWITCH.match(key[-1])
        module_end = now.get((*key[:-1], _END))
        if is_gone and module_end:
            changes.append((*module_end, b"\n" + old[slice(*span)] + b"\n"))
    return syntax.spliced(new, changes)


def with_rust_tests_blanked(path: str, data: bytes) -> bytes:
    """Returns a file with spaces in place of its test items, so that all else keeps its place."""
    spans = (span for _, span in _test_items(js_go_rust.parse_tree(path, data), scope=()))
    return syntax.spliced(data, [(start, end, b" " * (end - start)) for start, end in spans])


def only_rust_tests(path: str, data: bytes) -> bytes:
    items = _test_items(js_go_rust.parse_tree(path, data), scope=()) if b"test" in data else ()
    return b"\n".join(data[start:end] for _, (start, end) in items)


def _test_items(
    block: Node, scope: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], tuple[int, int]]]:
    """Yields the key and the span of each item that is for tests, and of each module's end."""
    seen: Counter[str] = Counter()
    for item in js_go_rust.rust_items(block):
        node = item[-1]
        head = js_go_rust.bare_code(*item[:-1])
        name = js_go_rust.field_text(node, "name")
        body = node.child_by_field_name("body")
        is_module = node.type == "mod_item"
        is_marked = _FOR_TESTS.search(head) or js_go_rust.RUST_TEST.search(head)
        is_switch = node.type == "inner_attribute_item" and _SWITCH.match(
            js_go_rust.bare_code(node)
        )
        if is_marked or is_switch or (is_module and name in ("test", "tests")):
            key = name or syntax.text(node)
            seen[key] += 1
            yield (*scope, f"{key} {seen[key]}"), (item[0].start_byte, node.end_byte)
        elif is_module and body:
            yield from _test_items(body, (*scope, name))
    end = block.end_byte - 1 if scope else block.end_byte
    yield (*scope, _END), (end, end)


def with_examples(path: str, old: bytes, new: bytes) -> bytes:
    """Returns `new` with the old documentation of each item that lost or changed an example."""
    is_rust = syntax.language(path) == "rust"
    example_mark = b"```" if is_rust else b">>>"
    if example_mark not in old:
        return new
    documentation_in = _rust_docs if is_rust else _docstrings
    try:
        was = documentation_in(old)
        now = documentation_in(new)
    except (SyntaxError, ValueError, RecursionError):
        return new
    changes = []
    for key in was.keys() & now.keys():
        before = old[slice(*was[key])]
        after = new[slice(*now[key])]
        if not examples(before, is_rust=is_rust) <= examples(after, is_rust=is_rust):
            changes.append((*now[key], before))
    return syntax.spliced(new, changes)


def examples_by_item(path: str, data: bytes) -> dict[str, set[str]]:
    """Returns the examples in a file's documentation, by the name of what they are about."""
    is_rust = syntax.language(path) == "rust"
    found: dict[str, set[str]] = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        for key, (start, end) in (_rust_docs if is_rust else _docstrings)(data).items():
            name = key[0].strip("!") if is_rust else "".join(key[-1:])
            found.setdefault(name, set()).update(examples(data[start:end], is_rust=is_rust))
    return found


def examples(text: bytes, *, is_rust: bool = False) -> set[str]:
    """Returns the examples in documentation that a test runner would run."""
    if is_rust:
        return {repr(block.split()) for block in _FENCED.findall(text)}
    plain = text.decode(errors="replace").strip().rstrip("\"'")
    try:
        return {
            example.source + example.want for example in doctest.DocTestParser().get_examples(plain)
        }
    except ValueError:
        return {plain}


def _rust_docs(data: bytes) -> Spans:
    spans: Spans = {}
    seen: Counter[bytes] = Counter()
    for found in _RUST_DOC.finditer(data):
        named = _RUST_NAME.search(found[1])
        if found[0].lstrip().startswith(b"//!"):
            name = b"!"
        elif named:
            name = named[1]
        else:
            continue
        seen[name] += 1
        spans[name.decode(), str(seen[name])] = found.span()
    # An item that has lost all its documentation still has a place for it.
    for named in _RUST_NAME.finditer(data):
        start = data.rfind(b"\n", 0, named.start()) + 1
        if re.fullmatch(rb"\s*pub [\w ]*", data[start : named.start()]):
            spans.setdefault((named[1].decode(), "1"), (start, start))
    return spans


def _docstrings(data: bytes) -> Spans:
    """Returns the span of each docstring, which is empty where a definition has none."""
    offsets = syntax.line_offsets(data)
    spans: Spans = {}
    waiting: list[tuple[tuple[str, ...], ast.AST]] = [((), syntax.parse_python(data))]
    while waiting:
        key, node = waiting.pop()
        if not isinstance(node, ast.Module | ast.ClassDef | syntax.PythonFunction):
            continue
        if not node.body:
            continue
        waiting += (((*key, getattr(child, "name", "")), child) for child in node.body)
        first_line = syntax.first_line(node.body[0])
        last_line = first_line - 1
        if ast.get_docstring(node) is not None:
            last_line = node.body[0].end_lineno or first_line
        spans[key] = offsets[first_line - 1], offsets[last_line]
    return spans
