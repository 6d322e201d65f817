"""Notes who may have changed the files from one checkpoint to the next, and where HEAD has gone.

The attempts' modules are imported late here and elsewhere, since a plain loop never needs them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from autoloop.core.attempt import During, Position, Stretch, Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import mode_name
from autoloop.loop.change import Change
from autoloop.loop.state.files import Author
from autoloop.loop.wording import notices
from autoloop.workspace.byproducts import CACHE
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.restore import Restored


def in_turn(change: Change, taken: Taken, *, was_watched: bool) -> None:
    """Notes that the agent was at work from the latest checkpoint to this one."""
    state = change.state
    saving = state.saving
    if not state.work.attempt:
        return
    is_sure = was_watched and not _had_company(change)
    during = During.TURN if is_sure else During.UNWATCHED_TURN
    stretch = Stretch(during, saving.latest, taken.name, saving.position, taken.position)
    if stretch.before != stretch.after or stretch.used_git:
        state.work.add_stretch(stretch)


def between_turns(change: Change, before: str, after: str) -> None:
    """Notes that no agent of this loop was at work from one of these checkpoints to the other."""
    state = change.state
    author = state.saving.author
    if author is Author.CHECKS and state.terms.lock["checks"]:
        if mode_name(state.terms.lock):  # to a plain loop, what the checks write is no matter
            _while_checks_ran(change, before, after)
        return
    state.work.are_results_outdated = True
    is_alone = not (state.waiting.background or _had_company(change))
    if state.proof.origin and author is Author.PERSON and is_alone:
        state.proof.by_hand += ((before, after),)


def changes_to_work(change: Change, before: str, after: str) -> list[Difference]:
    """Compares two checkpoints, apart from caches and other files that are known to be no work."""
    state = change.state
    try:
        differences = change.once(compare.between, change.store, before, after)
    except (OSError, AutoloopError):
        return []
    no_work = (*state.saving.byproducts, state.loop.task_file)
    return [
        file for file in differences if not (file.path in no_work or re.search(CACHE, file.path))
    ]


def _while_checks_ran(change: Change, before: str, after: str) -> None:
    """A new file is nobody's work. Who has edited an old one is found out if that ever matters."""
    state = change.state
    differences = changes_to_work(change, before, after)
    made = [file.path for file in differences if file.status == "added"]
    state.saving.add_byproducts(made)
    if made and state.as_locked.commits:
        change.log(notices.byproducts(made), "line")
    if state.proof.origin and len(made) < len(differences):
        state.work.add_stretch(Stretch(During.CHECKS, before, after))


def _had_company(change: Change) -> bool:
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


def restored(change: Change, result: Restored, *, is_own_work: bool) -> None:
    """What a restore takes from the attempt is no longer its work, and what it brings isn't either.

    With `is_own_work` the files went back to an earlier turn of the same attempt.
    """
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    store = change.store
    if not (state.work.attempt and state.proof.origin):
        return
    touched = changed_paths(store, state.work.attempt.spans)
    touched &= {file.path for file in result.changed}
    source = result.after if is_own_work else state.proof.origin
    differences = compare.between(store, result.before, source)
    taken_back = [file for file in differences if file.new_kind and file.path in touched]
    without_them = held_files.with_differences(store, result.before, taken_back)
    state.work.add_stretch(Stretch(During.RESTORE, result.before, without_them))


def is_undone_by(stretches: Sequence[Stretch], undo: Restored) -> bool:
    """Whether one of the stretches is the restore that `undo` has taken back."""
    return any(
        stretch.during is During.RESTORE and stretch.before == undo.after for stretch in stretches
    )


def follow_head(change: Change, now: Position | None, *, is_agents: bool) -> None:
    """Notes whether HEAD is still on the loop's branch, with all commits made between turns."""
    work = change.state.work
    if not change.state.as_locked.commits:
        work.course = None
        work.off_course = ""
        return
    if not now:
        return
    if now.open_operation:
        # Where HEAD will be is not known yet, so only what to do first can be said.
        if work.off_course:
            work.off_course = now.open_operation.rstrip(".")
        return
    work.off_course = _off_course(change, now)
    if work.off_course:
        return
    work.was_told_to_go_back = False
    # An ending that is under way moves HEAD itself, and may move it back.
    if not (work.course and (is_agents or work.closing)):
        work.course = Position(now.branch, now.head)


def is_head_elsewhere(change: Change) -> bool:
    """Whether the files are not those of the loop's branch right now."""
    from autoloop.workspace.attempts import position

    if not change.state.work.course:
        return False
    try:
        now = change.once(position.read, change.root)
        return bool(now.open_operation or _off_course(change, now))
    except OSError:
        return False


def _off_course(change: Change, now: Position) -> str:
    from autoloop.workspace.attempts import position

    course = change.state.work.course
    return change.once(position.off_course, change.root, course, now) if course else ""
