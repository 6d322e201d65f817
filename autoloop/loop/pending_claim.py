"""Weighs a claim again, with no turn of the agent's, when only its review had held it back.

That is so after a stop that came before the verdict, and for a task's saved work once the person
has overruled its reviewer. The claim meets the rules of any other, so the checks run again, and
whatever speaks against it now goes to the agent. It is dropped if the person asks for more than
it answered, or has changed the files during the stop.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from autoloop.core.evidence import Evidence
from autoloop.core.failures import Failing
from autoloop.core.reply import Promise
from autoloop.core.review import PendingClaim
from autoloop.core.turn import Report, Turn
from autoloop.loop import attempts, progress, reviewing, verification
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect, Later
from autoloop.loop.mode import mode_of
from autoloop.loop.rules import lists
from autoloop.loop.rules.decisions import (
    Close,
    Continue,
    OtherModels,
    RuleInputs,
    Stop,
    Verify,
    Why,
    outcome_of,
)
from autoloop.loop.rules.guards import Streaks
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.state.phases import Phase
from autoloop.workspace.checkpoints import take


def after_resume(change: Change) -> None:
    """Makes the claim due if the files are as the stop has left them."""
    state = change.state
    if not (state.reviewing.claim and state.phase is Phase.ASKED):
        return
    files = change.once(take.try_checkpoint, change.store).name
    if state.as_locked.ends_on_claim and files and files == state.saving.latest:
        state.reviewing.is_claim_due = True
    else:
        state.reviewing.drop_claim()


def is_due(state: LoopState) -> bool:
    is_between_turns = state.loop.active and state.phase in (Phase.ASKED, Phase.DUE)
    return state.reviewing.is_claim_due and is_between_turns


def is_being_weighed(state: LoopState) -> bool:
    claim = state.reviewing.claim
    return bool(claim and is_due(state) and verification.has_looked_at(state, _as_turn(claim)))


def weigh(change: Change) -> Effect[Any] | Later | None:
    """Returns what the claim has to wait for, or None once it is decided or dropped."""
    state = change.state
    claim = state.reviewing.claim
    if not claim or claim.asked_for != reviewing.asked_for(state) or state.saving.is_in_turn:
        state.reviewing.drop_claim()
        state.proof.evidence = Evidence()
        _end_weighing(state)
        return None
    turn = _as_turn(claim)
    if not verification.has_looked_at(state, turn):
        _take_up(change, claim, turn)
    decision = mode_of(state).decide(change, turn, _rule_inputs(change, claim))
    match decision:
        case Verify.REVIEW:
            return verification.rest_of_wait(change) or reviewing.ask(change, claim)
        case Verify():
            return verification.rest_of_wait(change) or verification.ask(change, turn, decision)
        case Close() | Stop() | Continue():
            _carry_out(change, turn, decision)
            return None
    raise ValueError(f"Only a turn can be followed by {decision}.")


def _as_turn(claim: PendingClaim) -> Turn:
    """Returns a turn in which the agent does nothing but make the claim."""
    return Turn(
        "pending claim", (Report(Promise.DONE, claim.summary),) if claim.is_promised else ()
    )


def _take_up(change: Change, claim: PendingClaim, turn: Turn) -> None:
    """Puts back what the agent had said, which a task that is set aside has lost."""
    state = change.state
    said = state.progress
    said.summary = claim.summary
    said.no_test = claim.no_test
    said.left_out_now = claim.left_out
    said.left_out = lists.unique((*said.left_out, *claim.left_out))
    said.assumptions = lists.unique((*said.assumptions, *claim.assumptions))
    said.added = claim.completed
    said.closed_steps = claim.closed_steps
    progress.withhold_completed(change)
    if state.work.attempt:
        state.work.attempt = replace(state.work.attempt, message=claim.commit_message)
    if state.work.is_new:  # the iterations of the task before it are not its own
        change.set(task_began=state.loop.iteration)
    state.briefing.first_turn = False
    state.proof.weakened = claim.weakened
    state.proof.evidence = replace(verification.evidence_on(state, turn), ruling=claim.ruling)


def _rule_inputs(change: Change, claim: PendingClaim) -> RuleInputs:
    state = change.state
    return RuleInputs(
        now=change.local_time,
        first_turn=False,
        started_planning=False,
        background=(),
        awaited=(),
        own_steps=state.progress.own_steps,
        shown=lists.Shown.everything(state.as_locked, state.progress.own_steps),
        spent=change.spent,
        streaks=Streaks(),
        was_nudged=False,
        failing=Failing(),
        other_models=OtherModels(),
        unpriced=state.meter.unpriced,
        refused=None,
        off_course="",
        was_told_to_go_back=False,
        evidence=state.proof.evidence,
        weakened=claim.weakened,
        is_doubtful=verification.is_doubtful(state),
        has_broken=False,
        work=progress.claimed_work(state, None),
        # The claim got past these before it first came to the reviewer.
        questions=(Why.NO_CHANGE, Why.NO_TEST),
        judge_refusals=0,
        judge_failures=0,
        reviewed=reviewing.known_of(state),
    )


def _carry_out(change: Change, turn: Turn, decision: Close | Stop | Continue) -> None:
    state = change.state
    outcome = outcome_of(decision)
    verification.close_turn(state, turn, outcome)
    progress.settle(change, turn, outcome)
    _end_weighing(state)
    if not (isinstance(decision, Stop) and decision.lacks_review):
        state.reviewing.drop_claim()
    match decision:
        case Close():
            attempts.decide(state, decision)
        case Stop():
            verification.stop_as_decided(change, decision)
        case Continue():
            state.delivery.why = decision.why


def _end_weighing(state: LoopState) -> None:
    state.progress.reset_for_turn()
    if state.waiting.is_for(*VERIFYING):
        state.waiting.delay = None
