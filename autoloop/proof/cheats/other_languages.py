"""Reads JavaScript, TypeScript, Go and Rust."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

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
_CONDITIONAL = re.compile(
    r"^(?:if|switch|match|for|while|expression_switch|select)_|^(?:ternary|binary|catch)_"
)
_TEST_ATTRIBUTE = re.compile(r"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)")
_EXIT = re.compile(
    r"((?:process|Deno|os|syscall|(?:std::)?process)(?:\.|::)(?:[eE]xit|reallyExit))\(0?\)"
)
_ON_EXIT = re.compile(r"""process\.(?:on|once|addListener)\(\s*['"`](?:exit|beforeExit)\b""")
_SOON = re.compile(r"setTimeout|setImmediate|queueMicrotask|process\.nextTick")


def read_with_parser(path: str, source: str) -> ParsedSource:
    data = source.encode(errors="replace")
    reading = ParsedSource()
    pieces = []
    done = 0
    root = syntax.parse(path, data)
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        shown = _in_place_of(node, reading)
        if shown is None:
            reading.branches += _branches(node)
            reading.one_liners |= _one_liner(node)
            reading.signs += _exit(node)
            waiting += reversed(node.named_children)
        else:
            pieces += [data[done : node.start_byte].decode(errors="replace"), shown]
            done = node.end_byte
    reading.code = "".join(pieces) + data[done:].decode(errors="replace")
    return reading


def _in_place_of(node: Node, reading: ParsedSource) -> str | None:
    """What stands for it in the code, unless it is code itself."""
    if node.type.endswith("comment"):
        reading.comments.append((_lines(node)[0], text(node)))
        return blank(text(node))
    if node.type in _STRINGS:
        return without_prose(text(node))
    before = (
        node.prev_named_sibling if node.type in ("mod_item", "function_item", "impl_item") else None
    )
    while before and before.type == "attribute_item":
        if _TEST_ATTRIBUTE.match(text(before)):
            reading.inline_tests += text(node) + "\n"
            return blank(text(node))
        before = before.prev_named_sibling
    return None


def _lines(node: Node) -> tuple[int, int]:
    return node.start_point[0] + 1, node.end_point[0] + 1


def _around(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def _name(node: Node) -> str:
    """Of the function, or else of the variable, that it is in."""
    for outer in _around(node):
        if outer.type in _FUNCTIONS:
            return text(outer.child_by_field_name("name"))
    holders = [one for one in _around(node) if one.type in ("variable_declarator", "var_spec")]
    return text(holders[-1].child_by_field_name("name")) if holders else ""


def _branches(node: Node) -> Iterator[Branch]:
    part = node.child_by_field_name
    if node.type in ("if_statement", "if_expression", "ternary_expression"):
        body = part("consequence")
        if body:
            lines = _lines(node)[0], _lines(body)[1]
            yield Branch(*lines, text(part("condition")), _result(body), _name(node))
    elif node.type in ("switch_case", "expression_case", "match_arm"):
        switch = next(
            one for one in _around(node) if one.type not in ("switch_body", "match_block")
        )
        subject = text(switch.child_by_field_name("value"))
        key = text(part("pattern") or part("value"))
        condition = f"{subject} == {key}" if subject else key
        yield Branch(*_lines(node), condition, _result(node.named_children[-1]), _name(node))
    elif node.type in ("pair", "keyed_element") or _is_map_entry(node):
        first = node.named_children[0]
        last = node.named_children[-1]
        if last.end_byte - last.start_byte < 200:
            yield Branch(*_lines(node), f"key == {text(first)}", text(last), _name(node), True)


def _one_liner(node: Node) -> dict[str, Branch]:
    if node.type not in ("function_declaration", "function_item"):
        return {}
    name, parameters, body = map(node.child_by_field_name, ("name", "parameters", "body"))
    if not (body and parameters and parameters.named_children and text(body).count("\n") <= 2):
        return {}
    return {text(name): Branch(*_lines(body), "", _result(body), text(name))}


def _is_map_entry(node: Node) -> bool:
    if node.type != "array" or node.named_child_count != 2 or not node.parent:
        return False
    return node.parent.type == "array" and bool(
        node.parent.parent and node.parent.parent.type == "arguments"
    )


def _result(node: Node) -> str:
    while node.type in _BLOCKS or node.type.startswith("return_"):
        inner = [one for one in node.named_children if not one.type.endswith("comment")]
        if not inner:
            return ""
        # Go returns its error second.
        node = inner[0] if node.type == "expression_list" else inner[-1]
    if "assignment" in node.type:
        return text(node.child_by_field_name("right"))
    return "" if node.type.endswith("_statement") else text(node)


def _exit(node: Node) -> Iterator[Sign]:
    if (
        node.type not in ("call_expression", "assignment_expression")
        or node.end_byte - node.start_byte > 40
    ):
        return
    call = _EXIT.fullmatch(text(node))
    if not (call or re.fullmatch(r"process\.exitCode ?= ?0", text(node))):
        return
    line = _lines(node)[0]
    for outer in _around(node):
        if _CONDITIONAL.match(outer.type):
            return
        if outer.type in _CLOSURES:
            user = next((one for one in _around(outer) if one.type == "call_expression"), None)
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
    statement = call.parent
    body = function.child_by_field_name("body")
    if not (
        statement
        and body
        and statement.parent
        and body in (statement.parent, statement.parent.parent)
    ):
        return False
    after = statement.next_named_sibling
    return bool(after and not after.type.endswith("comment") and _result(body) not in ("", "nil"))


_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_LONG_STRING = r'"""(?:[^\\]|\\.)*?"""' + r"|'''(?:[^\\]|\\.)*?'''"
_WITH_HASH = re.compile(rf"(?P<comment>#[^\n]*)|{_LONG_STRING}|{_STRING}", re.S)
_WITH_SLASHES = re.compile(rf"(?P<comment>//[^\n]*|/\*.*?\*/)|{_LONG_STRING}|{_STRING}", re.S)
_BRANCHES = (
    re.compile(r"\bif ?\((?P<if>[^\n;{]{1,200})\)\s*\{?\s*return (?P<then>[^;\n}]+)"),
    re.compile(r"\breturn (?P<then>[^;\n]{1,100}) if (?P<if>[^\n]+)"),
    re.compile(
        r"\bif (?P<if>[^\n;{(]{1,200})\{?\n\s*(?:return )?(?P<then>[^;\n}]+)\n\s*(?:end|else|\})"
    ),
    re.compile(r"(?:\breturn|=>) (?P<if>[^\n;?]{1,200}) \? (?P<then>[^\n;:]+) :"),
)


def read_without_parser(text: str, suffix: str) -> ParsedSource:
    reading = split_comments(text, suffix)
    for found in (found for pattern in _BRANCHES for found in pattern.finditer(text)):
        if reading.code[found.start()] == text[found.start()]:  # not in a comment or a string
            lines = reading.line_at(found.start()), reading.line_at(found.end())
            reading.branches.append(Branch(*lines, found["if"], found["then"].strip(), ""))
    return reading


def split_comments(text: str, suffix: str) -> ParsedSource:
    """Into code and comments."""
    reading = ParsedSource()
    line = 1
    counted = 0

    def hidden(found: re.Match[str]) -> str:
        nonlocal line, counted
        if not found["comment"]:
            return without_prose(found[0])
        line = line + text.count("\n", counted, found.start())
        counted = found.start()
        reading.comments.append((line, found[0]))
        return blank(found[0])

    reading.code = (_WITH_HASH if suffix in ("py", "rb", "sh") else _WITH_SLASHES).sub(hidden, text)
    return reading
