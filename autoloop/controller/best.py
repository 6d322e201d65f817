"""Keeps a loop with a score at its best files: records each try, and takes one back at a stop."""

from __future__ import annotations

from dataclasses import replace
from statistics import fmean

from autoloop.controller import authors, saving
from autoloop.controller.pending import Pending
from autoloop.core import scores
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Tried
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.phases import Phase
from autoloop.core.scoring import Try
from autoloop.core.text import one_line
from autoloop.core.work import Closed, Closing, Fate
from autoloop.system.masking import masked
from autoloop.verify.effects import Effect, EffectKind, Outcome, perform
from autoloop.workspace import project
from autoloop.workspace.byproducts import work_among

# After these the person may be at the files themselves.
_HANDS_OFF = (Reason.INTERRUPTED, Reason.CANCELLED, Reason.SESSION_DELETED)
_JUST_NOW_SECONDS = 120
UNMEASURED = Tried(fault="not measured, and may be tried again")


def has_try(change: Pending) -> bool:
    from autoloop.verify import closing

    state = change.state
    try:
        spans = authors.agents_spans(state)
        changed = change.once(closing.changed_paths, change.database.store(state), spans)
    except (AutoloopError, OSError):
        return state.proof.origin != state.saving.latest
    return bool(work_among(change.root, changed, state.saving.byproducts))


def has_committed(change: Pending) -> bool:
    attempt = change.state.work.attempt
    return bool(attempt and attempt.head is not None and change.head != attempt.head)


def effect(change: Pending, tried: Tried) -> Effect:
    """Commits the try or takes it back, with any commits that the agent made of it."""
    state, known, attempt = change.state, change.state.scores, change.state.work.attempt
    idea, mark = known.idea or "Try an idea", attempt.mark if attempt else state.token[:8]
    if tried.fault:
        fate, commits = Fate.SET_ASIDE, has_committed(change)
        message = f"Take back: {one_line(idea, 60)}\n\n{tried.fault}\n"
    else:
        gain = scores.gain(known.best or 0, score_of(change, tried) or 0)
        fate, commits = Fate.DONE, state.as_locked.commits and project.is_repository(change.root)
        command = one_line(state.as_locked.score, 300)
        message = f"{one_line(idea, 60)}: {gain}\n\nThe score is that of: {command}\n"
    spans, head = authors.agents_spans(state), attempt.head if attempt else None
    closing = Closing(
        fate,
        spans,
        state.saving.byproducts,
        commits,
        masked(message),
        mark,
        head,
        "",
        "",
        "",
        "",
        False,
        built=state.saving.byproducts,
        outset=state.saving.outset,
    )
    store = change.database.store(state)
    asked = Effect(
        state.id, EffectKind.CLOSE_TASK, f"{mark} {fate}", change.root, state.as_locked, store=store
    )
    return replace(asked, token=state.token, closing=closing)


def score_of(change: Pending, tried: Tried) -> float | None:
    scoring = change.state.scores.scoring
    return scoring.sign * fmean(tried.costs) + 0.0 if scoring and tried.costs else None


def record(change: Pending, tried: Tried, outcome: Outcome) -> None:
    """Once the files are the best again."""
    state, known, score = change.state, change.state.scores, score_of(change, tried)
    why = tried.fault or scores.gain(known.best or 0, score or 0)
    one = Try(
        state.loop.iteration,
        known.idea or "An unnamed change",
        score,
        not tried.fault,
        one_line(why, 300),
    )
    known.add(masked(one))
    if known.scoring and (best := tried.best if tried.fault else tried.costs):
        known.scoring = replace(known.scoring, best=best)
    saving.after_closing(change, outcome.taken, is_kept=False)
    listed, known.listed = known.listed, ()
    known.printed, known.idea, known.pending = masked(tried.output), "", None
    # What the person has edited too stays in the files.
    known.is_outdated |= bool(tried.fault and outcome.closed.remark and not outcome.closed.commit)
    if tried.fault:
        state.proof.results = state.proof.baseline or ()
        completed = (item for item in state.loop.completed if item not in listed)
        state.loop = replace(state.loop, completed=tuple(completed))
    state.proof.checked = state.proof.checked and replace(state.proof.checked, is_stale=False)
    state.proof.reset_for_task()
    state.work.begin(None)
    text = f"{one.idea}: {one}. {_remark(outcome.closed)}".strip()
    change.log(Notice(text, Level.SUCCESS if one.is_kept else Level.INFO), "line")


def _remark(closed: Closed) -> str:
    is_own = closed.commit and not closed.remark
    return f"Committed as {closed.commit[:7]}." if is_own else closed.remark


def at_stop(change: Pending) -> bool:
    """After the stop's checkpoint. True if it has changed the files."""
    state, known = change.state, change.state.scores
    is_kept = known.pending and not known.pending.fault
    if not (state.has_score and state.proof.origin) or is_kept or state.saving.is_owed:
        return False
    is_long_gone = change.now - state.meter.touched_at > _JUST_NOW_SECONDS
    if state.loop.reason in _HANDS_OFF or is_long_gone or state.ending.on_persons_word:
        way_back = f"/auto-loop restore {state.proof.origin} --loop {state.id}"
        if (
            state.phase is Phase.WORKING or has_try(change)
        ) and way_back not in state.ending.detail:
            hint = f"The files may hold a try that was not kept. To get the best back: {way_back}"
            state.ending.detail = f"{state.ending.detail} {hint}".strip()
        return False
    if state.phase is not Phase.STOPPED or not (known.idea or has_try(change)):
        return False
    tried = known.pending or UNMEASURED
    outcome = change.once(_perform, effect(change, tried))
    if outcome.closed.error:
        state.ending.detail += f" The last try could not be taken back: {outcome.closed.error}"
        return False
    record(change, tried, outcome)
    return True


def _perform(asked: Effect) -> Outcome:
    return perform(asked, lambda: False)
