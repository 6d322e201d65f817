"""What the rules need of one file, in the same terms for every language."""

from __future__ import annotations

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sign:
    line: int
    what: str
    last_line: int = 0
    # It counts only if another file imports this one. A script may do as it likes.
    needs_import: bool = False
    needs_failure: bool = False
    # Words of a task that would ask for just this, as a pattern.
    asked_by: str = ""


@dataclass(frozen=True)
class Branch:
    """An `if`, a case of a `switch` or an entry of a table."""

    line: int
    last_line: int
    # A case and an entry are spelt as `subject == key`.
    condition: str
    # The expression that it returns or assigns, if any.
    result: str
    # The function or the table. Those of one group are judged together.
    group: str
    is_entry: bool = False


@dataclass
class Reading:
    # Line for line the file, with no comments, no prose in strings and no inline tests.
    code: str = ""
    # Each with its line.
    comments: list[tuple[int, str]] = field(default_factory=list)
    inline_tests: str = ""
    branches: list[Branch] = field(default_factory=list)
    # By name, each function with parameters that only returns: what it returns, as a branch.
    one_liners: dict[str, Branch] = field(default_factory=dict)
    signs: list[Sign] = field(default_factory=list)

    def line_at(self, offset: int) -> int:
        return self.code.count("\n", 0, offset) + 1


_NAME_OR_PATH = re.compile(r"""\w*["'`][\w./\\:*${}-]*["'`]""")


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_prose(string: str) -> str:
    """A name or a path stays, with its quotes."""
    return string if _NAME_OR_PATH.fullmatch(string) else f'"{blank(string[1:-1])}"'
