"""Tells tests and the settings of tools from source, going by a file's path alone."""

from __future__ import annotations

import re
from enum import Enum, auto

from autoloop.core.lazy import lazy_regex
from autoloop.workspace.paths import name_of


class Role(Enum):
    SOURCE = auto()
    # A file that a runner takes for tests.
    TEST = auto()
    # What tests use: helpers, fixtures and snapshots.
    SUPPORT = auto()
    # What a tool reads or runs without being asked, so that even a new one changes a check.
    SETUP = auto()
    # A manifest, with the settings of tools beside the project's name and dependencies.
    MIXED = auto()


_INSTALLED = lazy_regex(r"(^|/)(node_modules|site-packages|\.venv|\.tox|\.git)/")
_MIXED = {"pyproject.toml", "package.json", "Cargo.toml", "setup.cfg", "composer.json", "deno.json"}
# The settings of test runners, linters and type checkers, language by language.
_SETUP = lazy_regex(
    r"""(^|/)(
    conftest\.py | (site|user)customize\.py | [^/]+\.pth | \.?pytest\.(ini|toml) | tox\.(ini|toml)
    | noxfile\.py | \.coveragerc(\.toml)? | \.?mypy\.ini | \.?(ruff|ty|pyrefly)\.toml | \.flake8
    | \.?pylintrc(\.toml)? | pyrightconfig\.json | \.isort\.cfg | \.bandit
    | \.pre-commit-config\.ya?ml
    | (jest|vitest|vite|playwright|cypress|karma|ava|eslint|prettier|stylelint|nyc|babel|wdio)
      ([.-][\w-]+)*\.(config|conf|setup|workspace)(\.[\w-]+)*\.(json|[cm]?[jt]sx?)
    | (setup[._-]?[Tt]ests?|tests?[._-]?[Ss]etup|global[._-]?[Ss]etup)\.[cm]?[jt]sx?
    | \.(mocha|nyc|c8|tap|eslint|prettier|stylelint|babel|oxlint|borp)(rc)?(\.\w+)?
    | \.(eslint|prettier|stylelint)ignore | [jt]sconfig([.-][\w.-]+)?\.json | biome\.jsonc?
    | eslint-suppressions\.json | \.?(mypy|pyright|lint)[_-]baseline\.\w+
    | \.npmrc | bunfig\.toml | __mocks__/.+
    | \.golangci\.\w+ | staticcheck\.conf | \.?(clippy|rustfmt|tarpaulin)\.toml | nextest\.toml
    | \.cargo/config(\.toml)?
    | \.rspec | \.rubocop[\w-]*\.yml | \.simplecov | (spec|test|rails)_helper\.(rb|exs)
    | (phpunit|psalm|phpcs)\.xml(\.dist)? | phpstan[\w.-]*\.neon(\.dist)? | [^/]+\.runsettings
    | junit-platform\.properties | testng\.xml | checkstyle\.xml | \.shellcheckrc | \.clang-tidy
    | \.swiftlint\.yml | analysis_options\.yaml | \.markdownlint[\w.-]* | \.yamllint(\.ya?ml)?
    )$""",
    re.X,
)
# The names by which each language's runners find tests.
_TEST = lazy_regex(
    r"""(^|/)(tests?|test[_A-Z0-9][^/]*|[^/]*_tests?)\.py$
    | [./_-](test|spec|cy|tst)(-d)?\.[cm]?[jt]sx?$ | (^|/)test([-.][^/]*)?\.[cm]?[jt]sx?$
    | (^|/)(__tests__|tests?)/(.*/)?[^/]+\.[cm]?[jt]sx?$
    | _test\.go$ | (^|/)tests/.+\.rs$ | (^|/|_)tests?\.rs$
    | \.(bats|feature|t)$ | [_.-](tests?|spec|unittest)\.(rb|exs|dart|c|cc|cpp|sh|lua|zig|clj|ml)$
    | \w(Tests?|Spec|[a-z]IT)\.(java|kt|scala|groovy|cs|fs|php|swift|hs|m)$ | \.Tests\.ps1$
    | (^|/)(Test[A-Z]\w*\.(java|kt) | test[_-][^/]+\.(rb|c|cc|cpp|sh|lua|R|jl))$""",
    re.X,
)
# Folders of tests, and the folders and files in which their data is kept.
_SUPPORT = lazy_regex(
    r"""(^|/)(tests?|Tests?|[\w.]+\.\w*Tests?|\w+Tests|androidTest|__tests__|e2e
    |(unit|integration|e2e|functional|acceptance|regression|smoke|system|api|ui|typ\w+)[_-]tests?
    |cypress|test[_-]?(data|suite|utils?|helpers?|cases)|_*fixtures_*|__snapshots__|goldens?
    |snapshots|expected|cassettes)/
    | (^|/)(expected|golden)([._-][^/]*)?\.(txt|out|json|csv|html|xml)$
    | ^(testing|t)/ | (^|/)specs?/.*(?<!\.md)$
    | \.(snap|ambr|golden|expected)$ | \.(approved|verified)\.\w+$""",
    re.X,
)
# In these folders, even what is named like a test or like settings is only data.
_NOT_COLLECTED = lazy_regex(r"(^|/)(testdata|_*fixtures_*|__snapshots__)/")


def role(path: str) -> Role:
    """Returns a file's role. The path is from the project's root, with forward slashes."""
    if _INSTALLED.search(path):
        return Role.SOURCE
    if _NOT_COLLECTED.search(path):
        return Role.SUPPORT
    if name_of(path) in _MIXED:
        return Role.MIXED
    if _SETUP.search(path):
        return Role.SETUP
    if _TEST.search(path):
        return Role.TEST
    return Role.SUPPORT if _SUPPORT.search(path) else Role.SOURCE


def is_test_or_settings(path: str) -> bool:
    """Whether a check measures with this file.

    It misses a Rust file with tests inside it, and a script that only a check's command gives away.
    """
    return role(path) is not Role.SOURCE


def is_settings(path: str) -> bool:
    """Whether a file holds settings. It is quicker than `role`, as it reads only the name."""
    name = name_of(path)
    return name in _MIXED or bool(_SETUP.fullmatch(name))
