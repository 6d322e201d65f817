"""Decides whether a request that failed is tried again, and when."""

from __future__ import annotations

from datetime import datetime

from autoloop.core.failures import Failing, Failure, FailureKind
from autoloop.core.loop import Loop, Reason
from autoloop.loop.rules.decisions import Retry, Stop

# Retries in a row. With the default backoff, six waits add up to about half an hour.
_RETRIES = {FailureKind.OUTAGE: 6, FailureKind.CUT_OFF: 6, FailureKind.UNKNOWN: 2}
_DAY_SECONDS = 24 * 3600
# A limit whose end is not known is tried at least this often.
_NOW_AND_THEN_SECONDS = 15 * 60
# How far the time zone that a provider meant can be from the person's.
_ZONES_APART_SECONDS = 24 * 3600
# After so many stated times that did not hold, the backoff spaces the tries out too.
_TIMES_BELIEVED = 5


def after_failure(loop: Loop, failure: Failure, now: datetime, before: Failing) -> Stop | Retry:
    kind = failure.kind
    is_limit = kind is FailureKind.RATE_LIMIT
    # The tries that a limit has taken say nothing of an outage after it.
    retries = before.limits if is_limit else before.retries - before.limits
    if kind is FailureKind.LOGIN:
        return Stop(Reason.ERROR, f"Log in to the provider again: {failure}")
    if kind is FailureKind.LASTING:
        return Stop(Reason.ERROR, str(failure))
    if is_limit and retries and now.timestamp() - before.since >= _DAY_SECONDS:
        return Stop(Reason.ERROR, f"The limit has lasted for a day: {failure}")
    if not is_limit and retries >= _RETRIES[kind]:
        return Stop(Reason.ERROR, f"Still failing after {retries} retries: {failure}")
    if kind is FailureKind.CUT_OFF:
        return Retry(failure, 0)

    longest = max(_NOW_AND_THEN_SECONDS, loop.backoff) if is_limit else _DAY_SECONDS
    backoff = min(loop.backoff * 2 ** min(retries, 20), longest)
    reset = failure.reset(now)
    if not reset or (seconds := reset.at.timestamp() - now.timestamp()) <= 0:
        return Retry(failure, backoff)
    if seconds > _DAY_SECONDS + (0 if reset.is_sure else _ZONES_APART_SECONDS):
        day = reset.at.astimezone(now.tzinfo).strftime("%Y-%m-%d %H:%M")
        return Stop(Reason.ERROR, f"The limit lasts until {day}, too long to wait: {failure}")
    seconds = seconds if reset.is_sure else min(seconds, backoff)
    return Retry(failure, max(seconds, backoff if retries >= _TIMES_BELIEVED else 1))
