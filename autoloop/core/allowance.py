"""A subscription's allowance: how full each of its windows is, as a host has reported it."""

from __future__ import annotations

from math import inf

from autoloop.core.lazy import dataclass

# The name of a window that stands for paid use beyond the subscription, for as long as it lasts.
OVERAGE = "paid overage"
_MINUTES_IN_A_DAY = 24 * 60


@dataclass(frozen=True)
class Window:
    """A stretch of time in which a subscription allows so much use."""

    name: str
    percent: float
    resets_at: float | None = None
    # Its length, if the host tells that.
    minutes: int | None = None


@dataclass(frozen=True)
class Allowance:
    """One reading of a subscription's windows."""

    # When the host knew this.
    at: float
    windows: tuple[Window, ...] = ()
    # The provider is empty for a host that has one login for all of its models.
    provider: str = ""
    host: str = ""

    def end_of(self, window: Window) -> float:
        """Returns when a window resets. If the host did not say, that is the latest that it can."""
        if window.resets_at:
            return window.resets_at
        return self.at + window.minutes * 60 if window.minutes else inf

    def current(self, now: float) -> list[Window]:
        """Lists the windows that have not reset since the reading."""
        return [window for window in self.windows if self.end_of(window) > now]

    def last_full(self, quota: float, now: float) -> Window | None:
        """Returns the window that stays at the quota for longest, or None if none is at it."""
        full = [window for window in self.current(now) if window.percent >= quota]
        return max(full, key=self.end_of, default=None)


def window_of(minutes: int | None, percent: float, resets_at: float | None, place: str) -> Window:
    """Makes a window that is named for its length, or else for its `place` in the host's data."""
    if not minutes:
        name = place
    elif minutes == 7 * _MINUTES_IN_A_DAY:
        name = "weekly"
    elif minutes % _MINUTES_IN_A_DAY == 0:
        name = f"{minutes // _MINUTES_IN_A_DAY}-day"
    elif minutes % 60 == 0:
        name = f"{minutes // 60}-hour"
    else:
        name = f"{minutes}-minute"
    # A share such as 0.57 is just under 57 once it is multiplied.
    return Window(name, round(percent, 4), resets_at, minutes)
