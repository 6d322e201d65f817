"""Keeps a loop with a score at its best files: records each try, and takes one back at a stop."""

from __future__ import annotations

from dataclasses import replace
from statistics import fmean

from autoloop.core import commit_message
from autoloop.core.attempt import Attempt
from autoloop.core.closing import Closed
from autoloop.core.evidence import Tried
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.loop import attempts, checkpoints
from autoloop.loop.effects import Effect, Outcome, perform
from autoloop.loop.pending import Pending
from autoloop.loop.state.phases import Phase
from autoloop.modes.plan import task_notices
from autoloop.modes.score import numbers
from autoloop.modes.score.state import Scores, Try
from autoloop.system.masking import masked
from autoloop.workspace import project

# After these the person may be at the files themselves.
_HANDS_OFF = (Reason.INTERRUPTED, Reason.CANCELLED, Reason.SESSION_DELETED)
_MOST_FILES = 20
UNMEASURED = Tried(fault="not measured, and may be tried again")


def has_try(change: Pending) -> bool:
    has_work = attempts.has_work(change)
    if has_work is None:
        return change.state.proof.origin != change.state.saving.latest
    return has_work


def effect(change: Pending, attempt: Attempt, tried: Tried) -> Effect:
    """Commits the try or takes it back, with any commits that the agent made of it."""
    state = change.state
    message = masked(_message(change, attempt, tried))
    closing = attempts.closing(change, attempt, is_kept=not tried.fault, message=message)
    if tried.fault:
        closing = replace(closing, commits=project.is_repository(change.root))
    return attempts.effect(change, replace(closing, built=state.saving.byproducts))


def _message(change: Pending, attempt: Attempt, tried: Tried) -> str:
    known = change.state.scores
    idea = known.idea or "Try an idea"
    if tried.fault:
        return f"{idea}: {tried.fault}"
    gain = numbers.gain(known.best or 0, score_of(change, tried) or 0)
    if attempt.message:
        return commit_message.with_paragraph(attempt.message, f"The score went from {gain}.")
    command = one_line(change.state.as_locked.score, 300)
    return commit_message.from_title(f"{idea}: {gain}", f"The score is that of: {command}")


def score_of(change: Pending, tried: Tried) -> float | None:
    scoring = change.state.scores.scoring
    return scoring.sign * fmean(tried.costs) + 0.0 if scoring and tried.costs else None


def record(change: Pending, tried: Tried, outcome: Outcome) -> None:
    """Logs the try's result once it has ended, and resets for the next."""
    state = change.state
    known = change.state.scores
    score = score_of(change, tried)
    why = tried.fault or numbers.gain(known.best or 0, score or 0)
    one = Try(
        state.loop.iteration,
        known.idea or "An unnamed change",
        score,
        not tried.fault,
        one_line(why, 300),
    )
    if tried.fault and outcome.closed.files:
        one = replace(one, files=outcome.closed.files[:_MOST_FILES], checkpoint=state.saving.latest)
    known.add(masked(one))
    if outcome.closed.unclear:  # it stays in the files
        known.outdate()
    elif tried.fault and not known.is_outdated and _may_leave_a_gain(known, tried):
        known.is_outdated = True
        known.may_have_leftovers = True
    if known.scoring and (best := tried.best if tried.fault else tried.costs):
        known.scoring = replace(known.scoring, best=best)
    checkpoints.after_closing(change, outcome.taken, is_kept=False)
    listed = known.listed
    known.listed = ()
    known.printed = masked(tried.output)
    known.idea = ""
    known.pending = None
    if tried.fault:
        state.proof.results = state.proof.baseline or ()
        completed = (item for item in state.loop.completed if item not in listed)
        state.loop = replace(state.loop, completed=tuple(completed))
    checked = state.proof.checked
    state.proof.checked = checked and replace(checked, is_stale=bool(tried.fault))
    state.work.has_unproved_commit |= outcome.closed.is_unproved
    state.proof.reset_for_task()
    attempts.end(change, state.saving.position)
    text = f"{one.idea}: {one}. {_remark(outcome.closed)}".strip()
    change.log(Notice(text, Level.SUCCESS if one.is_kept else Level.INFO), "line")


def _may_leave_a_gain(known: Scores, tried: Tried) -> bool:
    """Whether what a try has built or installed could make the best's files look better."""
    if tried.best or not known.scoring:  # the best has just been measured with that in place
        return False
    return not tried.costs or min(tried.costs) < min(known.scoring.best)


def _remark(closed: Closed) -> str:
    if closed.unclear:
        return task_notices.left_in_place(closed.unclear)
    is_own = closed.commit and not closed.remark
    return f"Committed as {closed.commit[:7]}." if is_own else closed.remark


def at_stop(change: Pending) -> bool:
    """Takes back the try that is in the files, after the stop's checkpoint. True if it has."""
    state = change.state
    known = state.scores
    attempt = state.work.attempt
    is_kept = state.work.was_proved or (known.pending and not known.pending.fault)
    is_held_up = state.saving.is_owed or state.work.is_stuck or state.work.off_course
    if not (state.has_score and state.proof.origin and attempt) or is_kept or is_held_up:
        return False
    is_persons_turn = state.loop.reason in _HANDS_OFF or state.ending.on_persons_word
    if is_persons_turn or attempt.has_unwatched_turn:
        way_back = f"/auto-loop restore {state.proof.origin} --loop {state.id}"
        may_hold_try = state.phase is Phase.WORKING or has_try(change)
        if may_hold_try and way_back not in state.ending.detail:
            hint = f"The files may hold a try that was not kept. To get the best back: {way_back}"
            state.ending.detail = f"{state.ending.detail} {hint}".strip()
        return False
    if state.phase is not Phase.STOPPED or not (known.idea or has_try(change)):
        return False
    tried = known.pending or UNMEASURED
    outcome = change.once(_perform, effect(change, attempt, tried))
    error = attempts.take_in(state, outcome.closed).error
    if error:
        state.ending.detail += f" The last try could not be taken back: {error}"
        return False
    record(change, tried, outcome)
    return True


def _perform(asked: Effect) -> Outcome:
    return perform(asked, lambda: False)
