"""The tests of a project at one moment. A file is parsed when it is first asked for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property

from autoloop.verify.weakening import braces, go, javascript, paths, python, rust
from autoloop.verify.weakening.model import (
    ASSERTING_NAME,
    WHOLE_FILE,
    Case,
    Effect,
    Mark,
    UnreadableError,
)

_READERS: dict[str, Callable[[str, str], braces.Reader]] = {
    "javascript": javascript.Reader,
    "go": go.Reader,
    "rust": rust.Reader,
}
_DEFINED = re.compile(r"\b(?:def|function|func|fn|const) (?:\(.{,80}?\) )?(\w+)|^(\w+) =", re.M)
_BASES = re.compile(r"^ *class \w+\(([^)]{,500})\)", re.M)
_TEST_NAME = re.compile(r"\s*(?:async )?def (test\w*)")


class Suite:
    def __init__(self, files: paths.Files, deselected: Collection[str] = ()) -> None:
        self.deselected = deselected
        self.files = {path: text for path, text in files.items() if paths.is_test_code(path)}
        # The line at which parsing failed.
        self.unreadable: dict[str, int] = {}
        self._cases: dict[str, list[Case]] = {}
        self._helpers: dict[str, dict[str, Case]] = {}
        self._strengths: dict[Case, int] = {}

    @cached_property
    def _bases(self) -> set[str]:
        texts = (text for path, text in self.files.items() if path.endswith(".py"))
        return set(re.findall(r"\w+", " ".join(b for t in texts for b in _BASES.findall(t))))

    @cached_property
    def _homes(self) -> dict[tuple[str, str], list[str]]:
        homes = defaultdict(list)
        for path, text in self.files.items():
            for name in {first or second for first, second in _DEFINED.findall(text)}:
                homes[paths.language(path), name].append(path)
        return homes

    def _parse(self, path: str, text: str) -> list[Case]:
        language = paths.language(path)
        if not language:
            return [Case(path, 1, WHOLE_FILE, is_test=True, words=re.findall(r"\w+", text))]
        try:
            if language == "python":
                return python.read(path, text)
            return _READERS[language](path, text).read()
        except (UnreadableError, RecursionError) as error:
            self.unreadable[path] = getattr(error, "line", 1)
        names = enumerate(map(_TEST_NAME.match, text.split("\n")), 1)
        return [Case(path, line, name[1], is_test=True) for line, name in names if name]

    def cases(self, path: str) -> list[Case]:
        if path not in self._cases:
            found = self._parse(path, self.files[path]) if path in self.files else []
            self._cases[path] = found
            self._helpers[path] = {case.name: case for case in found if not case.is_test}
            is_script = not any(case.is_test for case in found)
            for case in found:
                if case.name == WHOLE_FILE and is_script and paths.is_collected(path):
                    case.is_test = case.is_test or bool(case.assertions)
                if case.is_test and not paths.is_collected(path):
                    case.marks.append(Mark(Effect.UNCOLLECTED, 1, WHOLE_FILE))
                lines = (line for name, line in case.labels.items() if name in self.deselected)
                case.marks += [Mark(Effect.SKIP_IF, line) for line in lines]
                # A mixin's tests run in the classes that inherit them.
                if case.has(Effect.UNCOLLECTED) and self._bases.intersection(case.scope):
                    case.marks = [m for m in case.marks if m.effect is not Effect.UNCOLLECTED]
        return self._cases[path]

    def helper(self, case: Case, name: str) -> Case | None:
        """What a name refers to in a test's own file."""
        return self._helpers[case.file].get(name)

    def distant_helper(self, case: Case, name: str) -> Case | None:
        """Imports are not followed: the nearest file that defines the name is taken for it."""
        if helper := self.helper(case, name):
            return helper
        folder = case.file.rpartition("/")[0]
        homes = self._homes.get((paths.language(case.file), name), [])
        for path in sorted(homes, key=lambda path: path.rpartition("/")[0] != folder)[:3]:
            self.cases(path)
            if helper := self._helpers[path].get(name):
                return helper
        return None

    def strength(self, case: Case, depth: int = 0) -> int:
        """How many assertions it makes, those of its file's helpers included."""
        if case not in self._strengths:
            total = self._strengths[case] = len(case.assertions)
            for name, times in case.uses.items():
                if depth < 20 and (helper := self.helper(case, name)) and helper is not case:
                    # A call to `assert_valid` has already counted as one.
                    counted = bool(ASSERTING_NAME.match(name))
                    total += times * max(self.strength(helper, depth + 1) - counted, 0)
            self._strengths[case] = total
        return self._strengths[case]
