"""Records the message that a loop owes its agent, once it is time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from autoloop.controller import verification
from autoloop.controller.draft import Draft
from autoloop.controller.loops import Loops
from autoloop.core import budget, notices, prompts
from autoloop.core.budget import Spent
from autoloop.core.decisions import Why
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.progress import Shown
from autoloop.core.prompts import Situation
from autoloop.core.rules import limit_reached
from autoloop.core.text import digest, one_line
from autoloop.store.entry import Entry, Phase, Seat, Send
from autoloop.store.masking import masked

# How long a host may sit idle after a message before the message counts as lost.
START_SECONDS = 5
_SEND_TRIES = 3
_BEFORE_A_TURN = ("rate-limit", "outage", "idle")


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


Step = Send | Later | Renew | None


class Sending:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops

    def next(self, loop: int, name_message: Callable[[str], str]) -> Step:
        """For an idle session, or in phase ASKED. `name_message` makes an id of a digest."""
        step = self._loops.change(loop, lambda draft: next_step(draft, name_message))
        return unless_stopped(self._loops.record.entry(loop), step)

    def end_wait(self, loop: int) -> None:
        """When the host says that the limit which the loop is waiting for has lifted."""

        def end_wait(draft: Draft) -> None:
            if draft.entry.delay and draft.entry.delay.kind in _BEFORE_A_TURN:
                draft.entry.delay = None

        self._loops.change(loop, end_wait)

    def sent(self, loop: int, send: Send) -> None:
        def sent(draft: Draft) -> None:
            if draft.entry.unconfirmed == send:
                confirm(draft.entry)

        self._loops.change(loop, sent)

    def move(self, loop: int, session: str, seat: Seat) -> bool:
        """After a Renew. False if the person has stopped the loop or spoken to it meanwhile."""

        def move(draft: Draft) -> bool:
            entry = draft.entry
            if may_move := entry.awaits_session and entry.phase is Phase.DUE:
                draft.move(session)
                entry.seat, entry.has_moved = seat, True
            return may_move

        return bool(self._loops.change(loop, move))

    def take_over(self, loop: int, seat: Seat) -> None:
        """By the host of the session that the loop was moved to. It never resumes a loop."""

        def take_over(draft: Draft) -> None:
            if draft.entry.phase is Phase.DUE and not draft.entry.cursor:
                draft.entry.seat, draft.entry.phase = seat, Phase.ASKED

        self._loops.change(loop, take_over)


def unless_stopped(entry: Entry, step: Step) -> Step:
    """A save or a command may have landed while the message was being recorded."""
    is_held = isinstance(step, Send) and (entry.problem or not entry.loop.active)
    return Later(START_SECONDS) if is_held else step


def confirm(entry: Entry) -> None:
    if entry.unconfirmed:
        entry.shown, entry.unconfirmed = entry.unconfirmed.shows, None


def debounce_left(draft: Draft) -> float:
    elapsed = draft.now - draft.entry.sent_at
    return draft.entry.loop.debounce_ms / 1000 - elapsed if elapsed >= 0 else 0  # clock set back


def situation(draft: Draft) -> Situation:
    entry, spent = draft.entry, draft.spent
    # Neither a pause nor a wait after a failure says what the next turn will cost.
    last_turn = (
        Spent() if entry.why is Why.RESUMED or _repeats_turn(entry) else spent - entry.spent_at_send
    )
    return Situation(
        entry.file,
        entry.own_steps,
        entry.shown,
        entry.why,
        entry.nudge,
        slow_jobs=[job.name for job in entry.jobs],
        budgets_left=budget.spell_amounts(budget.left(entry.loop, spent)),
        may_be_last=budget.may_be_last_turn(entry.loop, spent, last_turn),
        pinned=entry.pinned,
        baseline=entry.baseline or (),
        evidence=entry.evidence,
        weakened=entry.weakened if entry.why in (Why.TESTS_WEAKENED, Why.RESUMED) else (),
        unchecked=entry.unchecked if entry.why is Why.UNCHECKED_STEP else (),
        unproven=entry.unproven,
        fits=draft.fits,
    )


def _repeats_turn(entry: Entry) -> bool:
    return bool(entry.why and entry.why.repeats_turn)


def next_step(draft: Draft, name_message: Callable[[str], str]) -> Step:
    entry = draft.entry
    if entry.phase is Phase.STOPPED or (entry.problem and entry.loop.active):
        return None
    if verification.needs_baseline(entry):
        return Later(START_SECONDS, keeps_turn=True)
    if entry.phase is Phase.ASKED:
        return _record(draft, name_message)
    if entry.phase is Phase.WORKING:
        return _no_turn_yet(draft)
    is_new_iteration = entry.phase is Phase.DUE and not _repeats_turn(entry)
    if limit := limit_reached(
        entry.loop, draft.spent, unpriced=entry.unpriced, counting_iterations=is_new_iteration
    ):
        draft.stop(limit, interrupt=entry.phase is Phase.WAITING)
        return None
    if entry.phase is Phase.WAITING:
        return Later(max(entry.jobs_until - draft.now, 0))
    if entry.delay and entry.delay.kind in _BEFORE_A_TURN and entry.delay.until > draft.now:
        return Later(entry.delay.until - draft.now)
    if (seconds := debounce_left(draft)) > 0:
        return Later(seconds, keeps_turn=True)
    # A subagent that was left behind would be beyond the budgets, and beyond a cancel.
    may_leave = is_new_iteration and all(job.is_shell for job in entry.jobs)
    entry.awaits_session = entry.loop.fresh and may_leave and bool(entry.cursor)
    if entry.awaits_session:
        return Renew(f"{one_line(entry.loop.task, 40)} ({entry.loop.iteration + 1})")
    return _record(draft, name_message)


def _no_turn_yet(draft: Draft) -> Send | Later | None:
    entry = draft.entry
    if 0 <= (elapsed := draft.now - entry.sent_at) < START_SECONDS:
        return Later(START_SECONDS - elapsed)
    if entry.unconfirmed and entry.loop.active and entry.tries < _SEND_TRIES:
        entry.tries, entry.sent_at = entry.tries + 1, draft.now
        return entry.unconfirmed
    draft.halt(Reason.ERROR, "The host was sent a message but started no turn.")
    return None


def _record(draft: Draft, name_message: Callable[[str], str]) -> Send:
    entry = draft.entry
    is_start = entry.phase is Phase.ASKED and entry.why is None and not entry.sent_at
    if not (is_start or _repeats_turn(entry)):
        draft.set(iteration=entry.loop.iteration + 1)
    loop, now = entry.loop, situation(draft)
    text = (prompts.continuation if entry.cursor else prompts.opening)(loop, now)
    if entry.cursor or not (is_start or entry.why is Why.RESUMED):
        label = notices.iteration(loop, entry.why, entry.nudge, entry.evidence, now.unchecked)
        draft.log(Notice(label))
    else:
        label = notices.started(loop, entry.file, "Started" if is_start else "Resumed")
        more = notices.terms(loop, draft.record.pins(entry.id))
        more += [notices.baseline(entry.baseline)] if entry.baseline and is_start else []
        label = "\n".join([label, *more])
    # The cursor names the turn that this message follows.
    message = name_message(
        digest(f"{loop.session} {entry.started_at} {entry.revision} {entry.cursor}")
    )
    send = Send(
        message, *masked((text, label)), Shown.everything(loop, entry.own_steps), not entry.cursor
    )
    entry.phase, entry.cursor, entry.jobs, entry.delay = Phase.WORKING, message, (), None
    entry.unconfirmed, entry.tries, entry.spent_at_send = send, 1, draft.spent
    entry.sent_at = entry.touched_at = draft.now
    draft.forget_edits()
    return send
