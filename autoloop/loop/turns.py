"""Decides each turn that a loop's session has finished, and carries the decision out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from autoloop.core.failures import Failing, Failure, FailureKind
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.permissions import Refusal
from autoloop.core.reply import Promise
from autoloop.core.turn import Background, TranscriptSlice, Turn, TurnEnding, TurnMark
from autoloop.core.values import spell_seconds
from autoloop.loop import (
    attempts,
    checkpoints,
    fallbacks,
    progress,
    quota,
    reviewing,
    sending,
    stopping,
    terms,
    turn_log,
    verification,
)
from autoloop.loop.change import Change
from autoloop.loop.checkpoints import TakeTurnsCheckpoint
from autoloop.loop.effects import Effect, Later, Step
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.decisions import (
    Close,
    Continue,
    Retry,
    RuleInputs,
    Stop,
    Verify,
    Wait,
    Why,
    outcome_of,
)
from autoloop.loop.rules.guards import Streaks
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.store import Part
from autoloop.loop.wording import notices

# A shorter debounce passes before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 5


class Turns(Part):
    def checkpoint_for(
        self, state: LoopState, reading: TranscriptSlice
    ) -> TakeTurnsCheckpoint | None:
        """Returns the checkpoint that `proceed` would ask for. Taken first, it shares its write."""
        turn = reading.turn
        if not (turn and state.phase.is_going) or self._database.is_decided(state.id, turn.id):
            return None
        return checkpoints.after_turn(state, self._database.store(state), turn)

    def proceed(self, loop: int, reading: TranscriptSlice) -> Step:
        """Decides the finished turn and records the next message, with one write for both."""

        def proceed(change: Change) -> Step:
            return observe(change, reading) or sending.next_step_at_once(change)

        step = self._loops.change(loop, proceed)
        return sending.unless_stopped(self._database.state(loop), step)


def observe(change: Change, reading: TranscriptSlice) -> Effect[Any] | Later | None:
    """Decides the turn that an idle session has finished, unless it is decided already.

    If that takes evidence, it returns the effect that gathers it. The turn is read again after it.
    None means that `next_step` may go on, whether a turn was decided or there was none to decide.
    """
    state = change.state
    turn = reading.turn
    if reading.found:
        sending.confirm(state)
    if state.phase is Phase.ASKED or state.delivery.unconfirmed:
        return None
    if reading.undone and state.loop.active:
        stopping.halt(change, Reason.INTERRUPTED, "You undid a turn. Untick what it had completed.")
    if turn is None or _is_leftover(state, turn) or change.database.is_decided(state.id, turn.id):
        if state.phase is Phase.WAITING and change.now >= state.waiting.background_until:
            state.go(Event.WAIT_OVER)
        return None
    if state.phase is Phase.STOPPED:
        if TurnMark.INPUT in turn.events and not state.ending.reminded:
            state.ending.reminded = True
            change.tell(notices.still_paused(state.loop))
            checkpoints.note_turn_in_pause(change)
        return None
    checkpoint = checkpoints.after_turn(state, change.store, turn)
    if checkpoint:
        return checkpoint

    turn = _take_in(change, turn)
    if not state.loop.active:
        _close_last_turn(change, turn)
    elif not (state.document.problem and turn.ending is TurnEnding.FINISHED):
        return _decide(change, turn)
    return None


def _is_leftover(state: LoopState, turn: Turn) -> bool:
    """A run that opens a new session cuts off a decided turn that is slow to end. It is no Esc."""
    is_leaving = state.owner.runner and state.delivery.awaits_session
    return bool(is_leaving) and turn.ending is TurnEnding.INTERRUPTED


def _take_in(change: Change, turn: Turn) -> Turn:
    """Keeps what the turn has said and done. Returns it with what only the loop knows of it."""
    state = change.state
    turn = replace(
        _without_own_doing(change, turn),
        promise=state.loop.promise,
        changed_files=checkpoints.has_changed_files(change, turn),
    )
    for call in turn.calls:  # in case the host's word of one was lost
        terms.note_call(change, call)
    progress.save(change, turn)
    attempts.note_turn(change, turn)
    verification.note_own_runs(state, turn)
    mode_of(state).on_turn(change, turn)
    return turn


def _without_own_doing(change: Change, turn: Turn) -> Turn:
    """An ending that autoloop itself has caused is not the person's Esc or rejection."""
    state = change.state
    is_interrupted = turn.ending is TurnEnding.INTERRUPTED
    if state.interrupts_for_circles:
        turn = replace(turn, went_in_circles=True)
        # Where autoloop can only refuse calls, an interrupt is always the person's.
        if is_interrupted and (change.host.breaks_silence or state.owner.runner):
            return replace(turn, ending=TurnEnding.FINISHED)
    if is_interrupted and state.guards.broke_silence_at:
        silence = f"The host was busy but silent for {spell_seconds(state.loop.silence)}"
        return replace(turn, ending=TurnEnding.FAILED, failure=Failure(silence, is_passing=True))
    if is_interrupted and state.models.wanted is not None:
        failure = Failure(state.models.cause, is_passing=True)
        return replace(turn, ending=TurnEnding.FAILED, failure=failure)
    # Refusing one request makes a host reject the others that were pending with it.
    if state.guards.refused_prompt and turn.ending is TurnEnding.REJECTED:
        return replace(turn, ending=TurnEnding.FINISHED)
    return turn


def _close_last_turn(change: Change, turn: Turn) -> None:
    """Closes the turn that a stop has let finish. No rule is asked about it."""
    state = change.state
    state.waiting.background = turn.background or ()
    state.meter.stop_clock(change.now)
    if not verification.has_looked_at(state, turn):
        state.reviewing.drop_claim()
        if turn.used_tools:
            state.proof.outdate()
    _record_turn(change, turn, Stop(Reason(state.loop.reason), state.ending.detail))
    stopping.save_files(change)


def _decide(change: Change, turn: Turn) -> Effect[Any] | Later | None:
    state = change.state
    state.work.outdate_decision()  # the person has begun this turn while an attempt was closing
    state.reviewing.drop_claim()
    turn = _with_refused_call(state, turn)
    background = _sort_background(change, turn)
    if turn.changed_files:
        state.guards.failing = Failing()
    if (turn.changed_files or background.awaited) and not verification.has_looked_at(state, turn):
        state.proof.outdate()
    known = _rule_inputs(change, turn, background)
    if not (turn.failure or turn.limit_notice):
        state.models.is_on_trial = False
        if turn.ending is TurnEnding.FINISHED:
            quota.note_reply(change)

    decision = mode_of(state).decide(change, turn, known)
    match decision:
        case Effect() | Later():
            return decision
        case Verify():
            if turn.last_word.promise is Promise.DONE:
                progress.withhold_completed(change)
            return verification.rest_of_wait(change) or _gather(change, turn, decision)
        case Continue():
            state.guards.streaks = known.streaks
            _go_on(change, turn, decision, background.overdue)
        case Stop():
            state.guards.streaks = known.streaks
            _stop(change, turn, decision, background.running)
        case Retry():
            _retry(change, turn, decision)
        case Wait():
            _wait(change, decision)
        case Close():
            _record_turn(change, turn, decision)
            attempts.decide(state, decision)
            state.delivery.why = Why.NEXT_TASK
            state.waiting.background = ()
    return None


def _gather(change: Change, turn: Turn, wanted: Verify) -> Effect[Any] | Later:
    if wanted is Verify.REVIEW:
        return reviewing.ask(change, reviewing.keep_claim(change.state, turn))
    return verification.ask(change, turn, wanted)


def _with_refused_call(state: LoopState, turn: Turn) -> Turn:
    """Records which tool call was refused: by autoloop, or else by the host's rules."""
    if turn.refused and not state.guards.refused_prompt:
        state.guards.refused = Refusal(turn.refused)
    return replace(turn, refused=state.guards.refused_prompt or turn.refused)


@dataclass(frozen=True)
class _BackgroundWork:
    running: tuple[Background, ...]
    # What the loop was already waiting for when the host began this turn.
    awaited: tuple[Background, ...]
    # What has been waited for long enough.
    overdue: tuple[Background, ...]


def _sort_background(change: Change, turn: Turn) -> _BackgroundWork:
    waiting = change.state.waiting
    awaited = waiting.background if change.state.phase is Phase.WAITING else ()
    running = awaited if turn.background is None else turn.background
    overdue: tuple[Background, ...] = ()
    if change.now >= waiting.background_until:
        overdue = tuple(work for work in running if work in awaited)
    overdue_shells = (work.id for work in overdue if work.is_shell)
    waiting.outwaited = tuple(dict.fromkeys((*waiting.outwaited, *overdue_shells)))
    return _BackgroundWork(running, awaited, overdue)


def _rule_inputs(change: Change, turn: Turn, background: _BackgroundWork) -> RuleInputs:
    state = change.state
    streaks = Streaks() if state.phase is Phase.WAITING else state.guards.streaks.after(turn)
    # A dev server must not delay every turn, but an agent that idles beside it is waiting.
    passed_over = () if streaks.near(state.loop) else state.waiting.outwaited
    worth_waiting_for = tuple(
        work
        for work in background.running
        if work not in background.overdue
        and (work in background.awaited or work.id not in passed_over)
    )
    return RuleInputs(
        now=change.local_time,
        first_turn=state.briefing.first_turn,
        started_planning=state.briefing.started_planning,
        background=worth_waiting_for,
        awaited=background.awaited,
        own_steps=state.progress.own_steps,
        shown=state.briefing.shown,
        spent=change.spent,
        streaks=streaks,
        was_nudged=state.delivery.nudge is not None,
        failing=state.guards.failing,
        other_models=fallbacks.other_models(state, change.now),
        is_at_quota=bool(quota.hold_on(state, state.models.using, change.now)),
        unpriced=state.meter.unpriced,
        refused=state.guards.refused,
        off_course=state.work.off_course,
        was_told_to_go_back=state.work.was_told_to_go_back,
        evidence=verification.evidence_on(state, turn),
        weakened=state.proof.weakened,
        is_doubtful=verification.is_doubtful(state),
        has_broken=bool(state.proof.broken),
        work=progress.claimed_work(state, turn),
        questions=state.proof.questions,
        judge_refusals=state.proof.judge_refusals,
        judge_failures=state.proof.judge_failures,
        reviewed=reviewing.known_of(state),
    )


# Carrying a decision out.


def _go_on(change: Change, turn: Turn, decision: Continue, overdue: tuple[Background, ...]) -> None:
    state = change.state
    state.guards.failing = Failing()
    _record_turn(change, turn, decision)
    state.delivery.why = decision.why
    state.delivery.nudge = decision.nudge
    state.waiting.background = overdue
    if decision.why is Why.OFF_BRANCH:
        state.work.was_told_to_go_back = True
    debounce = sending.debounce_left(change)
    if decision.seconds > max(debounce, 0):
        change.wait("idle", "the agent says that it is waiting", change.now + decision.seconds)
    elif debounce >= _NOTICEABLE_SECONDS:
        change.log(notices.debouncing(debounce), "tick")
        state.saving.is_stale = True


def _stop(change: Change, turn: Turn, decision: Stop, running: tuple[Background, ...]) -> None:
    state = change.state
    state.waiting.background = running
    if decision.lacks_review:
        reviewing.keep_claim(state, turn)
    _record_turn(change, turn, decision)
    ends_background = bool(running) and decision.reason.is_limit
    verification.stop_as_decided(change, decision, interrupt=ends_background)


def _retry(change: Change, turn: Turn, decision: Retry) -> None:
    state = change.state
    failure = decision.failure
    is_at_once = state.guards.broke_silence_at or not decision.seconds
    if decision.model_away_until:
        fallbacks.leave_model_alone(state, str(failure), decision.model_away_until)
    _record_turn(change, turn, decision)
    state.delivery.why = Why.CUT_OFF if failure.kind is FailureKind.CUT_OFF else Why.RETRY
    state.waiting.background = ()
    state.guards.failing = state.guards.failing.after(failure, change.now)
    if not is_at_once:
        change.wait(failure.wait, str(failure), change.now + decision.seconds)


def _wait(change: Change, decision: Wait) -> None:
    state = change.state
    waiting = state.waiting
    if decision.spends_iteration:
        checkpoints.end_span(change)
        change.set(iteration=state.loop.iteration + 1)
    state.proof.evidence_for = ""  # the work that is waited for may change the result
    if decision.spends_iteration or state.phase is not Phase.WAITING:
        waiting.background_until = change.now + notices.BACKGROUND_WAIT_MINUTES * 60
        waiting.delay = None
    state.saving.begin_turn()  # the work in the background is the agent's too
    state.go(Event.WAITS)
    waiting.background = decision.background
    if not waiting.is_for("background"):  # a turn in between has taken back the news of the wait
        awaited = ", ".join(work.name for work in decision.background)
        change.wait("background", awaited, waiting.background_until)


def _record_turn(change: Change, turn: Turn, decision: Continue | Stop | Retry | Close) -> None:
    """Records the turn as decided, and makes the state ready for the next."""
    state = change.state
    outcome = outcome_of(decision)
    verification.close_turn(state, turn, outcome)
    progress.settle(change, turn, outcome)
    entry = turn_log.entry(state, turn, decision, change.spent - state.meter.spent_at_send)
    change.write(change.database.add_decision, turn.id, change.now, entry)
    change.write(change.database.add_texts, state.loop.iteration, turn.id, turn_log.texts(turn))
    checkpoints.close_turn(change, turn)
    state.go(Event.RESTS if isinstance(decision, Stop) else Event.GOES_ON)
    state.delivery.cursor = turn.id
    state.waiting.delay = None
    state.meter.touched_at = change.now
    if not turn.planning:
        state.briefing.started_planning = False
    has_replied = turn.ending is TurnEnding.FINISHED and not isinstance(decision, Retry)
    if has_replied or turn.used_tools:
        state.briefing.first_turn = False
    state.progress.reset_for_turn()
    state.guards.reset_for_turn()
    state.terms.reset_for_turn()
