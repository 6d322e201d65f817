"""Prepares the next turn, and records the message that a loop owes its agent once it is time."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.evidence import Evidence
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.text import digest, lines_of, one_line
from autoloop.core.world import Owner, Process
from autoloop.loop import (
    attempts,
    checkpoints,
    fallbacks,
    pending_claim,
    quota,
    stopping,
    verification,
)
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect, Later, Renew, Step
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.decisions import Fate, Why
from autoloop.loop.rules.lists import Shown
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author
from autoloop.loop.state.parts import BEFORE_A_TURN, Send
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.store import Part, changing
from autoloop.loop.wording import notices, prompts
from autoloop.loop.wording.prompts import PromptInputs
from autoloop.system.masking import masked
from autoloop.system.process import is_alive

# How long a host may sit idle after a message before the message counts as lost.
START_SECONDS = 5
_SEND_TRIES = 3
_RESTORE_SECONDS = 0.5


class Sending(Part):
    @changing
    def prepare(self, change: Change) -> Effect[Any] | Later | None:
        """Returns what has to run next while the loop `is_preparing`."""
        return _prepare(change)

    def next(self, loop: int, message_id: str = "") -> Step:
        """Is for an idle session, or phase ASKED. A host may have an id ready for the message."""
        step = self._loops.change(loop, lambda change: next_step(change, message_id))
        return unless_stopped(self._database.state(loop), step)

    def sent(self, loop: int, send: Send, transcript: str = "") -> None:
        """Notes that the host has the message."""

        def confirm_it(change: Change) -> None:
            if change.state.delivery.unconfirmed == send:
                confirm(change.state)

        def note_transcript(state: LoopState) -> None:
            state.delivery.transcript = transcript

        self._loops.defer(loop, confirm_it)
        # A service that takes this one's place has to know the transcript.
        if transcript != self._database.state(loop).delivery.transcript:
            self._loops.amend(loop, note_transcript)

    @changing
    def end_wait(self, change: Change) -> None:
        """Follows the host's word that the limit which the loop is waiting for has lifted."""
        if change.state.waiting.is_for(*BEFORE_A_TURN):
            change.state.waiting.delay = None
            change.state.models.free_at = {}

    def give_up_session(self, loop: int) -> bool:
        """Lets a run clear the session, if the loop still `is_done_with_session`."""

        def give_up(state: LoopState) -> None:
            if is_done_with_session(state):
                state.delivery.is_cleared = True

        self._loops.amend(loop, give_up)
        return self._database.state(loop).delivery.is_cleared

    def move(self, loop: int, session: str, owner: Owner) -> Step:
        """Follows a `Renew`, and records the new session's first message in the same write.

        The loop stays where it is if the person has stopped it or spoken to it meanwhile.
        """

        def move(change: Change) -> Step:
            state = change.state
            if not (state.delivery.awaits_session and state.phase is Phase.DUE):
                return None
            change.move(session)
            state.owner = owner
            state.delivery.has_moved = True
            return next_step_at_once(change)

        step = self._loops.change(loop, move)
        return unless_stopped(self._database.state(loop), step)


def next_step_at_once(change: Change) -> Step:
    """Is `next_step` for the driver, which goes on at once and has the file written later."""
    step = next_step(change)
    change.writes_file_later = isinstance(step, Send | Renew)
    return step


def next_step(change: Change, message_id: str = "") -> Step:
    """Says what the driver is to do for a loop whose last turn, if it had one, is decided."""
    state = change.state
    if state.phase is Phase.STOPPED or (state.document.problem and state.loop.active):
        return None
    if state.saving.restorer:
        return _await_restore(change, state.saving.restorer)
    if is_preparing(state):
        return Later(START_SECONDS, keeps_turn=True)
    quota.end_outdated_wait(change)
    if state.phase is Phase.ASKED and not state.waiting.is_for(quota.WAIT):
        return _message(change, message_id)
    if state.phase is Phase.WORKING:
        return _no_turn_yet(change)

    has_many_tasks = mode_of(state).has_many_tasks
    is_due = state.phase is Phase.DUE
    is_held_back = state.waiting.is_for(*BEFORE_A_TURN)
    # An attempt that is decided is closed at once, even if a budget has run out.
    if is_due and not is_held_back and (state.work.closing or has_many_tasks):
        effect = _prepare(change)
        if effect or not state.loop.active:
            return effect
    limit = change.limit(counting_iterations=_is_new_iteration(state) and not has_many_tasks)
    if limit:
        stopping.stop(change, limit, interrupt=state.phase is Phase.WAITING)
        return None
    if state.phase is Phase.WAITING:
        return Later(max(state.waiting.background_until - change.now, 0))
    delay = state.waiting.delay
    if is_held_back and delay and delay.until > change.now:
        return Later(delay.until - change.now)
    debounce = debounce_left(change)
    if debounce > 0:
        # What a person edits meanwhile is not the work of this attempt, nor of the next.
        if mode_of(state).makes_attempts:
            state.saving.outdate(Author.PERSON)
        return Later(debounce, keeps_turn=True)
    return _message(change, message_id)


def is_preparing(state: LoopState) -> bool:
    """Whether an effect has to run before the loop can send anything."""
    if state.needs_baseline or pending_claim.is_due(state) or mode_of(state).is_preparing():
        return True
    if state.waiting.is_for(quota.WAIT):  # the checkpoint is taken at its end
        return False
    return state.phase is Phase.ASKED and bool(state.saving.is_due or state.work.closing)


def is_done_with_session(state: LoopState) -> bool:
    """Whether a task's work is being kept, and the next task is for a new session."""
    closing = state.work.closing
    is_keeping = closing and closing.fate is Fate.DONE and state.phase is Phase.DUE
    return bool(state.loop.fresh and is_keeping and mode_of(state).has_later_task())


def unless_stopped(state: LoopState, step: Step) -> Step:
    """Holds a message back if a save or a command has landed while it was being recorded."""
    is_held = isinstance(step, Send) and (state.document.problem or not state.loop.active)
    return Later(START_SECONDS) if is_held else step


def confirm(state: LoopState) -> None:
    """Notes that the agent has been shown the last message."""
    if state.delivery.unconfirmed:
        state.briefing.shown = state.delivery.unconfirmed.shows
        state.delivery.unconfirmed = None


def debounce_left(change: Change) -> float:
    elapsed = change.now - change.state.delivery.sent_at
    if elapsed < 0:  # the clock has been set back
        return 0
    return change.state.loop.debounce_ms / 1000 - elapsed


def _is_new_iteration(state: LoopState) -> bool:
    return state.phase is Phase.DUE and not state.delivery.repeats_turn


def _prepare(change: Change) -> Effect[Any] | Later | None:
    """Does what lies between turns, and weighs a claim that needs no other turn.

    It returns what has to come first. None means that nothing has to: the message can be written,
    unless the loop has stopped meanwhile.
    """
    state = change.state
    effect = None if pending_claim.is_being_weighed(state) else _prepare_attempt(change)
    if effect or not pending_claim.is_due(state):
        return effect
    return pending_claim.weigh(change) or _prepare(change)


def _prepare_attempt(change: Change) -> Effect[Any] | None:
    """Sees to the checkpoint, the attempt and the baseline, in this order."""
    state = change.state
    mode = mode_of(state)
    verification.skip_late_baseline(state)
    if state.phase not in (Phase.ASKED, Phase.DUE):
        return None
    wants_baseline = state.needs_baseline or mode.is_preparing()
    is_baseline_under_way = wants_baseline and state.waiting.is_for("baseline")
    if not is_baseline_under_way:
        checkpoint = checkpoints.before_message(change)
        if checkpoint:
            return checkpoint
        if state.work.off_course:
            if state.delivery.why is not Why.OFF_BRANCH:
                stopping.stop(change, Reason.ERROR, notices.off_course(state.work.off_course))
            return None
    return mode.next_attempt(change) or verification.ask_for_baseline(change)


def _message(change: Change, message_id: str) -> Step:
    state = change.state
    effect = _prepare(change)
    if effect or not state.loop.active:
        return effect
    for_other_model = fallbacks.before_message(change)
    if for_other_model or not state.loop.active:
        return for_other_model
    # A subagent that was left behind would be beyond the budgets, and beyond a cancel.
    may_leave = _is_new_iteration(state) and all(work.is_shell for work in state.waiting.background)
    wants_session = state.loop.fresh and may_leave and bool(state.delivery.cursor)
    state.delivery.awaits_session = wants_session or state.delivery.is_cleared
    if state.delivery.awaits_session:
        return Renew(f"{one_line(state.title, 40)} ({state.loop.iteration + 1})")
    return _record(change, message_id)


def _record(change: Change, message_id: str) -> Send:
    """Writes the next message, and records it as sent before the host has it."""
    state = change.state
    delivery = state.delivery
    is_start = state.phase is Phase.ASKED and delivery.is_start
    if not (is_start or delivery.repeats_turn):
        change.set(iteration=state.loop.iteration + 1)
    if state.work.is_new:
        change.set(task_began=state.loop.iteration)
    loop = state.as_told
    inputs = prompt_inputs(change)
    opens_session = not delivery.cursor
    write = prompts.opening if opens_session or state.work.is_new else prompts.continuation
    # The cursor names the turn that this message follows.
    place = f"{loop.session} {state.meter.started_at} {state.document.revision} {delivery.cursor}"
    news, remarks = _label(change, inputs, is_start=is_start)
    send = Send(
        id=message_id or change.host.message_id(digest(place)),
        text=masked(write(loop, inputs)),
        label=masked(lines_of(news, remarks)),
        shows=Shown.everything(loop, state.progress.own_steps),
        opens=opens_session,
        label_after_news=masked(remarks) if news else None,
    )

    state.go(Event.SENT)
    delivery.cursor = send.id
    delivery.unconfirmed = send
    delivery.tries = 1
    delivery.sent_at = change.now
    state.meter.touched_at = change.now
    state.meter.spent_at_send = change.spent
    state.proof.origin = state.proof.origin or state.saving.latest
    state.saving.begin_turn()
    state.briefing.restored = ""
    state.briefing.brought_back = ""
    state.waiting.reset_for_turn()
    state.work.reset_for_turn()
    state.reviewing.drop_claim()
    state.terms.reset_for_turn()
    for part in state.modes.values():
        part.reset_for_turn()
    return send


def _label(change: Change, inputs: PromptInputs, *, is_start: bool) -> tuple[str, str]:
    """Words what the person sees in the message's place. An iteration's goes in the history too.

    Returns the news of a start or a resume, if the label begins with that, and then the rest.
    """
    state = change.state
    delivery = state.delivery
    summary = mode_of(state).summary()
    if is_start and not delivery.cursor:
        baseline = notices.baseline(state.proof.baseline) if state.proof.baseline else ""
        warning = verification.on_old_failures(state)
        remarks = lines_of(baseline, warning, summary.at_start, *state.saving.warnings)
        return state.briefing.start_notice, remarks
    if delivery.why is Why.RESUMED and not delivery.cursor:
        terms = notices.terms(state.loop, change.pins)
        return change.start_text("Resumed"), lines_of(*terms, *state.saving.warnings)
    explanation = inputs.brief.explain(delivery.why)
    cause = notices.why_refused(delivery.why, explanation, state.proof.evidence, inputs.unchecked)
    label = notices.iteration(state.loop, summary.progress, cause, delivery.nudge)
    change.log(Notice(label))
    return "", label


def prompt_inputs(change: Change) -> PromptInputs:
    state = change.state
    spent = change.spent
    why = state.delivery.why
    # Neither a pause nor a wait after a failure says what the next turn will cost.
    is_telling = why is not Why.RESUMED and not state.delivery.repeats_turn
    last_turn = spent - state.meter.spent_at_send if is_telling else Spent()
    tells_findings = why and (why.is_doubt or why is Why.RESUMED)
    review = state.reviewing.open
    return PromptInputs(
        file=state.file,
        own_steps=state.progress.own_steps,
        shown=state.briefing.shown,
        why=why,
        nudge=state.delivery.nudge,
        slow_background=[work.name for work in state.waiting.background],
        budgets_left=budget.spell_amounts(budget.left(state.loop, spent)),
        may_be_last=budget.may_be_last_turn(state.loop, spent, last_turn),
        pinned=state.terms.pinned,
        baseline=state.proof.baseline or (),
        must_mend_baseline=bool(verification.old_failures_to_mend(state)),
        evidence=_evidence_to_tell(state),
        weakened=state.proof.weakened if tells_findings else (),
        to_mend=review.findings if review and why in (Why.REVIEW_FAILED, Why.RESUMED) else (),
        unchecked=state.progress.unchecked if why is Why.UNCHECKED_STEP else (),
        unproven=state.progress.unproven,
        assumptions=state.progress.assumptions,
        restored=state.briefing.restored,
        brought_back=state.briefing.brought_back,
        brief=mode_of(state).brief(change),
        commits=attempts.can_commit(change),
        subjects=state.work.subjects,
        hook_said=state.work.off_course or state.work.hook_said,
        fits=change.host.fits,
    )


def _evidence_to_tell(state: LoopState) -> Evidence:
    """Of checks that run after each turn, the agent hears only those that it has just broken."""
    loop = state.as_locked
    evidence = state.proof.evidence
    is_only_watching = loop.check_each_turn and loop.can_end and not loop.until_green
    if not is_only_watching or state.delivery.why is Why.CHECK_FAILED:
        return evidence
    broken = tuple(result for result in evidence.failed if result.check in state.proof.broken)
    return replace(evidence, results=broken)


def _await_restore(change: Change, restorer: Process) -> Later | None:
    if is_alive(restorer):
        return Later(_RESTORE_SECONDS)
    change.state.saving.restorer = None
    stopping.stop(change, Reason.ERROR, notices.RESTORE_CUT_OFF)
    return None


def _no_turn_yet(change: Change) -> Send | Later | None:
    """Waits for a host that is idle after a message, and sends the message again if it is lost."""
    state = change.state
    delivery = state.delivery
    elapsed = change.now - delivery.sent_at
    if 0 <= elapsed < START_SECONDS:
        return Later(START_SECONDS - elapsed)
    if delivery.unconfirmed:
        checkpoints.turn_never_began(change)
    if delivery.unconfirmed and state.loop.active and delivery.tries < _SEND_TRIES:
        delivery.tries += 1
        delivery.sent_at = change.now
        return delivery.unconfirmed
    stopping.halt(change, Reason.ERROR, "The host was sent a message but started no turn.")
    return None
