"""What a loop changed, in all and in each iteration, as far as its checkpoints still tell."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.loop import checkpoints
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.record.tables import SavedSpan
from autoloop.report import missing
from autoloop.report.missing import Missing
from autoloop.workspace import ignored_files, uncommitted, worktrees
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored_files import Deleted


@dataclass(frozen=True)
class Work:
    spans: dict[int, SavedSpan] = field(default_factory=dict)
    by_iteration: dict[int, list[Difference]] = field(default_factory=dict)
    # None if it is not known, and `problem` then says why.
    whole: list[Difference] | None = None
    problem: str = ""
    # What `restore` calls the first checkpoint.
    start: str = "start"
    # Files that have lost lines which were in no commit.
    overwritten: list[str] = field(default_factory=list)
    # Files whose uncommitted lines are now in a commit.
    swept_in: list[str] = field(default_factory=list)
    ignored_deleted: Deleted = field(default_factory=Deleted)
    ignored_overwritten: tuple[str, ...] = ()
    is_merged: bool = False
    # The loops, its jobs or itself, whose unfinished work is only in their worktrees.
    unlanded: list[LoopState] = field(default_factory=list)
    # The worktrees and the branch that have been deleted.
    gone: list[Missing] = field(default_factory=list)


def of(state: LoopState, database: Database) -> Work:
    work = _changes(state, database)
    saving = state.saving
    tree = state.worktree
    if tree:
        loops = () if state.loop.active else database.history(Path(tree.project))
        unlanded = [one for one in loops if state.id in (one.id, one.parent) and _holds_work(one)]
        gone = missing.with_jobs(state, database.all_live())
        is_merged = worktrees.is_merged(tree)
        return replace(work, is_merged=is_merged, unlanded=unlanded[::-1], gone=gone)
    store = database.store(state)
    plan = state.loop.plan
    work = replace(work, ignored_deleted=ignored_files.deleted(store))
    work = replace(work, ignored_overwritten=ignored_files.overwritten(store))
    if not saving.first_head:
        return work
    files = [one for one in work.whole or () if one.path != plan]
    work = replace(work, overwritten=uncommitted.overwritten(store, files, saving.first_head))
    if saving.last_head and saving.last_head != saving.first_head:
        swept = uncommitted.swept_in(store, saving.start, saving.first_head, saving.last_head)
        work = replace(work, swept_in=[path for path in swept if path != plan])
    return work


def _holds_work(state: LoopState) -> bool:
    with suppress(OSError):  # its worktree has gone
        left = {*worktrees.uncommitted(root := Path(state.root))}
        is_unfinished = state.loop.reason != Reason.DONE
        return is_unfinished and bool(work_among(root, left, state.saving.byproducts))
    return False


def _changes(state: LoopState, database: Database) -> Work:
    saving = state.saving
    store = database.store(state)
    if not saving.start:
        why = saving.problem or "it has not begun, or it ran before there were any"
        return Work(problem=f"This loop has no checkpoints: {why}.")
    spans = checkpoints.by_iteration(database.spans(state.id))
    pairs: dict[int | None, tuple[str, str]] = {None: (saving.start, saving.worked)}
    pairs |= {number: (span.before, span.after) for number, span in spans.items()}
    try:
        # A loop that went on after a pruning has only the later ones.
        names = {name for pair in pairs.values() for name in pair}
        kept = {name for name in names if _is_kept(store, name)}
        pairs = {key: pair for key, pair in pairs.items() if kept.issuperset(pair)}
        lists = compare.between_each(store, [*pairs.values()], with_lines=True)
    except (AutoloopError, OSError) as error:
        return Work(spans, problem=f"Its checkpoints can't be read: {error}")
    found = dict(zip(pairs, lists, strict=True))
    return Work(
        spans,
        {number: files for number, files in found.items() if number is not None},
        found.get(None),
        "" if None in found else "Its checkpoints have been pruned, or deleted.",
        # A loop of release 0.1.0 took its first when it was resumed.
        "start" if min(spans, default=state.loop.iteration) == 0 else saving.start,
    )


def _is_kept(store: Store, name: str) -> bool:
    try:
        store.point(name)
    except AutoloopError:
        return False
    return True
