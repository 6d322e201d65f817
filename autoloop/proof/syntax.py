"""Parses source in Python, JavaScript, TypeScript, Go and Rust, and edits it by offsets."""

from __future__ import annotations

import ast
import importlib
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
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
# The grammar's package and its function, by the file's suffix.
_GRAMMARS = {
    **dict.fromkeys(_JAVASCRIPT, ("javascript", "language")),
    **dict.fromkeys(_TYPESCRIPT, ("typescript", "language_typescript")),
    "tsx": ("typescript", "language_tsx"),
    "go": ("go", "language"),
    "rs": ("rust", "language"),
}


PythonFunction = ast.FunctionDef | ast.AsyncFunctionDef
# A start and an end in a file's bytes, and the text that is to stand there.
Splice = tuple[int, int, bytes]


def language(path: str) -> str:
    """Returns python, javascript (for TypeScript too), go or rust, or else an empty string."""
    return _LANGUAGES.get(_suffix(path), "")


def parse(path: str, data: bytes) -> Node | None:
    """Returns a file's tree, or None for Python and for unknown languages.

    A syntax error shows in the tree's `has_error`.
    """
    grammar = _GRAMMARS.get(_suffix(path))
    if not grammar:
        return None
    from tree_sitter import Parser  # late, like the grammars: most loops need none of them

    return Parser(_load(*grammar)).parse(data).root_node


def walk(node: Node) -> Iterator[Node]:
    """Yields the node and all named ones below it, in the order of the text."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.named_children)


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parse_python(source: str | bytes) -> ast.Module:
    """Raises SyntaxError, ValueError or RecursionError."""
    with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences
        return ast.parse(source)


def first_line(node: ast.stmt) -> int:
    """Returns the line on which a Python statement starts, counting its decorators."""
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return min([node.lineno, *(decorator.lineno for decorator in decorators)])


def line_offsets(data: bytes) -> list[int]:
    """Returns where each line starts, and then where the last one ends."""
    return [0, *accumulate(map(len, data.splitlines(keepends=True)))]


def spliced(data: bytes, splices: Iterable[Splice]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [data[done:start], new]
        done = max(done, end)
    return b"".join([*pieces, data[done:]])


def _suffix(path: str) -> str:
    return path.rpartition(".")[2] if "." in path else ""


@cache
def _load(package: str, function: str) -> Language:
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())
