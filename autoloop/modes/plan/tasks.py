"""Closes a task that has been decided: its commit and tick or its removal, and then its account."""

from __future__ import annotations

import re
from dataclasses import replace

from autoloop.core import commit_message
from autoloop.core.attempt import Attempt, During, Stretch, Taken
from autoloop.core.closing import Closed, Landing, NewBase, Objection, PlanFile
from autoloop.core.evidence import Evidence
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.loop import attempts, checkpoints
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect, Outcome
from autoloop.loop.rules.decisions import Close, Continue, Decision, Fate, Stop, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account, Author, Checked, Parked
from autoloop.loop.wording import notices
from autoloop.modes.plan import plan_edits, rules, task_notices
from autoloop.system.masking import masked

_MOST_FILES = 200
_MOST_REMARKS = 50


def reconsider(change: Change, turn: Turn, decision: Decision) -> Decision:
    state = change.state
    work = state.work
    is_done = isinstance(decision, Stop) and decision.reason is Reason.DONE
    if not (state.loop.plan and work.attempt):
        if not attempts.commits(change):
            return decision
        work.attempt = work.attempt or attempts.for_whole_loop(change)
        return Close(Fate.DONE, getattr(decision, "detail", "")) if is_done else decision
    work.has_looked |= turn.used_tools
    work.has_changed |= turn.changed_files
    if state.proof.evidence.failed:
        work.was_proved = False
    if is_done and state.proof.origin and not state.saving.problem:
        has_work = attempts.has_work(change)
        work.has_changed = work.has_changed if has_work is None else has_work
    decision = rules.reconsider(decision, turn, work, state.proof.evidence)
    if isinstance(decision, Continue) and decision.why in rules.REFUSALS:
        work.refusals += 1
        work.was_questioned |= decision.why is Why.NO_CHANGE
    return decision


def effect(change: Change) -> Effect | None:
    """For the task that is closing. None if it needed no slow work, or the loop has stopped."""
    state = change.state
    work = state.work
    attempt = work.attempt = work.attempt or attempts.for_whole_loop(change)
    close = work.closing or Close(Fate.BY_HAND)
    if close.fate in (Fate.UNCHANGED, Fate.BY_HAND):
        _record(change, close, Closed())
        return None
    if state.saving.is_owed:  # or it would be closed without its last turn's work
        change.stop(Reason.ERROR, f"{attempt.task} can't be closed: {state.saving.problem}.")
        return None
    if close.fate is Fate.SET_ASIDE and work.was_proved:
        work.closing = None
        work.refusals = 0
        change.stop(Reason.ERROR, task_notices.not_committed(attempt.task.subject, close.detail))
        return None
    message = masked(_message(state, attempt, close))
    closing = attempts.closing(change, attempt, is_kept=close.fate is Fate.DONE, message=message)
    return attempts.effect(change, replace(closing, plan=_plan(change), landing=_landing(change)))


def _plan(change: Change) -> PlanFile | None:
    state = change.state
    if not state.loop.plan:
        return None
    text, began = change.plan_texts
    # A job lands only its tick, as several can't rewrite one plan.
    is_as_it_began = not (state.work.is_plan_edited or state.plan_loop)
    return PlanFile(state.terms.lock["plan"], text, began, is_as_it_began, state.work.plan_moved_to)


def _landing(change: Change) -> Landing | None:
    state = change.state
    if not (state.worktree and state.plan_loop):
        return None
    checks = tuple(check for check in state.terms.lock["checks"] if not check.review)
    result = change.database.state(state.plan_loop).root
    return Landing(state.worktree, result, checks, state.proof.baseline or ())


def _message(state: LoopState, attempt: Attempt, close: Close) -> str:
    """For a task that is set aside, only the body of the commit that takes the agent's back."""
    task = attempt.task
    if close.fate is Fate.SET_ASIDE:
        return f"{task.subject} was set aside. {close.detail}"
    if attempt.message:
        return attempt.message
    is_own_id = task.id and task.id == task.key
    title = f"{task.id}: {task.title}" if is_own_id else task.title.strip().partition("\n")[0]
    title = title.replace("[P] ", "", 1)  # it says only how the task may be run
    source = f"Task {task.id} of {state.loop.plan}. " if state.loop.plan and task.id else ""
    return commit_message.from_title(title, source + close.detail)


def take_in(change: Change, effect: Effect, outcome: Outcome) -> None:
    state = change.state
    work = state.work
    if not (work.closing and work.attempt and attempts.is_answered_by(state, effect)):
        return
    if not (state.loop.active or state.loop.plan):
        return  # the person's stop stands, and a resume finds the commit
    closed = attempts.take_in(state, outcome.closed)
    if closed.error:
        _note_files(change, outcome.taken)
        subject = work.attempt.task.subject if state.loop.plan else "The task"
        change.stop(Reason.ERROR, attempts.cannot_close(state, subject, closed.error))
    elif closed.objection:
        _send_back(change, work.attempt, closed, outcome.taken)
    else:
        results = masked(closed.results)
        if results:
            state.proof.evidence = replace(state.proof.evidence, results=results)
            state.proof.take_results(results, Checked(change.now, state.loop.iteration), "")
        is_kept = work.closing.fate is Fate.DONE and not state.plan_loop
        checkpoints.after_closing(change, outcome.taken, is_kept=is_kept)
        _record(change, work.closing, closed)


def _note_files(change: Change, taken: Taken) -> None:
    """After an ending that did not come about. A hook may have written, and so may the person."""
    change.state.saving.author = Author.UNKNOWN
    checkpoints.between_turns(change, taken)


def _send_back(change: Change, attempt: Attempt, closed: Closed, taken: Taken) -> None:
    state = change.state
    work = state.work
    attempts.send_back(state, closed)
    if state.plan_loop and closed.objection is not Objection.WITHDRAWN:
        # Its branch may have a commit with the old mark.
        attempt = work.attempt = replace(attempt, mark=f"{attempt.mark}r")
    if closed.new_base:  # another job was quicker, which is no fault of this one's
        _rebase(change, attempt, closed.new_base, taken)
        return
    _note_files(change, taken)
    if closed.objection is Objection.NOT_LANDED:
        work.refusals += 1
        if work.refusals >= STRIKES:
            said = f"It could not land. {one_line(closed.refusal, 300)}"
            work.closing = Close(Fate.SET_ASIDE, said)


def _rebase(change: Change, attempt: Attempt, base: NewBase, taken: Taken) -> None:
    """From here on the task is weighed against what has landed."""
    from autoloop.modes.plan import plan_file

    state = change.state
    work = state.work
    checkpoints.after_closing(change, taken, is_kept=False)
    if not taken.name:  # the next checkpoint holds its work
        state.saving.latest = base.origin
        state.saving.is_owed = True
    state.proof.origin = base.origin
    state.proof.by_hand = ()
    state.proof.baseline = masked(base.baseline)
    on_top = Stretch(During.TURN, base.origin, state.saving.latest)
    work.attempt = replace(attempt, head=base.head, stretches=(on_top,))
    work.is_plan_edited = False
    work.was_proved = False
    work.course = work.course and replace(work.course, head=base.head)
    text = plan_file.load(change.root, state.loop.plan)[0]
    plan_edits.keep(change, change.plan_texts[0], text)
    plan_edits.take_text(change, text, is_agents=False)


def _record(change: Change, close: Close, closed: Closed) -> None:
    state = change.state
    work = state.work
    attempt = work.attempt
    if not attempt:
        return
    account = _account(change, attempt, close, closed)
    change.write(change.database.add_task, account)
    if account.remark and (close.fate is Fate.DONE or closed.unclear):
        remark = masked(f"{attempt.task}: {account.remark}")
        work.remarks = (*work.remarks, remark)[-_MOST_REMARKS:]
    if state.loop.plan:
        change.tell(task_notices.closed(masked(account), state.id))
        _move_on(change, attempt, account, is_left=bool(closed.unclear))
        return
    asides = notices.asides(state.proof.flaky, state.progress.left_out)
    is_outdated = attempts.is_decision_outdated(state)
    attempts.end(change, state.saving.position)
    if is_outdated:  # the person's news came too late for this commit, and is for another
        change.log(Notice(task_notices.committed(account) or "There was nothing to commit."))
        state.proof.evidence = Evidence()
        state.delivery.why = Why.UNSEEN_EDIT
        work.attempt = attempts.new(change, attempt.task, "")
        return
    parts = (account.detail, task_notices.committed(account), asides)
    change.stop(Reason.DONE, " ".join(filter(None, parts)))


def _account(change: Change, attempt: Attempt, close: Close, closed: Closed) -> Account:
    state = change.state
    is_aside = close.fate is Fate.SET_ASIDE
    remark = closed.remark
    if closed.unclear:
        remark = task_notices.left_in_place(closed.unclear)
    elif is_aside and not state.saving.start:
        remark = "With no checkpoints, its work stays in the files."
    results = state.proof.evidence.results or ()
    has_passed = bool(results) and not any(one.failure for one in results)
    has_work = bool(closed.files) if is_aside else bool(closed.spans and state.loop.plan)
    if closed.is_unproved:
        state.work.has_unproved_commit = True
    return Account(
        attempt.task,
        close.fate,
        task_notices.UNPROVED_COMMIT if closed.is_unproved else close.detail,
        state.loop.iteration if state.work.is_new else state.loop.task_began,
        state.loop.iteration,
        change.spent - attempt.spent,
        close.fate is Fate.DONE and has_passed and not closed.is_unproved,
        closed.commit,
        closed.files[:_MOST_FILES],
        remark,
        _handle(change, attempt) if has_work else "",
        closed.spans,
    )


def _move_on(change: Change, attempt: Attempt, account: Account, *, is_left: bool) -> None:
    """Makes the plan ready for its next task."""
    state = change.state
    work = state.work
    fate = account.fate
    if fate in (Fate.SET_ASIDE, Fate.UNCHANGED):
        # Work from an earlier go can still be brought back.
        handle = account.handle or attempt.earlier_handle
        left = attempt.stretches if is_left else ()
        work.parked += (Parked(attempt.task, fate, masked(account.detail), handle, left),)
        change.set(completed=state.loop.completed[: attempt.completed])
    if fate is Fate.SET_ASIDE:
        state.progress.assumptions = state.progress.assumptions[: attempt.assumed]
        work.aside_in_a_row += 1
        state.proof.results = state.proof.baseline or ()
        state.proof.outdate()
    elif fate is Fate.DONE:
        work.aside_in_a_row = 0
        work.ticked = attempt.task.key
        work.unproved = tuple(one for one in work.unproved if one.key != work.ticked)
        if work.plan_moved_to:
            change.choose({"plan": work.plan_moved_to})
            state.terms.lock = state.terms.lock | {"plan": work.plan_moved_to}
    # Installed packages and build output do not go back with the files.
    work.needs_baseline |= fate in (Fate.BY_HAND, Fate.SET_ASIDE)
    attempts.end(change, state.saving.position)
    state.progress.reset_for_task()
    state.proof.reset_for_task()
    state.guards.reset_for_resume()
    state.briefing.first_turn = True
    state.delivery.nudge = None
    if state.delivery.why is not Why.RESUMED:
        state.delivery.why = Why.NEXT_TASK
    change.set(next_steps=state.progress.own_steps)


def _handle(change: Change, attempt: Attempt) -> str:
    """An id goes into a command only if it is plain, and has named no other task."""
    name = attempt.task.id
    is_free = change.database.key_of_handle(change.state.id, name) in (None, attempt.task.key)
    return name if is_free and re.fullmatch(r"\w[\w.-]*", name, re.A) else attempt.mark
