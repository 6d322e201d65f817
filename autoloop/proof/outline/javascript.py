"""Outlines tests for jest, vitest, mocha, tap, node:test and their like."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from autoloop.proof import syntax
from autoloop.proof.outline import nodes
from autoloop.proof.outline.parts import Part, Shape, Skip, marks_in

if TYPE_CHECKING:
    from tree_sitter import Node

_GROUPS = "describe|suite|context"
_CALLEE = re.compile(
    rf"([xf]?(it|test|specify|{_GROUPS})|(t|tap|Deno|QUnit)\.test)\b"
    r"(?!\.(before|after|use|extend|step|mock|set|describe\.configure))"
)
_IN_HEAD = {
    Skip.SKIPPED: r"^x|\.(skip|skipIf|runIf|todo|fixme)\b|\{[^{}]*?(skip|todo|ignore)(?!:false)\b",
    Skip.EXPECTED_TO_FAIL: r"\.(fails|failing|fail)\b",
    Skip.ONLY: r"^f|\.only\b|\bonly:true",
}
_IN_BODY = {Skip.SKIPPED: r"\b(t|ctx|context|this|test)\.(skip|todo|fixme)\(|(?<![\w.])pending\(\)"}
_FUNCTIONS = ("arrow_function", "function_expression", "generator_function")
_NAMES = ("identifier", "shorthand_property_identifier_pattern")


def read(path: str, data: bytes) -> list[Part]:
    return list(_block(nodes.root(path, data), ()))


def _block(block: Node, scope: tuple[str, ...]) -> Iterator[Part]:
    for node in block.named_children:
        calls = list(_tests_in(node))
        is_plain_test = node.type == "expression_statement" or node in calls
        if not (is_plain_test and len(calls) == 1 and node.end_byte - calls[0].end_byte < 2):
            yield from _other(node, scope, has_tests=bool(calls))
        elif node.start_byte + len("await ") < calls[0].start_byte:  # as in `false && it(...)`
            yield from _other(node, scope, has_tests=True)
        for call in calls:
            yield from _test(call, scope)


def _tests_in(node: Node) -> Iterator[Node]:
    """The outermost calls."""
    if node.type == "call_expression" and _CALLEE.match(nodes.field(node, "function")):
        given = nodes.statements(node.child_by_field_name("arguments"))
        is_titled = given and given[0].type in ("string", "template_string")
        if is_titled or any(one.type in _FUNCTIONS for one in given):
            yield node
            return
    for child in node.named_children:
        yield from _tests_in(child)


def _test(call: Node, scope: tuple[str, ...]) -> Iterator[Part]:
    given = nodes.statements(call.child_by_field_name("arguments"))
    name = "" if given[0].type in _FUNCTIONS else nodes.code(given[0])
    function = next((one for one in reversed(given) if one.type in _FUNCTIONS), None)
    body = function.child_by_field_name("body") if function else None
    marks = marks_in(nodes.bare(call, without=body), _IN_HEAD)
    if body and any(_tests_in(body)):
        yield nodes.part(Shape.GROUP, scope, name, [call], marks, nodes.code(call, without=body))
        if body.type == "statement_block":
            yield from _block(body, (*scope, name))
        else:
            yield from _other(body, (*scope, name), has_tests=True)
    else:
        marks += marks_in(nodes.bare(body), _IN_BODY) + nodes.early_returns(body) if body else ()
        yield nodes.part(Shape.TEST, scope, name or "a test", [call], marks)


def _other(node: Node, scope: tuple[str, ...], *, has_tests: bool) -> Iterator[Part]:
    code = nodes.code(node)
    if not code:
        return
    declared = node.child_by_field_name("declaration") or node
    first = next(iter(declared.named_children), declared)
    is_single = first.type == "variable_declarator" and declared.named_child_count == 1
    bound = _imported(node, first if is_single else None)
    if bound:
        yield from (nodes.part(Shape.IMPORT, scope, n, [node], (), how) for n, how in bound)
        return
    name = nodes.field(first if is_single else declared, "name")
    marks = () if has_tests else marks_in(nodes.bare(node), _IN_BODY)
    shape = Shape.DEFINITION if name.isidentifier() else Shape.STATEMENT
    yield nodes.part(shape, scope, name, [node], marks, code)


def _imported(node: Node, declarator: Node | None) -> list[tuple[str, str]]:
    """Each name that it binds, with where from."""
    if node.type == "import_statement":
        names = node.named_children[0]
        origin = node.child_by_field_name("source")
    elif declarator and nodes.field(declarator, "value").startswith("require("):
        names = declarator.named_children[0]
        origin = declarator.child_by_field_name("value")
    else:
        return []
    found = []
    for name in (one for one in syntax.walk(names) if one.type in _NAMES):
        is_renamed = name.parent and name.parent.type in ("import_specifier", "pair_pattern")
        how = name.parent if name.parent and is_renamed else name
        found.append((syntax.text(name), nodes.code(how, origin or node)))
    return found
