"""Guesses a project's test command from its files. It runs nothing, and copies no text."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex

_MOST_BYTES = 200_000
_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    # `bun test` is bun's own runner, and not the project's script.
    "bun.lock": "bun run test",
    "bun.lockb": "bun run test",
    "package-lock.json": "npm test",
}
_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "mix.exs": "mix test",
    "Package.swift": "swift test",
    "build.sbt": "sbt test",
    "build.zig": "zig build test",
    "deno.json": "deno test",
    "deno.jsonc": "deno test",
}
_GRADLE = {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTHON_TEST = lazy_regex(r"(?:test_.*|.*_test|tests)\.py")
# A script that tests nothing, or never ends.
_NO_CHECK = lazy_regex(
    r"no test specified|^\s*(?:echo [^&;|]*|true|exit \d)?\s*$|--watch(?:All)?(?![\w=-])"
)


def found_checks(root: Path, checks: Iterable[Check]) -> tuple[Check, ...]:
    """Returns the checks, with the project's own test command in the place of `auto`."""

    def found(check: Check) -> Check:
        if check.command != "auto":
            return check
        line = check_for(root, root / check.folder)
        if not line:
            raise UsageError('--check auto found no tests to run here. Name them: --check "CMD"')
        return replace(check, command=line)

    return tuple(dict.fromkeys(map(found, checks)))


def check_for(root: Path, directory: Path) -> str:
    """Returns the test command to run in `directory`, which is inside `root`, if one fits."""
    project = _Project(root, directory)
    for candidates in (_node, _compiled, _python, _ruby, _make):
        for command in candidates(project):
            if project.can_run(command):
                return command
    return ""


class _Project:
    def __init__(self, root: Path, directory: Path) -> None:
        self.directory = directory
        self.names = _names_in(directory)
        # Nearest first. A workspace keeps its lock file and its environment at the top.
        self.folders = [
            directory,
            *(parent for parent in directory.parents if parent.is_relative_to(root)),
        ]

    def read(self, name: str) -> str:
        path = self.directory / name
        with suppress(OSError):
            if path.is_file():  # reading a pipe would never end
                with path.open("rb") as file:
                    return file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
        return ""

    def nearest(self, *names: str) -> Path | None:
        """Returns the first of these files in the nearest folder that has one."""
        paths = (folder / name for folder in self.folders for name in names)
        return next(filter(os.path.exists, paths), None)

    def can_run(self, command: str) -> bool:
        program = command.split()[0]
        is_own = "/" in program or "\\" in program
        return bool(shutil.which(str(self.directory / program) if is_own else program))


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 - a path for each would take longer
    except OSError:
        return set()


def _node(project: _Project) -> Iterator[str]:
    try:
        script = json.loads(project.read("package.json"))["scripts"]["test"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    if isinstance(script, str) and not _NO_CHECK.search(script):
        lock = project.nearest(*_LOCK_FILES)
        yield _LOCK_FILES[lock.name] if lock else "npm test"


def _compiled(project: _Project) -> Iterator[str]:
    names = project.names
    # Without the flag, cargo tests only the package at the top.
    if "Cargo.toml" in names and re.search(r"^members\b", project.read("Cargo.toml"), re.M):
        yield "cargo test --workspace"
    yield from (command for name, command in _BY_MANIFEST.items() if name in names)
    if "pom.xml" in names:
        yield from (r".\mvnw.cmd test" if os.name == "nt" else "./mvnw test", "mvn test")
    if names & _GRADLE:
        yield from (r".\gradlew.bat test" if os.name == "nt" else "./gradlew test", "gradle test")
    if any(name.endswith((".sln", ".slnx", ".csproj", ".fsproj")) for name in names):
        yield "dotnet test"


def _python(project: _Project) -> Iterator[str]:
    runner = _python_runner(project)
    if not runner:
        return
    if project.nearest("uv.lock"):
        yield "uv run pytest" if runner == "pytest" else f"uv run python -m {runner}"
    if project.nearest("poetry.lock"):
        yield f"poetry run python -m {runner}"
    program = "Scripts/python.exe" if os.name == "nt" else "bin/python"
    own = project.nearest(f".venv/{program}", f"venv/{program}")
    if own:
        yield f"{os.path.relpath(own, project.directory)} -m {runner}"
    yield from (f"{python} -m {runner}" for python in ("python", "python3"))


def _python_runner(project: _Project) -> str:
    """Returns what follows `python -m` to run the project's tests, if it has any."""
    names = project.names
    settings = "".join(project.read(name) for name in _PYTHON_SETTINGS if name in names)
    if names & {"pytest.ini", "conftest.py"} or re.search(r"^\[(tool.)?pytest", settings, re.M):
        return "pytest"
    if "manage.py" in names:  # Django's tests need its settings
        return "manage test"
    for folder in ("tests", "test", "."):
        inside = names if folder == "." else _names_in(project.directory / folder)
        first = min(filter(_PYTHON_TEST.fullmatch, inside), default="")
        if first:
            text = project.read(f"{folder}/{first}")
            needs_pytest = "conftest.py" in inside or "pytest" in settings + text
            if needs_pytest or "TestCase" not in text or not first.startswith("test"):
                return "pytest"
            is_found = folder == "." or "__init__.py" in inside
            return "unittest" if is_found else f"unittest discover -s {folder}"
    return "pytest" if "pytest" in settings and "tests" in names else ""


def _ruby(project: _Project) -> Iterator[str]:
    names = project.names
    bundle = "bundle exec " if "Gemfile" in names else ""
    if ".rspec" in names or (bundle and "spec" in names):
        yield f"{bundle}rspec"
    if {"Rakefile", "test"} <= names:
        yield f"{bundle}rake test"


def _make(project: _Project) -> Iterator[str]:
    name = next(
        (file for file in ("GNUmakefile", "makefile", "Makefile") if file in project.names), ""
    )
    text = project.read(name) if name else ""
    for target in ("test", "tests", "check"):
        if re.search(rf"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?![:=])", text, re.M):
            yield f"make {target}"
