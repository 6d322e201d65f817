"""Reads jest, vitest, mocha, tap and node:test tests, in JavaScript or TypeScript."""

from __future__ import annotations

import re
from itertools import takewhile

from autoloop.verify.weakening import braces
from autoloop.verify.weakening.model import ASSERTING_NAME, Case, Effect, Mark

_RUNNER = re.compile(r"(?P<prefix>[xf]?)((?P<test>it|test|specify)|describe|context|suite)")
_EFFECTS = {
    **dict.fromkeys(("x", "skip", "todo", "fixme"), Effect.SKIP),
    **dict.fromkeys(("skipIf", "runIf"), Effect.SKIP_IF),
    **dict.fromkeys(("fails", "failing", "fail"), Effect.XFAIL),
    **dict.fromkeys(("f", "only"), Effect.ONLY),
}
_MODIFIERS = {*_EFFECTS, "each", "for", "concurrent", "sequential", "serial", "describe"}
# The names that tap, tape, ava and node:test suites give to the object with the assertions.
_CONTEXT = re.compile(r"assert|t|tt|t\d|s+\d?t|tap|ctx|this|context")
_BARE = {"ok", "notOk", "is", "equal", "same", "strictSame", "deepEqual", "strictEqual", "throws"}
_BARE |= {"deepStrictEqual", "rejects", "fail"}
_METHOD = re.compile(
    r"(?i)assert|(not)?(deep|strict|loose)*(equals?|same|ok|match|has|is)(strict|only)?|not|type"
    r"|(iferr|err)(or)?|fail|true|false|truthy|falsy|like|regex|(doesnot|not)?(throw|reject|match)"
    r"s?(async)?|resolves|(match)?snapshot|strictnotsame"
)
_ABOUT_TYPES = re.compile(r"(expect|assert)(Exact|Not)?(Type(Of)?|Assignable|Any|Unknown)")


class Reader(braces.Reader):
    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, text)
        # As in `const slow = it.skip`: whether it makes a test, and what it does to it.
        self.aliases: dict[str, tuple[bool, list[Effect]]] = {}
        self.tables: dict[str, int] = {}

    def _rows(self, at: int) -> int | None:
        tokens = self.tokens
        if tokens[at].startswith('"'):
            return len(tokens[at].strip('" \n').splitlines()) - 1
        if tokens[at + 2] == ")":
            return self.tables.get(tokens[at + 1])
        rows = tokens.items(at + 1)
        if tokens[at + 1] != "[" or any(tokens[row.start] == "..." for row in rows):
            return None
        return len({tuple(tokens.span(row)) for row in rows})

    def _options(self, case: Case, opener: int) -> None:
        tokens = self.tokens
        for key, *value in map(tokens.span, tokens.items(opener)):
            if key in ("skip", "todo", "only", "fails") and value != [":", "false"]:
                is_certain = len(value) == 2 and (value[1] == "true" or value[1][0] == '"')
                effect = _EFFECTS[key] if is_certain or key != "skip" else Effect.SKIP_IF
                case.marks.append(Mark(effect, tokens.lines[opener]))

    def _test(self, parent: Case, at: int, is_test: bool, effects: list[Effect]) -> int | None:
        tokens, case = self.tokens, self.child(parent, at, "", is_test)
        case.marks = [Mark(effect, case.line) for effect in effects]
        call = at + 1
        while tokens[call] in (".", "["):
            modifier = tokens[call + 1].removeprefix('"')
            if modifier not in _MODIFIERS:
                return None
            if modifier in _EFFECTS:
                case.marks.append(Mark(_EFFECTS[modifier], tokens.lines[call]))
            case.is_test &= modifier != "describe"
            call += 2 + (tokens[call] == "[")
            if modifier in ("each", "for"):
                case.add_rows(self._rows(call))
                case.words += tokens.words(call, tokens.end(call) + 1)
            if modifier in ("each", "for", "skipIf", "runIf"):
                call = tokens.end(call) + 1
        arguments = tokens.items(call) if tokens[call] == "(" else []
        stop = tokens.end(call)
        arrows = [i for i in tokens.level(call + 1, stop) if tokens[i] in ("=>", "function")]
        is_titled = tokens[call + 1].startswith('"')
        # `pattern.test(text)` is no test, and neither is `test.skip()` inside one.
        if not arguments or not (arrows or (is_titled and tokens[at - 1] != ".")):
            return None
        title = tokens.words(call + 1, arguments[0].stop) if is_titled or arguments[1:] else []
        case.name = '"' + " ".join(" ".join(title).split()) + '"'
        if len(arguments) == 1 and not arrows:
            case.marks.append(Mark(Effect.SKIP, case.line))
        for argument in arguments:
            if tokens[argument.start] == "{":
                self._options(case, argument.start)
        blocks = (i for i in tokens.level(arrows[0] if arrows else stop, stop) if tokens[i] == "{")
        block = next(blocks, call)
        self.body(case, block, tokens.end(block))
        return stop

    def _binding(self, parent: Case, at: int) -> int | None:
        """Reads what follows `const name =`."""
        tokens, name, value = self.tokens, self.tokens[at + 1], at + 3
        if tokens[value] == "[":
            self.tables[name] = len(tokens.items(value))
        line = [i for i in tokens.level(value, value + 40) if tokens.lines[i] == tokens.lines[at]]
        texts = list(takewhile(";".__ne__, (tokens[i] for i in line)))
        runner = next(filter(None, map(_RUNNER.fullmatch, texts)), None)
        if runner and "(" not in texts[texts.index(runner[0]) :] and "=>" not in texts:
            effects = [
                _EFFECTS[t] for t in (runner["prefix"], *texts) if t in _EFFECTS and t != "x"
            ]
            effects += [Effect.SKIP] * (runner["prefix"] == "x")
            if effects or len(texts) <= 2:
                certain = [Effect.SKIP_IF] if "?" in texts else effects
                self.aliases[name] = (bool(runner["test"]), certain)
        value += tokens[value] == "async"
        arrow = tokens.end(value) + 1
        if tokens[value] == "function" or (tokens[arrow], tokens[arrow + 1]) == ("=>", "{"):
            return self._helper(parent, at, name, value)
        return None

    def _helper(self, parent: Case, at: int, name: str, start: int) -> int | None:
        tokens = self.tokens
        block = next((i for i in tokens.level(start, start + 200) if tokens[i] in ("{", ";")), at)
        # A function inside a test is part of it.
        if parent.is_test or tokens[block] != "{":
            return None
        self.body(self.child(parent, at, name, False), block, tokens.end(block))
        return tokens.end(block)

    def definition(self, parent: Case, at: int) -> int | None:
        tokens, token = self.tokens, self.tokens[at]
        if token == "function" and tokens[at + 2] in ("(", "<") and tokens[at + 1] != "(":
            return self._helper(parent, at, tokens[at + 1], at + 2)
        if token in ("const", "let", "var") and tokens[at + 2] == "=":
            return self._binding(parent, at)
        if token in self.aliases and tokens[at - 1] != ".":
            return self._test(parent, at, *self.aliases[token])
        if runner := _RUNNER.fullmatch(token):
            effects = [_EFFECTS[runner["prefix"]]] if runner["prefix"] else []
            return self._test(parent, at, bool(runner["test"]), effects)
        return None

    def assertion(self, at: int) -> range | None:
        tokens, token = self.tokens, self.tokens[at]
        if token == "should" and tokens[at - 1] == ".":
            return range(at, at + 3)
        if token == "throw":
            return range(at, tokens.end(at + 3) + 1)
        if tokens[at + 1] == "." and _CONTEXT.fullmatch(token):
            if token != "assert" and not _METHOD.fullmatch(tokens[at + 2]):
                return None
        elif token in _BARE:
            if tokens[at - 1] == "." or tokens[at + 1] != "(":
                return None
        elif token != "expect" and not ASSERTING_NAME.match(token):
            return None
        end, calls = at + 1, []
        if tokens[end] == "<":
            end = next((i for i in tokens.level(end, end + 200) if tokens[i] == "("), end)
        while tokens[end] in (".", "("):
            calls += [end] * (tokens[end] == "(")
            end = tokens.end(end) + 1 if tokens[end] == "(" else end + 2
        if not calls or (token == "expect" and end == tokens.end(at + 1) + 1):
            return None
        if "fail" not in tokens.span(range(at, calls[0])) and self.is_trivial(*calls):
            return None
        # How each library is addressed is left out.
        return range(calls[0], end)

    def wording(self, at: int, span: range) -> tuple[str, ...]:
        # Libraries word these with nothing in common, so any new one stands for one that has gone.
        if _ABOUT_TYPES.fullmatch(self.tokens[at]):
            return ("an assertion about a type",)
        return super().wording(at, span)

    def notice(self, case: Case, at: int, is_conditional: bool) -> None:
        tokens = self.tokens
        is_call = (tokens[at - 1], tokens[at + 1]) == (".", "(")
        if tokens[at] in ("skip", "todo", "fixme") and is_call:
            if _CONTEXT.fullmatch(tokens[at - 2]) or tokens[at - 2] == "test":
                is_conditional = is_conditional or tokens[at - 3] == ")" != tokens[at + 2]
                effect = Effect.SKIP_IF if is_conditional else Effect.SKIP
                case.marks.append(Mark(effect, tokens.lines[at]))
        elif tokens[at] == "of" and tokens[at + 1] == "[":
            case.add_rows(len(tokens.items(at + 1)))
        elif tokens[at] == "of":
            case.add_rows(self.tables.get(tokens[at + 1]))
