"""What is kept of a source file and of each function in it, whatever the language."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.core.lazy import dataclass
from autoloop.proof.syntax import Splice


@dataclass(frozen=True, eq=False)
class Function:
    # The names of what it is in, and then its own.
    key: tuple[str, ...]
    # Its body without layout and comments.
    code: str
    # The body's span in bytes.
    start: int
    end: int
    # False for a body that only raises, passes a call on, or stores and returns constants and what
    # it is given. Such a body is as good as empty already.
    does_work: bool
    # These make it return at once. The body stays behind that, so that all its imports are in use.
    emptying: tuple[Splice, ...]
    # What must come before and after another body in this one's place, for the file to compile.
    around_other_body: tuple[bytes, bytes] = (b"", b"")
    # What stands before its first statement on that line, in Python. Another body needs the same.
    indent: bytes = b""
    # The named functions inside it.
    inner: tuple[Function, ...] = ()

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.code))

    def with_inner(self) -> Iterator[Function]:
        yield self
        for function in self.inner:
            yield from function.with_inner()


@dataclass(frozen=True)
class SourceFile:
    # All of it, without layout and comments.
    code: str = ""
    functions: tuple[Function, ...] = ()
    # The names outside the functions' bodies, and those of all functions and their parameters.
    names: frozenset[str] = frozenset()

    def all_functions(self) -> list[Function]:
        return [inner for function in self.functions for inner in function.with_inner()]
