"""Turns the JSON of a host's or a provider's error into words for a person."""

from __future__ import annotations

import json
from collections.abc import Iterator

_MESSAGE_KEYS = ("message", "detail", "error")


def in_words(text: str) -> str:
    """Replaces the JSON object in an error's text with its messages, or else with all its texts."""
    before, found, after = _split(text)
    if found is None:
        return text
    texts = list(_texts_in(found, key=""))
    messages = [value for key, value in texts if key in _MESSAGE_KEYS]
    words = ": ".join(dict.fromkeys(messages or [value for _, value in texts]))
    return f"{before}{words}{after}".strip()


def _split(text: str) -> tuple[str, object, str]:
    """Returns the first JSON object in the text, or None, and what stands before and after it."""
    start = text.find("{")
    if start >= 0:
        try:
            found, end = json.JSONDecoder().raw_decode(text, start)
            return text[:start], found, text[end:]
        except (ValueError, RecursionError):
            pass
    return text, None, ""


def _texts_in(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _texts_in(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, key)
    elif isinstance(value, str) and value.strip():
        # A gateway passes on the body of the provider behind it as a string.
        is_body = value.lstrip().startswith("{")
        yield ("message", in_words(value)) if is_body else (key, value)
