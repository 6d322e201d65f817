"""Estimates a request's cost from the list prices that genai-prices bundles. Nothing is fetched."""

from __future__ import annotations

import math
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


def priced_together(usage: Usage, model: str) -> Usage:
    """Adds the cost of several requests. One of their whole size might be in a dearer tier."""
    count = max(usage.requests, 1)
    average = Usage(
        input=math.ceil(usage.input / count),
        output=math.ceil(usage.output / count),
        reasoning=math.ceil(usage.reasoning / count),
        cache_read=math.ceil(usage.cache_read / count),
        cache_write=math.ceil(usage.cache_write / count),
    )
    cost = count * priced(average, model).cost
    return replace(usage, cost=cost, estimated_cost=cost)


def knows(model: str) -> bool:
    """Whether the price list has this model."""
    return bool(priced(Usage(input=1000, output=1000), model).cost)
