"""`--quota`: keeps the hosts' readings of their allowances, and says what they hold back.

A model whose subscription is at the quota counts as out of reach until the reset, just as one that
has met a rate limit does, so `fallbacks` decides what follows. That is worked out anew from the
readings each time, and so a change of the quota takes effect in the middle of a wait.

All models on one login share its allowance. What the judge or the reviewer uses of another
subscription is not seen.
"""

from __future__ import annotations

from dataclasses import replace
from math import inf

from autoloop.core.allowance import Allowance
from autoloop.core.commands import Verb
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.notice import Level, Notice
from autoloop.core.text import sentences_of
from autoloop.loop import stopping
from autoloop.loop.change import Change
from autoloop.loop.effects import Later
from autoloop.loop.rules.retries import DAY_SECONDS
from autoloop.loop.state import LoopState
from autoloop.loop.state.usage import FIRST, Models
from autoloop.loop.wording import allowances, notices

WAIT = "quota"
_TO_LIFT = offer(Verb.SET) + " --quota off"
# Has the driver look again at once, with the turn still open.
_AT_ONCE = Later(0.01, keeps_turn=True)


@dataclass(frozen=True)
class Hold:
    """Why the quota holds a model back, and until when."""

    cause: str
    until: float


# Readings.


def take_reading(change: Change, allowance: Allowance) -> None:
    """Keeps what the loop's host has reported, which is about the model in use."""
    models = change.state.models
    models.keep(replace(allowance, host=change.state.owner.kind))
    if allowance.provider:
        models.providers = models.providers | {models.using: allowance.provider}
    if allowance.current(change.now):
        models.unreported = tuple(choice for choice in models.unreported if choice != models.using)


def note_reply(change: Change) -> None:
    """Notes it if a turn has brought no reading. A fallback may go on without one."""
    state = change.state
    models = state.models
    sent_at = state.delivery.sent_at
    allowance = state.allowance_of(models.using)
    if allowance and allowance.windows and (allowance.at >= sent_at or allowance.current(sent_at)):
        return
    if models.using in models.unreported:
        return
    models.unreported = (*models.unreported, models.using)
    if models.using != FIRST and state.loop.quota:
        text = f"The fallback {models.using} reports no allowance, so --quota does not limit it."
        change.tell(Notice(text, Level.WARNING, lasting=True))


# What they hold back.


def hold_on(state: LoopState, choice: str, now: float) -> Hold | None:
    """Says whether the subscription of a choice of model is at the quota."""
    quota = state.loop.quota
    allowance = state.allowance_of(choice)
    if not (quota and allowance):
        return None
    window = allowance.last_full(quota, now)
    if not window:
        return None
    return Hold(allowances.why_full(window, quota), allowance.end_of(window))


def applied(state: LoopState, now: float) -> Models:
    """Returns a copy of the loop's models, in which those at the quota are out of reach."""
    models = replace(state.models)
    for choice in dict.fromkeys((*state.choices, models.using)):
        hold = hold_on(state, choice, now)
        if hold and hold.until >= models.free_at.get(choice, 0):
            models.free_at = models.free_at | {choice: hold.until}
            if choice == models.using:
                models.cause = hold.cause
    return models


def hold_on_loop(state: LoopState, now: float) -> Hold | None:
    """Says whether no model can take a turn, and the next that can waits for the quota."""
    models = applied(state, now)
    best = models.best(state.choices, now, may_return=True)
    hold = hold_on(state, best, now)
    if not hold or hold.until != models.free_at[best]:
        return None
    if best == models.using:
        return hold
    return replace(
        hold, cause=f"{hold.cause} That is {best or 'its own model'}, the next to be free."
    )


def obstacle(change: Change) -> str:
    """Says why a loop with a quota has to pause before its next turn, if it has to."""
    state = change.state
    if state.loop.quota and FIRST in state.models.unreported:
        return sentences_of(
            "No subscription's allowance came with the reply, so --quota can't be kept.",
            change.host.allowance_remark or "An API key has none.",
            "To do without: " + _TO_LIFT,
        )
    hold = hold_on_loop(state, change.now)
    return _too_long(hold, change.now) if hold else ""


def wait_out(change: Change, hold: Hold) -> Later:
    """Begins the wait for a reset, unless it is under way."""
    delay = change.state.waiting.delay
    if not (delay and delay.kind == WAIT and delay.until == hold.until):
        change.wait(WAIT, hold.cause, hold.until)
    return Later(hold.until - change.now)


def end_outdated_wait(change: Change) -> None:
    """Ends a wait that a new quota, reading or fallback has made wrong, or that is over."""
    waiting = change.state.waiting
    if not (waiting.delay and waiting.is_for(WAIT)):
        return
    hold = hold_on_loop(change.state, change.now)
    if not hold or hold.until != waiting.delay.until:
        waiting.delay = None


def before_request(change: Change, asker: str, model: str, host: str = "") -> Later | None:
    """Holds back a request about a turn, such as the judge's. None means that it may go out.

    `model` and `host` are empty for the session's own.
    """
    state = change.state
    choice = state.models.using
    if model or host not in ("", state.owner.kind):
        choice = f"{host or state.owner.kind}:{model}"
    hold = hold_on(state, choice, change.now)
    if not hold:
        if not state.waiting.is_for(WAIT):
            return None
        # The checks run again first, as the files may have changed in the wait.
        state.waiting.delay = None
        state.proof.evidence = replace(state.proof.evidence, results=None)
        return _AT_ONCE
    too_long = _too_long(hold, change.now)
    if too_long:
        stopping.stop(change, Reason.ERROR, f"{asker} was not asked. " + too_long)
        return _AT_ONCE
    hold = replace(hold, cause=f"{hold.cause} {asker} is asked after the reset.")
    return replace(wait_out(change, hold), keeps_turn=True)


def _too_long(hold: Hold, now: float) -> str:
    """Words a wait of over a day, for which the loop pauses as it does at a rate limit."""
    if hold.until - now <= DAY_SECONDS:
        return ""
    if hold.until == inf:
        return f"{hold.cause} The host does not say when that resets. To do without: " + _TO_LIFT
    when = notices.time_of_day(hold.until, now)
    return (
        f"{hold.cause} That lasts until {when}, too long to wait. "
        "Resume after it, or first raise the quota or lift it: " + _TO_LIFT
    )
