"""Takes a loop through its plan: what the start checks, which task is next, and when it is over."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import Named
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import counted, names, one_line
from autoloop.core.turn import Turn
from autoloop.loop import attempts
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect
from autoloop.loop.rules.decisions import Close, Fate, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import LAST_CHECKS, MOST_ADDED, STRIKES
from autoloop.loop.wording import sentences
from autoloop.loop.wording.briefs import PlanBrief
from autoloop.modes.plan import plan_edits, rules, task_notices, tasks
from autoloop.workspace import project

if TYPE_CHECKING:
    from autoloop.modes.plan.reading import Plan, Task

# Of a long plan the agent sees the titles of so many tasks before its own, and after it.
_BEFORE = 15
_AFTER = 45
_REMARKS = {Fate.SET_ASIDE: " (set aside)", Fate.UNCHANGED: " (was found to need no change)"}
_MENDING = (Why.COMMIT_REFUSED, Why.MESSAGE_REFUSED, Why.RESUMED)
_ACCEPTED = Close(Fate.DONE, "You accepted that it needs no change.")


def vet(root: Path, loop: Loop, start: Start, others: list[LoopState]) -> list[str]:
    """Refuses what would fail once the person has left. Returns what the start has to say."""
    remarks = []
    if loop.plan:
        remarks.append(_vet_plan(root, loop, others))
    elif start.goal:
        from autoloop.modes.plan import reading as plan

        remarks += (
            [task_notices.looks_like_plan(start.goal)] if plan.looks_like_plan(start.task) else []
        )
    if loop.commits and not project.is_repository(root):
        remarks.append(task_notices.NO_REPOSITORY)
    elif loop.commits:
        from autoloop.workspace.commits.readiness import readiness

        ready = readiness(root)
        if ready.obstacle:
            raise UsageError(f"{ready.obstacle} Or start with --commit off.")
        remarks.append(task_notices.will_commit(ready.branch, loop))
    return remarks


def _vet_plan(root: Path, loop: Loop, others: list[LoopState]) -> str:
    from autoloop.modes.plan import plan_file

    for other in (one for one in others if one.loop.plan == loop.plan):
        if other.loop.active or other.work.closing:
            state = "is at work on" if other.loop.active else "was cut off while closing a task of"
            raise AutoloopError(f"Loop {other.id} {state} this plan. Resume or cancel it first.")
    _, plan = plan_file.load(root, loop.plan)
    if loop.only:
        task = _only(plan, loop)
        if not task:
            name = one_line(loop.only, 60)
            raise UsageError(f"The plan has no task {name}. To list them: autoloop plan FILE")
        if not task.done and task not in plan.ready():
            first = names([one.id for one in plan.waiting_for(task, _keys(plan))])
            raise UsageError(f"Task {task.id} waits for {first}. Run or tick that first.")
    left = sum(not task.done for task in plan.tasks)
    return task_notices.started(left, len(plan.tasks), plan.remarks)


def _keys(plan: Plan) -> list[str]:
    return [task.key for task in plan.tasks]


def _only(plan: Plan, loop: Loop) -> Task | None:
    return next((task for task in plan.tasks if task.id.casefold() == loop.only.casefold()), None)


def advance(change: Change) -> Effect | None:
    """Between turns: closes the decided task and picks the next. It may stop the loop."""
    state = change.state
    work = change.state.work
    if state.saving.is_off and state.as_locked.commits and project.is_repository(change.root):
        reason = Reason.ERROR if state.delivery.sent_at else Reason.REFUSED
        change.stop(reason, task_notices.cannot_commit(state.saving.problem))
        return None
    if not state.loop.plan:
        if work.closing:
            return tasks.effect(change)
        if attempts.commits(change) and not work.attempt:
            work.attempt = attempts.for_whole_loop(change)
        return None
    try:
        plan_edits.take_in(change)
    except (AutoloopError, OSError) as error:
        change.stop(Reason.ERROR, f"The plan can't be read. {error}")
        return None
    if work.is_new and work.is_plan_edited and work.attempt and not work.attempt.earlier:
        work.begin(None)  # the agent has not had it yet, and another may now come first
    effect = None
    while state.loop.active and not (effect or state.needs_baseline):
        is_claimed = work.closing and work.closing.fate is Fate.DONE and not work.is_stuck
        if work.attempt and work.is_withdrawn and not is_claimed:
            work.closing = Close(Fate.BY_HAND)
        elif work.attempt and not work.closing and _is_out_of_iterations(state):
            work.closing = rules.OUT_OF_ITERATIONS
        if work.closing:
            effect = tasks.effect(change)
        elif work.is_between_tasks and work.needs_baseline and state.terms.lock["checks"]:
            work.needs_baseline = False
            state.proof.baseline = None
        elif work.attempt:
            break
        else:
            _pick(change)
    change.set(plan_progress=work.progress)
    return effect


def _is_out_of_iterations(state: LoopState) -> bool:
    """A task that lacks only its commit gets the turn that it takes to mend that."""
    is_mending = state.work.was_proved and state.delivery.why in _MENDING
    is_free = state.work.is_new or state.delivery.repeats_turn or is_mending
    return state.loop.at_limit and not is_free


def as_it_stands(change: Change) -> Plan:
    """With the tasks that need no change as done, since they hold nothing up."""
    plan = plan_edits.current(change)
    waiting = change.state.work.waiting
    unchanged = {one.task.key for one in waiting if one.fate is Fate.UNCHANGED}
    return replace(
        plan, tasks=tuple(replace(t, done=True) if t.key in unchanged else t for t in plan.tasks)
    )


def _pick(change: Change) -> None:
    state = change.state
    work = change.state.work
    plan = plan_edits.current(change)
    open_keys = {LAST_CHECKS, *(task.key for task in plan.tasks if not task.done)}
    work.parked = tuple(one for one in work.parked if one.task.key in open_keys)
    accepted = (plan.task(one.task.key) for one in work.parked if one.is_accepted)
    task = next(filter(None, accepted), None)
    if task:
        _begin(change, plan_edits.named(task), task.text)
        work.closing = _ACCEPTED
        return
    plan = as_it_stands(change)
    aside = {one.task.key for one in work.waiting}
    if state.loop.only and not work.only:
        only = _only(plan, state.loop)
        work.only = only.key if only else state.loop.only
    left = {t.key: t for t in plan.tasks if not t.done and work.only in ("", t.key)}
    ready = plan.tasks if state.plan_loop else plan.ready()  # a job's task was picked for it
    task = next((task for task in ready if task.key in left and task.key not in aside), None)
    failing = [result for result in state.proof.results if result.failure]
    if task and work.aside_in_a_row >= STRIKES:
        change.stop(Reason.SET_ASIDE, f"{task_notices.IN_A_ROW} {task_notices.left(work, ())}")
    elif task and work.added >= MOST_ADDED:
        change.stop(Reason.BLOCKED, task_notices.KEEPS_ADDING)
    elif task:
        _begin(change, plan_edits.named(task), task.text)
    elif left or work.waiting:
        held_up = [task.id for task in left.values() if task.key not in aside]
        change.stop(Reason.SET_ASIDE, task_notices.left(work, held_up))
    elif work.only and not plan.task(work.only):
        change.stop(Reason.CANCELLED, f"Task {one_line(state.loop.only, 60)} was deleted.")
    elif failing and not state.loop.only:
        said = "\n\n".join(f"{one.check}: {one.failure}\n{one.output}".strip() for one in failing)
        _begin(
            change,
            Named(LAST_CHECKS, "", "Make the checks pass"),
            f"{sentences.LAST_CHECKS}\n\n{said}",
        )
    elif state.delivery.sent_at and not attempts.has_run_every_check(state):
        state.proof.baseline = None
    elif _has_unheard_news(state):
        _begin(change, Named(LAST_CHECKS, "", "Follow the last notes"), sentences.LAST_NOTES)
    else:
        change.set(plan_progress=work.progress)
        change.stop(Reason.DONE, _grounds(state))


def _has_unheard_news(state: LoopState) -> bool:
    """Whether the person added a note or a step while the last task was being committed."""
    news = state.progress.own_steps or state.briefing.shown.new_notes(state.loop)
    return bool(news and state.delivery.sent_at and not state.loop.only)


def _begin(change: Change, task: Named, text: str) -> None:
    work = change.state.work
    attempt = attempts.new(change, task, text)
    before = next((one for one in work.parked if one.task.key == task.key), None)
    if before:
        attempt = replace(
            attempt,
            earlier=before.detail,
            earlier_handle=before.handle,
            is_brought_back=bool(before.stretches),
            stretches=before.stretches,
        )
        work.parked = tuple(one for one in work.parked if one is not before)
    work.begin(attempt)
    plan_edits.keep(change, change.plan_texts[0], change.plan_texts[0])


def _grounds(state: LoopState) -> str:
    work = state.work
    results = state.proof.results
    done = f"All {work.total} tasks are" if work.total > 1 else "The plan's one task is"
    done = f"Task {one_line(state.loop.only, 60)} is" if state.loop.only else done
    failing = sum(bool(result.failure) for result in results)
    if failing:
        proof = f"{counted(failing, 'check')} failed before it, and still fails."
    elif results:
        proof = f"{counted(len(results), 'check')} passed."
        proof += "" if work.unproved or work.has_unproved_commit else " It is verified."
    elif not (state.delivery.sent_at or work.taken):
        proof = "There was nothing to do."
    else:
        whose = "judge's" if state.loop.judge else "agent's"
        proof = f"No check was run, so this is on the {whose} word."
    if work.unproved:
        proof += f" Ticked by hand, and not proved: {names(work.unproved)}."
    reviews = (
        f" Review {counted(len(state.proof.reviews), 'change')} to tests."
        if state.proof.reviews
        else ""
    )
    return f"{done} ticked. {proof}{reviews}"


def resume(state: LoopState, request: Control) -> None:
    """A note, or a resume at the plan's end, tries again what was set aside."""
    is_retry = bool(request.note) or (state.loop.reason == Reason.SET_ASIDE and not request.accept)
    state.work.aside_in_a_row = 0
    state.work.added = 0
    state.work.parked = tuple(
        replace(one, is_accepted=True)
        if request.accept and one.fate is Fate.UNCHANGED
        else replace(one, is_retried=one.is_retried or is_retry)
        for one in state.work.parked
    )


def later_steps(change: Change, turn: Turn) -> tuple[str, ...]:
    if not (change.state.loop.plan and (attempt := change.state.work.attempt)):
        return ()
    steps = turn.last_word.unchecked
    if not steps:
        return ()
    others = (task for task in plan_edits.current(change).tasks if task.key != attempt.task.key)
    return rules.about_others(steps, list(map(plan_edits.named, others)))


def brief(change: Change) -> PlanBrief | None:
    state = change.state
    work = change.state.work
    if not (state.loop.plan and (attempt := work.attempt)):
        return None
    plan = plan_edits.current(change)
    aside = {one.task.key: _REMARKS[one.fate] for one in work.waiting}
    keys = _keys(plan)
    at = keys.index(attempt.task.key) if attempt.task.key in keys else len(keys)
    others = []
    for task in (*plan.tasks[max(at - _BEFORE, 0) : at], *plan.tasks[at + 1 : at + 1 + _AFTER]):
        remark = aside.get(task.key, "")
        others.append(f"- [{'x' if task.done else ' '}] {plan_edits.named(task)}{remark}")
    count = f"{work.done}/{work.total}"
    prose = plan.prose
    return PlanBrief(
        state.loop.plan,
        count,
        prose,
        others,
        work.handoff,
        attempt.earlier,
        attempt.is_brought_back,
        attempt.completed,
    )
