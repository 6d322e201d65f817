"""Gets a right tree out of tree-sitter-bash.

The grammar misreads some valid bash, often with no error: it can join the line after a long pipe
to that pipe, and loses its way after a here-document. So it is given a copy of the text in which
such places are spelt plainly. The copy is ASCII and just as long, so its offsets fit the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from autoloop.core.shell.tree import ShellError

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MOST_REPAIRS = 300
_BREAKS = " \t\n;&|<>()"
# What is only part of a word, and is shown to the grammar as dots.
_PLAIN = re.compile(
    r"(?P<kept>\\'|\$\$)|(?P<joint>(?:\\\n)+)|\\.|[^\t\n -~]|\$(?![\w{(@*#?!'-])"
    r"|(?<![^\s;&|(`])\[(?=\s)|(?<=\s)\](?![^\s;&|)<>`])",
    re.A,
)
# Keywords and operators that the grammar lacks. Blanks change nothing that is asked of the tree.
_OPENER = r"(?:[({]|(?:for|if|while|until|case)\s)"
_UNKNOWN = re.compile(rf"\btime(?: -p)?(?= +(?:! |{_OPENER}))|(?<=<)>")
_NEGATED_BLOCK = re.compile(rf"! +(?={_OPENER})")
# The grammar wants a `;` between the end of a block and a keyword.
_BLOCK_END = re.compile(
    r"([;\n][ \t]*(?:\}|fi|done|esac)) (?=[ \t]*(?:\}|(?:else|elif|fi|done)\b))"
)
_HEREDOC = re.compile(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)""")
_ONE_LINE = {
    *("command", "declaration_command", "unset_command", "variable_assignments"),
    *("file_redirect", "redirected_statement"),
}


@cache
def _parser() -> Parser:
    # Late: a loop without checks never needs them.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def nodes(root: Node) -> Iterator[Node]:
    """In the order of the text."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


class Syntax:
    """A tree, and the places that were hidden from it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.copy = _UNKNOWN.sub(lambda found: " " * len(found[0]), _PLAIN.sub(_plain, text))
        self.copy = _BLOCK_END.sub(r"\1;", self.copy)
        # Where the `!` before a block is, by where the block starts.
        self.negations: dict[int, int] = {}
        # By where each `<<` is: the span of its document, and whether that is expanded.
        self.documents: dict[int, tuple[int, int, bool]] = {}
        # Where each pair of backticks ends, by where it starts.
        self.backticks: dict[int, int] = {}
        for _ in range(_MOST_REPAIRS):
            before = self.copy
            self.root = _parser().parse(before.encode()).root_node
            self._repair()
            if self.copy == before:
                return
        raise ShellError("it is too intricate")

    def _write(self, start: int, text: str) -> None:
        self.copy = self.copy[:start] + text + self.copy[start + len(text) :]

    def _repair(self) -> None:
        """Stops at a repair that changes how all the rest is read."""
        found = []
        for node in nodes(self.root):
            found.append(node)
            start = node.start_byte
            kind = node.type
            if kind in ("<<", "<<-") and self._hide_document(node):
                return
            if kind in ("`", "``", "$`") and self._hide_backticks(self.copy.index("`", start)):
                return
            if kind == "comment" and self._end_comment(start, node.end_byte):
                return
            is_bang = kind == "!" and node.parent and node.parent.type == "negated_command"
            if is_bang and (block := _NEGATED_BLOCK.match(self.copy, start)):
                self.negations[block.end()] = start
                self._write(start, " ")
                return
            if kind in ("==", "=~") and node.parent and node.parent.type == "command":
                self._write(start, "..")  # what follows would be read as a pattern
                return
        for node in found:
            if node.type in _ONE_LINE:
                self._end_lines(node)

    def _end_lines(self, node: Node) -> None:
        children = [child for child in node.children if child.type != "comment"]
        for left, right in pairwise(children):
            line_end = self.copy.find("\n", left.end_byte, right.start_byte + 1)
            if line_end >= 0 and left.end_byte > left.start_byte:
                self._write(left.end_byte, ";".ljust(line_end - left.end_byte))

    def _end_comment(self, start: int, end: int) -> bool:
        if start and self.copy[start - 1] not in _BREAKS:
            self._write(start, ".")  # a `#` inside a word
            return True
        # A backslash does not continue a comment.
        line_end = self.text.find("\n", start, end)
        if line_end >= 0:
            self._write(line_end, "\n")
        return line_end >= 0

    def _hide_backticks(self, start: int) -> bool:
        end = self.copy.find("`", start + 1) + 1
        if end:
            self.backticks[start] = end
            self._write(start, "." * (end - start))
        return bool(end)

    def _hide_document(self, operator: Node) -> bool:
        """Leaves an ordinary redirection, and blank lines."""
        at = operator.start_byte
        is_shift = operator.parent and operator.parent.type == "binary_expression"
        if is_shift or not (found := _HEREDOC.match(self.text, at)):
            return False
        start = self.copy.find("\n", found.end()) + 1
        # The documents of one line follow one another.
        for _, earlier_end, _ in self.documents.values():
            if start <= earlier_end:
                start = self.text.find("\n", earlier_end) + 1
        name = re.sub(r"""['"\\]""", "", found[2])
        indent = r"\t*" if found[1] else ""
        last = re.compile(rf"^{indent}{re.escape(name)}$", re.M).search(self.text, start)
        if not (start and last):
            raise ShellError(f"no line of just {name} ends its here-document")
        self.documents[at] = (start, last.start(), name == found[2])
        self._write(at, "<".ljust(len(found[0]), "."))
        self._write(start, " " * (last.end() - start))
        return True


def _plain(found: re.Match[str]) -> str:
    if found["kept"]:
        return found[0]
    around = found.string[found.start() - 1 : found.start()], found.string[found.end() :][:1]
    is_blank = found["joint"] and any(side in _BREAKS for side in around)
    return (" " if is_blank else ".") * len(found[0])
