"""What reading a test's body has in common in JavaScript, Go and Rust."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import replace

from autoloop.verify.weakening import paths
from autoloop.verify.weakening.lexer import Tokens
from autoloop.verify.weakening.model import WHOLE_FILE, Case, Effect, Mark

_LITERAL = re.compile(r'["\d]|(true|false|null|nil|undefined|t)$|\W+$')


class Reader(ABC):
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.tokens = Tokens(text, paths.language(path))
        self.top = Case(path, 1, WHOLE_FILE)
        self.cases: list[Case] = []

    @abstractmethod
    def definition(self, parent: Case, at: int) -> int | None:
        """Reads a test, group or helper if one starts here, and gives its last token."""

    @abstractmethod
    def assertion(self, at: int) -> range | None:
        """The tokens of an assertion that starts here, unless it can't fail."""

    @abstractmethod
    def notice(self, case: Case, at: int, is_conditional: bool) -> None:
        """Adds any mark or table that starts here."""

    def read(self) -> list[Case]:
        self.body(self.top, -1, len(self.tokens))
        return self.cases

    def child(self, parent: Case, at: int, name: str, is_test: bool) -> Case:
        scope = () if parent is self.top else (*parent.scope, parent.name)
        return Case(self.path, self.tokens.lines[at], name, scope, is_test)

    def wording(self, at: int, span: range) -> tuple[str, ...]:
        """What the assertion that starts here is known by when it moves."""
        return tuple(self.tokens.words(span.start, span.stop))

    def is_trivial(self, *openers: int) -> bool:
        """Whether the arguments in these brackets decide the outcome by themselves."""
        values = [self.tokens.span(item) for at in openers for item in self.tokens.items(at)]
        values = [value for value in values if value != ["t"]]
        if not values or values[0] == ["false"] != values[-1]:
            return False
        return (
            all(_LITERAL.match(token) for value in values for token in value)
            or values[:1] == values[1:2]
            or values[0][-2:] == ["||", "true"]
            or values[0][:2] == ["true", "||"]
        )

    def _block_after(self, at: int) -> int:
        """The first token of what an `if` governs."""
        tokens = self.tokens
        if paths.language(self.path) == "javascript":
            return tokens.end(at + 1) + 1
        return next((i for i in tokens.level(at, at + 200) if tokens[i] == "{"), at)

    def _is_bare_return(self, at: int) -> bool:
        tokens = self.tokens
        return tokens[at] == "return" and (
            tokens[at + 1] in (";", "}", "", "Ok") or tokens.lines[at + 1] > tokens.lines[at]
        )

    def _is_in_catch(self, at: int) -> bool:
        block = self.tokens.parents[at]
        return "catch" in (self.tokens[block - 1], self.tokens[block - 4])

    def _leaves_quietly(self, at: int, opener: int) -> bool:
        """Whether this `if` ends the test, or one round of its loop, without failing it."""
        tokens, block = self.tokens, self._block_after(at)
        start = block + (tokens[block] == "{")
        for index in tokens.level(start, max(tokens.end(block), start + 1)):
            if tokens[index] == "continue" or self._is_bare_return(index):
                is_own = tokens[index] == "continue" or tokens.parents[at] == opener
                return is_own and not any(map(self.assertion, range(start, index)))
        return False

    def _dead_until(self, at: int, opener: int) -> int:
        """Where the code ends that this token keeps from running, or from failing the test."""
        tokens = self.tokens
        if tokens[at] == "if":
            block = self._block_after(at)
            condition = [t for t in tokens.span(range(at + 1, block)) if t not in ("(", ")")]
            # Go allows a statement before the condition.
            condition = condition[condition.index(";") + 1 :] if ";" in condition else condition
            ends = (condition[:2], condition[:-3:-1])
            if condition in (["false"], ["0"]) or ["false", "&&"] in ends:
                return tokens.end(block)
        elif tokens[at] == "try" and tokens[(end := tokens.end(at + 1)) + 1] == "catch":
            handler = tokens.end(end + 2) + 1 if tokens[end + 2] == "(" else end + 2
            inside = range(handler, tokens.end(handler))
            if not any(
                tokens[i] in ("throw", "done", "reject") or self.assertion(i) for i in inside
            ):
                return end
        elif self._is_bare_return(at) and tokens.parents[at] == opener:
            is_governed = tokens[at - 1] == "else" or (
                tokens[at - 1] == ")" and tokens.lines[at - 1] == tokens.lines[at]
            )
            return 0 if is_governed or opener < 0 else tokens.end(opener)
        return 0

    def body(self, case: Case, opener: int, stop: int) -> None:
        tokens, first_child = self.tokens, len(self.cases)
        at, dead_until, asserted_until = opener + 1, 0, 0
        while at < stop:
            token, known = tokens[at], len(self.cases)
            if (end := self.definition(case, at)) is not None:
                if at < dead_until:
                    for inner in self.cases[known:]:
                        inner.marks += [Mark(Effect.SKIP, inner.line)] * inner.is_test
                at = max(at, end) + 1
                continue
            case.words += tokens.words(at, at + 1)
            if token in ("if", "try", "return"):
                dead_until = max(dead_until, self._dead_until(at, opener))
            if token == "if" and case.is_test and self._leaves_quietly(at, opener):
                case.marks.append(Mark(Effect.RETURN, tokens.lines[at]))
            if at >= dead_until:
                if at >= asserted_until and (span := self.assertion(at)):
                    case.assertions.append(self.wording(at, span))
                    case.in_handlers += self._is_in_catch(at)
                    # Assertions in a callback count by themselves.
                    if not {"=>", "function"}.intersection(tokens.span(span)):
                        asserted_until = span.stop
                case.loops += token in ("for", "forEach")
                if tokens[at + 1] == "(" and token.isidentifier():
                    case.uses[token] += 1
                self.notice(case, at, tokens.parents[at] != opener or tokens[at - 1] == ")")
            at += 1
        self._hand_down(case, self.cases[first_child:])
        self.cases.append(case)

    def _hand_down(self, case: Case, inside: list[Case]) -> None:
        if not (tests := [inner for inner in inside if inner.is_test]):
            return
        shared = [mark for mark in case.marks if mark.effect is not Effect.ONLY]
        for test in tests:
            test.marks += [replace(mark, owner=case.name) for mark in shared]
        # A test that only holds others is a group.
        case.is_test = case.is_test and bool(case.assertions)
        if case.is_test:
            case.marks = [replace(mark, owner=case.name) for mark in case.marks]
        else:
            case.marks = [mark for mark in case.marks if mark.effect is Effect.ONLY]
