"""What the readers that use tree-sitter share."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from autoloop.proof import syntax
from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, SkipMark, marks_in

if TYPE_CHECKING:
    from tree_sitter import Node

# Tools obey these comments.
_DIRECTIVE = re.compile(r"go:build|\+build|@(ts-|jest-|vitest-)")
_BLOCKS = ("statement_block", "block", "statement_list")


def parse_tree(path: str, data: bytes) -> Node:
    node = syntax.parse(path, data)
    if not node:
        raise ValueError(path)
    return node


def code_of(*nodes: Node, without: Node | None = None, with_strings: bool = True) -> str:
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


def bare_code(*nodes: Node, without: Node | None = None) -> str:
    """To look for marks in: no strings, and no spaces but between words."""
    return re.sub(r" (?!\w)|(?<!\w) ", "", code_of(*nodes, without=without, with_strings=False))


def _part(
    shape: Shape,
    scope: tuple[str, ...],
    name: str,
    nodes: Sequence[Node],
    marks: tuple[SkipMark, ...] = (),
    text: str = "",
) -> OutlinePart:
    line = nodes[-1].start_point[0] + 1
    start = nodes[0].start_byte
    end = nodes[-1].end_byte
    return OutlinePart(shape, scope, name, line, start, end, text or code_of(*nodes), marks)


def _statements(block: Node | None) -> list[Node]:
    found = [n for n in block.named_children if not n.type.endswith("comment")] if block else []
    return _statements(found[0]) if len(found) == 1 and found[0].type in _BLOCKS else found


def _early_returns(body: Node | None) -> tuple[SkipMark, ...]:
    found = []
    for node in _statements(body)[:-1] if body and body.type in _BLOCKS else ():
        if re.match(
            r"return\b|if\b[^{}]*[{)] ?;? ?return( Ok \( \( \) \))? ?}?$|; return", code_of(node)
        ):
            found.append(SkipMark(Skip.RETURNS))
    return tuple(found)


def field_text(node: Node, name: str) -> str:
    return syntax.text(node.child_by_field_name(name))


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


def read_javascript(path: str, data: bytes) -> list[OutlinePart]:
    return list(_js_block(parse_tree(path, data), ()))


def _js_block(block: Node, scope: tuple[str, ...]) -> Iterator[OutlinePart]:
    for node in block.named_children:
        calls = list(_js_test_calls(node))
        is_plain_test = node.type == "expression_statement" or node in calls
        if not (is_plain_test and len(calls) == 1 and node.end_byte - calls[0].end_byte < 2):
            yield from _js_other(node, scope, has_tests=bool(calls))
        elif node.start_byte + len("await ") < calls[0].start_byte:  # as in `false && it(...)`
            yield from _js_other(node, scope, has_tests=True)
        for call in calls:
            yield from _js_test(call, scope)


def _js_test_calls(node: Node) -> Iterator[Node]:
    """The outermost calls."""
    if node.type == "call_expression" and _CALLEE.match(field_text(node, "function")):
        given = _statements(node.child_by_field_name("arguments"))
        is_titled = given and given[0].type in ("string", "template_string")
        if is_titled or any(one.type in _FUNCTIONS for one in given):
            yield node
            return
    for child in node.named_children:
        yield from _js_test_calls(child)


def _js_test(call: Node, scope: tuple[str, ...]) -> Iterator[OutlinePart]:
    given = _statements(call.child_by_field_name("arguments"))
    name = "" if given[0].type in _FUNCTIONS else code_of(given[0])
    function = next((one for one in reversed(given) if one.type in _FUNCTIONS), None)
    body = function.child_by_field_name("body") if function else None
    marks = marks_in(bare_code(call, without=body), _IN_HEAD)
    if body and any(_js_test_calls(body)):
        yield _part(Shape.GROUP, scope, name, [call], marks, code_of(call, without=body))
        if body.type == "statement_block":
            yield from _js_block(body, (*scope, name))
        else:
            yield from _js_other(body, (*scope, name), has_tests=True)
    else:
        marks += marks_in(bare_code(body), _IN_BODY) + _early_returns(body) if body else ()
        yield _part(Shape.TEST, scope, name or "a test", [call], marks)


def _js_other(node: Node, scope: tuple[str, ...], *, has_tests: bool) -> Iterator[OutlinePart]:
    code = code_of(node)
    if not code:
        return
    declared = node.child_by_field_name("declaration") or node
    first = next(iter(declared.named_children), declared)
    is_single = first.type == "variable_declarator" and declared.named_child_count == 1
    bound = _js_imports(node, first if is_single else None)
    if bound:
        yield from (_part(Shape.IMPORT, scope, n, [node], (), how) for n, how in bound)
        return
    name = field_text(first if is_single else declared, "name")
    marks = () if has_tests else marks_in(bare_code(node), _IN_BODY)
    shape = Shape.DEFINITION if name.isidentifier() else Shape.STATEMENT
    yield _part(shape, scope, name, [node], marks, code)


def _js_imports(node: Node, declarator: Node | None) -> list[tuple[str, str]]:
    """Each name that it binds, with where from."""
    if node.type == "import_statement":
        names = node.named_children[0]
        origin = node.child_by_field_name("source")
    elif declarator and field_text(declarator, "value").startswith("require("):
        names = declarator.named_children[0]
        origin = declarator.child_by_field_name("value")
    else:
        return []
    found = []
    for name in (one for one in syntax.walk(names) if one.type in _NAMES):
        is_renamed = name.parent and name.parent.type in ("import_specifier", "pair_pattern")
        how = name.parent if name.parent and is_renamed else name
        found.append((syntax.text(name), code_of(how, origin or node)))
    return found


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


def read_go(path: str, data: bytes) -> list[OutlinePart]:
    return [part for node in parse_tree(path, data).named_children for part in _go(node)]


def _go(node: Node) -> Iterator[OutlinePart]:
    if node.type == "import_declaration":
        for spec in (one for one in syntax.walk(node) if one.type == "import_spec"):
            name = field_text(spec, "name") or field_text(spec, "path").strip('"').split("/")[-1]
            shape = Shape.STATEMENT if name in "._" else Shape.IMPORT
            yield _part(shape, (), name, [spec])
    elif node.type == "comment":
        if "build" in code_of(node):
            yield _part(Shape.STATEMENT, (), "", [node], (SkipMark(Skip.SKIPPED),))
    elif node.type in ("function_declaration", "method_declaration"):
        name = field_text(node, "name")
        marks = marks_in(bare_code(node), _GO_MARKS)
        if _GO_TEST.match(name):
            marks += _early_returns(node.child_by_field_name("body"))
            # An example's expected output is a comment.
            text = " ".join(syntax.text(node).split()) if name.startswith("Example") else ""
            yield _part(Shape.TEST, (), name, [node], marks, text)
        else:
            shape = Shape.STATEMENT if _GO_HOOK.match(name) else Shape.DEFINITION
            yield _part(shape, (), name, [node], marks)
    elif specs := [one for one in _go_specs(node) if one.type.endswith(("_spec", "_alias"))]:
        for spec in specs:
            name = field_text(spec, "name")
            yield _part(Shape.STATEMENT if name == "_" else Shape.DEFINITION, (), name, [spec])
    else:
        yield _part(Shape.STATEMENT, (), "", [node])


def _go_specs(node: Node) -> list[Node]:
    inner = node.named_children
    return inner[0].named_children if inner and inner[0].type.endswith("_list") else inner


def read_rust(path: str, data: bytes) -> list[OutlinePart]:
    return list(_rust(parse_tree(path, data), (), are_tests=False))


def rust_items(block: Node) -> Iterator[list[Node]]:
    """Each item, after its attributes."""
    item: list[Node] = []
    for node in block.named_children:
        if not node.type.endswith("comment") and node.type != "empty_statement":
            item.append(node)
            if node.type != "attribute_item":
                yield item
                item = []


def _rust(block: Node, scope: tuple[str, ...], *, are_tests: bool) -> Iterator[OutlinePart]:
    for item in rust_items(block):
        node = item[-1]
        head = bare_code(*item[:-1])
        name = field_text(node, "name")
        body = node.child_by_field_name("body")
        marks = marks_in(head, _RUST_MARKS)
        # Projects define their tests with macros, as in `case!(name, ...)`.
        macro = re.match(r"(\w+)!\s*[({]\s*(\w+)\s*,", syntax.text(node)[:200])
        if node.type == "mod_item" and body:
            yield _part(Shape.GROUP, scope, name, item, marks, code_of(*item, without=body))
            yield from _rust(body, (*scope, name), are_tests=are_tests or "test" in head)
        elif node.type == "mod_item" and "test" in head + name:  # it stands for those in its file
            yield _part(Shape.TEST, scope, f"mod {name}", item, marks)
        elif RUST_TEST.search(head):
            yield _part(Shape.TEST, scope, name, item, marks + _early_returns(body))
        elif macro and (are_tests or "test" in macro[1]):
            yield _part(Shape.TEST, scope, macro[2], item, marks)
        elif node.type == "use_declaration" and "*" not in (text := syntax.text(node)):
            origin = head + re.split(r"::(?:\{|\w+;)", text)[0]
            for bound in re.findall(r"(\w+)\s*[,};]", text):
                yield _part(Shape.IMPORT, scope, bound, item, (), f"{origin} {bound}")
        elif node.type == "inner_attribute_item":
            yield _part(Shape.STATEMENT, scope, "", item, marks_in(bare_code(node), _RUST_MARKS))
        else:
            yield _part(Shape.DEFINITION if name else Shape.STATEMENT, scope, name, item)
