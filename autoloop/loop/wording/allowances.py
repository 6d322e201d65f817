"""What the person is told of a subscription's allowance."""

from __future__ import annotations

import math

from autoloop.core.allowance import OVERAGE, Allowance, Window
from autoloop.core.values import spell_percent
from autoloop.loop.wording.notices import time_of_day


def why_full(window: Window, quota: float) -> str:
    if window.name == OVERAGE:
        return "The subscription is on paid overage, which counts as full."
    used = _used(window)
    return f"The {window.name} allowance is {used} used, and the quota is {spell_percent(quota)}."


def how_full(window: Window) -> str:
    return "on paid overage" if window.name == OVERAGE else f"{window.name} {_used(window)} used"


def _with_reset(allowance: Allowance, window: Window, now: float) -> str:
    """Words a window, such as: 5-hour 42% used, resets 17:00:00."""
    used = how_full(window)
    if allowance.end_of(window) <= now:
        return f"{used} at {time_of_day(allowance.at, now)}, reset since"
    return f"{used}, resets {time_of_day(window.resets_at, now)}" if window.resets_at else used


def of_all(allowance: Allowance, now: float) -> str:
    return "; ".join(_with_reset(allowance, window, now) for window in allowance.windows)


def _used(window: Window) -> str:
    """Rounds down, so that a window never reads as at a quota which it has not reached."""
    return spell_percent(math.floor(window.percent * 10 + 1e-6) / 10)
