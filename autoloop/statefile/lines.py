"""Edits a text line by line, leaving every other byte as it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from autoloop.core.lazy import lazy_regex

_LINE = lazy_regex(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_BOM = "\ufeff"


class Lines:
    """A text's lines, and the edits to them. Indexes always refer to the original text."""

    def __init__(self, text: str) -> None:
        self._bom = _BOM if text.startswith(_BOM) else ""
        pairs = [pair for pair in _LINE.findall(text.removeprefix(_BOM)) if any(pair)]
        self.text: list[str] = [line for line, _ in pairs]
        self._ends: list[str] = [end for _, end in pairs]
        self._changed: dict[int, str | None] = {}
        self._inserted: dict[int, list[str]] = defaultdict(list)

    def change(self, index: int, line: str) -> None:
        self._changed[index] = line

    def delete(self, indexes: Iterable[int]) -> None:
        self._changed |= dict.fromkeys(indexes)

    def insert(self, before: int, lines: Iterable[str]) -> None:
        self._inserted[before] += lines

    def __str__(self) -> str:
        newline = next((end for end in self._ends if end), "\n")
        result = [self._bom]
        for index, (line, end) in enumerate(zip(self.text, self._ends, strict=True)):
            result += (added + newline for added in self._inserted.get(index, ()))
            kept = self._changed.get(index, line)
            if kept is not None:
                needs_end = not end and self._inserted.get(index + 1)
                result.append(kept + (newline if needs_end else end))
        result += (added + newline for added in self._inserted.get(len(self.text), ()))
        return "".join(result)
