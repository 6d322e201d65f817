"""Reads the functions of JavaScript, TypeScript, Go and Rust, and how each can be emptied."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.outline.js_go_rust import code_of, field_text, parse_tree
from autoloop.proof.red_green.function import Function, SourceFile
from autoloop.proof.syntax import Splice

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = {
    *("function_declaration", "function_expression", "arrow_function", "method_definition"),
    *("generator_function", "generator_function_declaration"),
    *("method_declaration", "func_literal", "function_item"),
}
# The fields by which a node gives a name to a function that is its value.
_NAMING_FIELDS = ("name", "key", "property", "left")
# The kinds of nodes that work something out.
_WORK = lazy_regex(
    r"(if|for|for_in|while|loop|do|inc|dec|go|defer|send|select|\w*switch)_(statement|expression)"
    r"|(binary|ternary|match|subscript|index|slice|update|yield|try|range)_expression"
    r"|(member|selector|field|augmented_assignment|type_cast|type_conversion)_expression"
    r"|compound_assignment_expr|template_substitution|jsx_\w+|[!^]|[-+*/|&]="
)
_CALLS = ("call_expression", "new_expression", "macro_invocation")
_ASSIGNMENTS = ("assignment_expression", "assignment_statement")
# The calls that only give up, or make room for a value.
_IDLE_CALL = lazy_regex(
    r"(panic|todo|unimplemented|make|new|Ok|Err|Some|errors\.New|fmt\.Errorf|Promise\.resolve)$"
    r'|"[^"]*"\.\w+$'
)

# The end of a body that returns a constant. In Rust that may just follow the last statement.
_LAST_CONSTANT = lazy_regex(r'(?:\breturn|(?<=[)}])) (true|false|\d+|"[\w ]*") }$')

# Rust has no empty value for every type. This picks, when it is compiled, `Ok` of a default, a
# default, or nothing. With nothing the function goes on as it is.
_RUST_LEAVING = """#[allow(warnings)] {
struct Empty<T>(core::marker::PhantomData<T>);
trait OfResult<T> { fn value(self) -> Option<T>; }
trait OfDefault<T> { fn value(self) -> Option<T>; }
trait OfOther<T> { fn value(self) -> Option<T>; }
impl<T: Default, E> OfResult<core::result::Result<T, E>> for &&&Empty<core::result::Result<T, E>> {
fn value(self) -> Option<core::result::Result<T, E>> { Some(Ok(T::default())) } }
impl<T: Default> OfDefault<T> for &&Empty<T> { fn value(self) -> Option<T> { Some(T::default()) } }
impl<T> OfOther<T> for &Empty<T> { fn value(self) -> Option<T> { None } }
if let Some(value) = (&&&Empty::<TYPE>(core::marker::PhantomData)).value() { return value; } };
""".replace("\n", " ")


def read(path: str, data: bytes) -> SourceFile:
    tree = parse_tree(path, data)
    return SourceFile(
        code=code_of(tree),
        functions=tuple(_functions_in(tree, (), path)),
        names=frozenset(_names_in(tree)),
    )


def _body_of(node: Node) -> Node | None:
    return node.child_by_field_name("body") if node.type in _FUNCTIONS else None


def _names_in(node: Node, *, is_in_body: bool = False) -> Iterator[str]:
    body = _body_of(node)
    if body:
        yield from re.findall(r"\w+", _name_of(node))
    elif not is_in_body and (node.type.endswith("identifier") or node.type == "import_spec"):
        yield from re.findall(r"\w+", syntax.text(node))
    for child in node.named_children:
        yield from _names_in(child, is_in_body=is_in_body or child == body)


def _name_of(function: Node) -> str:
    """Returns a function's own name, or that of what it is assigned to. A callback has none."""
    holder = function.parent or function
    if holder.type == "expression_list":
        holder = holder.parent or holder
    names = [field_text(function, "name"), *(field_text(holder, name) for name in _NAMING_FIELDS)]
    return next(filter(None, names), "")


def _functions_in(
    parent: Node, scope: tuple[str, ...], path: str, *, is_in_body: bool = False
) -> Iterator[Function]:
    """Yields the outermost functions under a node. Inside a body, only named ones count."""
    for node in parent.named_children:
        body = _body_of(node)
        if body and (_name_of(node) or not is_in_body):
            yield _function(node, body, scope, path)
            continue
        label = ""
        if node.type == "impl_item":
            label = f"{field_text(node, 'trait')} for {field_text(node, 'type')}"
        elif node.type in ("class_declaration", "trait_item", "mod_item"):
            label = field_text(node, "name")
        inside = (*scope, label) if label else scope
        yield from _functions_in(node, inside, path, is_in_body=is_in_body)


def _function(node: Node, body: Node, scope: tuple[str, ...], path: str) -> Function:
    receiver = node.child_by_field_name("receiver")
    if receiver:
        types = (part for part in syntax.walk(receiver) if part.type == "type_identifier")
        scope = (*scope, syntax.text(next(types, None)))
    # A callback is known by what is given with it, such as the path of a route.
    key = (*scope, _name_of(node) or code_of(node.parent or node, without=node)[:200])
    language = syntax.language(path)
    around = (b"", b"")
    if language == "go":
        emptying = _go_emptying(node, body)
        # Go refuses an import that nothing uses.
        unused = f"_ = func{field_text(node, 'parameters')} {field_text(node, 'result')} "
        around = (b"{ " + unused.encode() + (body.text or b"") + b"\n", b"}")
    elif language == "rust":
        emptying = _rust_emptying(node, body)
    else:
        emptying = _javascript_emptying(node, body, is_typed=bool(re.search(r"tsx?$", path)))
    return Function(
        key=key,
        code=code_of(body),
        start=body.start_byte,
        end=body.end_byte,
        does_work=_does_work(body),
        emptying=emptying,
        around_other_body=around,
        inner=tuple(_functions_in(body, key, path, is_in_body=True)),
    )


def _does_work(node: Node) -> bool:
    is_merge = node.type == "spread_element" and node.parent and node.parent.type != "arguments"
    if is_merge or _WORK.fullmatch(node.type):
        return True
    if node.type == "throw_statement":
        return False
    if node.type in _CALLS:
        return _is_working_call(node)
    stored_in = node.child_by_field_name("left") if node.type in _ASSIGNMENTS else None
    return any(_does_work(child) for child in node.children if child != stored_in)


def _is_working_call(call: Node) -> bool:
    """Whether a call is more than a value that is made from constants, as `new Limits(10)` is."""
    callee = call.named_children[0]
    given = call.named_children[1:]
    if _IDLE_CALL.match(syntax.text(callee)) or syntax.text(callee) in _parameters_around(call):
        return any(map(_does_work, given))
    is_statement = bool(call.parent and call.parent.type == "expression_statement")
    has_names = any(part.type == "identifier" for node in given for part in syntax.walk(node))
    is_formatted = call.type == "macro_invocation" and re.search(r"\{\w", syntax.text(call))
    if is_statement or has_names or is_formatted:
        return True
    return any(map(_does_work, call.named_children))


def _parameters_around(node: Node) -> Iterator[str]:
    """Yields the names of what was given. To call only that is what an empty wrapper does."""
    while node.parent:
        node = node.parent
        given = node.child_by_field_name("parameters") or node.child_by_field_name("parameter")
        parts = syntax.walk(given) if given else ()
        yield from (syntax.text(part) for part in parts if part.type == "identifier")


def _fixed_result(body: Node) -> str:
    """Returns the constant that a body ends by giving, if it can give nothing else."""
    code = code_of(body)
    found = _LAST_CONSTANT.search(code)
    has_other_exit = found and re.search(r"\breturn\b|\? ", code[: found.start()])
    return found[1] if found and not has_other_exit else ""


def _at_top(body: Node, text: str) -> Splice:
    return body.start_byte + 1, body.start_byte + 1, text.encode()


def _javascript_emptying(node: Node, body: Node, *, is_typed: bool) -> tuple[Splice, ...]:
    nothing = "(undefined as never)" if is_typed else "undefined"
    if body.type != "statement_block":
        return ((body.start_byte, body.start_byte, f"Boolean(1) ? {nothing} : ".encode()),)
    if field_text(node, "name") == "constructor" or any(one.type == "set" for one in node.children):
        nothing = ""
    leaving = f";if (Boolean(1)) return {_fixed_result(body) or nothing};"
    for statement in body.named_children:
        if re.match(r"super\s*\(", syntax.text(statement)):
            return ((statement.end_byte, statement.end_byte, leaving.encode()),)
    return (_at_top(body, leaving),)


def _go_emptying(node: Node, body: Node) -> tuple[Splice, ...]:
    """Names each result `_`, so that a bare `return` gives their zero values."""
    splices = [_at_top(body, f"if true {{ return {_fixed_result(body)} }};")]
    result = node.child_by_field_name("result")
    if result and result.type != "parameter_list":
        splices.append((result.start_byte, result.end_byte, b"(_ " + (result.text or b"") + b")"))
    elif result:
        for one in result.named_children:
            if one.type == "parameter_declaration" and not field_text(one, "name"):
                splices.append((one.start_byte, one.start_byte, b"_ "))
    return tuple(splices)


def _rust_emptying(node: Node, body: Node) -> tuple[Splice, ...]:
    if _fixed_result(body):
        return (_at_top(body, f"if true {{ return {_fixed_result(body)}; }}"),)
    returned = field_text(node, "return_type") or "()"
    modifiers = [syntax.text(one) for one in node.children if one.type == "function_modifiers"]
    # Such a type can't be written inside the body, and a `const fn` can't call a trait.
    if re.search(r"\bimpl\b|^!$", returned) or "const" in " ".join(modifiers):
        return ()
    return (_at_top(body, _RUST_LEAVING.replace("TYPE", returned)),)
