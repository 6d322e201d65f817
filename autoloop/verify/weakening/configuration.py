"""Compares what the configuration lets run with what it let run at the start."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from autoloop.core.evidence import Finding
from autoloop.verify.weakening import commands, paths, scripts, settings
from autoloop.verify.weakening.limits import Limit, LimitKind
from autoloop.verify.weakening.model import UnreadableError

_HAS_TESTS = re.compile(r"def test|\b(it|test|describe)[.(]|func Test|#\[[\w:]*test|assert")
_GATE = re.compile(r"(^|[^a-z])(tests?|testenv|check|ci|verify|unit)($|[^a-z])")
# These read the tests and don't run them.
_LINTERS = {"mypy", "pyright", "ruff", "flake8", "pylint", "black", "isort", "eslint", "prettier"}
_PYTHON_FILES = Limit(LimitKind.SELECT, "`python_files`", ("test_*.py", "*_test.py"))
_UNREADABLE = (ValueError, UnreadableError, RecursionError)

# Test files by their path at the start, with their path now. Both are from one folder.
Moves = dict[str, str]


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _survivors(before: paths.Files, after: paths.Files) -> Moves:
    added = [path for path in after if path not in before]
    by_name = {path.removeprefix(_folder(path)): path for path in added}
    by_text = {after[path]: path for path in added}
    found = {}
    for path, text in before.items():
        is_test = paths.is_collected(path) or (path.endswith(".py") and "\ndef test" in text)
        if is_test and not paths.is_configuration(path) and _HAS_TESTS.search(text):
            moved = by_text.get(text) or by_name.get(path.removeprefix(_folder(path)), "")
            # A move that the default patterns rule out is found with the tests themselves.
            if path in after or paths.is_collected(moved):
                found[path] = path if path in after else moved
    return found


def _narrowing(
    old: list[list[Limit]], new: list[list[Limit]], tests: Moves, folder: str
) -> Iterator[tuple[Limit, str]]:
    """Each inner list limits one run, and a test needs only one run that reaches it."""
    for limit in new[0]:
        is_new = all(limit in run for run in new) and not all(limit in run for run in old)
        if limit.kind is LimitKind.FILTER and is_new:
            yield limit, limit.name
    dropped: dict[Limit, list[str]] = defaultdict(list)
    for was, now in tests.items():
        if all(any(limit.rejects(was) for limit in run) for run in old):
            continue
        causes = [[limit for limit in run if limit.rejects(now)] for run in new]
        if all(causes):
            dropped[causes[0][0]].append(folder + now)
    for limit, files in dropped.items():
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        located = limit if limit.file else replace(limit, file=files[0])
        yield located, f"{limit.name} now leaves out {min(files)}{more}"


def _settings(files: paths.Files, names: list[str], tests: Moves) -> list[Limit]:
    found = []
    for path in filter(files.__contains__, names):
        try:
            read = list(settings.limits(path, files[path], list(tests)))
        except _UNREADABLE:
            read = [Limit(LimitKind.FILTER, "the file doesn't parse, so it can't be compared")]
        found += [replace(limit, file=path) for limit in read]
    return found


def _runs(steps: list[scripts.Step], path: str, tests: Moves) -> list[list[Limit]]:
    runs = []
    for step in steps:
        command = step.command
        found = list(commands.limits(command.runner, command.arguments, [*tests, *tests.values()]))
        runs.append([replace(limit, file=path, line=step.line) for limit in found])
    return runs


def _language(step: scripts.Step) -> str:
    return commands.RUNNERS[step.command.runner].language if step.command.runner else ""


def _testing(targets: dict[str, scripts.Target], name: str) -> list[scripts.Step]:
    """A program that is no known runner counts if it has tests in its name or arguments."""
    return [
        step
        for step in (scripts.steps(targets, name) if name in targets else ())
        if step.command.runner
        or (
            not step.command.is_idle
            and _LINTERS.isdisjoint(step.command.words[:3])
            and re.search(r"test|\btox\b", " ".join(step.command.words[:3]))
        )
    ]


class _Comparison:
    def __init__(self, before: paths.Files, after: paths.Files) -> None:
        self.before, self.after = before, after
        self.survivors = _survivors(before, after)
        self.tests = cache(self._tests)

    def _tests(self, folder: str, language: str) -> Moves:
        return {
            was.removeprefix(folder): now.removeprefix(folder)
            for was, now in self.survivors.items()
            if was.startswith(folder) and now.startswith(folder) and paths.language(was) == language
        }

    def settings(self, folder: str, language: str, names: list[str]) -> Iterator[Finding]:
        tests = self.tests(folder, language)
        if not tests:
            return
        # All of a folder's files are read as one, so that a setting can move between them.
        old, new = (_settings(files, names, tests) for files in (self.before, self.after))
        for run in (old, new):
            if language == "python" and not any(limit.name == _PYTHON_FILES.name for limit in run):
                run.append(_PYTHON_FILES)
        for limit, what in _narrowing([old], [new], tests, folder):
            yield Finding(limit.file, limit.line, what)

    def _target(
        self, path: str, name: str, line: int, was: list[scripts.Step], now: list[scripts.Step]
    ) -> Iterator[Finding]:
        def ignored(steps: list[scripts.Step]) -> list[scripts.Step]:
            return [step for step in steps if step.command.is_ignored]

        if len(ignored(now)) > len(ignored(was)):
            step = ignored(now)[-1]
            program = step.command.runner or step.command.words[0]
            yield Finding(path, step.line, f"`{step.target}` now ignores a failure of {program}")
        known = [step.command.words for step in was]
        has_stand_in = any(not s.command.runner and s.command.words not in known for s in now)
        for language in sorted(set(map(_language, was))):
            old, new = ([s for s in steps if _language(s) == language] for steps in (was, now))
            if language and new:
                tests = self.tests(_folder(path), language)
                owners = {step.line: step.target for step in new}
                runs = _runs(old, path, tests), _runs(new, path, tests)
                for limit, what in _narrowing(*runs, tests, _folder(path)):
                    joint = " " if limit.kind is LimitKind.FILTER else ": "
                    yield Finding(path, limit.line, f"`{owners[limit.line]}`{joint}{what}")
            elif not now or (language and not has_stand_in):
                program = old[0].command.runner or "tests"
                yield Finding(path, line, f"`{name}` no longer runs {program}")

    def scripts(self, path: str) -> Iterator[Finding]:
        try:
            old, new = (scripts.targets(path, f.get(path, "")) for f in (self.before, self.after))
        except _UNREADABLE:
            # It is reported with the settings.
            return
        remaining = {_language(step) for name in new for step in _testing(new, name)}
        # Any run may be what became of a program that is no known runner.
        if remaining:
            remaining.add("")
        for name in filter(_GATE.search, old):
            was = _testing(old, name)
            # A check that names a target which has gone fails by itself.
            if name in new or not remaining.issuperset(map(_language, was)):
                line = new.get(name, old[name]).line
                yield from self._target(path, name, line, was, _testing(new, name))


def narrowed(before: paths.Files, after: paths.Files) -> Iterator[Finding]:
    comparison = _Comparison(before, after)
    has_moves = any(was != now for was, now in comparison.survivors.items())
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in sorted(filter(paths.is_configuration, {*before, *after})):
        groups[_folder(path), settings.language(path)].append(path)
    for (folder, language), names in groups.items():
        if not has_moves and all(before.get(path) == after.get(path) for path in names):
            continue
        yield from comparison.settings(folder, language, names)
        # A package that has gone is found by its tests.
        if any(path.startswith(folder) for path in after):
            for path in names:
                yield from comparison.scripts(path)
