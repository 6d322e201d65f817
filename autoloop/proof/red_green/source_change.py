"""A change to the source, and the layers that take it back while the tests stay as they are now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.red_green import braced_source, python_source
from autoloop.proof.red_green.function import Function, SourceFile
from autoloop.proof.replay import inline_tests
from autoloop.proof.replay.edits import CODE, Versions
from autoloop.proof.replay.scratch import Layer
from autoloop.proof.syntax import Splice
from autoloop.workspace.checkpoints.compare import LINK
from autoloop.workspace.checkpoints.held_files import File

# In these languages an old body among new code often does not compile.
_COMPILED = ("go", "rust")
_WORD = lazy_regex(r"\w+")
_MOST_PARSED_BYTES = 1_000_000
# This keeps a linter that runs before the tests from ending the check.
_NO_LINT = b"/* eslint-disable */ "


class SourceChange:
    """The changed files that no check measures with, each in its old and new version."""

    def __init__(self, files: Mapping[str, Versions], *, has_doctests: bool = False) -> None:
        self._files = files
        self._has_doctests = has_doctests

    @cached_property
    def _parsed(self) -> dict[str, tuple[SourceFile, SourceFile]]:
        """The old and the new version of each file whose functions can be read."""
        parsed = {}
        for path, (old, new) in self._files.items():
            # A file that did not parse before has only new functions.
            before = _read(path, old) or SourceFile()
            after = _read(path, new)
            if after:
                parsed[path] = (before, after)
        return parsed

    @cached_property
    def paths(self) -> list[str]:
        """The files that differ in more than comments, layout and the tests inside them."""
        same = {path for path, (old, new) in self._parsed.items() if old.code == new.code}
        return [path for path in self._files if path not in same]

    @cached_property
    def unread_code(self) -> list[str]:
        """The files of code whose functions can't be emptied."""
        return [path for path in self.paths if CODE.search(path) and path not in self._parsed]

    @cached_property
    def new_paths(self) -> list[str]:
        return [path for path, (old, _) in self._files.items() if not old]

    @cached_property
    def new_functions(self) -> set[str]:
        return {function.key[-1] for path in self._parsed for function in self._new_in(path)}

    @cached_property
    def new_names(self) -> set[str]:
        """The names that a file has outside its functions' bodies, and did not have before."""
        return set().union(*(new.names - old.names for old, new in self._parsed.values()))

    @cached_property
    def added_words(self) -> set[str]:
        """The words that the code of some file has more often than before."""
        added: set[str] = set()
        for old, new in self._parsed.values():
            added.update(Counter(_WORD.findall(new.code)) - Counter(_WORD.findall(old.code)))
        return added

    def old_layer(self) -> Layer:
        """Returns the layer with the source as it was, and the present tests inside it."""
        layer: Layer = {}
        for path in self.paths:
            old, new = self._files[path]
            layer[path] = old
            if old and new and LINK not in (old.kind, new.kind):
                layer[path] = replace(old, data=self._with_present_tests(path, old.data, new.data))
        return layer

    def _with_present_tests(self, path: str, old: bytes, new: bytes) -> bytes:
        language = syntax.language(path)
        if language == "rust":
            old = inline_tests.with_rust_tests(path, new, old)
        if language == "rust" or (language == "python" and self._has_doctests):
            old = inline_tests.with_examples(path, new, old)
        return old

    def emptied_layer(self) -> Layer:
        """Returns the layer that has every new name, and none of the new work in functions.

        New functions are emptied, and changed ones get their old bodies. In Go and Rust the second
        is done only if there is nothing to empty.
        """
        emptying = {path: self._emptying_of(path) for path in self._parsed}
        layer: Layer = {}
        for path, splices in emptying.items():
            new = self._files[path][1]
            if syntax.language(path) not in _COMPILED or not any(emptying.values()):
                splices = [*splices, *self._restoring_of(path)]
            if new and splices:
                if syntax.language(path) == "javascript" and not new.data.startswith(b"#!"):
                    splices = [(0, 0, _NO_LINT), *splices]
                layer[path] = replace(new, data=syntax.spliced(new.data, splices))
        return layer

    @cached_property
    def _old_bodies(self) -> set[str]:
        functions = (
            function for old, _ in self._parsed.values() for function in old.all_functions()
        )
        return {function.code for function in functions}

    @cached_property
    def _lost_names(self) -> set[str]:
        return set().union(*(old.names - new.names for old, new in self._parsed.values()))

    def _new_in(self, path: str) -> list[Function]:
        """Returns a file's new functions. Of several with one key, those with new code are."""
        old, new = self._parsed[path]
        before = Counter(function.key for function in old.all_functions())
        more = Counter(function.key for function in new.all_functions()) - before
        return [
            function
            for function in new.all_functions()
            if function.key in more
            and (function.key not in before or function.code not in self._old_bodies)
        ]

    def _emptying_of(self, path: str) -> list[Splice]:
        # One that was only moved or renamed is no new work.
        new = [one for one in self._new_in(path) if one.code not in self._old_bodies]
        return [splice for function in new if function.does_work for splice in function.emptying]

    def _restoring_of(self, path: str) -> Iterator[Splice]:
        """Yields what gives each changed function its old body, where that can still run."""
        old_file = self._files[path][0]
        old, new = self._parsed[path]
        new_ones = set(self._new_in(path))
        # A key that several share, as a getter and its setter do, does not tell which is which.
        counts = Counter(function.key for function in (*old.all_functions(), *new.all_functions()))
        originals = {one.key: one for one in old.all_functions() if counts[one.key] == 2}
        waiting = list(new.functions)
        while old_file and waiting:
            function = waiting.pop()
            original = originals.get(function.key)
            if not original or function.code in self._old_bodies:
                continue
            # With its old body it would lack the new names inside it, or use one that is gone.
            if new_ones.intersection(function.with_inner()) or original.words & self._lost_names:
                waiting += function.inner
            elif original.indent == function.indent:
                before, after = function.around_other_body
                body = old_file.data[original.start : original.end]
                yield function.start, function.end, before + body + after


def _read(path: str, file: File | None) -> SourceFile | None:
    """Returns what a file has apart from tests, or None if it can't be parsed."""
    language = syntax.language(path)
    data = file.data if file else b""
    if not language or (file and file.kind == LINK) or len(data) > _MOST_PARSED_BYTES:
        return None
    try:
        if language == "python":
            return python_source.read(data)
        if language == "rust":
            data = inline_tests.with_rust_tests_blanked(path, data)
        return braced_source.read(path, data)
    except (SyntaxError, ValueError, RecursionError):
        return None
