"""Closes a task that has been decided: its commit and tick or its removal, and then its account."""

from __future__ import annotations

import re
from dataclasses import replace

from autoloop.controller import authors, plan_edits, saving
from autoloop.controller.change import Change
from autoloop.core import notices, task_notices, task_rules
from autoloop.core.decisions import Continue, Decision, Stop, Why
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence
from autoloop.core.loop import Reason
from autoloop.core.proof import Checked
from autoloop.core.saving import Taken
from autoloop.core.state import LoopState
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.core.work import (
    STRIKES,
    Account,
    Attempt,
    Close,
    Closed,
    Closing,
    Fate,
    Landing,
    Named,
    NewBase,
    Parked,
)
from autoloop.system.masking import masked
from autoloop.verify.effects import Effect, EffectKind, Outcome
from autoloop.workspace import project
from autoloop.workspace.byproducts import work_among

_SUBJECT_LENGTH = 72
_MOST_FILES = 200
_MOST_REMARKS = 50


def commits(change: Change) -> bool:
    """Only checkpoints tell the agent's work from the person's."""
    can_commit = change.state.saving.start and project.is_repository(change.root)
    return bool(change.state.as_locked.commits and can_commit)


def reconsider(change: Change, turn: Turn, decision: Decision) -> Decision:
    state, work = change.state, change.state.work
    is_done = isinstance(decision, Stop) and decision.reason is Reason.DONE
    if not (state.loop.plan and work.attempt):
        is_closing = is_done and commits(change)
        return Close(Fate.DONE, getattr(decision, "detail", "")) if is_closing else decision
    work.has_looked |= turn.used_tools
    work.has_changed |= turn.changed_files
    if is_done and state.proof.origin and not state.saving.problem:
        work.has_changed = _has_work(change)
    decision = task_rules.reconsider(decision, turn, work, state.proof.evidence)
    if isinstance(decision, Continue) and decision.why in task_rules.REFUSALS:
        work.refusals += 1
        work.was_questioned |= decision.why is Why.NO_CHANGE
    return decision


def _has_work(change: Change) -> bool:
    from autoloop.verify import closing

    state = change.state
    try:
        changed = change.once(
            closing.changed_paths, change.database.store(state), authors.agents_spans(state)
        )
    except (AutoloopError, OSError):
        return state.work.has_changed
    changed = changed - {closing.real_path(change.root, state.loop.plan)}
    return bool(work_among(change.root, changed, state.saving.byproducts))


def attempt_at(change: Change, task: Named, text: str) -> Attempt:
    state, head = change.state, None
    if commits(change) or (state.has_score and project.is_repository(change.root)):
        head = change.head
    mark = f"{state.token[:8]}-{state.work.attempts}"
    state.work.attempts += 1
    return Attempt(
        task,
        text,
        mark,
        change.spent,
        len(state.loop.completed),
        head,
        assumed=len(state.progress.assumptions),
    )


def effect(change: Change) -> Effect | None:
    """For the task that is closing. None if it needed no slow work, and is closed."""
    state, work = change.state, change.state.work
    if not work.attempt:  # commits were switched on in mid-loop
        work.attempt = Attempt(Named("", "", state.loop.task), "", state.token[:8])
    attempt, close = work.attempt, work.closing or Close(Fate.BY_HAND)
    if close.fate in (Fate.UNCHANGED, Fate.BY_HAND):
        _record(change, close, Closed())
        return None
    if state.saving.is_owed:  # or it would be closed without its last turn's work
        change.stop(Reason.ERROR, f"{attempt.task} can't be closed: {state.saving.problem}.")
        return None
    text, began = change.plan_texts
    closing = Closing(
        close.fate,
        authors.agents_spans(state),
        state.saving.byproducts,
        commits(change),
        masked(_message(state, attempt.task, close)),
        attempt.mark,
        attempt.head,
        state.terms.lock["plan"],
        text,
        began,
        attempt.task.key,
        # A job lands only its tick, as several can't rewrite one plan.
        is_plan_as_it_began=not (work.is_plan_edited or state.plan_loop),
        landing=_landing(change),
        outset=state.saving.outset,
    )
    key, store = f"{attempt.mark} {close.fate} {work.refusals}", change.database.store(state)
    effect = Effect(state.id, EffectKind.CLOSE_TASK, key, change.root, state.as_locked, store=store)
    return replace(effect, token=state.token, closing=closing)


def _landing(change: Change) -> Landing | None:
    state = change.state
    if not (state.worktree and state.plan_loop):
        return None
    checks = tuple(check for check in state.terms.lock["checks"] if not check.review)
    result = change.database.state(state.plan_loop).root
    return Landing(state.worktree, result, checks, state.proof.baseline or ())


def _rebase(change: Change, attempt: Attempt, base: NewBase, taken: Taken) -> None:
    """From here on the task is weighed against what has landed."""
    from autoloop.store import plan_file

    state, work, proof = change.state, change.state.work, change.state.proof
    saving.after_closing(change, taken, is_kept=False)
    state.saving.is_owed = not taken.name
    proof.origin, proof.by_hand, proof.baseline = base.origin, (), masked(base.baseline)
    work.attempt = replace(attempt, head=base.head, brought_back=())
    work.gaps, work.is_plan_edited, work.is_rebased = (), False, True
    text = plan_file.load(change.root, state.loop.plan)[0]
    plan_edits.keep(change, change.plan_texts[0], text)
    plan_edits.take_text(change, text, is_agents=False)


def _message(state: LoopState, task: Named, close: Close) -> str:
    is_own_id = task.id and task.id == task.key
    title = f"{task.id}: {task.title}" if is_own_id else task.title.strip().partition("\n")[0]
    title = title.replace("[P] ", "", 1)  # it says only how the task may be run
    subject = f"Set aside {title}" if close.fate is Fate.SET_ASIDE else title
    source = f"Task {task.id} of {state.loop.plan}. " if state.loop.plan and task.id else ""
    return f"{one_line(subject, _SUBJECT_LENGTH)}\n\n{one_line(source + close.detail, 600)}\n"


def take_in(change: Change, effect: Effect, outcome: Outcome) -> None:
    state, work, closed = change.state, change.state.work, outcome.closed
    if not (work.closing and work.attempt and effect.key.startswith(f"{work.attempt.mark} ")):
        return
    if closed.error:
        change.stop(Reason.ERROR, f"{work.attempt.task} can't be closed: {closed.error}")
    elif closed.refusal:
        work.closing, work.hook_said, work.refusals = None, closed.refusal, work.refusals + 1
        state.delivery.why, state.proof.evidence = Why.COMMIT_REFUSED, Evidence()
        state.saving.is_stale = True  # a hook may have rewritten files
        said = f"A hook refused its commit: {one_line(closed.refusal[-300:], 300)}"
        if closed.new_base:
            _rebase(change, work.attempt, closed.new_base, outcome.taken)
        if state.plan_loop:  # its branch may have a commit with the old mark
            work.attempt = replace(work.attempt, mark=f"{work.attempt.mark}r")
            said = f"It could not land. {one_line(closed.refusal, 300)}"
            state.delivery.why = Why.NOT_LANDED if work.is_rebased else Why.COMMIT_REFUSED
        if state.loop.plan and work.refusals >= STRIKES:
            work.closing = Close(Fate.SET_ASIDE, said)
    else:
        spans = authors.agents_spans(state)
        if results := masked(closed.results):
            state.proof.evidence = replace(state.proof.evidence, results=results)
            state.proof.take_results(results, Checked(change.now, state.loop.iteration), "")
        saving.after_closing(
            change, outcome.taken, is_kept=work.closing.fate is Fate.DONE and not state.plan_loop
        )
        _record(change, work.closing, closed, spans)


def _record(
    change: Change, close: Close, closed: Closed, spans: tuple[tuple[str, ...], ...] = ()
) -> None:
    state, work, proof = change.state, change.state.work, change.state.proof
    if not (attempt := work.attempt):
        return
    is_aside, results = close.fate is Fate.SET_ASIDE, proof.evidence.results or ()
    remark = closed.remark
    if is_aside and not state.saving.start:
        remark = "With no checkpoints, its work stays in the files."
    has_work = bool(closed.files) if is_aside else bool(spans and state.loop.plan)
    account = Account(
        attempt.task,
        close.fate,
        close.detail,
        state.loop.iteration if work.is_new else state.loop.task_began,
        state.loop.iteration,
        change.spent - attempt.spent,
        close.fate is Fate.DONE and bool(results) and not any(one.failure for one in results),
        closed.commit,
        closed.files[:_MOST_FILES],
        remark,
        _handle(change, attempt) if has_work else "",
        spans,
    )
    change.write(change.database.add_task, account)
    if remark and not is_aside:
        work.remarks = (*work.remarks, masked(f"{attempt.task}: {remark}"))[-_MOST_REMARKS:]
    if not state.loop.plan:
        asides = notices.asides(proof.flaky, state.progress.left_out)
        work.begin(None)
        change.stop(
            Reason.DONE,
            " ".join(filter(None, (close.detail, task_notices.committed(account), asides))),
        )
        return
    change.tell(task_notices.closed(masked(account), state.id))
    if is_aside or close.fate is Fate.UNCHANGED:
        work.parked += (Parked(attempt.task, close.fate, masked(close.detail), account.handle),)
        change.set(completed=state.loop.completed[: attempt.completed])
    if is_aside:
        state.progress.assumptions = state.progress.assumptions[: attempt.assumed]
        proof.results, work.aside_in_a_row = proof.baseline or (), work.aside_in_a_row + 1
    elif close.fate is Fate.DONE:
        work.aside_in_a_row, work.ticked = 0, attempt.task.key
        work.unproved = tuple(one for one in work.unproved if one.key != work.ticked)
    work.needs_baseline |= close.fate is Fate.BY_HAND or bool(is_aside and remark)
    work.begin(None)
    state.progress.reset_for_task()
    proof.reset_for_task()
    state.guards.reset_for_resume()
    state.briefing.first_turn, state.delivery.nudge = True, None
    if state.delivery.why is not Why.RESUMED:
        state.delivery.why = Why.NEXT_TASK
    change.set(next_steps=state.progress.own_steps)


def _handle(change: Change, attempt: Attempt) -> str:
    """An id goes into a command only if it is plain, and has named no other task."""
    name = attempt.task.id
    is_free = change.database.key_of_handle(change.state.id, name) in (None, attempt.task.key)
    return name if is_free and re.fullmatch(r"\w[\w.-]*", name, re.A) else attempt.mark
