"""`restore --drop` and its undo: takes a task out of the files, the branch and the plan's order."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autoloop.core import commit_message
from autoloop.core.attempt import During, Span, Taken
from autoloop.core.budget import Spent
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.message import offer
from autoloop.core.text import lines_of, names, sentences_of
from autoloop.loop import checkpoints
from autoloop.loop.attempts import real_path
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.mode import TaskDrop
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account, Author
from autoloop.modes.plan import next_task, plan_edits, plan_file, reading, task_status, task_work
from autoloop.modes.plan.state import Parked, PlanState
from autoloop.modes.plan.task_status import Status
from autoloop.system.command import CommandOptions
from autoloop.system.masking import masked
from autoloop.workspace import project
from autoloop.workspace.attempts import position
from autoloop.workspace.attempts.ownership import changed_paths
from autoloop.workspace.checkpoints import (
    apply_changes,
    compare,
    held_files,
    join_changes,
    restore,
    take,
)
from autoloop.workspace.checkpoints.apply_changes import Applied
from autoloop.workspace.checkpoints.restore import Restored
from autoloop.workspace.commits.committer import Committer, Refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Rewrite, WorkToCommit, draft_commit
from autoloop.workspace.commits.versions import steps_of


class Drop(TaskDrop):
    """One drop, or with `is_undo` its reverse. Later work stays, or else nothing is touched."""

    def __init__(self, state: LoopState, database: Database, name: str, *, is_undo: bool) -> None:
        self._state = state
        self._database = database
        self._store = database.store(state)
        self._root = Path(state.root)
        self._is_undo = is_undo
        task = task_status.find(state, database, name)
        _refuse(state, task, is_undo=is_undo)
        # The task with the accounts that it has while it is not dropped.
        self._task = replace(task, accounts=task.accounts[:-1]) if is_undo else task
        self._work = task.accounts[-1:] if is_undo else task.kept
        self._is_ticked = False
        # What `run` has come to.
        self._spans: tuple[Span, ...] = ()
        self._commit = ""
        self._remark = ""
        self._plan_text = ""
        self._taken = Taken()
        self._worked = ""

    def run(self) -> Restored:
        store = self._store
        state = self._state
        applied = self._change_files()
        task = self._task
        if applied.changed:
            self._spans = ((applied.after, applied.before),)
        self._take_out_restored_work()
        if self._is_undo:
            self._is_ticked = restore.pop_note(store)["was_ticked"]
        before, self._plan_text = plan_file.edit(self._root, state.loop.plan, self._edit_plan)
        if not self._is_undo:
            restore.push_note(store, {"drop": task.handle, "was_ticked": before != self._plan_text})
        after = take.checkpoint(store)
        files = compare.between(store, applied.before, after)
        if task.kept and state.as_locked.commits and project.is_repository(self._root):
            try:
                self._commit = self._make_commit(applied)
            except OSError as error:
                self._remark = f"That is not committed. {error}"
        held = [file for file in files if file.new_kind]
        self._worked = held_files.with_differences(store, state.saving.worked or after, held)
        self._taken = position.checkpoint(store)
        return Restored(applied.before, after, tuple(files), (), moved=applied.moved)

    def _change_files(self) -> Applied:
        state = self._state
        store = self._store
        task = self._task
        pieces = task_work.of_accounts(state, self._database, self._work)
        spans = join_changes.spans_in(store, state.saving.latest, pieces)
        applied = apply_changes.apply(
            store,
            spans,
            backwards=not self._is_undo,
            sparing=task_work.spared(state, changed_paths(store, spans)),
            all_or_nothing=True,
            merges_neighbours=True,
        )
        if applied.conflicts:
            note = "" if self._is_undo else ' "Take this task\'s changes out again"'
            raise AutoloopError(
                f"Nothing was touched, as later work has changed the same lines as task "
                f"{task.handle} in: {names(applied.conflicts)}. To have the agent sort that out: "
                + offer(Verb.RESUME, "--task")
                + f" {task.handle} --loop {state.id}{note}"
            )
        return applied

    def _take_out_restored_work(self) -> None:
        """Takes out what `restore --task` has brought back, which is saved already."""
        for parked in PlanState.of(self._state).parked:
            spans = [
                (one.before, one.after) for one in parked.stretches if one.during is During.RESTORE
            ]
            if spans and parked.task.key == self._task.task.key:
                apply_changes.apply(self._store, spans, backwards=True)

    def _edit_plan(self, text: str) -> str:
        """Unticks or ticks the task in any version of the plan, which may have it reworded."""
        known, _ = self._database.plan_texts(self._state.id)
        tag = PlanState.of(self._state).tag
        task = reading.follow(
            reading.read(known, tag), reading.read(text, tag), self._task.task.key
        )
        return reading.ticked(text, task.key, done=self._is_ticked) if task else text

    def _edit_committed_plan(self, data: bytes) -> bytes:
        try:
            return self._edit_plan(data.decode()).encode()
        except (StateFileError, UnicodeDecodeError):
            return data

    def _make_commit(self, applied: Applied) -> str:
        """Commits the change alone. It raises OSError with the cause if that can't be done."""
        state = self._state
        store = self._store
        repository = Repository(self._root, store.folder)
        options = CommandOptions(self._root, state.loop.check_timeout, state.token)
        committer = Committer(store, repository, options)
        committer.finish_earlier()
        now = position.read(self._root)
        plan = real_path(self._root, state.loop.plan)
        steps, _ = steps_of(store, [(applied.before, applied.after)])
        work = WorkToCommit(steps, now.head, Rewrite(plan, self._edit_committed_plan))
        draft = draft_commit(store, repository, work, now.head)
        if draft.tangled:
            raise OSError(f"You have uncommitted changes next to it in: {names(draft.tangled)}.")
        task = self._task.task
        verb = "Reapply" if self._is_undo else "Revert"
        why = "is wanted after all" if self._is_undo else "was dropped"
        body = f"Task {self._task.handle} of {state.loop.plan} {why}."
        message = commit_message.from_title(f'{verb} "{task}"', body)
        mark = f"{state.token[:8]}-drop-{now.head[:8]}"
        # As with `git revert`, no hook is asked about going back to what it has passed before.
        made = committer.commit(draft, masked(message), mark, with_hooks=False)
        if isinstance(made, Refused):
            raise OSError(f"A hook refused it: {made.said}")
        return made.id

    def take_in(self, change: Change) -> None:
        state = change.state
        own = PlanState.of(state)
        task = self._task
        own.unpark(task.task.key)
        if self._is_undo:
            change.write(change.database.forget_last_account, task.task.key)
            own.parked += _parked_by(task.accounts)
            own.ticked = task.task.key if task.kept else ""
        else:
            change.write(change.database.add_task, self._account())
            own.parked += (Parked(task.task, Fate.DROPPED, "", task.handle),)
        plan_edits.take_text(change, self._plan_text, is_agents=False)
        own.is_plan_edited = True
        state.saving.author = Author.PERSON
        checkpoints.between_turns(change, self._taken)
        state.saving.worked = self._worked
        state.work.outdate_decision()
        if not state.loop.active:
            checkpoints.at_stop(change)  # which counts the loop's files again

    def _account(self) -> Account:
        task = self._task
        iteration = self._state.loop.iteration
        return Account(
            task=task.task,
            fate=Fate.DROPPED,
            detail="You dropped it.",
            first_iteration=iteration,
            last_iteration=iteration,
            spent=Spent(),
            commit=self._commit,
            remark=self._remark,
            handle=task.handle,
            spans=self._spans,
        )

    def settle(self, change: Change) -> None:
        next_task.settle(change)

    def outcome(self) -> str:
        what = "is no longer dropped" if self._is_undo else "is dropped"
        committed = f"Committed as {self._commit[:7]}." if self._commit else ""
        tree = self._state.worktree
        if not tree:
            return sentences_of(f"{self._task.task.subject} {what}.", committed, self._remark)
        place = f"on the branch {tree.branch}" if self._commit else "in the loop's worktree"
        said = sentences_of(f"{self._task.task.subject} {what} {place}.", committed, self._remark)
        merge = f"To bring this to it: {tree.merge_command}" if self._commit else ""
        return lines_of(said, sentences_of("Your own checkout has not changed.", merge))


def _refuse(state: LoopState, task: task_status.TaskStatus, *, is_undo: bool) -> None:
    subject = task.task.subject
    if state.parent:
        command = offer(Verb.RESTORE) + f" --drop {task.handle} --loop {state.parent}"
        raise UsageError("That loop is a job. Drop the task in its plan: " + command)
    if is_undo and task.status is not Status.DROPPED:
        raise AutoloopError(f"{subject} has been taken up again since it was dropped.")
    if not is_undo and task.status is Status.DROPPED:
        raise AutoloopError(f"{subject} is dropped already.")
    if task.status is Status.BEGUN:
        raise AutoloopError(
            f"{subject} is under way. Delete it from {state.loop.plan}, which leaves its work in "
            "the files, or drop it once it has ended."
        )
    if task.accounts and state.work.course:
        root = Path(state.root)
        now = position.read(root)
        obstacle = now.open_operation or position.off_course(root, state.work.course, now)
        if obstacle:
            raise AutoloopError(obstacle)


def _parked_by(accounts: tuple[Account, ...]) -> tuple[Parked, ...]:
    """Returns the task as its last account left it waiting, if it did."""
    return tuple(
        Parked(
            one.task,
            one.fate,
            one.detail,
            one.handle,
            job=one.job,
            question=one.question,
            objection=one.objection,
        )
        for one in accounts[-1:]
        if one.fate in (Fate.SET_ASIDE, Fate.UNCHANGED)
    )
