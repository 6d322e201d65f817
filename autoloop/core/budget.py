"""What a loop has used, and what its limits leave."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.values import spell_dollars, spell_seconds

CHARACTERS_PER_TOKEN = 4
# A turn tends to cost more than the one before, since it carries that one in its context.
_NEXT_TURN_FACTOR = 1.5


@dataclass(frozen=True)
class Usage:
    """What some requests to the model have used. No token is in two of the counts."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0
    requests: int = 0
    # How many of the requests came with no token counts.
    estimated: int = 0
    # The part of the cost that is from a price list, as the host gave none.
    estimated_cost: float = 0

    @classmethod
    def estimate(cls, sent_characters: int, written_characters: int) -> Usage:
        """Returns the usage of one request that came with no token counts."""
        return cls(
            input=sent_characters // CHARACTERS_PER_TOKEN + 1,
            output=written_characters // CHARACTERS_PER_TOKEN + 1,
            requests=1,
            estimated=1,
        )

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: own + getattr(other, name) for name, own in vars(self).items()})

    def __sub__(self, other: Usage) -> Usage:
        return Usage(**{name: own - getattr(other, name) for name, own in vars(self).items()})

    def beyond(self, counted: Usage) -> Usage:
        """Returns what this adds to an earlier figure for the same request."""
        return Usage(**{name: max(more, 0) for name, more in vars(self - counted).items()})

    @property
    def is_cost_estimated(self) -> bool:
        return round(self.estimated_cost, 9) > 0

    @property
    def dollars(self) -> str:
        """The cost, in words for a person."""
        return f"{'about ' if self.is_cost_estimated else ''}{spell_dollars(self.cost)}"

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.reasoning + self.cache_read + self.cache_write

    @property
    def total(self) -> str:
        """The number of tokens, in words for a person."""
        return f"{'about ' if self.estimated else ''}{self.tokens:,} tokens"

    @property
    def breakdown(self) -> str:
        """The tokens by kind, in words for a person."""
        cache = self.cache_read + self.cache_write
        parts = f"input {self.input:,}, output {self.output:,}, reasoning {self.reasoning:,}"
        guess = "; estimated where the provider reported none" if self.estimated else ""
        prices = "; cost estimated from list prices" if self.is_cost_estimated else ""
        return f"{parts}, cache {cache:,}{guess}{prices}"


@dataclass(frozen=True)
class Spent:
    """An amount of each budget. The fields are named after the limits in Loop."""

    max_tokens: int = 0
    max_cost: float = 0
    max_duration: float = 0

    def __sub__(self, other: Spent) -> Spent:
        return Spent(**{name: own - getattr(other, name) for name, own in vars(self).items()})


class _Budget(NamedTuple):
    # Why a loop stops when it is used up, and how an amount of it is spelt.
    reason: Reason
    spell: Callable[[float], str]


# Each budget, by the name of its field in Loop and in Spent.
_BUDGETS = {
    "max_tokens": _Budget(Reason.MAX_TOKENS, lambda count: f"{count:,} tokens"),
    "max_cost": _Budget(Reason.MAX_COST, spell_dollars),
    "max_duration": _Budget(Reason.MAX_DURATION, spell_seconds),
}


def left(loop: Loop, spent: Spent) -> dict[str, float]:
    """Returns what remains of each budget that is set."""
    amounts = {}
    for name in _BUDGETS:
        limit = getattr(loop, name)
        if limit is not None:
            # It is rounded, since ten costs of 0.1 add up to just under 1.
            amounts[name] = round(limit - getattr(spent, name), 9)
    return amounts


def used_up(loop: Loop, spent: Spent) -> Reason | None:
    """Returns the reason to stop, if a budget has run out."""
    for name, rest in left(loop, spent).items():
        if rest <= 0:
            return _BUDGETS[name].reason
    return None


def may_be_last_turn(loop: Loop, spent: Spent, last_turn: Spent) -> bool:
    """Whether the next turn is the last iteration, or is likely to use a budget up."""
    return loop.at_limit or any(
        rest <= getattr(last_turn, name) * _NEXT_TURN_FACTOR
        for name, rest in left(loop, spent).items()
    )


def spell_amounts(amounts: dict[str, float]) -> list[str]:
    """Words an amount of each budget, such as those that `left` returns."""
    return [_BUDGETS[name].spell(amount) for name, amount in amounts.items()]
