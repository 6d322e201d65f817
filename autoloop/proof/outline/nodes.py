"""What the readers that use tree-sitter share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autoloop.proof import syntax
from autoloop.proof.outline.parts import Mark, Part, Shape, Skip

if TYPE_CHECKING:
    from tree_sitter import Node

# Tools obey these comments.
_DIRECTIVE = re.compile(r"go:build|\+build|@(ts-|jest-|vitest-)")
_BLOCKS = ("statement_block", "block", "statement_list")


def root(path: str, data: bytes) -> Node:
    node = syntax.parse(path, data)
    if not node:
        raise ValueError(path)
    return node


def code(*nodes: Node, without: Node | None = None, with_strings: bool = True) -> str:
    """Their tokens, as any formatter would leave them."""
    tokens = []
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if node == without or node.type in (";", ","):
            continue
        if node.type.endswith("comment"):
            tokens += [syntax.text(node)] if _DIRECTIVE.search(syntax.text(node)) else []
        elif node.type in ("string", "template_string") or node.type.endswith("string_literal"):
            inner = syntax.text(node)[1:-1] if with_strings else ""
            tokens.append(f'"{inner}"')
        elif node.child_count:
            waiting += reversed(node.children)
        else:
            tokens.append(syntax.text(node).strip())
        # A line break after it changes what is returned.
        if node.type == "return_statement" and not node.named_child_count:
            tokens.append(";")
    return " ".join(tokens)


def bare(*nodes: Node, without: Node | None = None) -> str:
    """To look for marks in: no strings, and no spaces but between words."""
    return re.sub(r" (?!\w)|(?<!\w) ", "", code(*nodes, without=without, with_strings=False))


def part(
    shape: Shape,
    scope: tuple[str, ...],
    name: str,
    nodes: Sequence[Node],
    marks: tuple[Mark, ...] = (),
    text: str = "",
) -> Part:
    line = nodes[-1].start_point[0] + 1
    start = nodes[0].start_byte
    end = nodes[-1].end_byte
    return Part(shape, scope, name, line, start, end, text or code(*nodes), marks)


def statements(block: Node | None) -> list[Node]:
    found = [n for n in block.named_children if not n.type.endswith("comment")] if block else []
    return statements(found[0]) if len(found) == 1 and found[0].type in _BLOCKS else found


def early_returns(body: Node | None) -> tuple[Mark, ...]:
    found = []
    for node in statements(body)[:-1] if body and body.type in _BLOCKS else ():
        if re.match(
            r"return\b|if\b[^{}]*[{)] ?;? ?return( Ok \( \( \) \))? ?}?$|; return", code(node)
        ):
            found.append(Mark(Skip.RETURNS))
    return tuple(found)


def field(node: Node, name: str) -> str:
    return syntax.text(node.child_by_field_name(name))
