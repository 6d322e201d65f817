"""Moves a loop to another model while its own is out of reach, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failure, FailureKind
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.core.world import Owner
from autoloop.loop.change import Change
from autoloop.loop.part import Part, changing
from autoloop.loop.rules.decisions import Decision, Retry, Stop, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST, PATIENCE_SECONDS
from autoloop.report import status
from autoloop.system.masking import masked

# How long one is left alone that names no time: after a failure that may pass, and any other.
_AWAY_SECONDS = 15 * 60
_LOST_SECONDS = 7 * 86400
_LONGEST_WAIT_SECONDS = 86400
_MOST_CHANGES = 50


@dataclass(frozen=True)
class Switch:
    """The next message is for another model, which `Models.wanted` names."""


def reconsider(change: Change, turn: Turn, decision: Decision) -> Decision:
    """Turns a pause or a long wait for a failure into a retry, if another model can take it sooner.

    What the failure says never decides this. It only tells when its model is worth another try.
    """
    state = change.state
    models = state.models
    now = change.now
    failure = turn.failure or turn.limit_notice
    would_pause = isinstance(decision, Stop) and decision.reason is Reason.ERROR
    if not (failure and (would_pause or isinstance(decision, Retry))):
        models.is_on_trial = False
        return decision
    if models.wanted is not None:
        return Retry(failure, 0)
    if failure.is_persons_rule:
        return decision

    since = state.guards.failing.since or now
    until = _free_again(change, failure)
    soonest = min((models.free_at.get(one, 0) for one in _others(state)), default=inf)
    if isinstance(decision, Retry):
        next_try = now + decision.seconds
        is_long = models.is_on_trial or next_try - since >= PATIENCE_SECONDS
        moves_on = is_long and failure.kind is not FailureKind.CUT_OFF and soonest < next_try
    else:
        next_try = now
        moves_on = soonest < min(until, since + _LONGEST_WAIT_SECONDS)
    if moves_on:
        _note(change, str(failure), max(until, next_try, now + 2 * PATIENCE_SECONDS))
        return Retry(failure, 0)
    if failure.kind is FailureKind.RATE_LIMIT and state.plan_loop and not would_pause:
        _note(change, str(failure), next_try)  # the plan's other jobs wait too
    return decision


def _others(state: LoopState) -> list[str]:
    return [one for one in state.choices if one != state.models.using]


def _free_again(change: Change, failure: Failure) -> float:
    reset = failure.reset(change.local_time)
    if reset and reset.is_sure:
        return reset.at.timestamp()
    may_pass = failure.kind in (FailureKind.RATE_LIMIT, FailureKind.OUTAGE, FailureKind.UNKNOWN)
    return change.now + (_AWAY_SECONDS if may_pass else _LOST_SECONDS)


def _note(change: Change, cause: str, until: float) -> None:
    models = change.state.models
    models.free_at = models.free_at | {models.using: until}
    models.cause = one_line(masked(cause), 200)


def cut_retry_short(change: Change, until: float, cause: str) -> bool:
    """For a wait inside the host's own retry. True if another model is to take the turn."""
    state = change.state
    models = change.state.models
    has_other = any(models.free_at.get(one, 0) <= change.now for one in _others(state))
    if models.wanted is None and has_other and until - change.now >= PATIENCE_SECONDS:
        _note(change, cause, until)
        models.wanted = models.best(state.choices, change.now, may_return=False)
        change.log(Notice("Interrupted the host's own wait."), "interrupt")
    return models.wanted is not None


def before_message(change: Change) -> Switch | float:
    """Or how many seconds the message has to wait for any model."""
    state = change.state
    models = change.state.models
    if models.wanted is None:
        may_return = not state.delivery.repeats_turn
        best = models.best(state.choices, change.now, may_return=may_return)
        until = models.free_at.get(best, 0)
        if until > change.now:
            if not state.waiting.is_for("rate-limit"):
                change.wait("rate-limit", models.cause, until)
            return until - change.now
        if best != models.using or (models.is_outdated and best == FIRST):
            models.wanted = best
    return 0 if models.wanted is None else Switch()


def take_over(change: Change, session: str, owner: Owner) -> None:
    """In the host that `autoloop run` has started for a loop that it holds."""
    state = change.state
    if state.owner.host != owner.runner:
        raise AutoloopError("The loop has been resumed elsewhere.")
    if state.loop.session != session:
        change.move(session)
    state.owner = owner
    _arrive(change)


def _arrive(change: Change) -> None:
    state = change.state
    models = change.state.models
    new = models.wanted
    if new is None:
        return
    own = ":".join(filter(None, (state.terms.run_host or state.owner.kind, state.terms.run_model)))
    text = f"Going on with {new or own}."
    until = models.free_at.get(models.using, 0)
    if until > change.now:
        when = status.clock(until, change.now)
        text += f" {models.using or own} is left alone until {when}: {models.cause}"
    models.is_on_trial = new in models.free_at
    models.is_outdated = False
    models.using = new
    models.wanted = None
    entry = f"{status.iso(change.now)}, {state.loop.when}: {text}"
    models.changes = (*models.changes, entry)[-_MOST_CHANGES:]
    change.tell(Notice(text, Level.WARNING if new else Level.INFO, lasting=True))


class Fallbacks(Part):
    @changing
    def switched(self, change: Change, earlier_model: str) -> None:
        """By the host that the person has opened."""
        models = change.state.models
        if models.using == FIRST and not models.is_outdated:
            change.state.terms.run_model = earlier_model
        _arrive(change)

    @changing
    def hand_over(self, change: Change) -> bool:
        """To the `autoloop run` that is about to end the host. False if the loop has stopped."""
        state = change.state
        if not (state.loop.active and state.owner.runner):
            return False
        if state.phase is Phase.WORKING:
            state.delivery.why = Why.RETRY
            state.delivery.unconfirmed = None
            state.saving.is_owed = state.saving.is_stale = bool(state.saving.start)
        state.go(Event.RESTS)
        state.go(Event.RESUMED)
        state.owner = replace(state.owner, host=state.owner.runner)
        state.waiting.reset_for_turn()
        state.guards.reset_for_turn()
        change.take_back_news()
        return True

    @changing
    def failed(self, change: Change, cause: str) -> None:
        """The one that is wanted did not start."""
        state = change.state
        models = change.state.models
        name = models.wanted or FIRST
        models.free_at = models.free_at | {name: change.now + _LOST_SECONDS}
        best = min(state.choices, key=lambda one: max(models.free_at.get(one, 0), change.now))
        text = f"Can't go on with {name or state.terms.run_model or 'its own model'}: {cause}"
        if models.free_at.get(best, 0) > change.now + _LONGEST_WAIT_SECONDS:
            change.halt(Reason.ERROR, text)
        else:
            models.wanted = None if best == models.using and not state.owner.runner else best
            models.is_outdated = False
            change.tell(Notice(text, Level.WARNING, lasting=True))
