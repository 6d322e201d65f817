"""Outlines tests in JavaScript, TypeScript, Go and Rust, which tree-sitter parses.

The helpers that all three share come first, and then a reader for each language.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, SkipMark, marks_in

if TYPE_CHECKING:
    from tree_sitter import Node

# Tools obey these comments.
_DIRECTIVE = lazy_regex(r"go:build|\+build|@(ts-|jest-|vitest-)")
_BLOCKS = ("statement_block", "block", "statement_list")
# A statement that is a `return`, or an `if` with nothing else in it.
_RETURNS = lazy_regex(r"return\b|if\b[^{}]*[{)] ?;? ?return( Ok \( \( \) \))? ?}?$|; return")


def parse_tree(path: str, data: bytes) -> Node:
    node = syntax.parse(path, data)
    if not node:
        raise ValueError(path)
    return node


def code_of(*nodes: Node, without: Node | None = None, with_strings: bool = True) -> str:
    """Returns the nodes' tokens as one line, which no formatter would change."""
    tokens = []
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if node == without or node.type in (";", ","):
            continue
        if node.type.endswith("comment"):
            if _DIRECTIVE.search(syntax.text(node)):
                tokens.append(syntax.text(node))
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
    """Returns the code to look for marks in: no strings, and no spaces but between words."""
    return re.sub(r" (?!\w)|(?<!\w) ", "", code_of(*nodes, without=without, with_strings=False))


def _part(
    shape: Shape,
    nodes: Sequence[Node],
    *,
    scope: tuple[str, ...] = (),
    name: str = "",
    marks: tuple[SkipMark, ...] = (),
    code: str = "",
) -> OutlinePart:
    return OutlinePart(
        shape=shape,
        scope=scope,
        name=name,
        line=nodes[-1].start_point[0] + 1,
        start=nodes[0].start_byte,
        end=nodes[-1].end_byte,
        code=code or code_of(*nodes),
        marks=marks,
    )


def _statements(block: Node | None) -> list[Node]:
    """Returns a node's children without comments, looking through a block that only wraps them."""
    if not block:
        return []
    found = [node for node in block.named_children if not node.type.endswith("comment")]
    return _statements(found[0]) if len(found) == 1 and found[0].type in _BLOCKS else found


def _early_returns(body: Node | None) -> tuple[SkipMark, ...]:
    if not body or body.type not in _BLOCKS:
        return ()
    returns = [node for node in _statements(body)[:-1] if _RETURNS.match(code_of(node))]
    return tuple(SkipMark(Skip.RETURNS) for _ in returns)


def field_text(node: Node, name: str) -> str:
    return syntax.text(node.child_by_field_name(name))


# JavaScript and TypeScript, for jest, vitest, mocha, tap, node:test and their like.
_JS_GROUPS = "describe|suite|context"
# A function that declares a test or a group, but not a hook such as `test.before`.
_JS_TEST_CALL = lazy_regex(
    rf"([xf]?(it|test|specify|{_JS_GROUPS})|(t|tap|Deno|QUnit)\.test)\b"
    r"(?!\.(before|after|use|extend|step|mock|set|describe\.configure))"
)
_JS_MARKS_IN_HEAD = {
    Skip.SKIPPED: r"^x|\.(skip|skipIf|runIf|todo|fixme)\b|\{[^{}]*?(skip|todo|ignore)(?!:false)\b",
    Skip.EXPECTED_TO_FAIL: r"\.(fails|failing|fail)\b",
    Skip.ONLY: r"^f|\.only\b|\bonly:true",
}
_JS_MARKS_IN_BODY = {
    Skip.SKIPPED: r"\b(t|ctx|context|this|test)\.(skip|todo|fixme)\(|(?<![\w.])pending\(\)"
}
_JS_FUNCTIONS = ("arrow_function", "function_expression", "generator_function")
_JS_NAMES = ("identifier", "shorthand_property_identifier_pattern")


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
    """Yields the outermost calls that declare a test or a group."""
    if node.type == "call_expression" and _JS_TEST_CALL.match(field_text(node, "function")):
        given = _statements(node.child_by_field_name("arguments"))
        is_titled = given and given[0].type in ("string", "template_string")
        if is_titled or any(argument.type in _JS_FUNCTIONS for argument in given):
            yield node
            return
    for child in node.named_children:
        yield from _js_test_calls(child)


def _js_test(call: Node, scope: tuple[str, ...]) -> Iterator[OutlinePart]:
    """Yields the test that a call declares, or the group and all that is in it."""
    given = _statements(call.child_by_field_name("arguments"))
    name = "" if given[0].type in _JS_FUNCTIONS else code_of(given[0])
    functions = [argument for argument in given if argument.type in _JS_FUNCTIONS]
    body = functions[-1].child_by_field_name("body") if functions else None
    marks = marks_in(bare_code(call, without=body), _JS_MARKS_IN_HEAD)
    if body and any(_js_test_calls(body)):
        head = code_of(call, without=body)
        yield _part(Shape.GROUP, [call], scope=scope, name=name, marks=marks, code=head)
        if body.type == "statement_block":
            yield from _js_block(body, (*scope, name))
        else:
            yield from _js_other(body, (*scope, name), has_tests=True)
        return
    if body:
        marks += marks_in(bare_code(body), _JS_MARKS_IN_BODY) + _early_returns(body)
    yield _part(Shape.TEST, [call], scope=scope, name=name or "a test", marks=marks)


def _js_other(node: Node, scope: tuple[str, ...], *, has_tests: bool) -> Iterator[OutlinePart]:
    """Yields the parts for a statement that is no test: imports, a definition, or the rest."""
    code = code_of(node)
    if not code:
        return
    declared = node.child_by_field_name("declaration") or node
    first = next(iter(declared.named_children), declared)
    is_single = first.type == "variable_declarator" and declared.named_child_count == 1
    bound = _js_imports(node, first if is_single else None)
    if bound:
        for name, origin in bound:
            yield _part(Shape.IMPORT, [node], scope=scope, name=name, code=origin)
        return
    name = field_text(first if is_single else declared, "name")
    marks = () if has_tests else marks_in(bare_code(node), _JS_MARKS_IN_BODY)
    shape = Shape.DEFINITION if name.isidentifier() else Shape.STATEMENT
    yield _part(shape, [node], scope=scope, name=name, marks=marks, code=code)


def _js_imports(node: Node, declarator: Node | None) -> list[tuple[str, str]]:
    """Returns each name that an import or a `require` binds, with where it is from."""
    if node.type == "import_statement":
        names = node.named_children[0]
        origin = node.child_by_field_name("source")
    elif declarator and field_text(declarator, "value").startswith("require("):
        names = declarator.named_children[0]
        origin = declarator.child_by_field_name("value")
    else:
        return []
    found = []
    for name in syntax.walk(names):
        if name.type not in _JS_NAMES:
            continue
        is_renamed = name.parent and name.parent.type in ("import_specifier", "pair_pattern")
        how = name.parent if name.parent and is_renamed else name
        found.append((syntax.text(name), code_of(how, origin or node)))
    return found


# Go and Rust.
RUST_TEST = lazy_regex(r"#\[(\w+::)*(\w*test|test_case|quickcheck)\b")
_GO_TEST = lazy_regex(r"(Test|Example|Fuzz)(?![a-z]|Main$)")
_GO_HOOK = lazy_regex(r"TestMain$|init$|_$|(Setup|TearDown|Before|After)(Test|Suite)$")
_GO_MARKS = {Skip.SKIPPED: r"(\b([tbfs]|tb|suite)|T\(\))\.Skip(f|Now)?\("}
_RUST_MARKS = {
    Skip.SKIPPED: r"#!?\[(ignore|cfg\((?!test\))|cfg_attr\([^\]]*ignore)",
    Skip.EXPECTED_TO_FAIL: r"#\[should_panic",
}


def read_go(path: str, data: bytes) -> list[OutlinePart]:
    return [part for node in parse_tree(path, data).named_children for part in _go_parts(node)]


def _go_parts(node: Node) -> Iterator[OutlinePart]:
    if node.type == "import_declaration":
        yield from (_go_import(spec) for spec in syntax.walk(node) if spec.type == "import_spec")
    elif node.type == "comment":
        if "build" in code_of(node):
            yield _part(Shape.STATEMENT, [node], marks=(SkipMark(Skip.SKIPPED),))
    elif node.type in ("function_declaration", "method_declaration"):
        yield _go_function(node)
    else:
        specs = _go_specs(node)
        if not specs:
            yield _part(Shape.STATEMENT, [node])
        for spec in specs:
            name = field_text(spec, "name")
            yield _part(Shape.STATEMENT if name == "_" else Shape.DEFINITION, [spec], name=name)


def _go_import(spec: Node) -> OutlinePart:
    name = field_text(spec, "name") or field_text(spec, "path").strip('"').split("/")[-1]
    # An import as `.` or `_` acts without its name being used.
    return _part(Shape.STATEMENT if name in "._" else Shape.IMPORT, [spec], name=name)


def _go_function(node: Node) -> OutlinePart:
    name = field_text(node, "name")
    marks = marks_in(bare_code(node), _GO_MARKS)
    if not _GO_TEST.match(name):
        shape = Shape.STATEMENT if _GO_HOOK.match(name) else Shape.DEFINITION
        return _part(shape, [node], name=name, marks=marks)
    marks += _early_returns(node.child_by_field_name("body"))
    # An example's expected output is a comment.
    code = " ".join(syntax.text(node).split()) if name.startswith("Example") else ""
    return _part(Shape.TEST, [node], name=name, marks=marks, code=code)


def _go_specs(node: Node) -> list[Node]:
    """Returns each variable, constant or type that a declaration has."""
    inner = node.named_children
    if inner and inner[0].type.endswith("_list"):
        inner = inner[0].named_children
    return [spec for spec in inner if spec.type.endswith(("_spec", "_alias"))]


def read_rust(path: str, data: bytes) -> list[OutlinePart]:
    return list(_rust_parts(parse_tree(path, data), (), are_tests=False))


def rust_items(block: Node) -> Iterator[list[Node]]:
    """Yields each item in a block, as a list of its attributes and then the item itself."""
    item: list[Node] = []
    for node in block.named_children:
        if not node.type.endswith("comment") and node.type != "empty_statement":
            item.append(node)
            if node.type != "attribute_item":
                yield item
                item = []


def _rust_parts(block: Node, scope: tuple[str, ...], *, are_tests: bool) -> Iterator[OutlinePart]:
    for item in rust_items(block):
        node = item[-1]
        text = syntax.text(node)
        head = bare_code(*item[:-1])
        name = field_text(node, "name")
        body = node.child_by_field_name("body")
        marks = marks_in(head, _RUST_MARKS)
        # Projects define their tests with macros, as in `case!(name, ...)`.
        macro = re.match(r"(\w+)!\s*[({]\s*(\w+)\s*,", text[:200])
        part = partial(_part, nodes=item, scope=scope)
        if node.type == "mod_item" and body:
            yield part(Shape.GROUP, name=name, marks=marks, code=code_of(*item, without=body))
            yield from _rust_parts(body, (*scope, name), are_tests=are_tests or "test" in head)
        elif node.type == "mod_item" and "test" in head + name:  # it stands for those in its file
            yield part(Shape.TEST, name=f"mod {name}", marks=marks)
        elif RUST_TEST.search(head):
            yield part(Shape.TEST, name=name, marks=marks + _early_returns(body))
        elif macro and (are_tests or "test" in macro[1]):
            yield part(Shape.TEST, name=macro[2], marks=marks)
        elif node.type == "use_declaration" and "*" not in text:
            origin = head + re.split(r"::(?:\{|\w+;)", text)[0]
            for bound in re.findall(r"(\w+)\s*[,};]", text):
                yield part(Shape.IMPORT, name=bound, code=f"{origin} {bound}")
        elif node.type == "inner_attribute_item":
            yield part(Shape.STATEMENT, marks=marks_in(bare_code(node), _RUST_MARKS))
        else:
            yield part(Shape.DEFINITION if name else Shape.STATEMENT, name=name)
