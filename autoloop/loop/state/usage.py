"""The part of a loop's state that counts what it has used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from autoloop.core.budget import Spent, Usage
from autoloop.core.world import Process


@dataclass(frozen=True)
class HostCost:
    """What one host process has cost. Its own figure lags, so the larger of the two counts."""

    host: Process | None = None
    listed: float = 0
    reported: float = 0

    @property
    def usage(self) -> Usage:
        is_estimate = self.listed > self.reported + 0.01  # the host rounds to cents
        return Usage(cost=max(self.listed, self.reported), estimated_cost=self.listed * is_estimate)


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
    # By the monotonic clock: no sleep of the machine before this is left to allow for.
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


FIRST = ""
# A shorter wait costs less than a new session with a cold cache.
PATIENCE_SECONDS = 180


def host_and_model(choice: str) -> tuple[str, str]:
    host, _, model = choice.partition(":")
    return host, model


@dataclass
class Models:
    using: str = FIRST
    # The loop is to change to this before its next message.
    wanted: str | None = None
    # The person has set another first model since it was last taken up.
    is_outdated: bool = False
    # Whether a host that the person has opened lets autoloop change its model.
    can_change: bool = False
    # When each that has failed may be tried again, and the latest failure.
    free_at: dict[str, float] = field(default_factory=dict)
    cause: str = ""
    # It had failed before, and has not answered since.
    is_on_trial: bool = False
    # Each change, for the report.
    changes: tuple[str, ...] = ()

    def best(self, choices: Sequence[str], now: float, *, may_return: bool) -> str:
        """The first that is free, or else the one that will be soonest."""

        def wait(choice: str) -> float:
            return max(self.free_at.get(choice, 0) - now, 0)

        soonest = min(choices, key=wait)
        if self.using not in choices or wait(self.using) >= PATIENCE_SECONDS:
            return soonest
        is_earlier = choices.index(soonest) < choices.index(self.using)
        return soonest if may_return and is_earlier and not wait(soonest) else self.using

    def reset_for_resume(self) -> None:
        self.wanted = None
        self.free_at = {}
        self.is_on_trial = False
