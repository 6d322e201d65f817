"""One setting or argument that keeps tests from running, and which files it leaves out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

_GLOB = {"**/": "(.*/)?", "**": ".*", "/...": "", "...": ".*", "*": "[^/]*", "?": "."}
_GLOB_PART = re.compile(r"[?+@*]\([^()]*\)|\{[^{}]*\}|\[[^]]+\]|\*\*/?|/?\.\.\.|.")


class LimitKind(Enum):
    # It narrows whatever the files are, as `-k` does.
    FILTER = auto()
    SELECT = auto()
    EXCLUDE = auto()


def _from_glob(glob: str) -> str:
    def translate(match: re.Match[str]) -> str:
        part = match[0]
        if len(part) > 1 and part[-1] in ")}":
            options = re.split("[|,]", part[1:-1].removeprefix("("))
            return f"({'|'.join(map(_from_glob, options))})" + part[0].strip("@{")
        return part if part[-1] == "]" != part else _GLOB.get(part, re.escape(part))

    return _GLOB_PART.sub(translate, glob)


@dataclass(frozen=True)
class Limit:
    kind: LimitKind
    # The whole complaint for a filter, and otherwise the name of the setting.
    name: str
    patterns: tuple[str, ...] = ()
    is_regex: bool = False
    file: str = field(default="", compare=False)
    line: int = field(default=1, compare=False)

    @cached_property
    def _expressions(self) -> list[tuple[bool, re.Pattern[str]]]:
        found = []
        for pattern in self.patterns:
            source = re.sub(r"^!?(<rootDir>/?|\./)?", "", pattern)
            if not self.is_regex:
                # From any folder down, as a command may change folder first.
                glob = source.strip("/").removesuffix("/**")
                source = "" if glob in ("", ".") else f"/{_from_glob(glob)}(/|$)"
            try:
                found.append((not pattern.startswith("!"), re.compile(source)))
            except re.error:
                found.append((True, re.compile(re.escape(source))))
        return found

    def rejects(self, path: str) -> bool:
        hits = {wanted for wanted, pattern in self._expressions if pattern.search(f"/{path}")}
        return self.kind is not LimitKind.FILTER and (hits == {True}) is (
            self.kind is LimitKind.EXCLUDE
        )


def line_of(text: str, *needles: str) -> int:
    """Where the last of these is, looking for each after the one before."""
    position = 0
    for needle in needles:
        position = max(position, text.find(needle, position))
    return text.count("\n", 0, position) + 1
