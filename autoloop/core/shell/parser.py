"""Parses shell text with tree-sitter-bash, and refuses a tree that does not fit the text.

`_RepairedTree` gets a right tree out of the grammar, and `_Reader` turns that into a Script.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from autoloop.core.lazy import lazy_regex
from autoloop.core.shell.tree import (
    Body,
    Pipeline,
    Redirect,
    Script,
    ShellCommand,
    ShellError,
    Statement,
    Word,
)
from autoloop.core.text import one_line

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LONGEST = 32_000
DEEPEST = 30
# The grammar nests these wrongly, so they are taken apart and grouped again.
_CHAINS = {"list", "pipeline", "negated_command", "redirected_statement", "ERROR"}
_SIMPLE = {
    *("command", "declaration_command", "unset_command", "test_command"),
    *("variable_assignment", "variable_assignments"),
}
_COMPOUND = {
    "subshell": "(",
    "compound_statement": "{",
    "do_group": "{",
    "if_statement": "if",
    "for_statement": "for",
    "c_style_for_statement": "for",
    "while_statement": "while",
    "case_statement": "case",
    "function_definition": "function",
}
_REDIRECTS = {"file_redirect", "herestring_redirect"}
_ENDS_STATEMENT = lazy_regex("[;&\n]")
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_EXPANSIONS = {
    *_SUBSTITUTIONS,
    *("simple_expansion", "expansion", "arithmetic_expansion", "array", "ansi_c_string"),
}
_KEYWORDS = {
    *("if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac"),
    *("{", "}", "!", "coproc"),
}
_BASH_TOKENS = {
    *("&>", "&>>", "|&", "[[", "<(", ">(", "<<<", "((", "function", ";&", ";;&", "+="),
    *("array", "subscript", "ansi_c_string", "brace_expression"),
}
# Expansions that only bash has, such as `${!name}`, `${name/a/b}` and `$PIPESTATUS`.
_BASH_EXPANSION = lazy_regex(r"\$\{(?:!\w|\w+(?:[/^,]|:[\d $]))|\$\{?(?:PIPESTATUS|BASH_|RANDOM\b)")
# What a word processor or a web page puts in the place of a quote or a space.
_PASTED = lazy_regex(r"(?<![^\s=])[\u201c\u201e\u2018]|\u00a0")


def parse(text: str, *, is_strict: bool = True) -> Script:
    """Parses shell text, or raises ShellError.

    Unless `is_strict` it never raises, and returns what it could make out.
    """
    try:
        if len(text) > LONGEST:
            raise ShellError(f"it is over {LONGEST:,} characters long")
        return _Reader(text, is_strict).script()
    except ShellError:
        if is_strict:
            raise
        return Script(text, [])


class _Reader:
    """Builds a Script from the grammar's tree."""

    def __init__(self, text: str, is_strict: bool, depth: int = 0) -> None:
        self.text = text
        self.is_strict = is_strict
        self.depth = depth
        self.syntax = _RepairedTree(text)
        self.bash_syntax = ""

    def script(self) -> Script:
        for node in _nodes(self.syntax.root):
            if node.is_error or node.is_missing:
                self._refuse_if_strict(node.start_byte)
            elif node.type in _BASH_TOKENS:
                self.bash_syntax = self.text[node.start_byte : node.end_byte]
        if self.syntax.root.has_error:
            self._refuse_if_strict(len(self.text))
        return Script(self.text, self._body(self.syntax.root.children), self.bash_syntax)

    def _refuse_if_strict(self, at: int) -> None:
        if self.is_strict:
            rest = one_line(self.text[at:], 40)
            raise ShellError(f"its syntax is unclear at {rest}" if rest else "it ends too early")

    def _body(self, children: Sequence[Node]) -> Body:
        """Groups the commands among these nodes into pipelines and statements."""
        if self.depth > DEEPEST:
            raise ShellError("it is nested too deeply")
        self.depth += 1
        body: Body = []
        operator = ""
        bang = None
        for at, item in self._commands_and_operators(children):
            if isinstance(item, ShellCommand):
                bang = self.syntax.negations.get(at, bang)
                pipeline = Pipeline(at if bang is None else bang, [item], bang is not None)
                if body and operator in ("|", "|&"):
                    body[-1].pipelines[-1].stages.append(item)
                elif body and operator:
                    pipeline.operator = operator
                    body[-1].pipelines.append(pipeline)
                else:
                    if body and not _ENDS_STATEMENT.search(self.syntax.copy, body[-1].end, at):
                        self._refuse_if_strict(at)
                    body.append(Statement([pipeline]))
                operator = ""
                bang = None
            elif item == "!":
                bang = at
                if operator in ("|", "|&"):
                    self._refuse_if_strict(at)
            elif item in ("&&", "||", "|", "|&"):
                operator = item
            elif item in (";", "&") and body and self.text.startswith(item, at):
                body[-1].ending = item
        self.depth -= 1
        return body

    def _commands_and_operators(
        self, children: Sequence[Node]
    ) -> Iterator[tuple[int, ShellCommand | str]]:
        """Yields each command and operator with its offset, in the order of the text."""
        stack = [*reversed(children)]
        last = None
        while stack:
            node = stack.pop()
            at = node.start_byte
            if node.type in _CHAINS:
                stack += reversed(node.children)
            elif node.type in _SIMPLE or node.type in _COMPOUND:
                last = self._command(node)
                yield at, last
            elif not node.is_named:
                last = None
                yield at, node.type
            elif node.type != "comment":
                # A redirection, or a word that the grammar found no place for.
                if not last:
                    last = ShellCommand(at, at)
                    yield at, last
                self._add_words(last, [node])

    def _command(self, node: Node) -> ShellCommand:
        command = ShellCommand(node.start_byte, node.end_byte)
        children = node.children
        if node.type == "variable_assignment":
            self._add_words(command, [node])
        elif children and children[0].type in ("[[", "(("):
            opener = Word(command.start, command.start + 2, [children[0].type])
            command.words = [opener, self._word(node, is_plain=False)]
        elif node.type in _SIMPLE:
            self._add_words(command, children)
            if command.words and self.text[command.start : command.words[0].end] in _KEYWORDS:
                self._refuse_if_strict(command.start)
        else:
            command.kind = "until" if children[0].type == "until" else _COMPOUND[node.type]
            self._fill_compound(command, node)
        return command

    def _fill_compound(self, command: ShellCommand, node: Node) -> None:
        """Gives a compound command its conditions, bodies and words."""
        children = node.children
        if command.kind in ("(", "{"):
            command.bodies = [self._body(children)]
        elif command.kind == "if":
            self._fill_if(command, children)
        elif command.kind in ("while", "until"):
            command.conditions = [self._body(children[:-1])]
            command.bodies = [self._body(children[-1].children)]
        else:
            for child in children:
                if child.type == "case_item":
                    start = _index_of(")", child.children)
                    command.bodies.append(self._body(child.children[start:]))
                elif child == node.child_by_field_name("body"):
                    is_list = child.type in ("do_group", "compound_statement")
                    command.bodies.append(self._body(child.children if is_list else [child]))
                elif child.is_named and child.type != "comment":
                    command.words.append(self._word(child, is_plain=False))

    def _fill_if(self, command: ShellCommand, children: list[Node]) -> None:
        clauses = [child for child in children if child.type in ("elif_clause", "else_clause")]
        first_branch = [child for child in children if child not in clauses]
        for branch in (first_branch, *(clause.children for clause in clauses)):
            then = _index_of("then", branch)
            if then:
                command.conditions.append(self._body(branch[:then]))
            command.bodies.append(self._body(branch[then:]))

    def _add_words(self, command: ShellCommand, children: Iterable[Node]) -> None:
        """Gives the command these words and redirections."""
        for node in children:
            if node.type == "comment":
                continue
            command.end = max(command.end, node.end_byte)
            if node.type in _REDIRECTS:
                self._redirect(command, node)
            elif node.type == "variable_assignment" and not command.words:
                command.assignments.append(self._word(node))
            elif command.words and command.words[-1].end == self._start(node):
                # The grammar has split one word in two.
                before = command.words[-1]
                word = self._word(node)
                before.parts[-1:] = [before.parts[-1] + word.parts[0], *word.parts[1:]]
                before.substitutions += word.substitutions
                before.end = word.end
            else:
                command.words.append(self._word(node))

    def _redirect(self, command: ShellCommand, node: Node) -> None:
        children = node.children
        sign = next((child for child in children if not child.is_named), node)
        rest = [child for child in children if child.start_byte >= sign.end_byte]
        operator = self.text[node.start_byte : sign.end_byte]
        document = self.syntax.documents.get(sign.start_byte)
        if document:
            command.redirects.append(Redirect("<<", self._document(document), document.is_expanded))
        elif rest and not operator.endswith("-"):
            command.redirects.append(Redirect(operator, self._word(rest[0])))
        # The grammar takes the arguments after a redirection for more of its targets.
        self._add_words(command, rest if operator.endswith("-") else rest[1:])

    def _document(self, document: _HereDocument) -> Word:
        start = document.start
        word = Word(start, document.end, [self.text[start : document.end]])
        if document.is_expanded and re.search(r"\$\(|`", word.text):
            # It is expanded as if in double quotes, in which its own quotes are plain.
            quoted = '"' + word.text.replace('"', ".") + '"'
            with suppress(IndexError):
                inner = self._parse_inner(start - 1, quoted)[0].pipelines[0].stages[0]
                word.substitutions = inner.substitutions
        return word

    def _parse_inner(self, start: int, text: str) -> Body:
        """Parses text that was hidden from the grammar, as if it stood at the offset `start`."""
        script = _Reader(" " * start + text, self.is_strict, self.depth + 1).script()
        self.bash_syntax = self.bash_syntax or script.bash_syntax
        return script.body

    def _word(self, node: Node, *, is_plain: bool = True) -> Word:
        """Reads a word. Unless `is_plain` it may hold blanks and operators, like `[[ a && b ]]`."""
        word = Word(self._start(node), node.end_byte, [""])
        expansions: dict[int, int] = {}
        stack = [node]
        while stack:
            part = stack.pop()
            if part.type in _EXPANSIONS:
                expansions[self._start(part)] = part.end_byte
            if part.type in _SUBSTITUTIONS:
                word.substitutions.append(self._body(part.children))
            else:
                stack += reversed(part.children)
        inner = [range(body[0].start, body[-1].end) for body in word.substitutions if body]
        for start, end in self.syntax.backticks.items():
            if word.start <= start < word.end and not any(start in span for span in inner):
                expansions[start] = end
                code = self.text[start + 1 : end - 1].replace("\\`", " `")
                word.substitutions.append(self._parse_inner(start + 1, code))
        self._unquote(word, expansions, is_plain)
        found = _BASH_EXPANSION.search(" ".join(word.expansions))
        if found:
            self.bash_syntax = found[0]
        return word

    def _start(self, node: Node) -> int:
        """Returns where a node's text starts. The grammar counts leading blanks as a token's."""
        own = self.syntax.copy[node.start_byte : node.end_byte]
        return node.end_byte - len(own.lstrip())

    def _unquote(self, word: Word, expansions: dict[int, int], is_plain: bool) -> None:
        """Fills in the word's parts, without their quotes and backslashes.

        It also makes sure that the shell would take all this for one word, as the grammar has.
        """
        at = word.start
        quote = ""
        bare = ""  # the word so far, with a dot for each quoted character
        while at < word.end:
            sign = self.text[at]
            after = self.text[at + 1 : at + 2]
            step = 1
            if at in expansions and quote != "'":
                word.parts += [self.text[at : expansions[at]], ""]
                step = max(1, expansions[at] - at)
            elif sign == "\\" and after and (not quote or (quote == '"' and after in '$`"\\\n')):
                word.parts[-1] += after.strip("\n")
                step = 2
            elif sign == quote or (not quote and sign in "'\""):
                quote = "" if quote else sign
            else:
                word.parts[-1] += sign
                bare += "." if quote else sign
                if quote != "'" and (sign == "`" or sign + after == "$("):
                    self._refuse_if_strict(at)
            at += step
        if quote or (is_plain and re.search(r"[ \t\n;&|<>()]", bare)):
            self._refuse_if_strict(word.start)
        if self.is_strict and _PASTED.search(bare):
            raise ShellError("it has a curly quote or a no-break space", fix="Type a plain one")
        braces = re.search(r"\{[^{}]*,[^{}]*\}", bare)
        if braces:
            self.bash_syntax = braces[0]


def _index_of(node_type: str, nodes: Sequence[Node]) -> int:
    """Returns the index of the first node of this type, or 0 if there is none."""
    types = [node.type for node in nodes]
    return types.index(node_type) if node_type in types else 0


_MOST_REPAIRS = 300
_BREAKS = " \t\n;&|<>()"
# What is only part of a word, and is shown to the grammar as dots: an escaped character, one
# outside ASCII, a `$` that expands nothing, and a `[` or `]` that stands alone.
_PLAIN = lazy_regex(
    r"(?P<kept>\\'|\$\$)|(?P<joint>(?:\\\n)+)|\\.|[^\t\n -~]|\$(?![\w{(@*#?!'-])"
    r"|(?<![^\s;&|(`])\[(?=\s)|(?<=\s)\](?![^\s;&|)<>`])",
    re.A,
)
# Keywords and operators that the grammar lacks. Blanks change nothing that is asked of the tree.
_OPENER = r"(?:[({]|(?:for|if|while|until|case)\s)"
_UNKNOWN = lazy_regex(rf"\btime(?: -p)?(?= +(?:! |{_OPENER}))|(?<=<)>")
_NEGATED_BLOCK = lazy_regex(rf"! +(?={_OPENER})")
# The grammar wants a `;` between the end of a block and a keyword.
_BLOCK_END = lazy_regex(
    r"([;\n][ \t]*(?:\}|fi|done|esac)) (?=[ \t]*(?:\}|(?:else|elif|fi|done)\b))"
)
# A `<<`, the dash that allows indentation, and the name that ends the document.
_HEREDOC = lazy_regex(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)""")
_BACKTICKS = lazy_regex("`[^`]*`")
# Nodes that never go on past the end of a line.
_ONE_LINE = {
    *("command", "declaration_command", "unset_command", "variable_assignments"),
    *("file_redirect", "redirected_statement"),
}


@cache
def _parser() -> Parser:
    # These are imported late, since a loop without checks never needs them.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _nodes(root: Node) -> Iterator[Node]:
    """Yields the root and every node below it, in the order of the text."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children)


class _HereDocument(NamedTuple):
    start: int
    end: int
    is_expanded: bool


class _RepairedTree:
    """A right tree of the text, and the places that had to be hidden from the grammar.

    The grammar misreads some valid bash, often with no error: it can join the line after a long
    pipe to that pipe, and loses its way after a here-document. So it is given a copy of the text in
    which such places are spelt plainly. The copy is ASCII and just as long, so its offsets fit the
    text.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.copy = _PLAIN.sub(_plain, text)
        self.copy = _UNKNOWN.sub(lambda found: " " * len(found[0]), self.copy)
        self.copy = _BLOCK_END.sub(r"\1;", self.copy)
        # Where the `!` before a block is, by where the block starts.
        self.negations: dict[int, int] = {}
        # Each here-document, by where its `<<` is.
        self.documents: dict[int, _HereDocument] = {}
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
        """Respells what the grammar misread, up to a repair that changes how the rest is read."""
        found = []
        for node in _nodes(self.root):
            if node.is_missing:  # the grammar has made it up, so there is no text to respell
                continue
            found.append(node)
            start = node.start_byte
            kind = node.type
            if kind in ("<<", "<<-") and self._hide_document(node):
                return
            if kind in ("`", "``", "$`") and self._hide_backticks(node):
                return
            if kind == "comment" and self._end_comment(start, node.end_byte):
                return
            is_bang = kind == "!" and node.parent and node.parent.type == "negated_command"
            block = _NEGATED_BLOCK.match(self.copy, start) if is_bang else None
            if block:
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
        """Writes a `;` where the grammar has read a command past the end of its line."""
        children = [child for child in node.children if child.type != "comment"]
        for left, right in pairwise(children):
            line_end = self.copy.find("\n", left.end_byte, right.start_byte + 1)
            if line_end >= 0 and left.end_byte > left.start_byte:
                self._write(left.end_byte, ";".ljust(line_end - left.end_byte))

    def _end_comment(self, start: int, end: int) -> bool:
        """Mends a comment that is none or runs too far, and returns whether it did."""
        if start and self.copy[start - 1] not in _BREAKS:
            self._write(start, ".")  # a `#` inside a word
            return True
        # A backslash does not continue a comment.
        line_end = self.text.find("\n", start, end)
        if line_end >= 0:
            self._write(line_end, "\n")
        return line_end >= 0

    def _hide_backticks(self, opener: Node) -> bool:
        """Turns a pair of backticks into a plain word, and returns whether there was a pair."""
        pair = _BACKTICKS.search(self.copy, opener.start_byte)
        if pair:
            self.backticks[pair.start()] = pair.end()
            self._write(pair.start(), "." * len(pair[0]))
        return bool(pair)

    def _hide_document(self, operator: Node) -> bool:
        """Turns a here-document into a plain redirection, and returns whether there was one."""
        at = operator.start_byte
        is_shift = operator.parent and operator.parent.type == "binary_expression"
        found = _HEREDOC.match(self.text, at)
        if is_shift or not found:
            return False
        start = self.copy.find("\n", found.end()) + 1
        # The documents of one line follow one another.
        for earlier in self.documents.values():
            if start <= earlier.end:
                start = self.text.find("\n", earlier.end) + 1
        name = re.sub(r"""['"\\]""", "", found[2])
        indent = r"\t*" if found[1] else ""
        last = re.compile(rf"^{indent}{re.escape(name)}$", re.M).search(self.text, start)
        if not (start and last):
            raise ShellError(f"no line of just {name} ends its here-document")
        self.documents[at] = _HereDocument(start, last.start(), is_expanded=name == found[2])
        self._write(at, "<".ljust(len(found[0]), "."))
        self._write(start, " " * (last.end() - start))
        return True


def _plain(found: re.Match[str]) -> str:
    """Returns the dots or blanks that the grammar is shown in the place of a match of _PLAIN."""
    if found["kept"]:
        return found[0]
    before = found.string[found.start() - 1 : found.start()]
    after = found.string[found.end() : found.end() + 1]
    if found["joint"] and (before in _BREAKS or after in _BREAKS):
        return " " * len(found[0])
    return "." * len(found[0])
