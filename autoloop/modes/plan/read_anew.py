"""Carries a loop over from a release that found other tasks in the same plan."""

from __future__ import annotations

from dataclasses import replace

from autoloop.core.attempt import TaskName
from autoloop.loop.change import Change
from autoloop.modes.plan import wording
from autoloop.modes.plan.reading import Plan
from autoloop.modes.plan.state import LAST_CHECKS, PlanState

# The earlier release had none of these, so the id of a task of its own means another task here.
_NEW_KINDS = ("outline", "table", "frontmatter")
# It starts the key of a task that is one no longer, so that no tick or account goes astray.
_FORMER = "(former) "


def carry_over(change: Change, plan: Plan) -> None:
    """Follows the loop's tasks into today's reading of its plan, and says what has changed."""
    state = change.state
    own = PlanState.of(state)
    attempt = state.work.attempt
    known = [account.task for account in change.database.tasks(state.id)]
    known += [parked.task for parked in own.parked]
    known += [attempt.task] if attempt else []
    renamed = {task.key: _counterpart(task, plan) for task in known if task.key != LAST_CHECKS}
    former = [task for task in renamed.values() if task.key.startswith(_FORMER)]
    if _has_same_counts(own, plan) and not (former and plan.kind in _NEW_KINDS):
        return

    own.follow(renamed)
    for key, task in renamed.items():
        change.write(change.database.rename_task, key, task)
    if own.only in renamed:
        own.only = renamed[own.only].key
    if own.ticked in renamed:
        own.ticked = renamed[own.ticked].key
    if attempt and attempt.task.key in renamed:
        attempt = replace(attempt, task=renamed[attempt.task.key])
        state.work.attempt = attempt

    open_tasks = [task for task in plan.tasks if not task.done]
    to_run = [task.name for task in open_tasks if not task.held]
    notice = wording.read_anew(
        wording.started(len(open_tasks), len(plan.tasks), to_run, plan.remarks),
        earlier_total=own.total,
        under_way=attempt.task if attempt and attempt.task in former else None,
        parked=[parked for parked in own.parked if parked.task in former],
    )
    change.tell(notice)
    own.done = len(plan.tasks) - len(open_tasks)
    own.total = len(plan.tasks)


def may_go_on_with(own: PlanState, plan: Plan) -> bool:
    """Whether today's reading is in no doubt, or is the one that the loop has had all along."""
    return not plan.doubt or (_has_same_counts(own, plan) and plan.kind not in _NEW_KINDS)


def _has_same_counts(own: PlanState, plan: Plan) -> bool:
    return own.total == len(plan.tasks) and own.done == sum(task.done for task in plan.tasks)


def _counterpart(task: TaskName, plan: Plan) -> TaskName:
    """Returns a task's name in today's reading, or one that no task there has."""
    found = plan.task(task.key)
    if found and (found.title == task.title or plan.kind not in _NEW_KINDS):
        return found.name
    same_title = [other for other in plan.tasks if other.title == task.title]
    if len(same_title) == 1:
        return same_title[0].name
    return replace(task, key=_FORMER + task.key)
