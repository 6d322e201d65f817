"""Reads an agent's JSON, in which any field may be missing, null or of another type."""

from __future__ import annotations

import json
import math

from autoloop.system.jsonrpc import Json


def message_in(line: bytes) -> Json:
    """Returns the JSON-RPC message on a line, or {}. Some agents also print a banner."""
    message = object_in(line.decode(errors="replace"))
    return message if message.get("jsonrpc") else {}


def object_in(source: str) -> Json:
    """Returns the JSON object that is the whole text, or {}."""
    try:
        found = json.loads(source)
        if "\\ud" in source.lower():  # output that was cut in the middle of a character
            found = json.loads(json.dumps(found, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return part(found)


def _at(value: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: object, *keys: str) -> str:
    """Returns the string that the keys lead to, or ""."""
    found = _at(value, keys)
    return found if isinstance(found, str) else ""


def number(value: object, *keys: str) -> float:
    """Returns the positive, finite number that the keys lead to, or 0."""
    found = _at(value, keys)
    return found if isinstance(found, int | float) and 0 < found < math.inf else 0


def part(value: object, *keys: str) -> Json:
    """Returns the object that the keys lead to, or {}."""
    found = _at(value, keys)
    return found if isinstance(found, dict) else {}


def parts(value: object, *keys: str) -> list[Json]:
    """Returns the objects in the list that the keys lead to."""
    found = _at(value, keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def offers(value: object, *keys: str) -> bool:
    """Whether the keys lead to a capability, which is `true` or a possibly empty object."""
    return _at(value, keys) not in (None, False)
