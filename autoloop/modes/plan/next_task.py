"""Picks a plan's next task, or stops the loop when there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autoloop.core.attempt import TaskName
from autoloop.core.grounds import DoneAs, Grounds
from autoloop.core.loop import Reason
from autoloop.core.text import clip, lines_of, one_line
from autoloop.loop import attempts, stopping
from autoloop.loop.change import Change
from autoloop.loop.rules.decisions import Close, Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account
from autoloop.modes.plan import plan_edits, task_work, wording
from autoloop.modes.plan.reading import Plan, Task
from autoloop.modes.plan.state import LAST_CHECKS, Parked, PlanState

# Tasks that the agent may add before the person is asked, since `--max` counts for each.
_MOST_ADDED = 10
_EXCERPT_LENGTH = 3000
_NO_CHANGE = Grounds(DoneAs.AGENTS_WORD, "you accepted that it needs no change")
_ACCEPTED = Close(Fate.DONE, str(_NO_CHANGE), _NO_CHANGE)


def pick(change: Change) -> None:
    """Begins a task, asks for a last run of the checks, or stops the loop."""
    state = change.state
    own = PlanState.of(state)
    plan = plan_edits.current(change)
    open_keys = {LAST_CHECKS, *(task.key for task in plan.tasks if not task.done)}
    own.parked = tuple(parked for parked in own.parked if parked.task.key in open_keys)
    for parked in own.parked:
        accepted = plan.task(parked.task.key) if parked.is_accepted else None
        if accepted:
            _begin(change, accepted.name, accepted.text)
            state.work.closing = _ACCEPTED
            return

    plan = as_it_stands(change)
    if state.loop.only and not own.only:
        only = task_with_id(plan, state.loop.only)
        own.only = only.key if only else state.loop.only
    waiting_keys = {parked.task.key for parked in own.waiting}
    left = _left_to_do(own, plan)
    ready = plan.tasks if state.parent else plan.ready()  # a job's task was picked for it
    task = next((task for task in ready if task.key in left and task.key not in waiting_keys), None)
    if task and own.aside_in_a_row >= STRIKES:
        detail = lines_of(wording.IN_A_ROW, _what_waits(own, plan))
        stopping.stop(change, Reason.SET_ASIDE, detail)
    elif task and own.added >= _MOST_ADDED:
        stopping.stop(change, Reason.BLOCKED, wording.KEEPS_ADDING)
    elif task:
        _begin(change, task.name, task.text)
    elif left or own.needing_the_person:
        stopping.stop(change, Reason.SET_ASIDE, _what_waits(own, plan))
    elif own.only and not plan.task(own.only):
        detail = f"Task {one_line(state.loop.only, 60)} was deleted."
        stopping.stop(change, Reason.CANCELLED, detail)
    else:
        _after_the_last_task(change)


def _left_to_do(own: PlanState, plan: Plan) -> set[str]:
    """Returns the keys of the open tasks that the loop is for."""
    dropped = {parked.task.key for parked in own.waiting_as(Fate.DROPPED)}
    open_keys = {task.key for task in plan.tasks if not task.done and own.only in ("", task.key)}
    return open_keys - dropped


def _what_waits(own: PlanState, plan: Plan) -> str:
    holding = {parked.task.key: parked for parked in own.waiting}
    left = _left_to_do(own, plan) - holding.keys()
    held_up: dict[str, list[TaskName]] = {}
    for task in (task for task in plan.tasks if task.key in left):
        for awaited in plan.waiting_for(task, holding):
            held_up.setdefault(awaited.key, []).append(task.name)
    return lines_of(
        wording.what_waits(own, [(holding[key], tasks) for key, tasks in held_up.items()]),
        wording.held_by_status([f"{task.id} ({task.held})" for task in plan.tasks if task.held]),
    )


def settle(change: Change) -> None:
    """Says anew how a plan that stopped at its end stands, which may mean that it is done."""
    state = change.state
    own = PlanState.of(state)
    plan = as_it_stands(change)
    show_progress(change)
    if state.loop.reason == Reason.DONE and not state.ending.on_persons_word:
        detail, grounds = _ending(change)
        state.ending.detail = detail
        state.ending.grounds = grounds
    elif state.loop.reason == Reason.SET_ASIDE:
        is_finished = not (_left_to_do(own, plan) or own.needing_the_person or state.work.attempt)
        is_proved = state.proof.is_current and attempts.has_run_every_check(state)
        has_passed = not state.terms.lock["checks"] or (is_proved and not state.proof.failed)
        if is_finished and has_passed:
            _finish(change)
        else:
            state.ending.detail = _what_waits(own, plan) or wording.NOTHING_WAITS


def as_it_stands(change: Change) -> Plan:
    """Returns the plan with the tasks that need no change as done, since they hold nothing up."""
    plan = plan_edits.current(change)
    unchanged = {
        parked.task.key for parked in PlanState.of(change.state).waiting_as(Fate.UNCHANGED)
    }
    tasks = (replace(task, done=True) if task.key in unchanged else task for task in plan.tasks)
    return replace(plan, tasks=tuple(tasks))


def task_with_id(plan: Plan, typed: str) -> Task | None:
    return next((task for task in plan.tasks if task.id.casefold() == typed.casefold()), None)


def show_progress(change: Change) -> None:
    """Writes where the plan stands into the state file."""
    change.set(plan_progress=PlanState.of(change.state).progress(change.state.present_task))


def _after_the_last_task(change: Change) -> None:
    """The plan is done only once every check passes, and the agent has had every note."""
    state = change.state
    has_begun = bool(state.delivery.sent_at)
    is_whole_plan = not state.loop.only
    has_news = state.progress.own_steps or state.briefing.shown.new_notes(state.loop)
    parked = PlanState.of(state).parked
    sent_back = next(
        (one for one in parked if one.is_retried and one.task.key == LAST_CHECKS), None
    )
    if state.proof.failed and is_whole_plan:
        failures = (
            f"{result.check}: {result.failure}\n{result.excerpt(_EXCERPT_LENGTH)}".strip()
            for result in state.proof.failed
        )
        text = "\n\n".join([wording.MEND_THE_CHECKS, *failures])
        _begin(change, TaskName(LAST_CHECKS, "", "Make the checks pass"), text)
    elif has_begun and not attempts.has_run_every_check(state):
        state.proof.ask_for_baseline()
    elif sent_back and PlanState.of(state).answers_to(LAST_CHECKS):
        _begin(change, sent_back.task, sent_back.task.title)
    elif has_begun and has_news and is_whole_plan:  # it came while the last task was committed
        _begin(change, TaskName(LAST_CHECKS, "", "Follow the last notes"), wording.FOLLOW_THE_NOTES)
    else:
        show_progress(change)
        _finish(change)


def _finish(change: Change) -> None:
    own = PlanState.of(change.state)
    own.parked = tuple(own.waiting_as(Fate.DROPPED))
    detail, grounds = _ending(change)
    stopping.stop(change, Reason.DONE, detail, grounds=grounds)


def _ending(change: Change) -> tuple[str, Grounds | None]:
    """A plan is done as the weakest of its tasks, and is not verified if one was ticked by hand."""
    state = change.state
    latest = {account.task.key: account.grounds for account in change.database.tasks(state.id)}
    finished = [grounds for grounds in latest.values() if grounds]
    endings = {grounds.done_as for grounds in finished}
    if endings and PlanState.of(state).unproved:
        endings.add(DoneAs.NOTHING_BROKE)
    weakest = next((done_as for done_as in reversed(DoneAs) if done_as in endings), None)
    of_all = Grounds(weakest, "each task says what it rests on") if weakest else None
    if state.proof.failed and not state.loop.only:  # only a drop can have brought that about
        return wording.failing_since_drop(state), None
    return wording.all_ticked(state, finished), of_all


def _begin(change: Change, task: TaskName, text: str) -> None:
    own = PlanState.of(change.state)
    attempt = attempts.new(change, task, text)
    notes = own.answers_to(task.key)
    attempt = replace(
        attempt, excuses_old_failures=task.key != LAST_CHECKS, note=wording.notes_on_task(notes)
    )
    earlier = own.unpark(task.key)
    if earlier:
        # A question that is answered is in the note.
        is_answered = any(earlier.question == one.question != "" for one in notes)
        is_over = earlier.fate in (Fate.DONE, Fate.DROPPED)
        is_to_come_back = earlier.is_retried and not earlier.stretches
        attempt = replace(attempt, earlier_handle=earlier.handle)
        saved = task_work.saved_accounts(change.state, change.database, attempt)
        attempt = replace(
            attempt,
            earlier="" if is_answered or is_over else earlier.question or clip(earlier.detail, 600),
            earlier_fate=earlier.fate,
            has_saved_work=is_to_come_back and any(account.spans for account in saved),
            is_brought_back=bool(earlier.stretches),
            stretches=earlier.stretches,
        )
        if earlier.is_overruled:
            attempt = replace(attempt, earlier=wording.OVERRULED)
            _overrule(change.state, earlier, saved if attempt.has_saved_work else ())
    change.state.work.begin(attempt)
    own.reset_for_task()
    now = plan_edits.texts(change).now
    plan_edits.keep(change, plan_edits.PlanTexts(now, began=now))


def _overrule(state: LoopState, parked: Parked, coming_back: Sequence[Account]) -> None:
    """The claim that the reviewer held back is weighed again once its work is in the files."""
    reviewing = state.reviewing
    reviewing.overruled = (parked.objection,)
    reviewing.is_waived = True
    reviews = coming_back[-1].reviews if coming_back else ()
    reviewing.claim = reviews[-1].claim if reviews else None
    reviewing.is_claim_due = bool(reviewing.claim)
    if reviewing.claim:  # the reviewer was asked about these edits to tests too
        state.proof.accepted_findings += tuple(edit.key for edit in reviewing.claim.weakened)
