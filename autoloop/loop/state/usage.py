"""The parts of a loop's state that know what it has used, and which model works for it.

A choice of model is a fallback as the person wrote it, HOST or HOST:MODEL. The loop's own is
`FIRST`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

from autoloop.core.allowance import Allowance
from autoloop.core.budget import Spent, Usage
from autoloop.core.lazy import dataclass
from autoloop.core.world import Process
from autoloop.loop.rules.retries import PATIENCE_SECONDS

FIRST = ""


@dataclass(frozen=True)
class HostCost:
    """What one host process has cost. Its own figure lags, so the larger of the two counts."""

    host: Process | None = None
    listed: float = 0
    reported: float = 0

    @property
    def usage(self) -> Usage:
        is_estimate = self.listed > self.reported + 0.01  # the host rounds to cents
        estimated_cost = self.listed if is_estimate else 0
        return Usage(cost=max(self.listed, self.reported), estimated_cost=estimated_cost)


@dataclass
class Meter:
    """What the loop has used."""

    usage: Usage = field(default_factory=Usage)
    host_cost: HostCost = field(default_factory=HostCost)
    # A request has come with no price since the cost budget was set.
    unpriced: bool = False
    started_at: float = 0
    # The last time that the loop was seen to do anything.
    touched_at: float = 0
    # Active time up to `active_since`, which is 0 once the loop and its turn have stopped.
    active_seconds: float = 0
    active_since: float = 0
    # By the monotonic clock: every sleep of the machine before this has been allowed for.
    woke_at: float = 0
    spent_at_send: Spent = field(default_factory=Spent)

    def spent(self, now: float) -> Spent:
        running = max(now - self.active_since, 0) if self.active_since else 0
        return Spent(self.usage.tokens, self.usage.cost, self.active_seconds + running)

    def stop_clock(self, at: float) -> None:
        self.active_seconds = self.spent(at).max_duration
        self.active_since = 0

    def price(self, host: Process, *, listed: float = 0, reported: float = 0) -> None:
        """Takes in one more request's list price, or the host's own total so far."""
        old = self.host_cost if self.host_cost.host == host else HostCost(host)
        self.host_cost = HostCost(host, old.listed + listed, max(old.reported, reported))
        self.usage += self.host_cost.usage - old.usage


@dataclass
class Models:
    """Which model works for the loop, and which are out of reach."""

    using: str = FIRST
    # The loop is to change to this choice before its next message.
    wanted: str | None = None
    # The person has set another first model since it was last taken up.
    is_outdated: bool = False
    # Whether a host that the person has opened lets autoloop change its model.
    can_change: bool = False
    # When each choice that has failed may be tried again, and the latest failure.
    free_at: dict[str, float] = field(default_factory=dict)
    cause: str = ""
    # The choice in use had failed before, and has not answered since.
    is_on_trial: bool = False
    # Each change of model, for the report.
    changes: tuple[str, ...] = ()
    # The newest reading of each subscription, and each choice's provider where a host has several.
    readings: tuple[Allowance, ...] = ()
    providers: dict[str, str] = field(default_factory=dict)
    # The choices that have replied with no reading.
    unreported: tuple[str, ...] = ()

    def keep(self, reading: Allowance) -> None:
        """Keeps a reading in the place of an older one of the same subscription."""
        others = []
        for known in self.readings:
            if (known.host, known.provider) != (reading.host, reading.provider):
                others.append(known)
            elif known.at >= reading.at:
                return
        self.readings = (*others, reading)

    def wait_for(self, choice: str, now: float) -> float:
        """Returns the seconds until a choice may be tried."""
        return max(self.free_at.get(choice, 0) - now, 0)

    def best(self, choices: Sequence[str], now: float, *, may_return: bool) -> str:
        """Picks the first choice that is free, or else the one that will be soonest."""
        soonest = min(choices, key=lambda choice: self.wait_for(choice, now))
        if self.using not in choices or self.wait_for(self.using, now) >= PATIENCE_SECONDS:
            return soonest
        is_preferred = choices.index(soonest) < choices.index(self.using)
        if may_return and is_preferred and not self.wait_for(soonest, now):
            return soonest
        return self.using

    def reset_for_resume(self) -> None:
        self.wanted = None
        self.free_at = {}
        self.unreported = ()
        self.is_on_trial = False


def host_and_model(choice: str) -> tuple[str, str]:
    host, _, model = choice.partition(":")
    return host, model
