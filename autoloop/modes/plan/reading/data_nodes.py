"""Parses JSON and YAML into values with their places, so that one can change and no other byte."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from autoloop.core.errors import StateFileError
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.modes.plan.reading.written import TextEdit

if TYPE_CHECKING:
    import yaml

_DECODER = json.JSONDecoder()
_BETWEEN = lazy_regex(r"[\s,:\ufeff]*")
_LINE_END = lazy_regex(r"\r\n|\r|\n|\Z")


@dataclass
class Node:
    """A JSON value."""

    text: str = field(repr=False)
    value: Any
    start: int
    end: int

    @cached_property
    def items(self) -> list[Node]:
        """The items of a list, or the keys and values of an object in turn."""
        return list(self._read_items()) if isinstance(self.value, list | dict) else []

    @cached_property
    def members(self) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            return {}
        pairs = zip(self.items[::2], self.items[1::2], strict=True)
        return {str(key.value): value for key, value in pairs}

    def replaced(self, value: object) -> TextEdit:
        return TextEdit(self.start, self.end, json.dumps(value, ensure_ascii=False))

    def added(self, key: str, value: object) -> TextEdit:
        """Returns the edit that gives an object one more member."""
        end = self.items[-1].end
        gap = self.text[self.start + 1 : self.items[0].start]
        return TextEdit(end, end, f',{gap}"{key}": {json.dumps(value)}')

    def _read_items(self) -> Iterator[Node]:
        at = _skip(self.text, self.start + 1)
        while at < self.end - 1:
            value, end = _DECODER.raw_decode(self.text, at)
            yield Node(self.text, value, at, end)
            at = _skip(self.text, end)


class _YamlNode(Node):
    def replaced(self, value: object) -> TextEdit:
        old = self.text[self.start : self.end]
        if not isinstance(value, str):
            return TextEdit(self.start, self.end, " " * (not old) + json.dumps(value))
        quote = old[0] if old.startswith(("'", '"')) else ""
        return TextEdit(self.start, self.end, " " * (not old) + quote + value + quote)

    def added(self, key: str, value: object) -> TextEdit:
        if self.text[self.start] == "{":
            return super().added(key, value)
        line_end = _LINE_END.search(self.text, self.end)
        assert line_end
        indent = " " * (self.start - self.text.rfind("\n", 0, self.start) - 1)
        spelled = value if isinstance(value, str) else json.dumps(value)
        new_line = "\r\n" if line_end[0] == "\r\n" else "\n"
        return TextEdit(line_end.start(), line_end.start(), f"{new_line}{indent}{key}: {spelled}")


def parse_json(text: str) -> Node:
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"this is not JSON at column {error.colno} ({error.msg.removesuffix(' at')})"
        fix = "Look there for a missing or extra comma, quote or bracket, or a comment."
        raise StateFileError(error.lineno, f"{cause}. {fix}") from None
    except ValueError:
        raise StateFileError(1, "a number in this JSON is too long. Put it in quotes.") from None
    return Node(text, value, _skip(text, 0), len(text.rstrip()))


def parse_yaml(text: str) -> Node:
    import yaml

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it has a control character"
        fix = "Look there for a wrong indent, or a text with a colon that needs quotes."
        line = mark.line + 1 if mark else 1
        raise StateFileError(line, f"this is not YAML ({cause}). {fix}") from None
    return _from_yaml(text, root, set()) if root else Node(text, None, 0, 0)


def _from_yaml(text: str, parsed: yaml.Node, seen: set[int]) -> Node:
    if id(parsed) in seen:  # one tick would change every task that shares it
        problem = "this value is used again through an alias. Write it out in each place."
        raise StateFileError(parsed.start_mark.line + 1, problem)
    seen.add(id(parsed))
    start = parsed.start_mark.index
    end = parsed.end_mark.index
    kind = parsed.tag.rpartition(":")[2]
    value: Any = parsed.value
    items = []
    if isinstance(value, str):
        end = start + len(text[start:end].rstrip())
        if kind == "null":
            value = None
        elif kind in ("bool", "int") and value.lower() in ("true", "false", "0", "1"):
            value = json.loads(value.lower())
    else:
        is_mapping = type(parsed).__name__ == "MappingNode"
        inner = [each for pair in value for each in pair] if is_mapping else value
        items = [_from_yaml(text, each, seen) for each in inner]
        value = [item.value for item in items]
        if is_mapping:
            value = dict(zip(map(str, value[::2]), value[1::2], strict=True))
        if items and text[start] not in "[{":  # a block's own end is where the next thing starts
            end = items[-1].end
    node = _YamlNode(text, value, start, end)
    node.items = items
    return node


def _skip(text: str, at: int) -> int:
    """Returns where the next value starts."""
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
