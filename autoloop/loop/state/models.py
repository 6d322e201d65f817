"""The part of a loop's state that knows which model works for it, and which are out of reach.

A choice is a fallback as the person wrote it, HOST or HOST:MODEL. The loop's own is `FIRST`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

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
