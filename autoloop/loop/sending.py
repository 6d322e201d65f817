"""Records the message that a loop owes its agent, once it is time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.evidence import Evidence
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.text import digest, one_line
from autoloop.core.world import Owner, Process
from autoloop.loop import attempts, checkpoints, fallbacks, verification
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect
from autoloop.loop.fallbacks import Switch
from autoloop.loop.part import Part, changing
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.lists import Shown
from autoloop.loop.state import LoopState, Send
from autoloop.loop.state.files import Author
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.wording import notices, prompts
from autoloop.loop.wording.prompts import PromptInputs
from autoloop.modes.plan import planning
from autoloop.modes.score import tries
from autoloop.system.masking import masked
from autoloop.system.process import is_alive

# How long a host may sit idle after a message before the message counts as lost.
START_SECONDS = 5
_SEND_TRIES = 3
_RESTORE_SECONDS = 0.5


@dataclass(frozen=True)
class Later:
    """Nothing to send now. Look again after this long at the latest."""

    seconds: float
    # The wait is part of the turn's end, so a host that can keep the turn open should.
    keeps_turn: bool = False


@dataclass(frozen=True)
class Renew:
    """The next message is for a new session."""

    title: str


Step = Send | Later | Renew | Switch | Effect | None


class Sending(Part):
    def next(self, loop: int, message_id: str = "") -> Step:
        """For an idle session, or in phase ASKED. A host may have an id ready for the message."""
        step = self._loops.change(loop, lambda change: next_step(change, message_id))
        return unless_stopped(self._database.state(loop), step)

    @changing
    def end_wait(self, change: Change) -> None:
        """When the host says that the limit which the loop is waiting for has lifted."""
        if change.state.waiting.is_for(*notices.BEFORE_A_TURN):
            change.state.waiting.delay = None
            change.state.models.free_at = {}

    def sent(self, loop: int, send: Send, transcript: str = "") -> None:
        def sent(change: Change) -> None:
            if change.state.delivery.unconfirmed == send:
                confirm(change.state)
            change.state.delivery.transcript = transcript

        # A service that takes this one's place has to know the transcript.
        is_news = transcript != self._database.state(loop).delivery.transcript
        (self._loops.change if is_news else self._loops.defer)(loop, sent)

    @changing
    def move(self, change: Change, session: str, owner: Owner) -> bool:
        """After a Renew. False if the person has stopped the loop or spoken to it meanwhile."""
        state = change.state
        may_move = state.delivery.awaits_session and state.phase is Phase.DUE
        if may_move:
            change.move(session)
            state.owner = owner
            state.delivery.has_moved = True
        return may_move


def unless_stopped(state: LoopState, step: Step) -> Step:
    """A save or a command may have landed while the message was being recorded."""
    is_held = isinstance(step, Send) and (state.document.problem or not state.loop.active)
    return Later(START_SECONDS) if is_held else step


def confirm(state: LoopState) -> None:
    if state.delivery.unconfirmed:
        state.briefing.shown = state.delivery.unconfirmed.shows
        state.delivery.unconfirmed = None


def debounce_left(change: Change) -> float:
    elapsed = change.now - change.state.delivery.sent_at
    return change.state.loop.debounce_ms / 1000 - elapsed if elapsed >= 0 else 0  # clock set back


def prompt_inputs(change: Change) -> PromptInputs:
    state = change.state
    spent = change.spent
    why = change.state.delivery.why
    # Neither a pause nor a wait after a failure says what the next turn will cost.
    is_telling = why is not Why.RESUMED and not state.delivery.repeats_turn
    last_turn = spent - state.meter.spent_at_send if is_telling else Spent()
    return PromptInputs(
        state.file,
        state.progress.own_steps,
        state.briefing.shown,
        why,
        state.delivery.nudge,
        slow_background=[job.name for job in state.waiting.background],
        budgets_left=budget.spell_amounts(budget.left(state.loop, spent)),
        may_be_last=budget.may_be_last_turn(state.loop, spent, last_turn),
        pinned=state.terms.pinned,
        baseline=state.proof.baseline or (),
        evidence=_news_in(state),
        weakened=state.proof.weakened if why and (why.is_doubt or why is Why.RESUMED) else (),
        unchecked=state.progress.unchecked if why is Why.UNCHECKED_STEP else (),
        unproven=state.progress.unproven,
        assumptions=state.progress.assumptions,
        restored=state.briefing.restored,
        plan=planning.brief(change),
        commits=attempts.commits(change),
        subjects=state.work.subjects,
        is_lenient=verification.is_lenient(state),
        undone=state.work.undone,
        hook_said=state.work.off_course or state.work.hook_said,
        scores=state.scores,
        fits=change.host.fits,
    )


def _news_in(state: LoopState) -> Evidence:
    """Of checks that run after each turn, the agent hears only those that it has just broken."""
    loop = state.as_locked
    found = state.proof.evidence
    if not loop.check_each_turn or loop.until_green or state.delivery.why is Why.CHECK_FAILED:
        return found
    new = tuple(result for result in found.failed if result.check in state.proof.broken)
    return replace(found, results=new) if loop.can_end else found


def next_step(change: Change, message_id: str = "") -> Step:
    state = change.state
    if state.phase is Phase.STOPPED or (state.document.problem and state.loop.active):
        return None
    if state.saving.restorer:
        return _await_restore(change, state.saving.restorer)
    if state.is_preparing:
        return Later(START_SECONDS, keeps_turn=True)
    if state.phase is Phase.ASKED:
        return _message(change, message_id)
    if state.phase is Phase.WORKING:
        return _no_turn_yet(change)
    # A task that is decided is closed at once, even if a budget has run out.
    has_more = state.work.closing or state.loop.plan
    is_ready = (
        has_more and state.phase is Phase.DUE and not state.waiting.is_for(*notices.BEFORE_A_TURN)
    )
    if is_ready and ((effect := verification.prepare(change)) or not state.loop.active):
        return effect
    is_new_iteration = state.phase is Phase.DUE and not state.delivery.repeats_turn
    limit = change.limit(counting_iterations=is_new_iteration and not state.loop.plan)
    if limit:
        change.stop(limit, interrupt=state.phase is Phase.WAITING)
        return None
    if state.phase is Phase.WAITING:
        return Later(max(state.waiting.background_until - change.now, 0))
    delay = state.waiting.delay
    if delay and delay.kind in notices.BEFORE_A_TURN and delay.until > change.now:
        return Later(delay.until - change.now)
    seconds = debounce_left(change)
    if seconds > 0:
        # A person may edit meanwhile, which must not count as the attempt's work.
        if state.work.attempt or state.has_score:
            state.saving.is_stale = True
            state.saving.author = Author.PERSON
        return Later(seconds, keeps_turn=True)
    return _message(change, message_id)


def _message(change: Change, message_id: str) -> Step:
    state = change.state
    effect = verification.prepare(change)
    if effect or not state.loop.active:
        return effect
    step = _other_model(change)
    if step:
        return step
    is_new_iteration = state.phase is Phase.DUE and not state.delivery.repeats_turn
    # A subagent that was left behind would be beyond the budgets, and beyond a cancel.
    may_leave = is_new_iteration and all(job.is_shell for job in state.waiting.background)
    state.delivery.awaits_session = state.loop.fresh and may_leave and bool(state.delivery.cursor)
    if state.delivery.awaits_session:
        return Renew(f"{one_line(state.title, 40)} ({state.loop.iteration + 1})")
    return _record(change, message_id)


def _other_model(change: Change) -> Switch | Later | None:
    step = fallbacks.before_message(change)
    return step if isinstance(step, Switch) else Later(step) if step else None


def _await_restore(change: Change, restorer: Process) -> Later | None:
    if is_alive(restorer):
        return Later(_RESTORE_SECONDS)
    change.state.saving.restorer = None
    change.stop(Reason.ERROR, notices.RESTORE_CUT_OFF)
    return None


def _no_turn_yet(change: Change) -> Send | Later | None:
    state = change.state
    elapsed = change.now - state.delivery.sent_at
    if 0 <= elapsed < START_SECONDS:
        return Later(START_SECONDS - elapsed)
    if state.delivery.unconfirmed:
        checkpoints.turn_never_began(change)
    if state.delivery.unconfirmed and state.loop.active and state.delivery.tries < _SEND_TRIES:
        state.delivery.tries = state.delivery.tries + 1
        state.delivery.sent_at = change.now
        return state.delivery.unconfirmed
    change.halt(Reason.ERROR, "The host was sent a message but started no turn.")
    return None


def _record(change: Change, message_id: str) -> Send:
    state = change.state
    delivery = change.state.delivery
    baseline = change.state.proof.baseline
    is_start = state.phase is Phase.ASKED and delivery.why is None and not delivery.sent_at
    if not (is_start or state.delivery.repeats_turn):
        change.set(iteration=state.loop.iteration + 1)
    is_new_task = state.work.is_new
    if is_new_task:
        change.set(task_began=state.loop.iteration)
    loop = state.as_told
    now = prompt_inputs(change)
    found = state.proof.evidence
    is_opening = is_new_task or not delivery.cursor
    text = (prompts.opening if is_opening else prompts.continuation)(loop, now)
    if delivery.cursor or not (is_start or delivery.why is Why.RESUMED):
        label = notices.iteration(loop, delivery.why, delivery.nudge, found, now.unchecked)
        change.log(Notice(label))
    elif is_start:
        more = [notices.baseline(baseline)] if baseline else []
        more += [tries.baseline_of(state)] if state.has_score else []
        label = "\n".join([state.briefing.start_notice, *more, *state.saving.warnings])
    else:
        terms = notices.terms(state.loop, change.pins)
        label = change.echo("Resumed", *terms, *state.saving.warnings)
    # The cursor names the turn that this message follows.
    place = f"{loop.session} {state.meter.started_at} {state.document.revision} {delivery.cursor}"
    message_id = message_id or change.host.message_id(digest(place))
    shows = Shown.everything(loop, state.progress.own_steps)
    send = Send(message_id, *masked((text, label)), shows, not delivery.cursor)
    state.go(Event.SENT)
    delivery.cursor = message_id
    delivery.unconfirmed = send
    delivery.tries = 1
    delivery.sent_at = state.meter.touched_at = change.now
    state.meter.spent_at_send = change.spent
    state.proof.origin = state.proof.origin or state.saving.latest
    state.saving.begin_turn()
    state.briefing.restored = ""
    state.waiting.reset_for_turn()
    state.work.reset_for_turn()
    state.terms.reset_for_turn()
    return send
