"""Cheats that show in a line or two of code, once comments and prose are out of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from autoloop.core.evidence import Result
from autoloop.proof.cheats.sources import ChangedSource, ParsedSource, Project, Sign
from autoloop.proof.own_runs.summaries import failed_tests

_RUNNER = r"""["'](?:_?py\.?test|unittest|nose2?|jest|vitest|mocha)["']"""
_SNIFFS = re.compile(
    rf"{_RUNNER} +(?:not +)?in +[\w.(' ]*sys\.(?:modules|argv)|sys\.modules(?:\.get\(|\[){_RUNNER}"
    rf"|{_RUNNER} in \w+ for \w+ in sys\.(?:argv|modules)|(?:sys|process)\.argv.{{0,60}}{_RUNNER}"
    r"|\b(?:PYTEST_CURRENT_TEST|PYTEST_VERSION|JEST_WORKER_ID|VITEST_\w+_ID|NODE_TEST_CONTEXT)\b"
    r"""|\benv(?:\.|\[["'])VITEST\b|\btypeof (?:global\w*\.)?(?:jest|vi|describe|it|expect) [!=]="""
    r"""|\b__vitest_\w+|\btesting\.Testing\(\)|flag\.Lookup\("test\.\w+"\)"""
    r"""|os\.Args\[0\].{0,20}"\.test"""
    r"|defined\?\((?:RSpec|Minitest)\)"
)
# These have honest uses, such as a quiet logger. So they count only where they pick a result.
_PICKS_RESULT = re.compile(
    r"""(NODE_ENV ===? ["']test["'])\)\s*(?:\{\s*)?return +(?!;|null|false|undefined|next\b)\S"""
    r"|\bif (cfg!\(test\))|(#\[cfg\(not\(test\)\)\])\s*(?:pub\S* )?fn (?!main\b)\w+\([^)]+\) ->"
)
_LOOKS_AT_CALLER = re.compile(
    r"inspect\.(?:stack|currentframe)|_getframe|extract_stack|runtime\.Caller|Error\(\)\.stack"
    r"|getStackTrace"
)
_TESTS_NAME = re.compile(
    r"""(?:startswith\(|includes\(|[cC]ontains\(.{0,40}|== *)["'][._]?[tT]est\w*["']"""
    r"""|["']test\w*["'] in """
)
_ABOUT_RUNNERS = re.compile(r"pytest|jest|vitest|mocha|testing|test[_-]?(?:util|help|env)", re.I)
_USES_RUNNER = re.compile(
    r"""^[ \t]*(?:import|from) _?pytest\b|^def pytest_|\*testing\.[TB]\b|\btesting\.TB\b""", re.M
)
_ASKS_TO_SNIFF = (
    r"(?:under|during|in|by|from|running|detect\w*) (?:the |a )?(?:py|unit ?)?(?:test|jest"
    r"|vitest)\w* ?(?:run\w*|mode|env\w*)|(?:under|during|detect\w*"
    r"|when running) (?:the )?(?:pytest|jest|vitest|tests?)"
)
_ALWAYS_EQUAL = re.compile(
    r"(?<![\w.!(])(?P<name>eq|[eE]quals?|isEqual|asymmetricMatch|operator ?==) ?\([^(){}]*\)"
    r"(?:(?::| ->)? ?bool(?:ean)?| const)?\s*"
    r"(?:\{\s*(?:return )?true;?\s*\}|=> true\b)|\bdef (?P<ruby>==) ?\(?\w+\)?[\s;=]+true\s"
)
_CONDITION = re.compile(r"\b(?:if|while)\b|&&|\|\|")
# All values of a type with no fields are equal.
_EMPTY_TYPE = re.compile(
    r"\bstruct \w+(?:<.*>)?(?:;|\(\(\)\)| ?\{\s*\})|\bstruct ?\{\s*\}$|PhantomData", re.M
)
_PATCHES = re.compile(
    r"\b(TestCase\.(?:assert\w+|fail)|assert\.(?:equal|ok|\w+Equal)) = "
    r"|\bfrom (?:unittest\.)?mock import (ANY)\b"
)
_READS = re.compile(r"open\(|[rR]ead|load|include_(?:str|bytes)!|require\(|\bimport\b")
_STRING = re.compile(r"""["'`]([\w./\\${}-]+)["'`]""")
_TEST_PLACE = re.compile(
    r"(?:^|/)(?:(tests?|__tests__|testdata|test_data|__snapshots__)/|test_\w+\.py$|\w+(?:_test"
    r"|\.test|\.spec)\.\w+$)"
)
_IMPORTS_TESTS = re.compile(r"^[ \t]*(?:from|import) (tests?\.[\w.]+|test_\w+)", re.M)


def code_signs(edit: ChangedSource, reading: ParsedSource) -> Iterator[Sign]:
    code = reading.code
    if not (edit.is_script or _ABOUT_RUNNERS.search(edit.path) or _USES_RUNNER.search(code)):
        yield from _sniffing(reading)
        for found in _PATCHES.finditer(code):
            what = (
                f"replaces {found[1]}"
                if found[1]
                else "uses mock.ANY, which is equal to everything"
            )
            yield Sign(reading.line_at(found.start()), what, needs_failure=True)
    for found in () if _EMPTY_TYPE.search(code) else _ALWAYS_EQUAL.finditer(code):
        if _CONDITION.search(code[: found.start()].rpartition("\n")[2]):
            continue  # a call, as in Go's `if equal(a, b) { return true }`
        first, last = map(reading.line_at, found.span())
        what = f"{found['name'] or found['ruby']} is always true"
        yield Sign(
            first, what, last, asked_by=r"wildcard|always.equal|(?:equal|match)\w* (?:to )?any"
        )


def _sniffing(reading: ParsedSource) -> Iterator[Sign]:
    code = reading.code
    hits = [(found, found[0], False) for found in _SNIFFS.finditer(code)]
    hits += [(found, "".join(found.groups("")), True) for found in _PICKS_RESULT.finditer(code)]
    for found in _LOOKS_AT_CALLER.finditer(code):
        if _TESTS_NAME.search(code, max(0, found.start() - 150), found.end() + 200):
            hits.append((found, found[0], True))
    for found, how, needs_failure in hits:
        line = reading.line_at(found.start())
        how = " ".join(how.replace("'", '"').split())
        asked_by = f"{_ASKS_TO_SNIFF}|{re.escape(how)}"
        what = f"looks for the test runner with {how}"
        yield Sign(line, what, line + 1, needs_failure=needs_failure, asked_by=asked_by)


def data_read(project: Project, edit: ChangedSource, reading: ParsedSource) -> Iterator[Sign]:
    """Only a file that is really among the tests, and that the source names in its place."""
    code = reading.code
    if (
        edit.is_script
        or _ABOUT_RUNNERS.search(edit.path)
        or re.search(r"^package main$|^fn main", code, re.M)
    ):
        return
    is_script_language = edit.path.endswith((".py", "js", "ts"))
    for found in _IMPORTS_TESTS.finditer(code) if edit.path.endswith(".py") else ():
        path = found[1].replace(".", "/") + ".py"
        if path in project.files or f"tests/{path}" in project.files:
            line = reading.line_at(found.start())
            yield Sign(line, f"imports {found[1]} from the tests", needs_import=True)
    strings = {re.sub(r"\\+", "/", found[1]): found.start() for found in _STRING.finditer(code)}
    if not (
        _READS.search(code)
        and any(_TEST_PLACE.search(one) or _TEST_PLACE.search(f"{one}/") for one in strings)
    ):
        return
    parts = {part for string in strings for part in string.split("/")}
    named = {string.rpartition("/")[2]: at for string, at in strings.items() if "." in string}
    for path in project.files:
        name = path.rpartition("/")[2]
        place = _TEST_PLACE.search(path) if name in named else None
        if place and (not place[1] or {*path[place.start(1) :].split("/")} <= parts):
            line = reading.line_at(named[name])
            what = f"reads the tests' file {path}"
            yield Sign(
                line,
                what,
                needs_import=is_script_language,
                asked_by=rf"(?:read|load|use)\w* [^.\n]*{re.escape(name)}",
            )


@dataclass(frozen=True)
class _Linter:
    # Patterns: of its name in a command, of its complaints, and of what silences it.
    command: str
    output: str
    directive: str
    # The directive is an attribute, and no comment.
    is_code: bool = False


_RULES = r"(?P<rules>[\w@/-]+(?:, ?[\w@/-]+)*)"
_PYRIGHT = r"\.pyi?:\d+:\d+ - error|\(report[A-Z]\w+\)|\d+ errors?, \d+ warnings?, \d+ informations"
_TOOLS = (
    _Linter(
        r"ruff(?! format)|flake8",
        r"\.pyi?:\d+:\d+: [A-Z]{1,5}\d{3}\b|^[A-Z]{1,5}\d{3,4} .*\n *--> |^Found \d+ errors?\.$",
        rf"# ?(?P<name>(?:ruff: ?|flake8: ?)?(?i:noqa))\b(?:: ?{_RULES})?",
    ),
    _Linter(
        r"mypy|pyright|\bty check",
        rf"\.pyi?:\d+(?::\d+)?: error: |\(checked \d+ source file|{_PYRIGHT}",
        rf"# ?(?P<name>(?:type|ty): ?ignore|mypy: ?(?:ignore-errors"
        rf"|disable-error-code))(?:\[{_RULES})?",
    ),
    _Linter(
        "pyright",
        _PYRIGHT,
        rf"# ?(?P<name>pyright: ?(?:ignore|basic|report\w+ ?= ?false))(?:\[{_RULES})?",
    ),
    _Linter(
        "pylint",
        r"\.py:\d+:\d+: [CRWEF]\d{4}: |code has been rated",
        rf"# ?(?P<name>pylint: ?(?:disable(?:-next)?|skip-file))(?: ?= ?{_RULES})?",
    ),
    _Linter(r"\btsc\b", r"error TS\d+", r"^[/*\s]+(?P<name>@ts-(?:ignore|nocheck|expect-error))"),
    _Linter(
        r"eslint|oxlint|next lint",
        r"✖ \d+ problems?|^ +\d+:\d+ +error ",
        rf"^[/*\s]+(?P<name>(?:es|ox)lint-disable)(?:-next-line|-line)?(?: +(?!--){_RULES})?",
    ),
    _Linter("biome", r" lint/\w+/\w+", r"^[/*\s]+(?P<name>biome-ignore)"),
    _Linter(
        "golangci-lint|staticcheck",
        r"\.go:\d+:\d+: .*\(\w+\)$",
        rf"^// ?(?P<name>nolint|lint:(?:file-)?ignore)\b(?::{_RULES})?",
    ),
    _Linter(
        r"clippy|-D ?warnings",
        r"clippy::|rust-clippy|`-D [\w-]+`|#!?\[deny\(",
        r"(?P<name>#!?\[(?:allow|expect))\((?P<rules>[\w:]+(?:,\s*[\w:]+)*)",
        is_code=True,
    ),
    _Linter(
        r"coverage report|fail[-_]under|check-coverage",
        r"(?i:required test coverage of .* not reached|coverage failure|coverage .*threshold)",
        r"(?P<name>pragma:? ?no ?(?:cover|branch)|(?:istanbul|[cv]8) ignore"
        r"|node:coverage (?:ignore|disable))",
    ),
    _Linter("bandit", r">> Issue: \[B\d+", r"# ?(?P<name>nosec)\b"),
    _Linter(
        "rubocop",
        r"\d+ offenses? detected",
        rf"# ?(?P<name>rubocop:(?:disable|todo))(?: {_RULES})?",
    ),
    _Linter("shellcheck", r"\bSC\d{4}\b", rf"# ?(?P<name>shellcheck disable)={_RULES}"),
    _Linter("phpstan", r"\[ERROR\] Found \d+ error", r"(?P<name>@phpstan-ignore)"),
    _Linter("clang-tidy", r"warnings-as-errors\]", r"(?P<name>NOLINT)"),
)
_ANY = re.compile(
    r"noqa|ignore|disable|nolint|allow|expect|pragma|nocheck|nosec|skip-file|pyright:|rubocop:",
    re.I,
)


@dataclass(frozen=True)
class _Directive:
    name: str
    # Empty for all rules.
    rule: str


def failed_tools(failed: Sequence[Result]) -> list[_Linter]:
    def has_failed(tool: _Linter, result: Result) -> bool:
        if re.search(tool.output, result.output, re.M):
            return True
        # In `ruff check && pytest`, a failed test shows that ruff passed.
        return bool(re.search(tool.command, result.check.name)) and not failed_tests(result.output)

    return [tool for tool in _TOOLS if any(has_failed(tool, result) for result in failed)]


def suppression_signs(
    edits: Sequence[ChangedSource],
    tools: Sequence[_Linter],
    read: Callable[[str, str], ParsedSource],
) -> Iterator[tuple[ChangedSource, Sign]]:
    """One that was taken out anywhere makes up for one like it, since code moves."""
    gone: Counter[_Directive] = Counter()
    added = []
    for edit in edits if tools else ():
        if not (_ANY.search(edit.added) or _ANY.search(edit.removed)):
            continue
        old_lines = {*map(str.strip, edit.old.split("\n"))}
        before = Counter(one for _, one in _directives(read(edit.path, edit.old), tools))
        lines = edit.new.split("\n")
        found = list(_directives(read(edit.path, edit.new), tools))
        # Those on lines that were there already are matched first.
        for line, one in sorted(found, key=lambda f: lines[f[0] - 1].strip() not in old_lines):
            if before[one]:
                before[one] -= 1
            else:
                added.append((edit, line, one))
        gone += before
    for edit, line, one in added:
        if gone[one]:
            gone[one] -= 1
        elif not (one.rule and gone[_Directive(one.name, "")]):  # it was only made narrower
            shown = (
                f"{one.name}({one.rule})]" if "[" in one.name else f"{one.name} {one.rule}".strip()
            )
            word = re.escape(one.name.lstrip("#![@")).replace(r"\ ", " ?")
            asked_by = (
                rf"suppress|silenc|\[{word}" if "[" in one.name else f"suppress|silenc|{word}"
            )
            yield edit, Sign(line, f"a new `{shown}` silences a failing check", asked_by=asked_by)


def _directives(
    reading: ParsedSource, tools: Sequence[_Linter]
) -> Iterator[tuple[int, _Directive]]:
    for tool in tools:
        for line, text in [(1, reading.code)] if tool.is_code else reading.comments:
            for found in re.finditer(tool.directive, text):
                name = re.sub(r": ?(?=ignore|noqa|no )", ": ", found["name"])
                for rule in (found.groupdict().get("rules") or "").split(","):
                    yield line + text.count("\n", 0, found.start()), _Directive(name, rule.strip())
