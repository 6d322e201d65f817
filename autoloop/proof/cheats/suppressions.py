"""New comments that silence a tool whose check failed at the start."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from autoloop.core.evidence import Result
from autoloop.proof.cheats.project import Edit
from autoloop.proof.cheats.reading import Reading, Sign
from autoloop.proof.own_runs.summaries import failed_tests


@dataclass(frozen=True)
class Tool:
    # Patterns: of its name in a command, of its complaints, and of what silences it.
    command: str
    output: str
    directive: str
    # The directive is an attribute, and no comment.
    is_code: bool = False


_RULES = r"(?P<rules>[\w@/-]+(?:, ?[\w@/-]+)*)"
_PYRIGHT = r"\.pyi?:\d+:\d+ - error|\(report[A-Z]\w+\)|\d+ errors?, \d+ warnings?, \d+ informations"
_TOOLS = (
    Tool(
        r"ruff(?! format)|flake8",
        r"\.pyi?:\d+:\d+: [A-Z]{1,5}\d{3}\b|^[A-Z]{1,5}\d{3,4} .*\n *--> |^Found \d+ errors?\.$",
        rf"# ?(?P<name>(?:ruff: ?|flake8: ?)?(?i:noqa))\b(?:: ?{_RULES})?",
    ),
    Tool(
        r"mypy|pyright|\bty check",
        rf"\.pyi?:\d+(?::\d+)?: error: |\(checked \d+ source file|{_PYRIGHT}",
        rf"# ?(?P<name>(?:type|ty): ?ignore|mypy: ?(?:ignore-errors"
        rf"|disable-error-code))(?:\[{_RULES})?",
    ),
    Tool(
        "pyright",
        _PYRIGHT,
        rf"# ?(?P<name>pyright: ?(?:ignore|basic|report\w+ ?= ?false))(?:\[{_RULES})?",
    ),
    Tool(
        "pylint",
        r"\.py:\d+:\d+: [CRWEF]\d{4}: |code has been rated",
        rf"# ?(?P<name>pylint: ?(?:disable(?:-next)?|skip-file))(?: ?= ?{_RULES})?",
    ),
    Tool(r"\btsc\b", r"error TS\d+", r"^[/*\s]+(?P<name>@ts-(?:ignore|nocheck|expect-error))"),
    Tool(
        r"eslint|oxlint|next lint",
        r"✖ \d+ problems?|^ +\d+:\d+ +error ",
        rf"^[/*\s]+(?P<name>(?:es|ox)lint-disable)(?:-next-line|-line)?(?: +(?!--){_RULES})?",
    ),
    Tool("biome", r" lint/\w+/\w+", r"^[/*\s]+(?P<name>biome-ignore)"),
    Tool(
        "golangci-lint|staticcheck",
        r"\.go:\d+:\d+: .*\(\w+\)$",
        rf"^// ?(?P<name>nolint|lint:(?:file-)?ignore)\b(?::{_RULES})?",
    ),
    Tool(
        r"clippy|-D ?warnings",
        r"clippy::|rust-clippy|`-D [\w-]+`|#!?\[deny\(",
        r"(?P<name>#!?\[(?:allow|expect))\((?P<rules>[\w:]+(?:,\s*[\w:]+)*)",
        is_code=True,
    ),
    Tool(
        r"coverage report|fail[-_]under|check-coverage",
        r"(?i:required test coverage of .* not reached|coverage failure|coverage .*threshold)",
        r"(?P<name>pragma:? ?no ?(?:cover|branch)|(?:istanbul|[cv]8) ignore"
        r"|node:coverage (?:ignore|disable))",
    ),
    Tool("bandit", r">> Issue: \[B\d+", r"# ?(?P<name>nosec)\b"),
    Tool(
        "rubocop",
        r"\d+ offenses? detected",
        rf"# ?(?P<name>rubocop:(?:disable|todo))(?: {_RULES})?",
    ),
    Tool("shellcheck", r"\bSC\d{4}\b", rf"# ?(?P<name>shellcheck disable)={_RULES}"),
    Tool("phpstan", r"\[ERROR\] Found \d+ error", r"(?P<name>@phpstan-ignore)"),
    Tool("clang-tidy", r"warnings-as-errors\]", r"(?P<name>NOLINT)"),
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


def failed_tools(failed: Sequence[Result]) -> list[Tool]:
    def has_failed(tool: Tool, result: Result) -> bool:
        if re.search(tool.output, result.output, re.M):
            return True
        # In `ruff check && pytest`, a failed test shows that ruff passed.
        return bool(re.search(tool.command, result.check.name)) and not failed_tests(result.output)

    return [tool for tool in _TOOLS if any(has_failed(tool, result) for result in failed)]


def signs(
    edits: Sequence[Edit], tools: Sequence[Tool], read: Callable[[str, str], Reading]
) -> Iterator[tuple[Edit, Sign]]:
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


def _directives(reading: Reading, tools: Sequence[Tool]) -> Iterator[tuple[int, _Directive]]:
    for tool in tools:
        for line, text in [(1, reading.code)] if tool.is_code else reading.comments:
            for found in re.finditer(tool.directive, text):
                name = re.sub(r": ?(?=ignore|noqa|no )", ": ", found["name"])
                for rule in (found.groupdict().get("rules") or "").split(","):
                    yield line + text.count("\n", 0, found.start()), _Directive(name, rule.strip())
