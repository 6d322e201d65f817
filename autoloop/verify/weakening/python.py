"""Reads pytest and unittest tests."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autoloop.verify.weakening.model import (
    ASSERTING_NAME,
    WHOLE_FILE,
    Case,
    Effect,
    Mark,
    UnreadableError,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef

_MOST_REPAIRS = 20
_RAISING = {"raises", "warns", "deprecated_call", "fail", "RaisesGroup", "AssertionError"}
_SKIPS = {"skip", "skipTest", "SkipTest", "Skipped"}
_SKIPS_IF = {"skipif", "skipIf", "skipUnless", "importorskip"}
_XFAILS = {"xfail", "expectedFailure"}
_CATCH_ALL = {"AssertionError", "Exception", "BaseException"}
_SET_UP = {"setUp", "setUpClass", "asyncSetUp", "setUpModule", "setup_method", "setup_class"}


def _stand_in(line: str) -> str:
    if head := re.match(r"((async )?def|class) \w+(?=.*:$)", line):
        return f"{head[0]}():"
    if marker := re.match(r"@?[\w.]*(skip|xfail)\w*", line):
        return f"{marker[0]}()"
    return "if _:" if line.endswith(":") else "assert _" if "assert" in line else "_"


def parse(text: str) -> ast.Module:
    """The project's Python may be newer than ours, so a line that doesn't parse is stood in for."""
    # Newer Pythons would print a warning for each odd escape in the project's strings.
    warnings.filterwarnings("ignore", module="<project>")
    lines = text.split("\n")
    failed: list[int] = []
    while len(failed) < _MOST_REPAIRS:
        try:
            return ast.parse("\n".join(lines), "<project>")
        except SyntaxError as error:
            failed.append(min(error.lineno or 1, len(lines)))
        except (ValueError, MemoryError, RecursionError):
            break
        line = lines[failed[-1] - 1]
        if failed.count(failed[-1]) > 1:
            break
        lines[failed[-1] - 1] = line[: len(line) - len(line.lstrip())] + _stand_in(line.strip())
    raise UnreadableError(failed[0] if failed else 1)


def last_name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _words(node: ast.AST) -> Iterator[str]:
    """Without what only says that this is an assertion, which unittest and pytest spell apart."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    for child in ast.iter_child_nodes(node):
        yield from _words(child)
    if isinstance(node, ast.Constant):
        yield hex(node.value) if type(node.value) is int else str(node.value)
    elif isinstance(node, ast.Name | ast.Attribute):
        name = last_name(node)
        if name not in ("self", "pytest", "raises") and not re.match("assert[A-Z]", name):
            yield name


def _truth(node: ast.expr) -> bool | None:
    """None unless it is the same whatever the code under test does."""
    match node:
        case ast.Constant(value):
            return bool(value)
        case ast.Tuple(items) | ast.List(items):
            return bool(items)
        case ast.UnaryOp(ast.Not(), operand):
            return None if (truth := _truth(operand)) is None else not truth
        case ast.BoolOp(operator, values):
            decisive = isinstance(operator, ast.Or)
            truths = {_truth(value) for value in values}
            return decisive if decisive in truths else None if None in truths else not decisive
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]) if _are_same(left, right):
            return True
        case ast.Compare(ast.Constant(a), [ast.cmpop() as relation], [ast.Constant(b)]):
            # Any other relation between two literals is taken to hold, or its test would fail.
            return a == b or not isinstance(relation, ast.Eq)
    return None


def _are_same(left: ast.expr, right: ast.expr) -> bool:
    return ast.dump(left) == ast.dump(right)


def _conditions(test: ast.expr) -> list[ast.expr]:
    """`assert a and b` asks as much as two assertions, and so does a comparison of two pairs."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [part for value in test.values for part in _conditions(value)]
    match test:
        case ast.Compare(ast.Tuple(left), [ast.Eq()], [ast.Tuple(right)]) if left and len(
            left
        ) == len(right):
            sides = zip(left, right, strict=True)
            return [ast.Compare(a, [ast.Eq()], [b]) for a, b in sides if not _are_same(a, b)]
    return [] if _truth(test) else [test]


def _is_assertion(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    match last_name(node), node.args:
        case "assertTrue", [value, *_]:
            return not _truth(value)
        case "assertFalse", [value, *_]:
            return _truth(value) is not False
        case "assertEqual" | "assertIs", [left, right, *_]:
            return not _are_same(left, right)
    return last_name(node) in _RAISING or bool(ASSERTING_NAME.match(last_name(node)))


def _messages(call: ast.Call) -> list[ast.expr]:
    """`raises(E, match=text)` asks as much as `raises(E)` and an assertion about the message."""
    if last_name(call) in ("assertRaisesRegex", "assertWarnsRegex"):
        return call.args[1:2]
    return [keyword.value for keyword in call.keywords if keyword.arg == "match"]


def _can_fail(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Assert | ast.Raise) or _is_assertion(n) for n in ast.walk(node))


def _catches_failure(kinds: Iterable[ast.expr | None]) -> bool:
    return any(
        kind is None or any(last_name(node) in _CATCH_ALL for node in ast.walk(kind))
        for kind in kinds
    )


def _statements(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, bool]]:
    """Each statement of a module or class, and whether it is in a branch that is never taken."""
    for node in body:
        if isinstance(node, ast.If | ast.Try | ast.With):
            is_dead = isinstance(node, ast.If) and _truth(node.test) is False
            yield from ((inner, dead or is_dead) for inner, dead in _statements(node.body))
            yield from _statements(getattr(node, "orelse", []))
        else:
            yield node, False


class _Reader:
    def __init__(self, path: str, tree: ast.Module) -> None:
        self.path = path
        self.cases: list[Case] = []
        self.values: dict[str, ast.expr] = {}
        self.imports: dict[str, str] = {}
        # The statements of the function being read. One that it defines here must be used to count.
        self.inner: list[ast.stmt] = []
        for node, _ in _statements(tree.body):
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self.values[name] = value
                case ast.ImportFrom(names=names):
                    self.imports |= {a.asname or a.name: a.name for a in names}

    def name(self, node: ast.expr) -> str:
        """What a call or decorator refers to, through an alias."""
        target = node.func if isinstance(node, ast.Call) else node
        if not isinstance(target, ast.Name):
            return last_name(target)
        value = last_name(self.values.get(target.id))
        is_marker = value in _SKIPS | _SKIPS_IF | _XFAILS
        return value if is_marker else self.imports.get(target.id, target.id)

    def marks(self, node: ast.expr, is_conditional: bool = False) -> list[Mark]:
        if isinstance(node, ast.List | ast.Tuple):
            return [mark for item in node.elts for mark in self.marks(item)]
        name, line = self.name(node), node.lineno
        if name in _XFAILS:
            return [Mark(Effect.XFAIL, line)]
        if name in _SKIPS:
            return [Mark(Effect.SKIP_IF if is_conditional else Effect.SKIP, line)]
        if name not in _SKIPS_IF:
            return []
        call = self.values.get(node.id) if isinstance(node, ast.Name) else node
        if name == "importorskip" or not isinstance(call, ast.Call) or not call.args:
            return [Mark(Effect.SKIP_IF, line)]
        condition, skips_on = call.args[0], name != "skipUnless"
        if not isinstance(getattr(condition, "value", None), str) and _truth(condition) is skips_on:
            return [Mark(Effect.SKIP, line)]
        widens = ast.Or if skips_on else ast.And
        if isinstance(condition, ast.BoolOp) and isinstance(condition.op, widens):
            return [Mark(Effect.SKIP_IF, line)] * len(condition.values)
        return [Mark(Effect.SKIP_IF, line)]

    def is_marked(self, row: ast.expr) -> bool:
        return any(k.arg == "marks" and self.marks(k.value) for k in getattr(row, "keywords", ()))

    def rows(self, table: ast.expr, repeats_count: bool) -> int | None:
        if isinstance(table, ast.Name):
            table = self.values.get(table.id, table)
        if not isinstance(table, ast.List | ast.Tuple | ast.Set):
            return None
        if any(isinstance(row, ast.Starred) for row in table.elts):
            return None
        # A row that is marked is as good as gone, and a new one that is marked adds nothing.
        rows = [ast.dump(row) for row in table.elts if not self.is_marked(row)]
        return len(rows if repeats_count else set(rows))

    def block(self, case: Case, body: list[ast.stmt], is_conditional: bool) -> None:
        for node in body:
            self.visit(case, node, is_conditional)
            if isinstance(node, ast.Return):
                return

    def branch(self, case: Case, node: ast.If | ast.While, is_conditional: bool) -> None:
        truth = _truth(node.test)
        self.visit(case, node.test, is_conditional)
        if truth is not False:
            self.block(case, node.body, is_conditional or truth is None)
            match node.body[-1]:
                case ast.Return(None | ast.Constant(None)) | ast.Continue() if case.is_test:
                    if not any(map(_can_fail, node.body)):
                        case.marks.append(Mark(Effect.RETURN, node.lineno))
        if truth is not True:
            self.block(case, node.orelse, True)

    def call(self, case: Case, node: ast.Call, is_conditional: bool) -> None:
        name = self.name(node)
        case.uses[name] += 1
        if _is_assertion(node):
            case.assertions.append(tuple(_words(node)))
            case.assertions += [tuple(_words(pattern)) for pattern in _messages(node)]
        # Other things have a method named skip.
        owner = last_name(node.func.value) if isinstance(node.func, ast.Attribute) else "mark"
        if name != "skip" or owner == "mark" or "test" in self.imports.get(owner, owner):
            case.marks += self.marks(node, is_conditional)

    def attempt(self, case: Case, node: ast.Try, is_conditional: bool) -> None:
        if not _catches_failure(h.type for h in node.handlers if not _can_fail(h)):
            self.block(case, node.body, is_conditional)
        count = len(case.assertions)
        for handler in node.handlers:
            self.block(case, handler.body, True)
        case.in_handlers += len(case.assertions) - count

    def inner_function(self, case: Case, node: Function) -> None:
        if node.decorator_list or node.name in case.words or node not in self.inner:
            # What it returns or skips is not the test's doing.
            marks = case.marks[:]
            self.block(case, node.body, True)
            case.marks = marks

    def visit(self, case: Case, node: ast.AST, is_conditional: bool) -> None:
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        match node:
            case ast.Assert(test):
                case.assertions += [tuple(_words(part)) for part in _conditions(test)]
                count = len(case.assertions)
                self.visit(case, test, is_conditional)
                del case.assertions[count:]
                return
            case ast.If() | ast.While():
                self.branch(case, node, is_conditional)
                return
            case ast.Try():
                self.attempt(case, node, is_conditional)
                children, is_conditional = [*node.orelse, *node.finalbody], True
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for call in (item.context_expr for item in items):
                    if last_name(call) == "suppress" and _catches_failure([call]):
                        return
                    self.visit(case, call, is_conditional)
                self.block(case, body, is_conditional)
                return
            case ast.For(iter=table, body=body) if _can_fail(node):
                case.loops += 1
                # The rounds of a loop share their state, so a second one can check something new.
                case.add_rows(self.rows(table, repeats_count=True))
                if _truth(table) is not False:
                    self.block(case, body, is_conditional)
                children = [table, *node.orelse]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.inner_function(case, node)
                return
            case ast.Raise(ast.Name() | ast.Attribute() as error):
                case.marks += self.marks(error, is_conditional)
            case ast.Call():
                self.call(case, node, is_conditional)
        for child in children:
            self.visit(case, child, is_conditional)

    def decorate(self, case: Case, decorators: list[ast.expr]) -> None:
        for node in decorators:
            name = self.name(node)
            case.marks += self.marks(node)
            case.uses[name] += 1
            case.labels[name] = node.lineno
            if name == "fixture" and case.is_test:
                case.is_test = False
            if name in ("parametrize", "expand") and isinstance(node, ast.Call):
                tables = [k.value for k in node.keywords if k.arg == "argvalues"] or node.args[-1:]
                for table in tables:
                    case.add_rows(self.rows(table, repeats_count=False))
                    case.words += _words(self.values.get(last_name(table), table))

    def function(self, node: Function, parent: Case) -> Case:
        scope = (*parent.scope, parent.name) if parent.name != WHOLE_FILE else ()
        case = Case(self.path, node.lineno, node.name, scope, node.name.startswith("test"))
        case.words = [word for statement in node.body for word in _words(statement)]
        case.uses.update(argument.arg for argument in node.args.args)
        self.decorate(case, node.decorator_list)
        self.inner = node.body
        self.block(case, node.body, False)
        # unittest runs what this returns, and one that only adds tests uses those it is given.
        if node.name == "load_tests" and not {a.arg for a in node.args.args[1:2]} & {*case.words}:
            parent.marks.append(Mark(Effect.SKIP_IF, node.lineno))
        is_automatic = any("autouse" in ast.dump(d) for d in node.decorator_list)
        if (node.name in _SET_UP or is_automatic) and not self.path.endswith("conftest.py"):
            parent.marks += case.marks
            case.marks = []
        return case

    def assignment(self, group: Case, target: ast.expr, value: ast.expr) -> None:
        name = last_name(target)
        if name == "pytestmark":
            group.marks += self.marks(value)
            group.labels |= {self.name(n): n.lineno for n in getattr(value, "elts", [value])}
        elif name == "__test__" and _truth(value) is False and isinstance(target, ast.Name):
            group.marks.append(Mark(Effect.UNCOLLECTED, target.lineno))
        elif marks := self.marks(value):
            if self.name(value) == "importorskip":
                group.marks += marks
            else:
                self.cases.append(Case(self.path, target.lineno, name, marks=marks))

    def group(self, group: Case, body: list[ast.stmt]) -> list[Case]:
        """The functions of a module or class, with its marks on each test."""
        # A later definition replaces an earlier one of the same name.
        members: dict[str, list[Case]] = {}
        for node, is_dead in _statements(body):
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() if not is_dead:
                    members[node.name] = [self.function(node, group)]
                case ast.ClassDef() if not is_dead:
                    members[node.name] = self.test_class(node, group)
                case ast.Assign([ast.Attribute(ast.Name(name), "__test__")], ast.Constant(False)):
                    members.pop(name, None)
                case ast.Assign([ast.Name(name)], ast.Constant()) if name in members:
                    del members[name]
                case ast.Delete([ast.Name(name)]):
                    members.pop(name, None)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self.assignment(group, target, value)
        definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Assign
        for node in body:
            if not any(isinstance(inner, definitions) for inner, _ in _statements([node])):
                self.visit(group, node, False)
        cases = [case for found in members.values() for case in found]
        for case in cases:
            if case.is_test:
                case.marks += [replace(mark, owner=group.name) for mark in group.marks]
                case.uses.update(group.labels.keys())
                case.labels |= group.labels
            if case.is_test and group.name != WHOLE_FILE:
                case.rows += group.rows
                case.open_tables += group.open_tables
        group.marks = []
        return cases

    def test_class(self, node: ast.ClassDef, parent: Case) -> list[Case]:
        scope = (*parent.scope, parent.name) if parent.name != WHOLE_FILE else ()
        group = Case(self.path, node.lineno, node.name, scope)
        self.decorate(group, node.decorator_list)
        is_plain = all(last_name(base) == "object" for base in node.bases)
        has_init = any(getattr(member, "name", "") == "__init__" for member in node.body)
        if is_plain and (has_init or not node.name.startswith("Test")):
            group.marks.append(Mark(Effect.UNCOLLECTED, node.lineno))
        return self.group(group, node.body)


def read(path: str, text: str) -> list[Case]:
    tree = parse(text)
    reader = _Reader(path, tree)
    top = Case(path, 1, WHOLE_FILE)
    return [*reader.group(top, tree.body), *reader.cases, top]
