"""Reads a subscription's allowance from a provider's response, which OpenCode 2 shows a plugin."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

from autoloop.core.allowance import OVERAGE, Window, window_of
from autoloop.system.jsonrpc import Json

_PLACES = ("primary", "secondary")
_ANTHROPIC = "anthropic-ratelimit-unified"
_ANTHROPIC_MINUTES = {"5h": 5 * 60, "7d": 7 * 24 * 60}


def of_headers(headers: Mapping[str, str]) -> Iterator[Window]:
    """Yields the windows that OpenAI's or Anthropic's headers tell of."""
    for place in _PLACES:
        percent = _number(headers.get(f"x-codex-{place}-used-percent"))
        minutes = _number(headers.get(f"x-codex-{place}-window-minutes"))
        resets_at = _number(headers.get(f"x-codex-{place}-reset-at"))
        # A subscription with one window sends zeros for the other.
        if percent is not None and (percent or minutes or resets_at):
            yield window_of(int(minutes or 0), percent, resets_at, place)
    if headers.get(f"{_ANTHROPIC}-overage-in-use") == "true":
        yield Window(OVERAGE, 100, _number(headers.get(f"{_ANTHROPIC}-reset")))
    for place, length in _ANTHROPIC_MINUTES.items():
        share = _number(headers.get(f"{_ANTHROPIC}-{place}-utilization"))
        resets_at = _number(headers.get(f"{_ANTHROPIC}-{place}-reset"))
        if share is not None:
            yield window_of(length, share * 100, resets_at, place)


def of_frame(frame: Json) -> Iterator[Window]:
    """Yields the windows in a frame of OpenAI's WebSocket, over which a ChatGPT login goes."""
    limits = frame.get("rate_limits") or {}
    for place in _PLACES:
        told = limits.get(place)
        if told:
            minutes = told.get("window_minutes")
            yield window_of(minutes, told["used_percent"], told.get("reset_at"), place)


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        number = float(text or "")
        if math.isfinite(number):
            return number
    return None
