"""Finds a task's work among the checkpoints of its plan's loop and of that loop's jobs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.attempt import Attempt
from autoloop.core.errors import AutoloopError
from autoloop.loop.attempts import real_path
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.modes.plan.task_status import TaskStatus, saved_among
from autoloop.workspace.byproducts import no_work
from autoloop.workspace.checkpoints import join_changes
from autoloop.workspace.checkpoints.join_changes import Changes


def whole(state: LoopState, database: Database, task: TaskStatus) -> list[Changes]:
    """Returns all of a task's work, in the files or not, and nothing of any other's.

    It raises AutoloopError if the checkpoints have been pruned.
    """
    return joined(state, pieces_of(state, database, task))


def pieces_of(state: LoopState, database: Database, task: TaskStatus) -> list[Changes]:
    """Returns the spans in which the task was worked on, with all that changed in them."""
    pieces = of_accounts(state, database, task.kept)
    worker = task.worker
    attempt = worker.work.attempt if worker else None
    if not (attempt and attempt.is_brought_back):
        pieces += of_accounts(state, database, task.saved)
    if worker and attempt:
        spans = (*attempt.left_over, *attempt.spans)
        pieces += [Changes(database.store(worker), *span) for span in spans]
    return pieces


def joined(state: LoopState, pieces: Sequence[Changes]) -> list[Changes]:
    if not pieces:
        return []
    last = pieces[-1]
    return join_changes.joined(pieces, last.store, last.after, lambda paths: spared(state, paths))


def saved_accounts(state: LoopState, database: Database, attempt: Attempt) -> tuple[Account, ...]:
    """Returns the accounts of a task's saved work. A job's task may have some from before it."""
    accounts = database.tasks(state.id)
    if state.parent:
        earlier = [account for account in database.tasks(state.parent) if account.job != state.id]
        accounts = [replace(one, job=one.job or state.parent) for one in earlier] + accounts
    # If the task has just been reworded, its accounts still have the old key.
    keys = {one.task.key for one in accounts if one.handle and one.handle == attempt.earlier_handle}
    return saved_among([one for one in accounts if one.task.key in (attempt.task.key, *keys)])


def of_accounts(state: LoopState, database: Database, accounts: Sequence[Account]) -> list[Changes]:
    """Returns the work in these accounts of the loop `state`."""
    pieces = []
    for account in accounts:
        if account.job and not database.has(account.job):
            raise AutoloopError("The checkpoints of its job have been pruned.")
        store = database.store(database.state(account.job) if account.job else state)
        pieces += [Changes(store, *span) for span in account.spans]
    return pieces


def spared(state: LoopState, paths: set[str]) -> set[str]:
    """Picks the files that are no task's work: the plan, caches, and what the checks write."""
    root = Path(state.root)
    found = no_work(root, paths, state.saving.byproducts) | {state.loop.plan}
    with suppress(AutoloopError, OSError):
        found.add(real_path(root, state.loop.plan))
    return found
