"""Outlines tests in Go and in Rust."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from autoloop.proof import syntax
from autoloop.proof.outline import nodes
from autoloop.proof.outline.parts import Mark, Part, Shape, Skip, marks_in

if TYPE_CHECKING:
    from tree_sitter import Node

RUST_TEST = re.compile(r"#\[(\w+::)*(\w*test|test_case|quickcheck)\b")
_GO_TEST = re.compile(r"(Test|Example|Fuzz)(?![a-z]|Main$)")
_GO_HOOK = re.compile(r"TestMain$|init$|_$|(Setup|TearDown|Before|After)(Test|Suite)$")
_GO_MARKS = {Skip.SKIPPED: r"(\b([tbfs]|tb|suite)|T\(\))\.Skip(f|Now)?\("}
_RUST_MARKS = {
    Skip.SKIPPED: r"#!?\[(ignore|cfg\((?!test\))|cfg_attr\([^\]]*ignore)",
    Skip.EXPECTED_TO_FAIL: r"#\[should_panic",
}


def read_go(path: str, data: bytes) -> list[Part]:
    return [part for node in nodes.root(path, data).named_children for part in _go(node)]


def _go(node: Node) -> Iterator[Part]:
    if node.type == "import_declaration":
        for spec in (one for one in syntax.walk(node) if one.type == "import_spec"):
            name = nodes.field(spec, "name") or nodes.field(spec, "path").strip('"').split("/")[-1]
            shape = Shape.STATEMENT if name in "._" else Shape.IMPORT
            yield nodes.part(shape, (), name, [spec])
    elif node.type == "comment":
        if "build" in nodes.code(node):
            yield nodes.part(Shape.STATEMENT, (), "", [node], (Mark(Skip.SKIPPED),))
    elif node.type in ("function_declaration", "method_declaration"):
        name = nodes.field(node, "name")
        marks = marks_in(nodes.bare(node), _GO_MARKS)
        if _GO_TEST.match(name):
            marks += nodes.early_returns(node.child_by_field_name("body"))
            # An example's expected output is a comment.
            text = " ".join(syntax.text(node).split()) if name.startswith("Example") else ""
            yield nodes.part(Shape.TEST, (), name, [node], marks, text)
        else:
            shape = Shape.STATEMENT if _GO_HOOK.match(name) else Shape.DEFINITION
            yield nodes.part(shape, (), name, [node], marks)
    elif specs := [one for one in _go_specs(node) if one.type.endswith(("_spec", "_alias"))]:
        for spec in specs:
            name = nodes.field(spec, "name")
            yield nodes.part(Shape.STATEMENT if name == "_" else Shape.DEFINITION, (), name, [spec])
    else:
        yield nodes.part(Shape.STATEMENT, (), "", [node])


def _go_specs(node: Node) -> list[Node]:
    inner = node.named_children
    return inner[0].named_children if inner and inner[0].type.endswith("_list") else inner


def read_rust(path: str, data: bytes) -> list[Part]:
    return list(_rust(nodes.root(path, data), (), are_tests=False))


def rust_items(block: Node) -> Iterator[list[Node]]:
    """Each item, after its attributes."""
    item: list[Node] = []
    for node in block.named_children:
        if not node.type.endswith("comment") and node.type != "empty_statement":
            item.append(node)
            if node.type != "attribute_item":
                yield item
                item = []


def _rust(block: Node, scope: tuple[str, ...], *, are_tests: bool) -> Iterator[Part]:
    for item in rust_items(block):
        node = item[-1]
        head = nodes.bare(*item[:-1])
        name = nodes.field(node, "name")
        body = node.child_by_field_name("body")
        marks = marks_in(head, _RUST_MARKS)
        # Projects define their tests with macros, as in `case!(name, ...)`.
        macro = re.match(r"(\w+)!\s*[({]\s*(\w+)\s*,", syntax.text(node)[:200])
        if node.type == "mod_item" and body:
            yield nodes.part(Shape.GROUP, scope, name, item, marks, nodes.code(*item, without=body))
            yield from _rust(body, (*scope, name), are_tests=are_tests or "test" in head)
        elif node.type == "mod_item" and "test" in head + name:  # it stands for those in its file
            yield nodes.part(Shape.TEST, scope, f"mod {name}", item, marks)
        elif RUST_TEST.search(head):
            yield nodes.part(Shape.TEST, scope, name, item, marks + nodes.early_returns(body))
        elif macro and (are_tests or "test" in macro[1]):
            yield nodes.part(Shape.TEST, scope, macro[2], item, marks)
        elif node.type == "use_declaration" and "*" not in (text := syntax.text(node)):
            origin = head + re.split(r"::(?:\{|\w+;)", text)[0]
            for bound in re.findall(r"(\w+)\s*[,};]", text):
                yield nodes.part(Shape.IMPORT, scope, bound, item, (), f"{origin} {bound}")
        elif node.type == "inner_attribute_item":
            yield nodes.part(
                Shape.STATEMENT, scope, "", item, marks_in(nodes.bare(node), _RUST_MARKS)
            )
        else:
            yield nodes.part(Shape.DEFINITION if name else Shape.STATEMENT, scope, name, item)
