"""Spreads trouble over a run."""

from __future__ import annotations

import random
from collections.abc import Mapping


def deal(chance: random.Random, rates: Mapping[str, float], places: range) -> dict[int, str]:
    """Gives each kind its share of the places, and at least one, so that a short run has all."""
    kinds = [kind for kind, rate in rates.items() for _ in range(round(rate * len(places)) or 1)]
    return dict(sorted(zip(chance.sample(places, len(kinds)), kinds, strict=True)))
