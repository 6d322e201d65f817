"""Moves a loop to another model while its own is out of reach, and back."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.world import Owner
from autoloop.loop import quota, stopping
from autoloop.loop.change import Change
from autoloop.loop.effects import Later, Switch
from autoloop.loop.rules.decisions import OtherModels, Why
from autoloop.loop.rules.retries import DAY_SECONDS, LOST_SECONDS, PATIENCE_SECONDS
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST
from autoloop.loop.store import Part, changing
from autoloop.loop.wording import notices
from autoloop.system.masking import masked

_MOST_CHANGES = 50


class Fallbacks(Part):
    @changing
    def switched(self, change: Change, earlier_model: str) -> None:
        """Notes that the host which the person has opened has changed its model."""
        models = change.state.models
        if models.using == FIRST and not models.is_outdated:
            change.state.terms.run_model = earlier_model
        _arrive(change)

    @changing
    def hand_over(self, change: Change) -> bool:
        """Gives the loop to the run that is about to end its host. False if it has stopped."""
        state = change.state
        if not (state.loop.active and state.owner.runner):
            return False
        if state.phase is Phase.WORKING:
            state.delivery.why = Why.RETRY
            state.delivery.unconfirmed = None
            state.saving.is_owed = bool(state.saving.start)
            state.saving.is_stale = bool(state.saving.start)
        state.go(Event.RESTS)
        state.go(Event.RESUMED)
        state.owner = replace(state.owner, host=state.owner.runner)
        state.delivery.is_cleared = False
        state.waiting.reset_for_turn()
        state.guards.reset_for_turn()
        change.take_back_news()
        return True

    @changing
    def take_over(self, change: Change, session: str, owner: Owner) -> None:
        """Gives a loop that a run holds to the host which the run has started for it."""
        state = change.state
        if state.owner.host != owner.runner:
            raise AutoloopError("The loop has been resumed elsewhere.")
        if state.loop.session != session:
            change.move(session)
        state.owner = owner
        _arrive(change)

    @changing
    def failed(self, change: Change, cause: str) -> None:
        """Notes that the model which is wanted did not start, and picks another."""
        state = change.state
        models = state.models
        name = models.wanted or FIRST
        models.free_at = models.free_at | {name: change.now + LOST_SECONDS}
        wait_for = partial(quota.applied(state, change.now).wait_for, now=change.now)
        best = min(state.choices, key=wait_for)
        text = f"Can't go on with {name or state.terms.run_model or 'its own model'}: " + cause
        if wait_for(best) > DAY_SECONDS:
            stopping.halt(change, Reason.ERROR, text)
            return
        stays = best == models.using and not state.owner.runner
        models.wanted = None if stays else best
        models.is_outdated = False
        change.tell(Notice(text, Level.WARNING, lasting=True))


def other_models(state: LoopState, now: float) -> OtherModels:
    models = quota.applied(state, now)
    others = (choice for choice in state.choices if choice != models.using)
    return OtherModels(
        free_at=min((models.free_at.get(choice, 0) for choice in others), default=inf),
        is_on_trial=models.is_on_trial,
        is_changing=models.wanted is not None,
        shares_limits=bool(state.parent),
    )


def leave_model_alone(state: LoopState, cause: str, until: float) -> None:
    models = state.models
    models.free_at = models.free_at | {models.using: until}
    models.cause = one_line(masked(cause), 200)


def cut_retry_short(change: Change, until: float, cause: str) -> bool:
    """Looks at a wait inside the host's own retry. True if another model is to take the turn."""
    state = change.state
    models = state.models
    has_other = other_models(state, change.now).free_at <= change.now
    if models.wanted is None and has_other and until - change.now >= PATIENCE_SECONDS:
        leave_model_alone(state, cause, until)
        reachable = quota.applied(state, change.now)
        models.wanted = reachable.best(state.choices, change.now, may_return=False)
        change.log(Notice("Interrupted the host's own wait."), "interrupt")
    return models.wanted is not None


def before_message(change: Change) -> Switch | Later | None:
    """Says whether the next message is for another model, or has to wait for any.

    It pauses the loop if the quota leaves nothing else.
    """
    state = change.state
    models = state.models
    if models.wanted is None:
        obstacle = quota.obstacle(change)
        if obstacle:
            stopping.stop(change, Reason.ERROR, obstacle)
            return None
        hold = quota.hold_on_loop(state, change.now)
        if hold:
            return quota.wait_out(change, hold)
        reachable = quota.applied(state, change.now)
        best = reachable.best(state.choices, change.now, may_return=not state.delivery.repeats_turn)
        seconds = reachable.wait_for(best, change.now)
        if seconds:
            if not state.waiting.is_for("rate-limit"):
                change.wait("rate-limit", models.cause, models.free_at[best])
            return Later(seconds)
        if best != models.using or (models.is_outdated and best == FIRST):
            models.wanted = best
    return None if models.wanted is None else Switch()


def _arrive(change: Change) -> None:
    """Records that the loop now has the model that it wanted, and tells the person."""
    state = change.state
    models = state.models
    new = models.wanted
    if new is None:
        return
    host = state.terms.run_host or state.owner.kind
    own = ":".join(part for part in (host, state.terms.run_model) if part)
    text = f"Going on with {new or own}."
    reachable = quota.applied(state, change.now)
    free_at = reachable.free_at.get(models.using, 0)
    if free_at > change.now:
        until = f" until {notices.time_of_day(free_at, change.now)}" if free_at < inf else ""
        text += f" {models.using or own} is left alone{until}: {reachable.cause}"
    models.is_on_trial = new in models.free_at
    models.is_outdated = False
    models.using = new
    models.wanted = None
    entry = f"{notices.iso_time(change.now)}, {state.loop.when}: {text}"
    models.changes = (*models.changes, entry)[-_MOST_CHANGES:]
    change.tell(Notice(text, Level.WARNING if new else Level.INFO, lasting=True))
