"""Reads Rust tests, in `tests/` and among the source."""

from __future__ import annotations

import re

from autoloop.verify.weakening import braces, paths
from autoloop.verify.weakening.model import ASSERTING_NAME, MODULE, Case, Effect, Mark

_TESTS = {"test", "rstest", "test_case", "quickcheck", "wasm_bindgen_test"}
_QUALIFIERS = {"pub", "async", "unsafe", "const", "extern", "("}


class Reader(braces.Reader):
    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, text)
        self.in_tests = paths.in_test_folder(path) or bool(re.search(r"tests?\.rs$", path))

    def _attribute(self, case: Case, opener: int) -> None:
        tokens = self.tokens
        words = tokens.words(opener, tokens.end(opener))
        head = [tokens[i] for i in tokens.level(opener + 1, tokens.end(opener))]
        effect = None
        if _TESTS.intersection(head):
            case.is_test = True
        if head[:1] in (["case"], ["test_case"]):
            case.add_rows(1)
            case.words += words
        elif head[:1] == ["ignore"] or words in (["cfg", "any"], ["cfg", "false"]):
            effect = Effect.SKIP
        elif head[:1] == ["should_panic"]:
            effect = Effect.XFAIL
        elif (head[:1] == ["cfg_attr"] and "ignore" in words) or (
            head[:1] == ["cfg"] and words != ["cfg", "test"]
        ):
            effect = Effect.SKIP_IF
        if effect:
            case.marks.append(Mark(effect, tokens.lines[opener]))

    def _macro(self, parent: Case, at: int) -> int | None:
        """A macro that is given assertions outside any function makes a test of them."""
        tokens, stop = self.tokens, self.tokens.end(at + 2)
        inside = range(at + 3, stop)
        if "fn" in tokens.span(inside) or not any(map(self.assertion, inside)):
            return None
        name = tokens[at + 5] if tokens[at + 4] == ":" else tokens[at + 3]
        self.body(self.child(parent, at, name, True), at + 2, stop)
        return stop

    def definition(self, parent: Case, at: int) -> int | None:
        tokens = self.tokens
        if (tokens[at], tokens[at + 1], tokens[at + 2]) == ("#", "!", "["):
            self._attribute(parent, at + 2)
            return tokens.end(at + 2)
        around = tokens.parents[at]
        is_item = around < 0 or tokens[around - 2] == "mod"
        if is_item and tokens[at + 1] == "!" and tokens[at + 2] in ("(", "{"):
            return self._macro(parent, at) if tokens[at].isidentifier() else None
        if tokens[at] not in ("#", "fn", "mod") or parent.is_test:
            return None
        case, start = self.child(parent, at, "", False), at
        while (tokens[at], tokens[at + 1]) == ("#", "["):
            self._attribute(case, at + 1)
            at = tokens.end(at + 1) + 1
        is_for_tests = "test" in (words := tokens.words(start, at)) and words[:2] != ["cfg", "not"]
        while tokens[at] in _QUALIFIERS:
            at = tokens.end(at) + 1
        if tokens[at] not in ("fn", "mod") or not tokens[at + 1].isidentifier():
            return None
        case.name, case.line = tokens[at + 1], tokens.lines[at]
        block = next((i for i in tokens.level(at, at + 500) if tokens[i] in ("{", ";")), at)
        outer = self.in_tests
        self.in_tests = outer or is_for_tests or case.is_test
        if tokens[block] == ";" and tokens[at] == "mod" and is_for_tests:
            # Without this line, the tests in the module's own file are not compiled.
            case.name = MODULE + case.name
            self.cases.append(case)
        elif tokens[block] == "{" and (self.in_tests or tokens[at] == "mod"):
            self.body(case, block, tokens.end(block))
            if not case.is_test:
                # A helper that is left out of a build breaks it, and skips nothing.
                case.marks = []
        self.in_tests = outer
        return tokens.end(block)

    def assertion(self, at: int) -> range | None:
        tokens, token = self.tokens, self.tokens[at]
        opener = at + 1 + (tokens[at + 1] == "!")
        if not self.in_tests or tokens[opener] not in ("(", "[", "{"):
            return None
        if (token in ("panic", "check") and opener > at + 1) or (
            ASSERTING_NAME.match(token) and not self.is_trivial(opener)
        ):
            return range(opener, tokens.end(opener) + 1)
        return None

    def notice(self, case: Case, at: int, is_conditional: bool) -> None:
        if self.tokens[at] == "in" and self.tokens[at + 1] == "[":
            case.add_rows(len(self.tokens.items(at + 1)))
