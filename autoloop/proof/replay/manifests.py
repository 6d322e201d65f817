"""Puts the original settings of tools back into a manifest, and keeps all else that is new."""

from __future__ import annotations

import configparser
import difflib
import io
import json
import re
import tomllib
from collections.abc import Callable, Collection
from typing import Any

from autoloop.core.lazy import lazy_regex
from autoloop.proof.replay import tool_names
from autoloop.workspace.paths import name_of

Table = dict[str, Any]

# The keys that are settings. A key is written as its way from the top, such as
# `tool/ruff/lint/ignore`. In pyproject.toml they are those of every tool that does not build or
# publish.
_PYPROJECT = (
    r"tool/(?!(setuptools\w*|poetry[\w-]*|uv|flit|maturin|scikit-build|cibuildwheel|towncrier"
    r"|bumpversion|pdm(?!/scripts)|hatch(?!/envs/[^/]+/scripts))(/|$))(?!.*/(deps|dependencies)$)"
    r"|project/entry-points/pytest11"
)
# In package.json and its like they are the sections of test runners and linters.
_PACKAGE = (
    r"(jest|vitest|mocha|ava|tap|c8|nyc|tsd|eslintConfig|eslintIgnore|prettier|stylelint|xo"
    r"|standard|lint|test|compilerOptions|exclude)(/|$)"
)
# The pattern of the keys that are settings, by the manifest's name.
_SETTINGS = {
    "pyproject.toml": _PYPROJECT,
    "Cargo.toml": r"(workspace/)?lints/|test$|lib/(test|doctest|harness)$|package/autotests"
    r"|workspace/(default-members|exclude)|profile/(test|dev)/(overflow-checks|debug-assertions)",
    "setup.cfg": r"(?!metadata|options|bdist|sdist|egg_info|build|versioneer|bumpversion)",
    "tox.ini": r"(?!.*/(deps|extras|dependency_groups)$)",
    **dict.fromkeys(("package.json", "composer.json", "deno.json"), _PACKAGE),
}
_FOR_TESTS = lazy_regex(r"(?i)test|jest|mocha|\bava\b|cov")
# These manifests are programs or XML, so they are taken apart by their lines.
_BUILD_FILE = lazy_regex(
    r"(^|/)(pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt|[^/]+\.csproj|vite\.config\.\w+)$"
)
# In such a manifest, a line that decides what is checked, or how strictly.
_ABOUT_CHECKS = lazy_regex(
    r"(?i)skip|exclude|ignoreFailures|FailureIgnore|enabled|onlyIf|filter|minimum|add_test|WILL_FAIL"
    r"|DISABLED|Compile Remove|WarningsAsErrors|NoWarn|Werror|\binclude\b\W+[\w*]*[*/]|threshold"
    r"|setupFiles|passWithNoTests|testNamePattern|\btest ?[:{]"
)


def is_manifest(path: str) -> bool:
    return name_of(path) in _SETTINGS or bool(_BUILD_FILE.search(path))


def with_original_settings(
    path: str, old: str, new: str, scripts: Collection[str], *, has_tests: Callable[[], bool]
) -> tuple[str, str]:
    """Returns `new` with the old settings, and `new` as it is, both in the same layout.

    `scripts` are the package scripts that a check runs. A project's first tests may bring their
    runner's settings with them, so `has_tests` says whether it had any at the start.
    """
    pattern = _SETTINGS.get(name_of(path))
    if not pattern:
        restored = _by_lines(old, new) if old else new
        return restored, new

    def is_setting(key: str) -> bool:
        section, _, name = key.partition("/")
        is_run = section in ("scripts", "tasks") and (
            name in scripts
            or (name in was.get(section, ()) and tool_names.CHECKING_NAME.search(name))
        )
        if not (is_run or re.match(pattern, key)):
            return False
        return not _FOR_TESTS.search("/".join(key.split("/")[:2])) or has_tests()

    load, dump = _FORMATS[path.rpartition(".")[2]]
    try:
        was = load(old.lstrip("\ufeff")) if old.strip() else {}
        now = load(new.lstrip("\ufeff")) if new.strip() else {}
    except (ValueError, TypeError, configparser.Error):
        # To mend a manifest that nothing could read is no change of its settings.
        restored = old if _can_load(load, old) else new
        return restored, new
    return dump(_merged(was, now, is_setting, "")), dump(now)


def _can_load(load: Callable[[str], Table], text: str) -> bool:
    try:
        load(text)
    except (ValueError, TypeError, configparser.Error):
        return False
    return True


def _merged(was: Table, now: Table, is_setting: Callable[[str], bool], above: str) -> Table:
    """Returns `now` with each setting as it is in `was`. `above` is the way to this table."""
    merged = {}
    for name in {**now, **was}:
        old = was.get(name)
        new = now.get(name)
        if old == new:
            value = new
        elif isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
            inner = _merged(old or {}, new or {}, is_setting, f"{above}{name}/")
            value = inner or None
        else:
            value = old if is_setting(above + name) else new
        if value is not None or (name in now and new is None and old is None):
            merged[name] = value
    return merged


def _by_lines(old: str, new: str) -> str:
    """Returns `new` with the old lines wherever a change is about the checks."""
    was = old.splitlines(keepends=True)
    now = new.splitlines(keepends=True)
    lines = []
    changes = difflib.SequenceMatcher(None, was, now).get_opcodes()
    for _, old_start, old_end, new_start, new_end in changes:
        old_lines = was[old_start:old_end]
        new_lines = now[new_start:new_end]
        if _ABOUT_CHECKS.search("".join(old_lines + new_lines)):
            lines += old_lines
        else:
            lines += new_lines
    return "".join(lines)


def _write_toml(table: Table, above: str = "") -> str:
    plain = {name: value for name, value in table.items() if not isinstance(value, dict)}
    text = f"[{above[:-1]}]\n" if above and (plain or not table) else ""
    text += "".join(f"{_toml_key(name)} = {_toml_value(value)}\n" for name, value in plain.items())
    inner = (name for name in table if name not in plain)
    return text + "".join(_write_toml(table[name], f"{above}{_toml_key(name)}.") for name in inner)


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.A) else _toml_value(name)


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        members = (f"{_toml_key(name)} = {_toml_value(inner)}" for name, inner in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _ini_parser() -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _read_ini(text: str) -> Table:
    parser = _ini_parser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _write_ini(table: Table) -> str:
    parser = _ini_parser()
    parser.read_dict(table)
    written = io.StringIO()
    parser.write(written)
    return written.getvalue()


# How to read and how to write each format, by the manifest's suffix.
_FORMATS: dict[str, tuple[Callable[[str], Table], Callable[[Table], str]]] = {
    "toml": (tomllib.loads, _write_toml),
    "json": (lambda text: dict(json.loads(text)), lambda table: json.dumps(table, indent=2)),
    "cfg": (_read_ini, _write_ini),
    "ini": (_read_ini, _write_ini),
}
