"""Parses JavaScript, TypeScript, Go and Rust. Python has its own `ast`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_JAVASCRIPT = ("js", "jsx", "mjs", "cjs")
_TYPESCRIPT = ("ts", "mts", "cts")
_LANGUAGES = {
    "py": "python",
    "pyi": "python",
    "go": "go",
    "rs": "rust",
    **dict.fromkeys((*_JAVASCRIPT, *_TYPESCRIPT, "tsx"), "javascript"),
}
# By suffix: the grammar's package, and its function.
_GRAMMARS = {
    **dict.fromkeys(_JAVASCRIPT, ("javascript", "language")),
    **dict.fromkeys(_TYPESCRIPT, ("typescript", "language_typescript")),
    "tsx": ("typescript", "language_tsx"),
    "go": ("go", "language"),
    "rs": ("rust", "language"),
}


def language(path: str) -> str:
    """One of python, javascript (TypeScript too), go and rust, or else empty."""
    return _LANGUAGES.get(_suffix(path), "")


def parse(path: str, data: bytes) -> Node | None:
    """None for Python and for unknown languages. A syntax error shows in `has_error`."""
    grammar = _GRAMMARS.get(_suffix(path))
    if not grammar:
        return None
    from tree_sitter import Parser  # late, like the grammars: most loops need none of them

    return Parser(_load(*grammar)).parse(data).root_node


def walk(node: Node) -> Iterator[Node]:
    """The node and all named ones below it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _suffix(path: str) -> str:
    return path.rpartition(".")[2] if "." in path else ""


@cache
def _load(package: str, function: str) -> Language:
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())
