"""Decides each turn that a loop's session has finished."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from autoloop.controller import history, lock, sending, verification
from autoloop.controller.draft import Draft
from autoloop.controller.inquiry import Inquiry
from autoloop.controller.loops import Loops
from autoloop.core import notices
from autoloop.core.decisions import (
    Circumstances,
    Continue,
    Decision,
    Retry,
    Stop,
    Verify,
    Wait,
    Why,
)
from autoloop.core.evidence import Verdict
from autoloop.core.failures import Failing, Failure, Kind
from autoloop.core.guards import Streaks
from autoloop.core.loop import Reason
from autoloop.core.permissions import Refusal
from autoloop.core.progress import without
from autoloop.core.reply import Promise
from autoloop.core.rules import decide
from autoloop.core.turn import Ending, Mark, Reading, Turn
from autoloop.core.values import spell_seconds
from autoloop.store import changes
from autoloop.store.entry import Entry, Phase

# A shorter debounce passes before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 5
# After one of these, what the claim listed as completed can't be taken for a fact.
_DISPROVED = (Why.NO_WORK, Reason.CONTRACT_CHANGED)


class Turns:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops

    def proceed(
        self, loop: int, reading: Reading, name_message: Callable[[str], str]
    ) -> Inquiry | sending.Step:
        """Decides the finished turn and records the next message, with one write for both."""

        def proceed(draft: Draft) -> Inquiry | sending.Step:
            return observe(draft, reading) or sending.next_step(draft, name_message)

        if isinstance(step := self._loops.change(loop, proceed), Inquiry):
            return step
        return sending.unless_stopped(self._loops.record.entry(loop), step)


def observe(draft: Draft, reading: Reading) -> Inquiry | None:
    """Decides the turn that an idle session has finished, unless it is decided already.

    If that takes evidence, returns what to gather. Submit it, and observe the session again.
    """
    entry, turn = draft.entry, reading.turn
    if reading.found:
        sending.confirm(entry)
    if entry.phase is Phase.ASKED or entry.unconfirmed:
        return None
    if reading.undone and entry.loop.active:
        draft.halt(Reason.INTERRUPTED, "You undid a turn. Untick what it had completed.")
    if turn is None or draft.record.is_decided(entry.id, turn.id):
        if entry.phase is Phase.WAITING and _has_waited_enough(draft):
            entry.phase = Phase.DUE
        return None
    if entry.phase is Phase.STOPPED:
        if Mark.INPUT in turn.events and not entry.reminded:
            entry.reminded = True
            draft.tell(notices.still_paused(entry.loop))
        return None
    turn = replace(_without_own_doing(entry, turn), promise=entry.loop.promise)
    for call in turn.calls:  # in case the host's word of one was lost
        lock.note_call(draft, call)
    draft.save_progress(turn)
    if not entry.loop.active:
        entry.jobs = turn.jobs or ()
        draft.stop_clock()
        if entry.evidence_for != verification.evidence_key(entry, turn) and turn.used_tools:
            draft.outdate_results()
        _close(draft, turn, Stop(Reason(entry.loop.reason), entry.detail), Phase.STOPPED)
    elif not (entry.problem and turn.ending is Ending.FINISHED):
        return _decide(draft, turn)
    return None


def _without_own_doing(entry: Entry, turn: Turn) -> Turn:
    if entry.broke_silence_at and turn.ending is Ending.INTERRUPTED:
        silence = f"The host was busy but silent for {spell_seconds(entry.loop.silence)}"
        return replace(turn, ending=Ending.FAILED, failure=Failure(silence, is_passing=True))
    # Refusing one request makes a host reject the others that were pending with it.
    if entry.refused_prompt and turn.ending is Ending.REJECTED:
        return replace(turn, ending=Ending.FINISHED)
    return turn


def _decide(draft: Draft, turn: Turn) -> Inquiry | None:
    entry = draft.entry
    turn = _completed(entry, turn)
    streaks = Streaks() if entry.phase is Phase.WAITING else entry.streaks.after(turn)
    is_new = entry.evidence_for != verification.evidence_key(entry, turn)
    awaited = entry.jobs if entry.phase is Phase.WAITING else ()
    running = awaited if turn.jobs is None else turn.jobs
    slow = tuple(job for job in running if job in awaited and _has_waited_enough(draft))
    entry.outwaited += tuple(
        job.id for job in slow if job.is_shell and job.id not in entry.outwaited
    )
    # A dev server must not delay every turn, but an agent that idles beside a job is waiting.
    skipped = () if streaks.near(entry.loop) else entry.outwaited
    jobs = (job for job in running if job not in slow and (job in awaited or job.id not in skipped))
    if turn.changed_files:
        entry.failing = Failing()
    if is_new and (turn.changed_files or awaited):
        draft.outdate_results()
    known = Circumstances(
        now=draft.local_time,
        first_turn=entry.first_turn,
        started_planning=entry.started_planning,
        jobs=tuple(jobs),
        awaited=awaited,
        own_steps=entry.own_steps,
        shown=entry.shown,
        spent=draft.spent,
        streaks=streaks,
        was_nudged=entry.nudge is not None,
        failing=entry.failing,
        unpriced=entry.unpriced,
        refused=entry.refused,
        evidence=verification.evidence_on(entry, turn),
        weakened=entry.weakened,
        judge_refusals=entry.judge_refusals,
        judge_failures=entry.judge_failures,
    )
    match decision := decide(entry.as_locked, turn, known):
        case Verify():
            if turn.last_word.promise is Promise.DONE:
                draft.doubt_progress()
            return verification.ask(draft, turn, decision)
        case Wait():
            _wait(draft, decision)
        case Stop(reason, detail):
            entry.streaks, entry.jobs = streaks, running
            _close(draft, turn, decision, Phase.STOPPED)
            if reason is Reason.DONE:
                detail = f"{detail} {notices.left_out(entry.left_out)}".strip()
            draft.stop(reason, detail, interrupt=bool(running) and reason.startswith("max-"))
        case Retry(failure, seconds):
            is_cut_off = failure.kind is Kind.CUT_OFF
            is_at_once = entry.broke_silence_at or is_cut_off
            _close(draft, turn, decision, Phase.DUE)
            entry.why, entry.jobs = Why.CUT_OFF if is_cut_off else Why.RETRY, ()
            entry.failing = entry.failing.after(failure, draft.now)
            if not is_at_once:
                draft.wait(failure.wait, str(failure), draft.now + seconds)
        case Continue(why, nudge, seconds):
            entry.streaks, entry.failing = streaks, Failing()
            _close(draft, turn, decision, Phase.DUE)
            entry.why, entry.nudge, entry.jobs = why, nudge, slow
            if seconds > max(sending.debounce_left(draft), 0):
                draft.wait("idle", "the agent says that it is waiting", draft.now + seconds)
            elif (seconds := sending.debounce_left(draft)) >= _NOTICEABLE_SECONDS:
                draft.log(notices.debouncing(seconds), "tick")
    return None


def _completed(entry: Entry, turn: Turn) -> Turn:
    """With what the host could not tell of it."""
    changed = turn.changed_files
    if changed is None:
        changed = turn.used_tools and changes.any_since(Path(entry.root), entry.sent_at)
    refused = entry.refused_prompt or turn.refused
    if refused and not entry.refused_prompt:
        entry.refused = Refusal(refused)
    return replace(turn, changed_files=changed, refused=refused)


def _has_waited_enough(draft: Draft) -> bool:
    return draft.now >= draft.entry.jobs_until


def _wait(draft: Draft, wait: Wait) -> None:
    entry, names = draft.entry, ", ".join(job.name for job in wait.jobs)
    if wait.spends_iteration:
        draft.set(iteration=entry.loop.iteration + 1)
    entry.evidence_for = ""  # the work that is waited for may change the result
    if entry.delay and entry.delay.kind in notices.VERIFYING:
        entry.delay = None
    if wait.spends_iteration or entry.phase is not Phase.WAITING:
        entry.jobs_until = draft.now + notices.JOB_WAIT_MINUTES * 60
        entry.delay = None
    entry.phase, entry.jobs = Phase.WAITING, wait.jobs
    if not entry.delay:  # also after a turn in between, which has taken back the news of the wait
        draft.wait("background", names, entry.jobs_until)


def _close(draft: Draft, turn: Turn, decision: Decision, phase: Phase) -> None:
    entry = draft.entry
    verification.close(entry, turn, decision)
    _settle_claim(draft, turn, decision)
    account = history.account(entry, turn, decision, draft.spent - entry.spent_at_send)
    draft.record.add_decision(entry.id, turn.id, draft.now, account)
    entry.cursor, entry.phase, entry.delay, entry.touched_at = turn.id, phase, None, draft.now
    entry.started_planning &= turn.planning
    has_replied = turn.ending is Ending.FINISHED and not isinstance(decision, Retry)
    entry.first_turn &= not (has_replied or turn.used_tools)
    entry.refused_prompt, entry.broke_silence_at = "", 0
    draft.forget_edits()


def _settle_claim(draft: Draft, turn: Turn, decision: Decision) -> None:
    entry, reply = draft.entry, turn.last_word
    outcome = decision.reason if isinstance(decision, Stop) else getattr(decision, "why", None)
    if outcome is Reason.DONE:
        # A step that vanished from the list with no work done was dropped, and not done.
        dropped = () if turn.changed_files or entry.added else entry.unchecked
        steps = (*entry.left_out, *dropped, *(reply.next_steps or ()))
        entry.left_out = without(steps, (*entry.loop.completed, *entry.added))
    entry.unchecked = reply.unchecked if outcome is Why.UNCHECKED_STEP else ()
    found = entry.evidence
    is_ruled_out = found.ruling and found.ruling.verdict in (Verdict.CONTINUE, Verdict.BLOCKED)
    # A limit may stop the loop in the turn whose claim the evidence has refused.
    is_disproved = outcome in _DISPROVED or found.failed or found.findings or is_ruled_out
    is_claim = reply.promise is Promise.DONE and entry.loop.can_end
    draft.settle_progress(is_refused=bool(is_claim and is_disproved))
