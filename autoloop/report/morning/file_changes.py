"""What a loop changed, in all and in each iteration, as far as its checkpoints still tell."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.world import OutsideEdit, Worktree
from autoloop.loop import checkpoints
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.record.tables import SavedSpan
from autoloop.report import missing
from autoloop.report.missing import Missing
from autoloop.report.mode import StoredFiles, TaskNow
from autoloop.report.morning import Facts
from autoloop.workspace import ignored_files, uncommitted, worktrees
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored_files import Deleted
from autoloop.workspace.uncommitted import Loss

_MOST_FILES = 500


@dataclass
class FileChanges:
    # Each iteration's checkpoints, and what differs between them.
    spans: dict[int, SavedSpan] = field(default_factory=dict)
    by_iteration: dict[int, list[Difference]] = field(default_factory=dict)
    # What each task changes, by its key.
    by_task: dict[str, list[StoredFiles]] = field(default_factory=dict)
    # What the whole loop changed. It is None if that is not known, and `problem` then says why.
    whole: list[Difference] | None = None
    problem: str = ""
    # What `restore` calls the first checkpoint.
    start: str = "start"

    # In the person's own checkout: the lost lines that were in no commit.
    losses: list[Loss] = field(default_factory=list)
    # The files whose uncommitted lines are now in a commit.
    swept_in: list[str] = field(default_factory=list)
    ignored_deleted: Deleted = field(default_factory=Deleted)
    ignored_overwritten: tuple[str, ...] = ()

    # In a worktree: whether its branch has been merged.
    is_merged: bool = False
    # The loops, its jobs or itself, whose unfinished work is only in their worktrees.
    unlanded: list[LoopState] = field(default_factory=list)
    # The worktrees and the branch that have been deleted.
    gone: list[Missing] = field(default_factory=list)

    def of_task(self, key: str) -> list[Difference]:
        return [file for piece in self.by_task.get(key, ()) for file in piece.files]


def of(state: LoopState, database: Database, tasks: Sequence[TaskNow]) -> FileChanges:
    changes = from_checkpoints(state, database)
    changes.by_task = {
        task.name.key: _of_task(task, state, database) for task in tasks if task.name.key
    }
    if state.worktree:
        _add_worktrees(changes, state, state.worktree, database)
    else:
        _add_persons_files(changes, state, database.store(state))
    return changes


def _of_task(task: TaskNow, state: LoopState, database: Database) -> list[StoredFiles]:
    if task.work:
        return list(task.work)
    # Where no checkpoint has its work, its account still names the files.
    paths = task.account.files if task.account and task.outcome == "done" else ()
    files = [Difference(path, is_held=False) for path in paths if path != state.loop.task_file]
    return [StoredFiles(database.store(state), files)]


def files_json(files: Sequence[Difference] | None) -> Facts | None:
    if files is None:
        return None
    return {
        "count": len(files),
        "added": sum(file.added or 0 for file in files),
        "removed": sum(file.removed or 0 for file in files),
        "files": [
            {"path": file.path, "status": file.status, "added": file.added, "removed": file.removed}
            for file in files[:_MOST_FILES]
        ],
    }


def from_checkpoints(state: LoopState, database: Database) -> FileChanges:
    saving = state.saving
    if not saving.start:
        why = saving.problem or "it has not begun, or it ran before there were any"
        return FileChanges(problem=f"This loop has no checkpoints: {why}.")
    spans = checkpoints.by_iteration(database.spans(state.id))
    pairs = {number: (span.before, span.after) for number, span in spans.items()}
    whole_pair = (saving.start, saving.worked)
    try:
        differences = _compare_kept(database.store(state), [whole_pair, *pairs.values()])
    except (AutoloopError, OSError) as error:
        return FileChanges(spans, problem=f"Its checkpoints can't be read: {error}")
    changes = FileChanges(spans, whole=differences.get(whole_pair))
    for number, pair in pairs.items():
        if pair in differences:
            changes.by_iteration[number] = differences[pair]
    if changes.whole is None:
        changes.problem = "Its checkpoints have been pruned, or deleted."
    # A loop of release 0.1.0 took its first checkpoint when it was resumed.
    if min(spans, default=state.loop.iteration) != 0:
        changes.start = saving.start
    return changes


def _compare_kept(
    store: Store, pairs: list[tuple[str, str]]
) -> dict[tuple[str, str], list[Difference]]:
    """Compares the pairs of checkpoints that are left. After a pruning only later ones are."""
    names = {name for pair in pairs for name in pair}
    kept_names = {name for name in names if _is_kept(store, name)}
    kept_pairs = [pair for pair in pairs if kept_names.issuperset(pair)]
    differences = compare.between_each(store, kept_pairs, with_lines=True)
    return dict(zip(kept_pairs, differences, strict=True))


def _is_kept(store: Store, name: str) -> bool:
    try:
        store.point(name)
    except AutoloopError:
        return False
    return True


def _add_worktrees(
    changes: FileChanges, state: LoopState, tree: Worktree, database: Database
) -> None:
    if not state.loop.active:
        for loop in reversed(database.history(Path(tree.project))):
            if state.id in (loop.id, loop.parent) and _holds_unfinished_work(loop):
                changes.unlanded.append(loop)
    changes.gone = missing.with_jobs(state, database.all_live())
    changes.is_merged = worktrees.is_merged(tree)


def _holds_unfinished_work(state: LoopState) -> bool:
    if state.loop.reason == Reason.DONE:
        return False
    root = Path(state.root)
    try:
        return bool(work_among(root, set(worktrees.uncommitted(root)), state.saving.byproducts))
    except OSError:  # its worktree has gone
        return False


def _add_persons_files(changes: FileChanges, state: LoopState, store: Store) -> None:
    saving = state.saving
    changes.ignored_deleted = ignored_files.deleted(store)
    changes.ignored_overwritten = ignored_files.overwritten(store)
    if not saving.first_head:
        return
    with suppress(AutoloopError, OSError):  # its checkpoints have been pruned
        changes.losses = _losses(state, store, saving.first_head)
    if saving.last_head and saving.last_head != saving.first_head:
        swept_in = uncommitted.swept_in(store, saving.start, saving.first_head, saving.last_head)
        changes.swept_in = [path for path in swept_in if path != state.loop.task_file]


def _losses(state: LoopState, store: Store, first_head: str) -> list[Loss]:
    saving = state.saving
    unsaved: list[str] = []
    if state.work.closing and not state.loop.active:
        from autoloop.workspace.attempts import cut_off_hooks

        unsaved = cut_off_hooks.files_at_risk(store)
    edits = [OutsideEdit("", saving.start, first_head), *saving.outside_edits]
    # autoloop itself edits and commits the first of these, and the checks make the others.
    no_work = {state.loop.task_file, *saving.byproducts}
    return uncommitted.losses(store, edits, saving.latest, unsaved, no_work)
