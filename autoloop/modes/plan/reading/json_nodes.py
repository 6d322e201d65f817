"""JSON values with their places in the text, so that one can change and no other byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from autoloop.core.errors import StateFileError

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:\ufeff]*")


@dataclass(frozen=True)
class Node:
    value: Any
    start: int
    end: int


def parse(text: str) -> Node:
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"this is not JSON at column {error.colno} ({error.msg.removesuffix(' at')})"
        fix = "Look there for a missing or extra comma, quote or bracket, or a comment."
        raise StateFileError(error.lineno, f"{cause}. {fix}") from None
    except ValueError:
        raise StateFileError(1, "a number in this JSON is too long. Put it in quotes.") from None
    return Node(value, _skip(text, 0), len(text.rstrip()))


def items(text: str, node: Node) -> Iterator[Node]:
    """Of an object, its keys and values in turn."""
    at = _skip(text, node.start + 1)
    while at < node.end - 1:
        value, end = _DECODER.raw_decode(text, at)
        yield Node(value, at, end)
        at = _skip(text, end)


def members(text: str, node: Node) -> dict[str, Node]:
    inner = items(text, node)
    return {key.value: value for key, value in zip(inner, inner, strict=True)}


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at
