"""Stops a loop, and sets it going again."""

from __future__ import annotations

import time

from autoloop.core import budget, notice
from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError
from autoloop.core.grounds import Grounds
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.text import lines_of
from autoloop.loop import checkpoints, headlines
from autoloop.loop.change import Change
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.decisions import Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.wording import notices
from autoloop.system.process import is_alive


def stop(
    change: Change,
    reason: Reason,
    detail: str = "",
    *,
    interrupt: bool = False,
    grounds: Grounds | None = None,
) -> None:
    """Stops the loop. Unless it is to `interrupt`, a turn may finish, and its progress is saved."""
    state = change.state
    ending = state.ending
    # A host whose runner has gone ends its turn just as if Esc had been pressed.
    is_sudden = reason in (Reason.INTERRUPTED, Reason.HOST_RESTARTED)
    if is_sudden and state.owner.runner and not is_alive(state.owner.runner):
        reason = Reason.HOST_RESTARTED
        detail = notices.RUNNER_KILLED
    # A loop that can't be resumed has no turn left to finish.
    if state.is_one_off and state.phase is Phase.WORKING:
        interrupt = True

    _outdate_checks_in_turn(state)
    if state.phase is not Phase.WORKING:
        state.go(Event.STOPS)
    if reason is not Reason.HOST_RESTARTED:
        state.meter.touched_at = change.now
    if interrupt or reason.is_final or state.phase is Phase.STOPPED:
        state.meter.stop_clock(state.meter.touched_at)
    change.set(active=False, reason=reason.value)
    ending.detail = detail if ending.on_persons_word else notices.stop_detail(reason, detail)
    ending.grounds = grounds
    ending.mentions = ()
    ending.ended = reason.is_final or ending.on_persons_word or state.is_one_off
    ending.reminded = False
    ending.is_cut_short = interrupt
    ending.changes = None
    state.waiting.delay = None
    state.delivery.awaits_session = False
    state.delivery.is_cleared = False  # the host that resumes it opens the session again

    if interrupt or ending.ended or state.phase is not Phase.WORKING:
        save_files(change, in_a_hurry=interrupt)
    if ending.ended:
        change.take_back_news()
    if interrupt:
        change.call_person(_news_of_stop(change, reason), "interrupt")
    else:
        change.call_person(_news_of_stop(change, reason))


def halt(change: Change, reason: Reason, detail: str = "") -> None:
    """Stops a loop whose turn is over or lost. One that is already stopped keeps its reason."""
    state = change.state
    _outdate_checks_in_turn(state)
    state.go(Event.RESTS)
    state.delivery.unconfirmed = None
    # A host may have been gone for days by the time that anyone notices.
    is_late = reason is Reason.HOST_RESTARTED
    state.meter.stop_clock(state.meter.touched_at if is_late else change.now)
    if state.loop.active:
        stop(change, reason, detail)
    elif state.saving.is_in_turn:
        save_files(change)


def save_files(change: Change, *, in_a_hurry: bool = False) -> None:
    """Takes a stop's checkpoint, and another if the mode then changes the files."""
    if change.is_preview:
        return
    checkpoints.at_stop(change, in_a_hurry=in_a_hurry)
    if mode_of(change.state).on_stop(change):
        checkpoints.at_stop(change)


def activate(change: Change) -> None:
    """Marks the loop as active, and starts its clock."""
    if change.state.lacks_sandbox:
        raise AutoloopError(notices.NEEDS_SANDBOX)
    meter = change.state.meter
    change.take_back_news()
    change.set(active=True, reason="")
    change.state.ending.reset_for_resume()
    meter.stop_clock(change.now)
    meter.active_since = change.now
    meter.touched_at = change.now
    meter.woke_at = time.monotonic()


def resume(change: Change, request: Control, remark: str = "") -> None:
    """Sets a stopped loop going, with as much again of each limit that it has used up."""
    state = change.state
    mode = mode_of(state)
    mode.on_resume(change, request)
    activate(change)
    _renew_budgets(change)
    for part in (
        state.guards,
        state.proof,
        state.reviewing,
        state.saving,
        state.terms,
        state.models,
    ):
        part.reset_for_resume()
    state.delivery.nudge = None
    state.waiting.awaited_prompt = ""
    state.meter.unpriced = False
    if state.phase is Phase.WORKING:  # the pause was letting a turn finish
        change.tell(Notice(lines_of(f"Resumed {state.loop.when}.", remark)))
        return
    if state.loop.at_limit and not mode.has_many_tasks:
        allowance = state.terms.allowances["max_iterations"] or 1
        change.set(max_iterations=state.loop.iteration + allowance)
    state.go(Event.RESUMED)
    state.delivery.why = Why.RESUMED
    state.waiting.background = ()
    state.briefing.forget_task()  # anything may have been said in the session since
    change.tell(Notice(change.start_text("Resumed", remark), kind=notice.START))


def _renew_budgets(change: Change) -> None:
    state = change.state
    for name, rest in budget.left(state.loop, change.spent).items():
        if rest <= 0:
            top = getattr(change.spent, name) + state.terms.allowances[name]
            change.set(**{name: round(top, 6) if name == "max_cost" else round(top)})


def _outdate_checks_in_turn(state: LoopState) -> None:
    """An agent that is at work may have changed files since the checks ran."""
    if state.phase is Phase.WORKING and not state.waiting.is_for(*VERIFYING):
        state.proof.outdate()


def _news_of_stop(change: Change, reason: Reason) -> Notice:
    state = change.state
    if not state.terms.constructs:
        headline = headlines.headline(state)
        return notices.stopped(headline, reason, state.ending.detail, ended=state.ending.ended)
    from autoloop.loop.commands import goal_file

    reason, news = goal_file.verdict(state, change.database)
    change.set(reason=reason.value)
    return news
