"""The names of test runners, linters and type checkers."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex

_LINTERS = (
    r"ruff|mypy|(based)?pyright|pyrefly|ty check|flake8|pylint|black|isort|bandit|eslint|prettier"
    r"|(vue-)?tsc|biome|oxlint|stylelint|go (vet|build)|gofmt|golangci-lint|staticcheck"
    r"|cargo (clippy|fmt|check|build)|rubocop|shellcheck|phpstan"
)
_RUNNERS = (
    r"py\.?test|unittest|doctest|nose2?|coverage|tox|nox|jest|vitest|mocha|ava|tap|borp|c8|nyc|tsd"
    r"|playwright|cypress|--test|(go|cargo|dotnet|deno|bun|swift|mix|npm|yarn|pnpm) test|nextest"
    r"|rspec|rake|phpunit|ctest|bats|mvnw?|gradlew?|JUnitCore"
)
_LINTER = lazy_regex(rf"(?<![\w-])({_LINTERS})(?![\w./-])")
_RUNNER = lazy_regex(rf"(?<![\w-])({_RUNNERS})(?![\w./-])")
# Test runners that are known to run no linter of their own accord.
_PLAIN_RUNNER = lazy_regex(r"\b(pytest|unittest|jest|vitest|mocha|(go|cargo) test)\b| --test\b")
# A file of settings that only a linter reads.
LINTER_FILE = lazy_regex(
    r"(^|/)\.?(ruff|mypy|flake8|pylintrc|pre-commit|eslint|prettier|stylelint|biome|golangci|clippy"
    r"|rustfmt|markdownlint|yamllint)[^/]*$"
)
# The options by which a test runner lints too.
LINTER_PLUGIN = lazy_regex(r"--(ruff|mypy|flake8|pylint)\b")
# The name of a script, a target or a folder that is there to check the project.
CHECKING_NAME = lazy_regex(
    r"(?i)test|check|verif|valid|lint|cov|grade|(?<![a-z])(ci|qa|spec|unit)\b"
)


# A script or a target whose name says that it runs tests. The shell's own `test` is not one.
_NAMED_FOR_TESTS = lazy_regex(r"(?i)^(?!(test|\[+|grep|rg|ls|cat) ).*(test|(?<![a-z])spec)")
_RUNNERS_BY_LANGUAGE = {
    "python": r"pytest|unittest",
    "javascript": r"jest|vitest|mocha|node .*--test",
    "go": r"go test",
    "rust": r"cargo (test|nextest)",
}


def could_run_tests(command: str) -> bool:
    is_named = _NAMED_FOR_TESTS.search(command) and not is_only_linter(command)
    return bool(_RUNNER.search(command) or is_named)


def language_of_runner(command: str) -> str:
    """Returns the one language whose tests a command runs, or an empty string if it is unknown."""
    runners = _RUNNERS_BY_LANGUAGE.items()
    return next((name for name, runner in runners if re.search(rf"\b({runner})\b", command)), "")


def names_a_tool(text: str) -> bool:
    return bool(_LINTER.search(text) or _RUNNER.search(text))


def is_only_linter(command: str) -> bool:
    """Whether the command is a linter or a compiler, to which tests are just more source."""
    return bool(_LINTER.search(command)) and not _RUNNER.search(command)


def is_only_test_runner(command: str) -> bool:
    return bool(_PLAIN_RUNNER.search(command)) and not _LINTER.search(command)
