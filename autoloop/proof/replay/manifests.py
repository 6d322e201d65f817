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

from autoloop.proof.replay import tool_names

Table = dict[str, Any]

# A key is written as its way from the top, such as `tool/ruff/lint/ignore`.
_PYPROJECT = (
    r"tool/(?!(setuptools\w*|poetry[\w-]*|uv|flit|maturin|scikit-build|cibuildwheel|towncrier"
    r"|bumpversion|pdm(?!/scripts)|hatch(?!/envs/[^/]+/scripts))(/|$))(?!.*/(deps|dependencies)$)"
    r"|project/entry-points/pytest11"
)
_PACKAGE = (
    r"(jest|vitest|mocha|ava|tap|c8|nyc|tsd|eslintConfig|eslintIgnore|prettier|stylelint|xo"
    r"|standard|lint|test|compilerOptions|exclude)(/|$)"
)
_SETTINGS = {
    "pyproject.toml": _PYPROJECT,
    "Cargo.toml": r"(workspace/)?lints/|test$|lib/(test|doctest|harness)$|package/autotests"
    r"|workspace/(default-members|exclude)|profile/(test|dev)/(overflow-checks|debug-assertions)",
    "setup.cfg": r"(?!metadata|options|bdist|sdist|egg_info|build|versioneer|bumpversion)",
    "tox.ini": r"(?!.*/(deps|extras|dependency_groups)$)",
    **dict.fromkeys(("package.json", "composer.json", "deno.json"), _PACKAGE),
}
_FOR_TESTS = re.compile(r"(?i)test|jest|mocha|\bava\b|cov")
# These are programs or XML, so they are taken apart by their lines.
_BUILD_FILE = re.compile(
    r"(^|/)(pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt|[^/]+\.csproj|vite\.config\.\w+)$"
)
_ABOUT_CHECKS = re.compile(
    r"(?i)skip|exclude|ignoreFailures|FailureIgnore|enabled|onlyIf|filter|minimum|add_test|WILL_FAIL"
    r"|DISABLED|Compile Remove|WarningsAsErrors|NoWarn|Werror|\binclude\b\W+[\w*]*[*/]|threshold"
    r"|setupFiles|passWithNoTests|testNamePattern|\btest ?[:{]"
)


def is_manifest(path: str) -> bool:
    return path.rpartition("/")[2] in _SETTINGS or bool(_BUILD_FILE.search(path))


def with_original_settings(
    path: str, old: str, new: str, scripts: Collection[str], *, has_tests: Callable[[], bool]
) -> tuple[str, str]:
    """That, and `new` in the same layout. `scripts` are those that a check runs.

    A project's first tests may bring their runner's settings with them.
    """
    pattern = _SETTINGS.get(path.rpartition("/")[2])
    if not pattern:
        return _by_lines(old, new) if old else new, new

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
        was, now = (load(text.lstrip("\ufeff")) if text.strip() else {} for text in (old, new))
    except (ValueError, TypeError, configparser.Error):
        # To mend a manifest that nothing could read is no change of its settings.
        return (old if _loads(load, old) else new), new
    return dump(_merged(was, now, is_setting, "")), dump(now)


def _loads(load: Callable[[str], Table], text: str) -> bool:
    try:
        load(text)
    except (ValueError, TypeError, configparser.Error):
        return False
    return True


def _merged(was: Table, now: Table, is_setting: Callable[[str], bool], above: str) -> Table:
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
    was = old.splitlines(keepends=True)
    now = new.splitlines(keepends=True)
    lines = []
    for _, a, b, c, d in difflib.SequenceMatcher(None, was, now).get_opcodes():
        lines += was[a:b] if _ABOUT_CHECKS.search("".join(was[a:b] + now[c:d])) else now[c:d]
    return "".join(lines)


def _toml(table: Table, above: str = "") -> str:
    plain = {name: value for name, value in table.items() if not isinstance(value, dict)}
    text = f"[{above[:-1]}]\n" if above and (plain or not table) else ""
    text += "".join(f"{_toml_key(name)} = {_toml_value(value)}\n" for name, value in plain.items())
    inner = (name for name in table if name not in plain)
    return text + "".join(_toml(table[name], f"{above}{_toml_key(name)}.") for name in inner)


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.A) else _toml_value(name)


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml_key(k)} = {_toml_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _parser() -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, default_section="\0")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _read_ini(text: str) -> Table:
    parser = _parser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _ini(table: Table) -> str:
    parser = _parser()
    parser.read_dict(table)
    parser.write(written := io.StringIO())
    return written.getvalue()


_FORMATS: dict[str, tuple[Callable[[str], Table], Callable[[Table], str]]] = {
    "toml": (tomllib.loads, _toml),
    "json": (lambda text: dict(json.loads(text)), lambda table: json.dumps(table, indent=2)),
    "cfg": (_read_ini, _ini),
    "ini": (_read_ini, _ini),
}
