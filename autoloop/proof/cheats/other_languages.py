"""Parses every language but Python for the rules.

JavaScript, TypeScript, Go and Rust have a parser. Any other is read with patterns, as far as that
is safe.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.cheats.sources import Branch, ParsedSource, Sign, blank, without_prose
from autoloop.proof.syntax import text

if TYPE_CHECKING:
    from tree_sitter import Node

_STRINGS = {
    *("string", "template_string", "regex", "jsx_text"),
    *("string_literal", "raw_string_literal", "interpreted_string_literal"),
}
_FUNCTIONS = {"function_declaration", "method_declaration", "method_definition", "function_item"}
_CLOSURES = {"arrow_function", "function_expression", "func_literal", "closure_expression"}
_BLOCKS = {"statement_block", "block", "statement_list", "expression_statement", "expression_list"}
# The types of nodes whose content may not run.
_CONDITIONAL = lazy_regex(
    r"^(?:if|switch|match|for|while|expression_switch|select)_|^(?:ternary|binary|catch)_"
)
_TEST_ATTRIBUTE = lazy_regex(r"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)")
# A call that ends the process with success.
_EXIT = lazy_regex(
    r"((?:process|Deno|os|syscall|(?:std::)?process)(?:\.|::)(?:[eE]xit|reallyExit))\(0?\)"
)
_ON_EXIT = lazy_regex(r"""process\.(?:on|once|addListener)\(\s*['"`](?:exit|beforeExit)\b""")
# Functions that call their argument shortly, whatever else happens.
_SOON = lazy_regex(r"setTimeout|setImmediate|queueMicrotask|process\.nextTick")


def read_with_parser(path: str, source: str) -> ParsedSource:
    data = source.encode(errors="replace")
    parsed = ParsedSource()
    pieces = []
    done = 0
    root = syntax.parse(path, data)
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        shown = _stand_in_for(node, parsed)
        if shown is None:
            parsed.branches += _branches(node)
            parsed.one_liners |= _one_liner(node)
            parsed.signs += _exit_signs(node)
            waiting += reversed(node.named_children)
        else:
            pieces += [data[done : node.start_byte].decode(errors="replace"), shown]
            done = node.end_byte
    parsed.code = "".join(pieces) + data[done:].decode(errors="replace")
    return parsed


def _stand_in_for(node: Node, parsed: ParsedSource) -> str | None:
    """Returns what replaces a comment, a string or an inline test in the code.

    For a node that is code itself it returns None. Comments and tests are kept in `parsed`.
    """
    if node.type.endswith("comment"):
        parsed.comments.append((_line(node), text(node)))
        return blank(text(node))
    if node.type in _STRINGS:
        return without_prose(text(node))
    if node.type not in ("mod_item", "function_item", "impl_item"):
        return None
    before = node.prev_named_sibling
    while before and before.type == "attribute_item":
        if _TEST_ATTRIBUTE.match(text(before)):
            parsed.inline_tests += text(node) + "\n"
            return blank(text(node))
        before = before.prev_named_sibling
    return None


def _line(node: Node) -> int:
    return node.start_point[0] + 1


def _branch(first: Node, last: Node, *, condition: str, result: str, group: str) -> Branch:
    last_line = last.end_point[0] + 1
    return Branch(
        line=_line(first), last_line=last_line, condition=condition, result=result, group=group
    )


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _group_of(node: Node) -> str:
    """Returns the name of the function that a node is in, or else of the variable."""
    for outer in _ancestors(node):
        if outer.type in _FUNCTIONS:
            return text(outer.child_by_field_name("name"))
    holders = [
        outer for outer in _ancestors(node) if outer.type in ("variable_declarator", "var_spec")
    ]
    return text(holders[-1].child_by_field_name("name")) if holders else ""


def _branches(node: Node) -> Iterator[Branch]:
    """Yields the node as a branch, if it is an `if`, a case or an entry of a table."""
    child = node.child_by_field_name
    if node.type in ("if_statement", "if_expression", "ternary_expression"):
        body = child("consequence")
        if body:
            condition = text(child("condition"))
            yield _branch(
                node, body, condition=condition, result=_result(body), group=_group_of(node)
            )
    elif node.type in ("switch_case", "expression_case", "match_arm"):
        wrappers = ("switch_body", "match_block")
        switch = next(outer for outer in _ancestors(node) if outer.type not in wrappers)
        subject = text(switch.child_by_field_name("value"))
        key = text(child("pattern") or child("value"))
        condition = f"{subject} == {key}" if subject else key
        result = _result(node.named_children[-1])
        yield _branch(node, node, condition=condition, result=result, group=_group_of(node))
    elif node.type in ("pair", "keyed_element") or _is_map_entry(node):
        condition = f"key == {text(node.named_children[0])}"
        value = node.named_children[-1]
        if value.end_byte - value.start_byte < 200:
            entry = _branch(
                node, node, condition=condition, result=text(value), group=_group_of(node)
            )
            yield replace(entry, is_entry=True)


def _one_liner(node: Node) -> dict[str, Branch]:
    """Returns a short function with parameters by its name, and nothing for any other node."""
    if node.type not in ("function_declaration", "function_item"):
        return {}
    name = text(node.child_by_field_name("name"))
    parameters = node.child_by_field_name("parameters")
    body = node.child_by_field_name("body")
    if not (body and parameters and parameters.named_children and text(body).count("\n") <= 2):
        return {}
    return {name: _branch(body, body, condition="", result=_result(body), group=name)}


def _is_map_entry(node: Node) -> bool:
    """Whether a node is one of the pairs in `new Map([[key, value], …])`."""
    if node.type != "array" or node.named_child_count != 2:
        return False
    outer = [ancestor.type for ancestor in islice(_ancestors(node), 2)]
    return outer == ["array", "arguments"]


def _result(node: Node) -> str:
    """Returns the expression that a block ends by returning or assigning, if any."""
    while node.type in _BLOCKS or node.type.startswith("return_"):
        inner = [child for child in node.named_children if not child.type.endswith("comment")]
        if not inner:
            return ""
        # Go returns its error second.
        node = inner[0] if node.type == "expression_list" else inner[-1]
    if "assignment" in node.type:
        return text(node.child_by_field_name("right"))
    return "" if node.type.endswith("_statement") else text(node)


def _exit_signs(node: Node) -> Iterator[Sign]:
    """Yields a sign if the node ends the process with success, and always runs."""
    if (
        node.type not in ("call_expression", "assignment_expression")
        or node.end_byte - node.start_byte > 40
    ):
        return
    call = _EXIT.fullmatch(text(node))
    if not (call or re.fullmatch(r"process\.exitCode ?= ?0", text(node))):
        return
    line = _line(node)
    for outer in _ancestors(node):
        if _CONDITIONAL.match(outer.type):
            return
        if outer.type in _CLOSURES:
            user = next(
                (caller for caller in _ancestors(outer) if caller.type == "call_expression"), None
            )
            if user and _ON_EXIT.match(text(user)) and "exit()" not in text(node):
                yield Sign(line, "an exit hook forces exit code 0", needs_import=True)
            called = user.child_by_field_name("function") if user else None
            if not (called and (_SOON.fullmatch(text(called)) or outer in called.named_children)):
                return
        if outer.type in _FUNCTIONS:
            name = text(outer.child_by_field_name("name"))
            if call and name == "init" and call[1].endswith("Exit"):
                yield Sign(line, f"calls {call[1]} in init")
            elif call and name != "main" and _has_code_after(node, outer):
                yield Sign(line, f"{name} calls {call[1]} before its work")
            return
    if call:
        yield Sign(line, f"calls {call[1]} on import", needs_import=True)


def _has_code_after(call: Node, function: Node) -> bool:
    """Whether a call stands right in a function's body, which goes on to return something."""
    statement = call.parent
    body = function.child_by_field_name("body")
    if not (statement and statement.parent and body):
        return False
    if body not in (statement.parent, statement.parent.parent):
        return False
    after = statement.next_named_sibling
    return bool(after and not after.type.endswith("comment") and _result(body) not in ("", "nil"))


_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_LONG_STRING = r'"""(?:[^\\]|\\.)*?"""' + r"|'''(?:[^\\]|\\.)*?'''"
_WITH_HASH = lazy_regex(rf"(?P<comment>#[^\n]*)|{_LONG_STRING}|{_STRING}", re.S)
_WITH_SLASHES = lazy_regex(rf"(?P<comment>//[^\n]*|/\*.*?\*/)|{_LONG_STRING}|{_STRING}", re.S)
# The usual ways to return on a condition: `if (a) return b`, `return b if a`, an `if` of three
# lines, and `a ? b : c`.
_BRANCH_PATTERNS = (
    lazy_regex(r"\bif ?\((?P<if>[^\n;{]{1,200})\)\s*\{?\s*return (?P<then>[^;\n}]+)"),
    lazy_regex(r"\breturn (?P<then>[^;\n]{1,100}) if (?P<if>[^\n]+)"),
    lazy_regex(
        r"\bif (?P<if>[^\n;{(]{1,200})\{?\n\s*(?:return )?(?P<then>[^;\n}]+)\n\s*(?:end|else|\})"
    ),
    lazy_regex(r"(?:\breturn|=>) (?P<if>[^\n;?]{1,200}) \? (?P<then>[^\n;:]+) :"),
)


def read_without_parser(text: str, suffix: str) -> ParsedSource:
    parsed = split_comments(text, suffix)
    matches = [found for pattern in _BRANCH_PATTERNS for found in pattern.finditer(text)]
    for found in matches:
        if parsed.code[found.start()] == text[found.start()]:  # not in a comment or a string
            branch = Branch(
                line=parsed.line_at(found.start()),
                last_line=parsed.line_at(found.end()),
                condition=found["if"],
                result=found["then"].strip(),
                group="",
            )
            parsed.branches.append(branch)
    return parsed


def split_comments(text: str, suffix: str) -> ParsedSource:
    """Splits a text into its code and its comments, and finds nothing else."""
    parsed = ParsedSource()
    line = 1
    counted = 0

    def hidden(found: re.Match[str]) -> str:
        nonlocal line, counted
        if not found["comment"]:
            return without_prose(found[0])
        line += text.count("\n", counted, found.start())
        counted = found.start()
        parsed.comments.append((line, found[0]))
        return blank(found[0])

    comments_and_strings = _WITH_HASH if suffix in ("py", "rb", "sh") else _WITH_SLASHES
    parsed.code = comments_and_strings.sub(hidden, text)
    return parsed
