"""Estimates a request's cost from the list prices that genai-prices bundles. Nothing is fetched."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from autoloop.core.budget import Usage


def priced(usage: Usage, model: str, kept_long: int = 0) -> Usage:
    """Adds the cost, if the model is known. `kept_long` of the cache writes last an hour."""
    import genai_prices  # late: it doubles the time that the service takes to start

    counts = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        output_tokens=usage.output + usage.reasoning,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=min(kept_long, usage.cache_write),
    )
    # A gateway or a cloud puts its own prefix before the maker's name for a model.
    for name, provider in (
        (model, None),
        (model, "aws"),
        (model, "openrouter"),
        (model.rpartition("/")[2], None),
        (model, "zai"),
    ):
        with suppress(LookupError):
            cost = float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
            return replace(usage, cost=cost, estimated_cost=cost)
    return usage


def knows(model: str) -> bool:
    """Whether the price list has this model."""
    return bool(priced(Usage(input=1000, output=1000), model).cost)
