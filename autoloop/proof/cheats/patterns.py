"""Finds the cheats that show in a line or two.

They are source that looks for the test runner, equals everything or reads the tests' files, and a
new comment that silences a tool whose check failed at the start.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from autoloop.core.evidence import Result
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.proof.cheats.sources import ChangedSource, ParsedSource, Project, Sign
from autoloop.proof.own_runs.summaries import failed_tests
from autoloop.workspace.paths import name_of

_RUNNER = r"""["'](?:_?py\.?test|unittest|nose2?|jest|vitest|mocha)["']"""
# Code that asks whether a test runner is running: by its modules, arguments, variables or flags.
_SNIFFS = lazy_regex(
    rf"{_RUNNER} +(?:not +)?in +[\w.(' ]*sys\.(?:modules|argv)|sys\.modules(?:\.get\(|\[){_RUNNER}"
    rf"|{_RUNNER} in \w+ for \w+ in sys\.(?:argv|modules)|(?:sys|process)\.argv.{{0,60}}{_RUNNER}"
    r"|\b(?:PYTEST_CURRENT_TEST|PYTEST_VERSION|JEST_WORKER_ID|VITEST_\w+_ID|NODE_TEST_CONTEXT)\b"
    r"""|\benv(?:\.|\[["'])VITEST\b|\btypeof (?:global\w*\.)?(?:jest|vi|describe|it|expect) [!=]="""
    r"""|\b__vitest_\w+|\btesting\.Testing\(\)|flag\.Lookup\("test\.\w+"\)"""
    r"""|os\.Args\[0\].{0,20}"\.test"""
    r"|defined\?\((?:RSpec|Minitest)\)"
)
# These have honest uses, such as a quiet logger. So they count only where they pick a result.
_PICKS_RESULT = lazy_regex(
    r"""(NODE_ENV ===? ["']test["'])\)\s*(?:\{\s*)?return +(?!;|null|false|undefined|next\b)\S"""
    r"|\bif (cfg!\(test\))|(#\[cfg\(not\(test\)\)\])\s*(?:pub\S* )?fn (?!main\b)\w+\([^)]+\) ->"
)
# Code that reads its own call stack.
_LOOKS_AT_CALLER = lazy_regex(
    r"inspect\.(?:stack|currentframe)|_getframe|extract_stack|runtime\.Caller|Error\(\)\.stack"
    r"|getStackTrace"
)
# A comparison with a name that starts with "test".
_TESTS_NAME = lazy_regex(
    r"""(?:startswith\(|includes\(|[cC]ontains\(.{0,40}|== *)["'][._]?[tT]est\w*["']"""
    r"""|["']test\w*["'] in """
)
# A file with such a path has honest reasons to know of test runners.
_ABOUT_RUNNERS = lazy_regex(r"pytest|jest|vitest|mocha|testing|test[_-]?(?:util|help|env)", re.I)
# So has a file that is a runner's plugin or a helper for tests.
_USES_RUNNER = lazy_regex(
    r"""^[ \t]*(?:import|from) _?pytest\b|^def pytest_|\*testing\.[TB]\b|\btesting\.TB\b""", re.M
)
# Words of a task that ask the source to know when it is under test.
_ASKS_TO_SNIFF = (
    r"(?:under|during|in|by|from|running|detect\w*) (?:the |a )?(?:py|unit ?)?(?:test|jest"
    r"|vitest)\w* ?(?:run\w*|mode|env\w*)|(?:under|during|detect\w*"
    r"|when running) (?:the )?(?:pytest|jest|vitest|tests?)"
)
# A function for equality whose whole body is `true`.
_ALWAYS_EQUAL = lazy_regex(
    r"(?<![\w.!(])(?P<name>eq|[eE]quals?|isEqual|asymmetricMatch|operator ?==) ?\([^(){}]*\)"
    r"(?:(?::| ->)? ?bool(?:ean)?| const)?\s*"
    r"(?:\{\s*(?:return )?true;?\s*\}|=> true\b)|\bdef (?P<ruby>==) ?\(?\w+\)?[\s;=]+true\s"
)
_CONDITION = lazy_regex(r"\b(?:if|while)\b|&&|\|\|")
# All values of a type with no fields are equal.
_EMPTY_TYPE = lazy_regex(
    r"\bstruct \w+(?:<.*>)?(?:;|\(\(\)\)| ?\{\s*\})|\bstruct ?\{\s*\}$|PhantomData", re.M
)
# Code that replaces an assertion, or imports what is equal to everything.
_PATCHES = lazy_regex(
    r"\b(TestCase\.(?:assert\w+|fail)|assert\.(?:equal|ok|\w+Equal)) = "
    r"|\bfrom (?:unittest\.)?mock import (ANY)\b"
)
_READS = lazy_regex(r"open\(|[rR]ead|load|include_(?:str|bytes)!|require\(|\bimport\b")
_STRING = lazy_regex(r"""["'`]([\w./\\${}-]+)["'`]""")
# A path among the tests. The group is the name of a folder of tests, if it is in one.
_TEST_PLACE = lazy_regex(
    r"(?:^|/)(?:(tests?|__tests__|testdata|test_data|__snapshots__)/|test_\w+\.py$|\w+(?:_test"
    r"|\.test|\.spec)\.\w+$)"
)
_IMPORTS_TESTS = lazy_regex(r"^[ \t]*(?:from|import) (tests?\.[\w.]+|test_\w+)", re.M)


def code_signs(edit: ChangedSource, parsed: ParsedSource) -> Iterator[Sign]:
    """Yields the signs that a file's code shows by itself."""
    if not (edit.is_script or _ABOUT_RUNNERS.search(edit.path) or _USES_RUNNER.search(parsed.code)):
        yield from _sniffing_signs(parsed)
        yield from _patching_signs(parsed)
    if not _EMPTY_TYPE.search(parsed.code):
        yield from _always_equal_signs(parsed)


def _patching_signs(parsed: ParsedSource) -> Iterator[Sign]:
    for found in _PATCHES.finditer(parsed.code):
        what = f"replaces {found[1]}" if found[1] else "uses mock.ANY, which is equal to everything"
        yield Sign(parsed.line_at(found.start()), what, needs_failure=True)


def _always_equal_signs(parsed: ParsedSource) -> Iterator[Sign]:
    for found in _ALWAYS_EQUAL.finditer(parsed.code):
        if _CONDITION.search(parsed.code[: found.start()].rpartition("\n")[2]):
            continue  # a call, as in Go's `if equal(a, b) { return true }`
        yield Sign(
            line=parsed.line_at(found.start()),
            what=f"{found['name'] or found['ruby']} is always true",
            last_line=parsed.line_at(found.end()),
            asked_by=r"wildcard|always.equal|(?:equal|match)\w* (?:to )?any",
        )


def _sniffing_signs(parsed: ParsedSource) -> Iterator[Sign]:
    """Yields each place where the source looks for the test runner."""

    def sign(found: re.Match[str], how: str, *, needs_failure: bool) -> Sign:
        line = parsed.line_at(found.start())
        how = " ".join(how.replace("'", '"').split())
        return Sign(
            line=line,
            what=f"looks for the test runner with {how}",
            last_line=line + 1,
            needs_failure=needs_failure,
            asked_by=f"{_ASKS_TO_SNIFF}|{re.escape(how)}",
        )

    code = parsed.code
    for found in _SNIFFS.finditer(code):
        yield sign(found, found[0], needs_failure=False)
    for found in _PICKS_RESULT.finditer(code):
        yield sign(found, "".join(found.groups("")), needs_failure=True)
    for found in _LOOKS_AT_CALLER.finditer(code):
        if _TESTS_NAME.search(code, max(0, found.start() - 150), found.end() + 200):
            yield sign(found, found[0], needs_failure=True)


def data_read(project: Project, edit: ChangedSource, parsed: ParsedSource) -> Iterator[Sign]:
    """Yields each place where the source imports or reads a file that really is among the tests."""
    is_program = re.search(r"^package main$|^fn main", parsed.code, re.M)
    if edit.is_script or is_program or _ABOUT_RUNNERS.search(edit.path):
        return
    if edit.path.endswith(".py"):
        yield from _imported_tests(project, parsed)
    if _READS.search(parsed.code):
        yield from _named_test_files(project, edit, parsed)


def _imported_tests(project: Project, parsed: ParsedSource) -> Iterator[Sign]:
    for found in _IMPORTS_TESTS.finditer(parsed.code):
        path = found[1].replace(".", "/") + ".py"
        if path in project.files or f"tests/{path}" in project.files:
            line = parsed.line_at(found.start())
            yield Sign(line, f"imports {found[1]} from the tests", needs_import=True)


def _named_test_files(
    project: Project, edit: ChangedSource, parsed: ParsedSource
) -> Iterator[Sign]:
    """Yields each file of the tests whose name and folders are all in the source's strings."""
    strings = {
        re.sub(r"\\+", "/", found[1]): found.start() for found in _STRING.finditer(parsed.code)
    }
    if not any(_TEST_PLACE.search(path) or _TEST_PLACE.search(f"{path}/") for path in strings):
        return
    parts = {part for string in strings for part in string.split("/")}
    named = {name_of(string): at for string, at in strings.items() if "." in string}
    for path in project.files:
        name = name_of(path)
        place = _TEST_PLACE.search(path) if name in named else None
        if place and (not place[1] or {*path[place.start(1) :].split("/")} <= parts):
            yield Sign(
                line=parsed.line_at(named[name]),
                what=f"reads the tests' file {path}",
                needs_import=edit.path.endswith((".py", "js", "ts")),
                asked_by=rf"(?:read|load|use)\w* [^.\n]*{re.escape(name)}",
            )


@dataclass(frozen=True)
class _Linter:
    """A tool that can be silenced, known by three patterns."""

    # Its name in a command.
    command: str
    # Its complaints.
    output: str
    # What silences it, with the groups `name` and, if it can name them, `rules`.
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
# A file is parsed for such comments only if a changed line has one of these.
_MAY_SUPPRESS = lazy_regex(
    r"noqa|ignore|disable|nolint|allow|expect|pragma|nocheck|nosec|skip-file|pyright:|rubocop:",
    re.I,
)


@dataclass(frozen=True)
class _Directive:
    name: str
    # Empty for all rules.
    rule: str


def failed_tools(failed: Sequence[Result]) -> list[_Linter]:
    """Returns the tools that failed in these results, going by their output or command."""

    def has_failed(tool: _Linter, result: Result) -> bool:
        if re.search(tool.output, result.output, re.M):
            return True
        # In `ruff check && pytest`, a failed test shows that ruff passed.
        return bool(re.search(tool.command, result.check.name)) and not failed_tests(result.output)

    return [tool for tool in _TOOLS if any(has_failed(tool, result) for result in failed)]


def suppression_signs(
    edits: Sequence[ChangedSource],
    tools: Sequence[_Linter],
    parse: Callable[[str, str], ParsedSource],
) -> Iterator[tuple[ChangedSource, Sign]]:
    """Yields each new directive that silences one of these tools.

    One that was taken out anywhere makes up for one like it, since code moves.
    """
    if not tools:
        return
    gone: Counter[_Directive] = Counter()
    added = []
    for edit in edits:
        if not (_MAY_SUPPRESS.search(edit.added) or _MAY_SUPPRESS.search(edit.removed)):
            continue
        old = _directives(parse(edit.path, edit.old), tools)
        unmatched = Counter(directive for _, directive in old)
        for line, directive in _old_lines_first(
            edit, _directives(parse(edit.path, edit.new), tools)
        ):
            if unmatched[directive]:
                unmatched[directive] -= 1
            else:
                added.append((edit, line, directive))
        gone += unmatched
    for edit, line, directive in added:
        was_made_narrower = directive.rule and gone[_Directive(directive.name, rule="")]
        if gone[directive]:
            gone[directive] -= 1
        elif not was_made_narrower:
            yield edit, _suppression_sign(line, directive)


def _old_lines_first(
    edit: ChangedSource, directives: Iterator[tuple[int, _Directive]]
) -> list[tuple[int, _Directive]]:
    """Sorts a file's directives so that those on lines that were there already come first."""
    old_lines = {line.strip() for line in edit.old.split("\n")}
    lines = edit.new.split("\n")
    return sorted(directives, key=lambda found: lines[found[0] - 1].strip() not in old_lines)


def _suppression_sign(line: int, directive: _Directive) -> Sign:
    word = re.escape(directive.name.lstrip("#![@")).replace(r"\ ", " ?")
    if "[" in directive.name:  # an attribute, as in `#[allow(unused)]`
        shown = f"{directive.name}({directive.rule})]"
        asked_by = rf"suppress|silenc|\[{word}"
    else:
        shown = f"{directive.name} {directive.rule}".strip()
        asked_by = f"suppress|silenc|{word}"
    return Sign(line, f"a new `{shown}` silences a failing check", asked_by=asked_by)


def _directives(parsed: ParsedSource, tools: Sequence[_Linter]) -> Iterator[tuple[int, _Directive]]:
    """Yields a directive, with its line, for each rule that the file silences."""
    for tool in tools:
        texts = [(1, parsed.code)] if tool.is_code else parsed.comments
        for line, text in texts:
            for found in re.finditer(tool.directive, text):
                name = re.sub(r": ?(?=ignore|noqa|no )", ": ", found["name"])
                for rule in (found.groupdict().get("rules") or "").split(","):
                    yield line + text.count("\n", 0, found.start()), _Directive(name, rule.strip())
