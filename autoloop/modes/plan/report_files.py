"""Finds the files that each task of a plan changes, for the morning report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from autoloop.core.errors import AutoloopError
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.modes.plan import task_work
from autoloop.modes.plan.task_status import TaskStatus
from autoloop.report.mode import StoredFiles
from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.join_changes import Changes
from autoloop.workspace.checkpoints.store import Store


def of_each(
    state: LoopState, database: Database, tasks: Sequence[TaskStatus]
) -> dict[str, list[StoredFiles]]:
    """Returns the tasks' files by their keys, but for those whose checkpoints have been pruned."""
    pieces = {}
    for task in tasks:
        with suppress(AutoloopError, OSError):
            found = task_work.pieces_of(state, database, task)
            for piece in found:
                piece.store.point(piece.before)
                piece.store.point(piece.after)
            pieces[task.task.key] = found
    differences = _compare(piece for found in pieces.values() for piece in found)
    files = {}
    for key, found in pieces.items():
        if found and all(piece in differences for piece in found):
            with suppress(AutoloopError, OSError):
                files[key] = _of_one(state, found, differences)
    return files


def _compare(pieces: Iterable[Changes]) -> dict[Changes, list[Difference]]:
    """Calls git once for each store, and leaves out the pieces of one that can't be read."""
    by_store: dict[Store, list[Changes]] = defaultdict(list)
    for piece in pieces:
        by_store[piece.store].append(piece)
    differences: dict[Changes, list[Difference]] = {}
    for store, own in by_store.items():
        with suppress(AutoloopError, OSError):
            found = compare.between_each(store, [piece.span for piece in own], with_lines=True)
            differences.update(zip(own, found, strict=True))
    return differences


def _of_one(
    state: LoopState, pieces: Sequence[Changes], differences: Mapping[Changes, list[Difference]]
) -> list[StoredFiles]:
    """Joining the pieces takes seven calls of git, so it is done only where it makes a change."""
    files = [file for piece in pieces for file in differences[piece] if file.old_kind]
    spared = task_work.spared(state, {file.path for file in files})
    work = sorted((file for file in files if file.path not in spared), key=lambda file: file.path)
    stores = {piece.store for piece in pieces}
    if len(stores) == 1 and len(work) == len({file.path for file in work}):
        return [StoredFiles(pieces[0].store, work)] if work else []
    return [
        StoredFiles(one.store, compare.between(one.store, *one.span, with_lines=True))
        for one in task_work.joined(state, pieces)
    ]
