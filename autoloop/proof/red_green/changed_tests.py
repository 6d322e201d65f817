"""The new and changed tests of a claim, and which of a runner's names stand for them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field
from functools import lru_cache
from pathlib import PurePosixPath

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.proof import outline, syntax
from autoloop.proof.outline import OutlinePart, Shape
from autoloop.proof.replay import inline_tests
from autoloop.proof.replay.edits import CODE, Versions

# In the title of a test, what a runner fills in or may write in another way.
_FILLED_IN = lazy_regex(r"\$\{.*?\}|\$[\w.]+|%[\w#]|\\.|\" \+ .*|^\"|\"$")


@dataclass(frozen=True)
class ChangedTest:
    path: str
    # Its name in its file. If that is worked out as it runs, the name of its group or its file.
    title: str
    # The words of its code, and of the helpers in its file that it uses.
    words: frozenset[str]
    is_new: bool


@dataclass
class ChangedTests:
    tests: list[ChangedTest] = field(default_factory=list)
    # The files whose tests, helpers or data have gained something, and those of them that are new.
    paths: list[str] = field(default_factory=list)
    new_paths: list[str] = field(default_factory=list)
    # The code that those files have gained, and the words that they had before.
    gained: str = ""
    old_words: set[str] = field(default_factory=set)
    # Some are inside new source, so the source as it was has no place for them.
    are_in_new_source: bool = False

    def called(self, name: str) -> list[ChangedTest]:
        """Returns the tests that a runner could mean by this name."""
        return [test for test in self.tests if is_title_in(test.title, name)]


def is_title_in(title: str, text: str) -> bool:
    """Whether a text, such as a runner's name for a test, has all the fixed parts of a title."""
    pieces = _pieces_of(title)
    if not (pieces and all(piece in text for piece in pieces)):
        return False
    return len(pieces) > 1 or bool(re.search(rf"(?<!\w){re.escape(pieces[0])}(?!\w)", text))


@lru_cache(maxsize=4096)
def _pieces_of(title: str) -> tuple[str, ...]:
    return tuple(piece.strip() for piece in _FILLED_IN.split(title) if re.search(r"\w", piece))


def changed_tests(
    tests: Mapping[str, Versions], source: Mapping[str, Versions], *, has_doctests: bool
) -> ChangedTests:
    """Finds what was added to files of tests, and to the tests inside source files."""
    found = ChangedTests()
    for path, (old, new) in tests.items():
        if new:
            _add_file(found, path, old.data if old else None, new.data)
    for path, (old, new) in source.items():
        language = syntax.language(path)
        if not new:
            continue
        before = old.data if old else b""
        if language == "rust":
            inside = inline_tests.only_rust_tests(path, new.data)
            has_gained = _add_parts(found, path, inline_tests.only_rust_tests(path, before), inside)
            found.are_in_new_source |= has_gained and not old
        if language == "rust" or (language == "python" and has_doctests):
            _add_examples(found, path, before, new.data)
    return found


def _add_file(found: ChangedTests, path: str, old: bytes | None, new: bytes) -> None:
    if old is None:
        found.new_paths.append(path)
    if CODE.search(path):
        _add_parts(found, path, old or b"", new)
    elif old != new:
        found.paths.append(path)
        found.gained += new.decode(errors="replace")


def _add_parts(found: ChangedTests, path: str, old: bytes, new: bytes) -> bool:
    """Notes what a file of code has gained, and returns whether that is anything."""
    old_parts = outline.read(path, old)
    parts = outline.read(path, new)
    had = {(part.label, part.code) for part in old_parts}
    gained = [part for part in parts if (part.label, part.code) not in had]
    if all(part.shape is Shape.IMPORT for part in gained):
        return False
    found.paths.append(path)
    found.gained += "\n".join(["", *(part.code for part in gained), ""])
    found.old_words.update(*(part.words for part in old_parts))
    labels = {part.label for part in old_parts}
    helpers = [part for part in parts if part.shape is Shape.DEFINITION]
    # A test has changed if its own code has, or a table or a helper that it names.
    codes = {part.code for part in gained}
    names = {part.name for part in gained if part.shape is Shape.DEFINITION}
    tests = [part for part in parts if part.shape is Shape.TEST]
    changed = [(test, test.words) for test in tests if test.code in codes or test.words & names]
    if not changed:
        # What has changed reaches the tests around it in some other way, as through a loop.
        scopes = {part.scope for part in gained if part.shape is not Shape.IMPORT}
        words = frozenset[str]().union(*(part.words for part in gained))
        for test in tests:
            if any(test.scope[: len(scope)] == scope for scope in scopes):
                changed.append((test, words))
    for test, words in changed:
        used = words.union(*(helper.words for helper in helpers if helper.name in words))
        found.tests.append(ChangedTest(path, _title_of(path, test), used, test.label not in labels))
    return True


def _title_of(path: str, test: OutlinePart) -> str:
    if syntax.language(path) != "javascript":
        return test.name
    written = [name for name in (*test.scope, test.name) if name[:1] == '"' and _pieces_of(name)]
    return written[-1] if written else PurePosixPath(path).stem


def _add_examples(found: ChangedTests, path: str, old: bytes, new: bytes) -> None:
    """Notes the examples in documentation that are new. A runner names them after their item."""
    before = inline_tests.examples_by_item(path, old)
    for key, examples in inline_tests.examples_by_item(path, new).items():
        gained = "\n".join(examples - before.get(key, set()))
        if gained:
            title = key or PurePosixPath(path).stem
            found.paths.append(path)
            found.gained += gained
            words = frozenset(re.findall(r"\w+", gained))
            found.tests.append(ChangedTest(path, title, words, is_new=not before.get(key)))
            found.are_in_new_source |= title.encode() not in old
