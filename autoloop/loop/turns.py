"""Decides each turn that a loop's session has finished."""

from __future__ import annotations

from dataclasses import replace

from autoloop.core.failures import Failing, Failure, FailureKind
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
    sending,
    terms,
    turn_log,
    verification,
)
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect
from autoloop.loop.part import Part
from autoloop.loop.rules.decisions import (
    Close,
    Continue,
    Decision,
    Fate,
    Retry,
    RuleInputs,
    Stop,
    Verify,
    Wait,
    Why,
)
from autoloop.loop.rules.guards import Streaks
from autoloop.loop.rules.turn_rules import decide
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.wording import notices
from autoloop.modes.plan import plan_edits, planning, tasks
from autoloop.modes.score import tries

# A shorter debounce passes before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 5


class Turns(Part):
    def proceed(self, loop: int, reading: TranscriptSlice) -> sending.Step:
        """Decides the finished turn and records the next message, with one write for both."""
        step = self._loops.change(loop, lambda it: observe(it, reading) or sending.next_step(it))
        return sending.unless_stopped(self._database.state(loop), step)


def observe(change: Change, reading: TranscriptSlice) -> Effect | None:
    """Decides the turn that an idle session has finished, unless it is decided already.

    If that takes evidence, returns what to gather. Submit it, and observe the session again.
    """
    state = change.state
    turn = reading.turn
    if reading.found:
        sending.confirm(state)
    if state.phase is Phase.ASKED or state.delivery.unconfirmed:
        return None
    if reading.undone and state.loop.active:
        change.halt(Reason.INTERRUPTED, "You undid a turn. Untick what it had completed.")
    if turn is None or _is_leftover(state, turn) or change.database.is_decided(state.id, turn.id):
        if state.phase is Phase.WAITING and change.now >= state.waiting.background_until:
            state.go(Event.WAIT_OVER)
        return None
    if state.phase is Phase.STOPPED:
        if TurnMark.INPUT in turn.events and not state.ending.reminded:
            state.ending.reminded = True
            change.tell(notices.still_paused(state.loop))
        return None
    effect = checkpoints.after_turn(state, change.database, turn)
    if effect:
        return effect
    turn = replace(_without_own_doing(change, turn), promise=state.loop.promise)
    turn = replace(turn, changed_files=checkpoints.has_changed_files(change, turn))
    for call in turn.calls:  # in case the host's word of one was lost
        terms.note_call(change, call)
    progress.save(change, turn)
    attempts.note_turn(change, turn)
    verification.note_runs(state, turn)
    if state.loop.plan:
        plan_edits.after_turn(change, turn)
    if not state.loop.active:
        state.waiting.background = turn.background or ()
        state.meter.stop_clock(change.now)
        if turn.used_tools and not verification.has_looked_at(state, turn):
            state.proof.outdate()
        _close(change, turn, Stop(Reason(state.loop.reason), state.ending.detail))
        change.save_files()
    elif not (state.document.problem and turn.ending is TurnEnding.FINISHED):
        return _decide(change, turn)
    return None


def _is_leftover(state: LoopState, turn: Turn) -> bool:
    """A run that opens a new session cuts off a decided turn that is slow to end. It is no Esc."""
    is_leaving = state.owner.runner and state.delivery.awaits_session
    return bool(is_leaving) and turn.ending is TurnEnding.INTERRUPTED


def _without_own_doing(change: Change, turn: Turn) -> Turn:
    """An ending that autoloop itself has caused is not the person's Esc or rejection."""
    state = change.state
    if state.interrupts_for_circles:
        turn = replace(turn, went_in_circles=True)
        # Where autoloop can only refuse calls, an interrupt is always the person's.
        can_interrupt = change.host.breaks_silence or state.owner.runner
        if can_interrupt and turn.ending is TurnEnding.INTERRUPTED:
            return replace(turn, ending=TurnEnding.FINISHED)
    if state.guards.broke_silence_at and turn.ending is TurnEnding.INTERRUPTED:
        silence = f"The host was busy but silent for {spell_seconds(state.loop.silence)}"
        return replace(turn, ending=TurnEnding.FAILED, failure=Failure(silence, is_passing=True))
    if state.models.wanted is not None and turn.ending is TurnEnding.INTERRUPTED:
        failure = Failure(state.models.cause, is_passing=True)
        return replace(turn, ending=TurnEnding.FAILED, failure=failure)
    # Refusing one request makes a host reject the others that were pending with it.
    if state.guards.refused_prompt and turn.ending is TurnEnding.REJECTED:
        return replace(turn, ending=TurnEnding.FINISHED)
    return turn


def _with_refusal(state: LoopState, turn: Turn) -> Turn:
    """autoloop's own, or else the one by the host's rules."""
    if turn.refused and not state.guards.refused_prompt:
        state.guards.refused = Refusal(turn.refused)
    return replace(turn, refused=state.guards.refused_prompt or turn.refused)


def _decide(change: Change, turn: Turn) -> Effect | None:
    state = change.state
    guards = change.state.guards
    waiting = change.state.waiting
    state.work.outdate_decision()  # the person has begun this turn while a task was closing
    turn = _with_refusal(state, turn)
    streaks = Streaks() if state.phase is Phase.WAITING else guards.streaks.after(turn)
    awaited = waiting.background if state.phase is Phase.WAITING else ()
    running = awaited if turn.background is None else turn.background
    slow = tuple(
        job for job in running if job in awaited and change.now >= waiting.background_until
    )
    shells = (job.id for job in slow if job.is_shell)
    waiting.outwaited = tuple(dict.fromkeys((*waiting.outwaited, *shells)))
    # A dev server must not delay every turn, but an agent that idles beside a job is waiting.
    skipped = () if streaks.near(state.loop) else waiting.outwaited
    jobs = (job for job in running if job not in slow and (job in awaited or job.id not in skipped))
    if turn.changed_files:
        guards.failing = Failing()
    if (turn.changed_files or awaited) and not verification.has_looked_at(state, turn):
        state.proof.outdate()
    known = _rule_inputs(change, turn, streaks, tuple(jobs), awaited)
    decision = _ruled(change, turn, known)
    match decision:
        case Close():
            _close(change, turn, decision)
            attempts.decide(state, decision)
            state.delivery.why = Why.NEXT_TASK
            waiting.background = ()
        case Verify():
            if turn.last_word.promise is Promise.DONE and not state.has_score:
                progress.doubt(change)
            return verification.ask(change, turn, decision)
        case Wait():
            _wait(change, decision)
        case Stop(reason, detail):
            guards.streaks = streaks
            waiting.background = running
            _close(change, turn, decision)
            if reason is Reason.DONE:
                detail = (
                    f"{detail} {notices.asides(state.proof.flaky, state.progress.left_out)}".strip()
                )
            change.stop(reason, detail, interrupt=bool(running) and reason.startswith("max-"))
            verification.hold_claim(state)
        case Retry(failure, seconds):
            is_cut_off = failure.kind is FailureKind.CUT_OFF
            is_at_once = guards.broke_silence_at or not seconds
            _close(change, turn, decision)
            state.delivery.why = Why.CUT_OFF if is_cut_off else Why.RETRY
            waiting.background = ()
            guards.failing = guards.failing.after(failure, change.now)
            if not is_at_once:
                change.wait(failure.wait, str(failure), change.now + seconds)
        case Continue(why, nudge, seconds):
            guards.streaks = streaks
            guards.failing = Failing()
            _close(change, turn, decision)
            state.delivery.why = why
            state.delivery.nudge = nudge
            waiting.background = slow
            if seconds > max(debounce := sending.debounce_left(change), 0):
                change.wait("idle", "the agent says that it is waiting", change.now + seconds)
            elif debounce >= _NOTICEABLE_SECONDS:
                change.log(notices.debouncing(debounce), "tick")
                state.saving.is_stale = True
    return None


def _ruled(change: Change, turn: Turn, known: RuleInputs) -> Decision:
    if change.state.work.off_course and turn.ending is TurnEnding.FINISHED and not turn.background:
        return _send_back_to_branch(change.state)
    if change.state.has_score:
        return fallbacks.reconsider(change, turn, tries.decide(change, turn, known))
    decision = fallbacks.reconsider(change, turn, decide(change.state.as_locked, turn, known))
    return tasks.reconsider(change, turn, decision)


def _send_back_to_branch(state: LoopState) -> Decision:
    """The agent is told once. Nothing that it says on another branch is weighed."""
    if state.work.was_told_to_go_back:
        return Stop(Reason.ERROR, attempts.off_course_detail(state))
    state.work.was_told_to_go_back = True
    return Continue(Why.OFF_BRANCH)


def _rule_inputs(
    change: Change,
    turn: Turn,
    streaks: Streaks,
    jobs: tuple[Background, ...],
    awaited: tuple[Background, ...],
) -> RuleInputs:
    state = change.state
    return RuleInputs(
        now=change.local_time,
        first_turn=state.briefing.first_turn,
        started_planning=state.briefing.started_planning,
        background=jobs,
        awaited=awaited,
        own_steps=state.progress.own_steps,
        shown=state.briefing.shown,
        spent=change.spent,
        streaks=streaks,
        was_nudged=state.delivery.nudge is not None,
        failing=state.guards.failing,
        unpriced=state.meter.unpriced,
        refused=state.guards.refused,
        evidence=verification.evidence_on(state, turn),
        weakened=state.proof.weakened,
        is_doubtful=verification.is_doubtful(state),
        has_broken=bool(state.proof.broken),
        has_accepted=bool(state.proof.accepted_findings),
        judge_refusals=state.proof.judge_refusals,
        judge_failures=state.proof.judge_failures,
        later_steps=planning.later_steps(change, turn),
    )


def _wait(change: Change, wait: Wait) -> None:
    state = change.state
    waiting = change.state.waiting
    if wait.spends_iteration:
        checkpoints.end_span(change)
        change.set(iteration=state.loop.iteration + 1)
    state.proof.evidence_for = ""  # the work that is waited for may change the result
    if wait.spends_iteration or state.phase is not Phase.WAITING:
        waiting.background_until = change.now + notices.BACKGROUND_WAIT_MINUTES * 60
        waiting.delay = None
    state.saving.begin_turn()  # the work in the background is the agent's too
    state.go(Event.WAITS)
    waiting.background = wait.background
    if not waiting.is_for("background"):  # a turn in between has taken back the news of the wait
        change.wait(
            "background", ", ".join(job.name for job in wait.background), waiting.background_until
        )


def _close(change: Change, turn: Turn, decision: Stop | Retry | Continue | Close) -> None:
    state = change.state
    outcome = decision.reason if isinstance(decision, Stop) else getattr(decision, "why", None)
    if isinstance(decision, Close) and decision.fate is Fate.DONE:
        outcome = Reason.DONE
    verification.close(state, turn, outcome)
    progress.settle(change, turn, outcome)
    account = turn_log.of_turn(state, turn, decision, change.spent - state.meter.spent_at_send)
    change.write(change.database.add_decision, turn.id, change.now, account)
    change.write(change.database.add_texts, state.loop.iteration, turn.id, turn_log.texts(turn))
    checkpoints.close_turn(change, turn)
    state.go(Event.RESTS if isinstance(decision, Stop) else Event.GOES_ON)
    state.delivery.cursor = turn.id
    state.waiting.delay = None
    state.meter.touched_at = change.now
    state.briefing.started_planning &= turn.planning
    has_replied = turn.ending is TurnEnding.FINISHED and not isinstance(decision, Retry)
    state.briefing.first_turn &= not (has_replied or turn.used_tools)
    state.progress.reset_for_turn()
    state.guards.reset_for_turn()
    state.terms.reset_for_turn()
