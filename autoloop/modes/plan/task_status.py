"""Says of each task of a plan how it stands now, whatever attempts have led there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum

from autoloop.core.attempt import TaskName
from autoloop.core.errors import UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.text import names, one_line
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.modes.plan import reading
from autoloop.modes.plan.reading import Plan, Task
from autoloop.modes.plan.state import Parked, PlanState, handle_for


class Status(StrEnum):
    """How a task stands. The first five are the values of `Fate`."""

    DONE = "done"
    SET_ASIDE = "set-aside"
    UNCHANGED = "unchanged"
    BY_HAND = "by-hand"
    DROPPED = "dropped"
    # The person has asked for another go at it, which has not begun.
    SENT_BACK = "sent-back"
    BEGUN = "begun"
    # A task that it depends on is set aside or dropped.
    WAITING = "waiting"
    OPEN = "open"


@dataclass(frozen=True)
class TaskStatus:
    task: TaskName
    status: Status
    # What `--task` and `--drop` take for it. It needs no quotes in any shell.
    handle: str
    # Each attempt that has ended, and each drop, in the order of time.
    accounts: tuple[Account, ...] = ()
    # What proves it, or why it is not done.
    detail: str = ""
    # What the agent has asked, as it wrote that, while that is unanswered.
    question: str = ""
    # What the person has said of it, in the order of time.
    notes: tuple[str, ...] = ()
    waits_for: tuple[TaskName, ...] = ()
    # The loop that has an attempt at it under way: the plan's own, or a job's.
    worker: LoopState | None = None

    @property
    def account(self) -> Account | None:
        """The account that has led to its present status, if one has."""
        latest = self.accounts[-1] if self.accounts else None
        return latest if latest and latest.fate.value == self.status.value else None

    @property
    def kept(self) -> tuple[Account, ...]:
        """The accounts of its finished work that is in the files. A drop has taken out the rest."""
        kept: list[Account] = []
        for account in self.accounts:
            if account.fate is Fate.DROPPED:
                kept = []
            elif account.fate is Fate.DONE:
                kept.append(account)
        return tuple(kept)

    @property
    def saved(self) -> tuple[Account, ...]:
        """The accounts of its work that was taken out, and that its next attempt begins with."""
        return saved_among(self.accounts)


def saved_among(accounts: Sequence[Account]) -> tuple[Account, ...]:
    """Picks those of one task's accounts whose work was taken out, and has not come back since."""
    dropped: list[Account] = []
    set_aside: list[Account] = []
    for account in accounts:
        if account.fate is Fate.DROPPED:
            dropped.append(account)
        elif account.fate is Fate.DONE or (account.fate is Fate.SET_ASIDE and account.handle):
            # That attempt began with all that had been saved before.
            dropped = []
            set_aside = [] if account.fate is Fate.DONE else [account]
    return (*dropped, *set_aside)


def of_all(state: LoopState, database: Database) -> list[TaskStatus]:
    """Lists the plan's tasks in its order, and then any others that the loop has worked on.

    A task that was ticked before the loop began is left out.
    """
    return [
        one
        for one in _with_earlier_ticks(state, database)
        if one.status is not Status.BY_HAND or one.accounts or _is_unproved(state, one.task)
    ]


def find(state: LoopState, database: Database, typed: str) -> TaskStatus:
    """Finds the task that a person names. Raises if there is none."""
    tasks = _with_earlier_ticks(state, database)
    by_handle = (
        one
        for one in tasks
        if typed == one.handle or any(typed == account.handle for account in one.accounts)
    )
    by_id = (one for one in tasks if typed.casefold() == one.task.id.casefold())
    found = next(by_handle, None) or next(by_id, None)
    if not found:
        known = names([one.handle for one in tasks]) or "none"
        raise UsageError(f"The plan has no task {one_line(typed, 60)}. It has: {known}.")
    return found


def _is_unproved(state: LoopState, task: TaskName) -> bool:
    return any(task.key == other.key for other in PlanState.of(state).unproved)


def _with_earlier_ticks(state: LoopState, database: Database) -> list[TaskStatus]:
    own = PlanState.of(state)
    text, _ = database.plan_texts(state.id)
    if text and own.ticked:  # the plan has not been read since
        text = reading.ticked(text, own.ticked)
    plan = reading.read(text, own.tag) if text else Plan("", "", "", ())
    accounts: dict[str, list[Account]] = defaultdict(list)
    for account in database.tasks(state.id):
        accounts[account.task.key].append(account)
    jobs = [loop for loop in database.all_live() if loop.parent == state.id]
    workers = {loop.work.attempt.task.key: loop for loop in (state, *jobs) if loop.work.attempt}
    parked = {one.task.key: one for one in own.parked}
    in_plan = {task.key: task for task in plan.tasks}
    held_back = [one.task.key for one in own.waiting if one.fate is not Fate.UNCHANGED]
    taken = {account.handle for some in accounts.values() for account in some}

    tasks = {key: task.name for key, task in in_plan.items()}
    others = [some[-1].task for some in accounts.values()]
    others += [loop.work.attempt.task for loop in workers.values() if loop.work.attempt]
    for name in others:
        tasks.setdefault(name.key, name)

    found = []
    for key, name in tasks.items():
        task = in_plan.get(key)
        is_open = task and not (task.done or key in parked or key in workers)
        awaited = plan.waiting_for(task, held_back) if task and is_open and held_back else ()
        status = _status(task, parked.get(key), accounts[key], is_begun=key in workers)
        detail = ""
        question = ""
        if status in (Status.SET_ASIDE, Status.UNCHANGED) and key in parked:
            detail = parked[key].detail
        if accounts[key] and accounts[key][-1].fate.value == status.value:
            detail = detail or accounts[key][-1].detail
            question = accounts[key][-1].question
        found.append(
            TaskStatus(
                task=name,
                status=Status.WAITING if awaited else status,
                handle=_handle(name, accounts[key], taken),
                accounts=tuple(accounts[key]),
                detail=detail,
                question=question,
                notes=tuple(answer.note for answer in own.answers_to(key)),
                waits_for=tuple(other.name for other in awaited),
                worker=workers.get(key),
            )
        )
    return found


def _status(
    task: Task | None, parked: Parked | None, accounts: Sequence[Account], *, is_begun: bool
) -> Status:
    """`task` is None if the plan does not have it."""
    latest = accounts[-1].fate if accounts else None
    if is_begun:
        return Status.BEGUN
    if parked and parked.is_retried:
        return Status.SENT_BACK
    if task and task.done and not (parked and parked.fate is Fate.DROPPED):
        return Status.DONE if latest is Fate.DONE else Status.BY_HAND
    if parked:
        return Status(parked.fate)
    if task:
        return Status.OPEN
    return Status.DONE if latest is Fate.DONE else Status.BY_HAND


def _handle(task: TaskName, accounts: Sequence[Account], taken: set[str]) -> str:
    """Prefers the name that its work is saved under, since a task's position may change."""
    for account in reversed(accounts):
        if account.handle:
            return account.handle
    return handle_for(task, is_id_free=task.id not in taken)
