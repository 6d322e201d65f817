"""Decides whether a request that failed is tried again, when, and whether by another model."""

from __future__ import annotations

from datetime import datetime

from autoloop.core.failures import Failing, Failure, FailureKind
from autoloop.core.loop import Loop, Reason
from autoloop.loop.rules.decisions import Retry, RuleInputs, Stop

# A shorter wait than this costs less than a new session with a cold cache.
PATIENCE_SECONDS = 180
DAY_SECONDS = 24 * 3600
# How long a model is left alone that names no time: after a failure that may pass, and any other.
_AWAY_SECONDS = 15 * 60
LOST_SECONDS = 7 * DAY_SECONDS
# Retries in a row. With the default backoff, six waits add up to about half an hour.
_RETRIES = {FailureKind.OUTAGE: 6, FailureKind.CUT_OFF: 6, FailureKind.UNKNOWN: 2}
# A limit whose end is not known is tried at least this often.
_NOW_AND_THEN_SECONDS = 15 * 60
# How far the time zone that a provider meant can be from the person's.
_ZONES_APART_SECONDS = 24 * 3600
# After so many stated times that did not hold, the backoff spaces the tries out too.
_TIMES_BELIEVED = 5


def after_failed_turn(loop: Loop, failure: Failure, known: RuleInputs) -> Stop | Retry:
    """Gives the turn to another model if one can take it sooner, and else to the same one.

    What the failure says never decides between those. It only tells when its model is worth
    another try.
    """
    others = known.other_models
    if others.is_changing:
        return Retry(failure, 0)
    same_model = with_same_model(loop, failure, known.now, known.failing)
    if failure.is_persons_rule:
        return same_model

    now = known.now.timestamp()
    failing_since = known.failing.since or now
    free_again = _free_again(failure, known.now)
    if isinstance(same_model, Retry):
        next_try = now + same_model.seconds
        is_long = others.is_on_trial or next_try - failing_since >= PATIENCE_SECONDS
        is_the_models_fault = failure.kind is not FailureKind.CUT_OFF
        moves_on = is_long and is_the_models_fault and others.free_at < next_try
    else:
        next_try = now
        moves_on = others.free_at < min(free_again, failing_since + DAY_SECONDS)
    if moves_on:
        away_until = max(free_again, next_try, now + 2 * PATIENCE_SECONDS)
        return Retry(failure, 0, model_away_until=away_until)
    is_shared_limit = others.shares_limits and failure.kind is FailureKind.RATE_LIMIT
    if is_shared_limit and isinstance(same_model, Retry):
        return Retry(failure, same_model.seconds, model_away_until=next_try)
    return same_model


def with_same_model(loop: Loop, failure: Failure, now: datetime, before: Failing) -> Stop | Retry:
    """Says when the model that failed is asked again, if it is."""
    kind = failure.kind
    is_limit = kind is FailureKind.RATE_LIMIT
    # The tries that a limit has taken say nothing of an outage after it.
    retries = before.limits if is_limit else before.retries - before.limits
    if kind is FailureKind.LOGIN:
        return Stop(Reason.ERROR, f"Log in to the provider again: {failure}")
    if kind is FailureKind.LASTING:
        return Stop(Reason.ERROR, str(failure))
    if is_limit and retries and now.timestamp() - before.since >= DAY_SECONDS:
        return Stop(Reason.ERROR, f"The limit has lasted for a day: {failure}")
    if not is_limit and retries >= _RETRIES[kind]:
        return Stop(Reason.ERROR, f"Still failing after {retries} retries: {failure}")
    if kind is FailureKind.CUT_OFF:
        return Retry(failure, 0)

    longest = max(_NOW_AND_THEN_SECONDS, loop.backoff) if is_limit else DAY_SECONDS
    backoff = min(loop.backoff * 2 ** min(retries, 20), longest)
    reset = failure.reset(now)
    seconds = reset.at.timestamp() - now.timestamp() if reset else 0
    if not reset or seconds <= 0:
        return Retry(failure, backoff)
    if seconds > DAY_SECONDS + (0 if reset.is_sure else _ZONES_APART_SECONDS):
        day = reset.at.astimezone(now.tzinfo).strftime("%Y-%m-%d %H:%M")
        return Stop(Reason.ERROR, f"The limit lasts until {day}, too long to wait: {failure}")
    if not reset.is_sure:
        seconds = min(seconds, backoff)
    shortest = backoff if retries >= _TIMES_BELIEVED else 1
    return Retry(failure, max(seconds, shortest))


def _free_again(failure: Failure, now: datetime) -> float:
    """Returns when the model that failed is worth another try."""
    reset = failure.reset(now)
    if reset and reset.is_sure:
        return reset.at.timestamp()
    may_pass = failure.kind in (FailureKind.RATE_LIMIT, FailureKind.OUTAGE, FailureKind.UNKNOWN)
    return now.timestamp() + (_AWAY_SECONDS if may_pass else LOST_SECONDS)
