"""Tells whose doing a change to the files is: the agent's, the person's or the checks'."""

from __future__ import annotations

import itertools
import re
from contextlib import suppress
from pathlib import Path

from autoloop.controller.pending import Pending
from autoloop.core import task_notices
from autoloop.core.errors import AutoloopError
from autoloop.core.saving import Author
from autoloop.core.state import LoopState
from autoloop.core.work import CACHE
from autoloop.workspace.checkpoints import comparing, copying
from autoloop.workspace.checkpoints.restoring import Restored
from autoloop.workspace.checkpoints.store import Store

_MOST_BYPRODUCTS = 1000
# A tool may go on writing for this long after the host was last heard of.
_LAST_WRITE_SECONDS = 120


def agents_spans(state: LoopState) -> tuple[tuple[str, ...], ...]:
    """From the task's first checkpoint to the latest, without the gaps."""
    attempt, origin = state.work.attempt, state.proof.origin
    back = (attempt.brought_back,) if attempt and attempt.brought_back else ()
    ends = [origin, *itertools.chain(*state.work.gaps), state.saving.latest] if origin else []
    return (*back, *zip(ends[::2], ends[1::2], strict=True))


def between_turns(change: Pending, before: str, after: str) -> None:
    state, saving = change.state, change.state.saving
    if state.has_score:
        _beside_tries(change, before, after)
    elif saving.author is not Author.CHECKS:
        state.work.needs_baseline = True
        if state.proof.origin:
            state.work.gaps += ((before, after),)
            if saving.author is Author.PERSON and not _had_company(change):
                state.proof.by_hand += ((before, after),)
    elif state.loop.plan or state.as_locked.commits:
        with suppress(OSError, AutoloopError):
            found = change.once(comparing.between, change.database.store(state), before, after)
            made = [one.path for one in found if one.status == "added"]
            made = [path for path in made if not re.search(CACHE, path)]
            saving.byproducts = (*saving.byproducts, *made)[:_MOST_BYPRODUCTS]
            if made and state.as_locked.commits:
                change.log(task_notices.byproducts(made), "line")


def _beside_tries(change: Pending, before: str, after: str) -> None:
    """A person may edit while it measures, after which the best has to be measured again."""
    state, saving, found = change.state, change.state.saving, []
    with suppress(OSError, AutoloopError):
        found = change.once(comparing.between, change.database.store(state), before, after)
    found = [
        one for one in found if not (one.path in saving.byproducts or re.search(CACHE, one.path))
    ]
    if state.proof.origin:
        state.work.gaps += ((before, after),)
    if saving.author is Author.CHECKS:
        known = state.scores
        edited = {one.path for one in found if one.status != "added"} - {*known.rewritten}
        if known.is_remeasured:  # so it is a check that writes them
            known.rewritten = (*known.rewritten, *sorted(edited))[-_MOST_BYPRODUCTS:]
        known.is_outdated |= bool(edited) and not known.is_remeasured
    else:
        state.scores.is_outdated |= bool(found)


def _had_company(change: Pending) -> bool:
    """Another agent may have been at work in this tree since the last checkpoint."""
    state, database = change.state, change.database
    others = (*database.live(state.root), database.last_ended(change.root))
    return bool(state.waiting.jobs) or any(
        one.loop.active or one.meter.touched_at >= state.saving.latest_at
        for one in others
        if one and one.id != state.id
    )


def as_host_left_it(store: Store, before: str, now: str, last_heard_at: float) -> str:
    """`now`, without what was written after the host had gone, which may be days ago."""

    def is_early(path: Path) -> bool:
        while not (path.is_symlink() or path.exists()):  # a deletion dates the folder above
            path = path.parent
        return path.lstat().st_mtime <= last_heard_at + _LAST_WRITE_SECONDS

    found = [one for one in comparing.between(store, before, now) if one.new_kind]
    early = [one for one in found if is_early(store.root / one.path)]
    return now if early == found else copying.with_differences(store, before, early)


def restored(change: Pending, result: Restored, *, is_own_work: bool) -> None:
    """What a restore takes from the task is no longer its work, and what it brings is not either.

    With `is_own_work` the files went back to an earlier turn of the same task.
    """
    state, work, store = change.state, change.state.work, change.database.store(change.state)
    if not state.proof.origin:
        return
    pairs = [(before, after) for before, after in agents_spans(state)]
    touched = {one.path for files in comparing.between_each(store, pairs) for one in files}
    touched &= {one.path for one in result.changed}
    source = result.after if is_own_work else state.proof.origin
    found = comparing.between(store, result.before, source)
    taken = [one for one in found if one.new_kind and one.path in touched]
    work.gaps += ((copying.with_differences(store, result.before, taken), result.after),)
