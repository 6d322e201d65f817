"""`resume --task`: has one task taken up again, with what the person says of it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.message import offer
from autoloop.core.text import names, one_line
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.modes.plan import plan_edits, plan_file, reading, task_status, wording
from autoloop.modes.plan.state import LAST_CHECKS, Parked, PlanState, TaskNote
from autoloop.modes.plan.task_status import Status, TaskStatus

_MOST_NOTES = 200
_TICKED = (Status.DONE, Status.BY_HAND)


def vet(state: LoopState, database: Database, request: Control) -> TaskStatus:
    """Finds the task that is meant. Raises if the plan could not go on with it."""
    own = PlanState.of(state)
    found = task_status.find(state, database, request.task)
    key = found.task.key
    subject = found.task.subject
    text, _ = database.plan_texts(state.id)
    plan = reading.read(text, own.tag)
    task = plan.task(key)
    if not task and key != LAST_CHECKS:
        raise UsageError(f"{subject} is no longer in {state.loop.plan}.")
    if own.only not in ("", key):
        raise UsageError(f"That loop is only for task {one_line(state.loop.only, 60)}.")
    if found.status in _TICKED and not request.note:
        command = offer(Verb.RESUME, "--task") + f' {found.handle} "what to change"'
        raise UsageError(f"{subject} is done. To send it back, say why: " + command)
    held_back = {one.task.key: one for one in own.waiting if one.fate is not Fate.UNCHANGED}
    awaited = plan.waiting_for(task, held_back) if task else ()
    if awaited and found.status is not Status.BEGUN:
        command = offer(Verb.RESUME, "--task") + f" {held_back[awaited[0].key].name}"
        first = names([other.id for other in awaited])
        raise UsageError(f"{subject} waits for {first}. Go on with that first: " + command)
    for other in database.live(state.root):
        if other.id != state.id and other.loop.active and other.loop.plan == state.loop.plan:
            raise AutoloopError(f"Loop {other.id} is at work on this plan. Pause it first.")
    return found


def take_up(change: Change, request: Control) -> None:
    state = change.state
    own = PlanState.of(state)
    found = vet(state, change.database, request)
    key = found.task.key
    if request.note:
        own.answers = (*own.answers, TaskNote(key, request.note, found.question))[-_MOST_NOTES:]
    parked = own.unpark(key)
    if not parked and found.status in _TICKED:
        parked = Parked(found.task, Fate.DONE, found.detail, found.handle)
    if parked:
        own.parked += (replace(parked, is_retried=not parked.is_accepted),)
    pass_on_notes(state)
    if found.status in _TICKED:
        _untick(change)


def pass_on_notes(state: LoopState) -> None:
    """Gives the task that is under way what the person has said of it since it began."""
    attempt = state.work.attempt
    if not attempt:
        return
    note = wording.notes_on_task(PlanState.of(state).answers_to(attempt.task.key))
    if note != attempt.note:
        state.work.attempt = replace(attempt, note=note)
        state.work.outdate_decision()


def _untick(change: Change) -> None:
    """Unticks the task that was parked last. The person may have reworded it since it was done."""
    state = change.state
    own = PlanState.of(state)
    plan_edits.take_in_if_readable(change)
    unticked = partial(reading.ticked, key=own.parked[-1].task.key, done=False)
    _, text = plan_file.edit(change.root, state.terms.lock["plan"], unticked)
    plan_edits.take_text(change, text, is_agents=False)
    own.is_plan_edited = True
