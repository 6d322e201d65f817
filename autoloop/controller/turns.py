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
from autoloop.core.failures import Failure
from autoloop.core.guards import Streaks
from autoloop.core.loop import Reason
from autoloop.core.rules import decide
from autoloop.core.turn import Ending, Mark, Reading, Turn
from autoloop.core.values import spell_seconds
from autoloop.store import changes
from autoloop.store.entry import Delay, Entry, Phase

# A shorter debounce passes before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 5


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
    turn = _without_own_doing(entry, turn)
    for call in turn.calls:  # in case the host's word of one was lost
        lock.note_call(draft, call)
    draft.save_progress(turn)
    if not entry.loop.active:
        entry.jobs = turn.jobs or ()
        draft.stop_clock()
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
    streaks = _streaks(entry, turn)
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
        entry.retries = 0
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
        retries=entry.retries,
        unpriced=entry.unpriced,
        refused_prompt=entry.refused_prompt,
        evidence=verification.evidence_on(entry, turn),
        weakened=entry.weakened,
        judge_refusals=entry.judge_refusals,
        judge_failures=entry.judge_failures,
    )
    match decision := decide(entry.as_locked, turn, known):
        case Verify():
            return verification.ask(draft, turn, decision)
        case Wait():
            _wait(draft, decision)
        case Stop(reason, detail):
            entry.streaks, entry.jobs = streaks, running
            _close(draft, turn, decision, Phase.STOPPED)
            draft.stop(reason, detail, interrupt=bool(running) and reason.startswith("max-"))
        case Retry(failure, seconds):
            is_at_once = entry.broke_silence_at
            _close(draft, turn, decision, Phase.DUE)
            entry.why, entry.jobs, entry.retries = Why.RETRY, (), entry.retries + 1
            if not is_at_once:
                draft.wait(failure.kind.value, str(failure), draft.now + seconds)
        case Continue(why, nudge):
            entry.streaks, entry.retries = streaks, 0
            _close(draft, turn, decision, Phase.DUE)
            entry.why, entry.nudge, entry.jobs = why, nudge, slow
            if (seconds := sending.debounce_left(draft)) >= _NOTICEABLE_SECONDS:
                draft.log(notices.debouncing(seconds), "tick")
    return None


def _streaks(entry: Entry, turn: Turn) -> Streaks:
    if entry.phase is Phase.WAITING:
        return Streaks()
    changed = turn.changed_files
    if changed is None:
        changed = turn.used_tools and changes.any_since(Path(entry.root), entry.sent_at)
    return entry.streaks.after(turn, changed_files=changed)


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
        draft.wait("background", names, entry.jobs_until)
    entry.phase, entry.jobs = Phase.WAITING, wait.jobs
    entry.delay = entry.delay or Delay("background", names, entry.jobs_until)


def _close(draft: Draft, turn: Turn, decision: Decision, phase: Phase) -> None:
    entry = draft.entry
    verification.close(entry, turn, decision)
    account = history.account(entry, turn, decision, draft.spent - entry.spent_at_send)
    draft.record.add_decision(entry.id, turn.id, draft.now, account)
    entry.cursor, entry.phase, entry.delay, entry.touched_at = turn.id, phase, None, draft.now
    entry.started_planning &= turn.planning
    has_replied = turn.ending is Ending.FINISHED and not isinstance(decision, Retry)
    entry.first_turn &= not (has_replied or turn.used_tools)
    entry.refused_prompt, entry.broke_silence_at = "", 0
    draft.forget_edits()
