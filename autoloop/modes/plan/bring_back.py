"""Brings a task's saved work back into the files, as its next attempt begins or on request."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.core.attempt import Attempt, During, Span, Stretch, Taken
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.message import offer
from autoloop.loop import checkpoints
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.effects import LocalEffect
from autoloop.loop.mode import TaskRestore
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState, file_of
from autoloop.modes.plan import task_status, task_work, wording
from autoloop.proof.output_files import OutputFiles
from autoloop.workspace.attempts import position
from autoloop.workspace.attempts.ownership import changed_paths, part_of
from autoloop.workspace.checkpoints import apply_changes, compare, join_changes
from autoloop.workspace.checkpoints.apply_changes import Applied
from autoloop.workspace.checkpoints.join_changes import Changes
from autoloop.workspace.checkpoints.restore import Restored
from autoloop.workspace.checkpoints.store import Store


@dataclass(frozen=True)
class BroughtBack:
    applied: Applied
    # The work in the files that conflict.
    left_over: tuple[Span, ...]
    taken: Taken


@dataclass(frozen=True)
class BringBack(LocalEffect[BroughtBack | str]):
    """Merges the work into the files. Its result is the cause if that could not be done."""

    state: LoopState
    store: Store
    pieces: Sequence[Changes]

    def run(self, is_called_off: Callable[[], bool]) -> BroughtBack | str:
        store = self.store
        try:
            spans = join_changes.spans_in(store, self.state.saving.latest, self.pieces)
            sparing = task_work.spared(self.state, changed_paths(store, spans))
            applied = apply_changes.apply(
                store, spans, backwards=False, sparing=sparing, merges_neighbours=True
            )
            left_over = _parts_that_change(store, spans, applied.conflicts)
        except (AutoloopError, OSError) as error:
            return str(error)
        return BroughtBack(applied, left_over, position.checkpoint(store))

    def take_in(self, change: Change, result: BroughtBack | str) -> None:
        state = change.state
        attempt = state.work.attempt
        if not (attempt and attempt.mark == self.key and attempt.awaits_saved_work):
            return
        if isinstance(result, str):
            _go_on_without(change, attempt, result)
            return
        applied = result.applied
        attempt = attempt.with_stretch(Stretch(During.RESTORE, applied.before, applied.after))
        state.work.attempt = replace(attempt, is_brought_back=True, left_over=result.left_over)
        if applied.conflicts:
            state.reviewing.drop_claim()
        # The work is weighed as the agent's own, against the files and the tests without it.
        state.proof.origin = applied.before
        state.proof.outdate()
        checkpoints.after_closing(change, result.taken, is_iterations=False)
        change.tell(wording.brought_back(attempt.task, applied.changed, applied.conflicts))


def effect_for(change: Change, attempt: Attempt) -> BringBack | None:
    """Returns None if the saved work is gone, which the person is told."""
    state = change.state
    accounts = task_work.saved_accounts(state, change.database, attempt)
    try:
        pieces = task_work.of_accounts(state, change.database, accounts)
    except AutoloopError as error:
        _go_on_without(change, attempt, str(error))
        return None
    return BringBack(state.id, attempt.mark, state.copy(), change.store, pieces)


def _go_on_without(change: Change, attempt: Attempt, cause: str) -> None:
    change.state.work.attempt = replace(attempt, has_saved_work=False)
    change.state.reviewing.drop_claim()
    change.state.saving.is_stale = True
    change.tell(wording.not_brought_back(attempt.task, cause))


def _parts_that_change(
    store: Store, spans: Sequence[Span], paths: Collection[str]
) -> tuple[Span, ...]:
    parts = (part_of(store, (before, after), paths) for before, after in spans)
    return tuple((before, after) for before, after in parts if before != after)


def left_over_patch(change: Change, attempt: Attempt) -> tuple[str, str]:
    """Returns the work that has not come back as a patch, and where the agent can read that."""
    state = change.state
    try:
        patches = [change.once(compare.patch, change.store, a, b) for a, b in attempt.left_over]
    except (AutoloopError, OSError):  # its checkpoints have been pruned
        return "", ""
    patch = b"".join(patches).decode(errors="replace")
    file = OutputFiles(file_of(state), Path(state.owner.directory)).write_patch(patch)
    command = f"what `autoloop diff --task {attempt.earlier_handle}` prints"
    return patch.rstrip("\n"), file or command


def not_redone(store: Store, left_over: Sequence[Span], files: Collection[str]) -> tuple[Span, ...]:
    """Returns what was left over in other files than these, to stay saved with the task."""
    try:
        return _parts_that_change(store, left_over, changed_paths(store, left_over) - set(files))
    except (AutoloopError, OSError):
        return ()


def for_person(state: LoopState, database: Database, typed: str) -> TaskRestore:
    """Finds what `restore --task` is to bring back."""
    task = task_status.find(state, database, typed)
    set_aside = [one for one in task.saved if one.fate is Fate.SET_ASIDE]
    if not set_aside:
        raise UsageError(f"{task.task.subject} has no work that is set aside.")
    (account,) = set_aside
    if account.job:
        command = offer(Verb.RESTORE) + f" --task {account.handle} --loop {account.job}"
        raise UsageError("Its work goes back into its job's worktree: " + command)
    store = database.store(state)
    spans = [(before, after) for before, after in account.spans]

    def run() -> Restored:
        sparing = task_work.spared(state, changed_paths(store, spans))
        applied = apply_changes.apply(
            store, spans, backwards=False, sparing=sparing, can_undo=True, merges_neighbours=True
        )
        files = tuple(compare.between(store, applied.before, applied.after))
        return Restored(
            applied.before, applied.after, files, applied.conflicts, moved=applied.moved
        )

    return TaskRestore(run, account.handle, as_left=spans[-1][1])
