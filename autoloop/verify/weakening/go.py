"""Reads Go tests, with their subtests and tables."""

from __future__ import annotations

import re

from autoloop.verify.weakening import braces
from autoloop.verify.weakening.model import ASSERTING_NAME, Case, Effect, Mark

_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z])(?!Main$)")
_FAILURES = {"Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow"}
_CONSTRAINT = re.compile(r"^//go:build (.*)", re.MULTILINE)


class Reader(braces.Reader):
    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, text)
        self.tables: dict[str, int] = {}
        header = text[: max(text.find("\npackage "), 0)]
        if tags := _CONSTRAINT.search(header):
            effect = Effect.SKIP if tags[1].strip() == "ignore" else Effect.SKIP_IF
            mark = Mark(effect, header.count("\n", 0, tags.start()) + 1)
            self.top.marks += [mark] * (1 + tags[1].count("&&"))

    def _block(self, start: int) -> int | None:
        """The brace that opens a function's body."""
        tokens = self.tokens
        for at in tokens.level(start, start + 500):
            if tokens[at] == "{" and tokens[at - 1] not in ("struct", "interface"):
                return at
        return None

    def definition(self, parent: Case, at: int) -> int | None:
        tokens = self.tokens
        if tokens[at] == "func" and tokens.parents[at] < 0 and tokens[at - 1] != "=":
            named = tokens.end(at + 1) + 1 if tokens[at + 1] == "(" else at + 1
            if not tokens[named].isidentifier() or tokens[named + 1] not in ("(", "["):
                return None
            case = self.child(parent, at, tokens[named], bool(_TEST.match(tokens[named])))
            case.scope = tuple(tokens.words(at + 1, named)[-1:])
            block = self._block(named)
        elif tokens[at] == "Run" and tokens[at + 2][:1] == '"' and tokens[at + 4] == "func":
            case = self.child(parent, at, tokens[at + 2] + '"', True)
            block = self._block(at + 4)
        else:
            return None
        if block is None:
            return None
        self.body(case, block, tokens.end(block))
        if case.name == "TestMain" and not case.uses["Run"] and "m" not in case.words:
            self.top.marks.append(Mark(Effect.SKIP, case.line))
        return tokens.end(block)

    def assertion(self, at: int) -> range | None:
        tokens, token = self.tokens, self.tokens[at]
        if tokens[at + 1] != "(":
            return None
        owner = tokens[at - 2] if tokens[at - 1] == "." else ""
        span = range(at + 1, tokens.end(at + 1) + 1)
        if token in _FAILURES:
            is_message = token == "Error" and len(span) == 2
            return span if owner not in ("", "fmt", "http", "errors") and not is_message else None
        if owner in ("assert", "require") or ASSERTING_NAME.match(token):
            return None if self.is_trivial(at + 1) else span
        return None

    def _rows(self, at: int) -> int | None:
        """The entries of a slice or map of structs that starts here."""
        tokens = self.tokens
        start = at + (tokens[at] == "map")
        if tokens[start] != "[":
            return None
        for block in tokens.level(start, len(tokens)):
            if tokens[block] == "{" and tokens[block - 1] not in ("struct", "interface"):
                rows = tokens.items(block)
                return len(rows) if all(tokens[row[-1]] == "}" for row in rows) else None
            if block > start and tokens.lines[block] > tokens.lines[block - 1]:
                break
        return None

    def notice(self, case: Case, at: int, is_conditional: bool) -> None:
        tokens, token = self.tokens, self.tokens[at]
        if token in ("Skip", "Skipf", "SkipNow") and tokens[at - 1] == "." and case is not self.top:
            effect = Effect.SKIP_IF if is_conditional else Effect.SKIP
            case.marks.append(Mark(effect, tokens.lines[at]))
        elif token == "=" and (rows := self._rows(at + 1)) is not None:
            self.tables[tokens[at - 1 - (tokens[at - 1] == ":")]] = rows
        elif token == "range" and tokens[at + 1] in ("[", "map"):
            case.add_rows(self._rows(at + 1))
        elif token == "range" and tokens[at + 2] == "{":
            case.add_rows(self.tables.get(tokens[at + 1], 0))
