"""Notes who may have changed the files from one checkpoint to the next."""

from __future__ import annotations

import re
from contextlib import suppress

from autoloop.core.attempt import During, Stretch, Taken
from autoloop.core.errors import AutoloopError
from autoloop.loop import attempts
from autoloop.loop.pending import Pending
from autoloop.loop.state.files import Author
from autoloop.modes.plan import task_notices
from autoloop.workspace.byproducts import CACHE
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.restore import Restored

_MOST_BYPRODUCTS = 1000


def in_turn(change: Pending, taken: Taken, *, was_watched: bool) -> None:
    """From the latest checkpoint to this one, the agent was at work."""
    state = change.state
    saving = state.saving
    if not state.work.attempt:
        return
    is_sure = was_watched and not _had_company(change)
    during = During.TURN if is_sure else During.UNWATCHED_TURN
    stretch = Stretch(during, saving.latest, taken.name, saving.position, taken.position)
    if stretch.before != stretch.after or stretch.used_git:
        attempts.add_stretch(state, stretch)


def between_turns(change: Pending, before: str, after: str) -> None:
    """From one of these checkpoints to the other, no agent of this loop was at work."""
    state = change.state
    author = state.saving.author
    if state.has_score:
        _beside_tries(change, before, after)
    elif author is Author.CHECKS and state.terms.lock["checks"]:
        if state.makes_attempts:
            _beside_checks(change, before, after)
    else:
        state.work.needs_baseline = True
        is_alone = not (state.waiting.background or _had_company(change))
        if state.proof.origin and author is Author.PERSON and is_alone:
            state.proof.by_hand += ((before, after),)


def _changes(change: Pending, before: str, after: str) -> list[Difference]:
    """Without those in caches, and in files that are known to be no work."""
    state = change.state
    found = []
    with suppress(OSError, AutoloopError):
        found = change.once(compare.between, change.database.store(state), before, after)
    no_work = (*state.saving.byproducts, state.loop.plan)
    return [one for one in found if not (one.path in no_work or re.search(CACHE, one.path))]


def _beside_checks(change: Pending, before: str, after: str) -> None:
    """A new file is nobody's work. Who has edited an old one is found out if that ever matters."""
    state = change.state
    found = _changes(change, before, after)
    made = [one.path for one in found if one.status == "added"]
    state.saving.byproducts = (*state.saving.byproducts, *made)[:_MOST_BYPRODUCTS]
    if made and state.as_locked.commits:
        change.log(task_notices.byproducts(made), "line")
    if state.proof.origin and len(made) < len(found):
        attempts.add_stretch(state, Stretch(During.CHECKS, before, after))


def _beside_tries(change: Pending, before: str, after: str) -> None:
    """A person may edit while it measures, after which the best has to be measured again."""
    state = change.state
    known = state.scores
    found = _changes(change, before, after)
    if state.saving.author is Author.CHECKS:
        edited = {one.path for one in found if one.status != "added"} - {*known.rewritten}
        if known.is_remeasured:  # so it is a check that writes them
            known.rewritten = (*known.rewritten, *sorted(edited))[-_MOST_BYPRODUCTS:]
        is_edited = bool(edited) and not known.is_remeasured
    else:
        is_edited = bool(found)
    if is_edited:
        known.outdate()


def _had_company(change: Pending) -> bool:
    """Whether another loop's agent may have been at work in this tree since the last checkpoint."""
    state = change.state
    others = (*change.database.live(state.root), change.database.last_ended(change.root))
    for other in others:
        if not other or other.id == state.id:
            continue
        if other.loop.active or other.saving.is_in_turn:
            return True
        was_over = other.id < state.id and other.meter.touched_at <= state.meter.started_at
        if other.meter.touched_at >= state.saving.latest_at and not was_over:
            return True
    return False


def restored(change: Pending, result: Restored, *, is_own_work: bool) -> None:
    """What a restore takes from the task is no longer its work, and what it brings is not either.

    With `is_own_work` the files went back to an earlier turn of the same task.
    """
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    store = change.database.store(state)
    if not (state.work.attempt and state.proof.origin):
        return
    touched = changed_paths(store, state.work.attempt.spans)
    touched &= {one.path for one in result.changed}
    source = result.after if is_own_work else state.proof.origin
    found = compare.between(store, result.before, source)
    taken = [one for one in found if one.new_kind and one.path in touched]
    without = held_files.with_differences(store, result.before, taken)
    attempts.add_stretch(state, Stretch(During.RESTORE, result.before, without))
