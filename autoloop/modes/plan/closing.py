"""The slow end of an attempt, with its plan's tick and its loop's checks. Safe to do again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autoloop.core.closing import Closed, Closing, Landing, Objection
from autoloop.core.text import names
from autoloop.loop.state.files import Account
from autoloop.modes.plan import landing as landings
from autoloop.modes.plan import plan_file
from autoloop.modes.plan import reading as plans
from autoloop.modes.plan.plan_tick import PlanTick, real_path
from autoloop.proof.reruns import Reruns
from autoloop.system.command import CommandOptions
from autoloop.workspace import plan_branch
from autoloop.workspace.attempts.end_attempt import Ending
from autoloop.workspace.attempts.ownership import changed_paths
from autoloop.workspace.byproducts import no_work, work_among
from autoloop.workspace.checkpoints import apply_changes, compare, restore, take
from autoloop.workspace.checkpoints.restore import Restored
from autoloop.workspace.checkpoints.store import Store


def perform(store: Store, closing: Closing, terms: CommandOptions) -> Closed:
    tick = PlanTick(store.root, closing.plan, closing.attempt) if closing.plan else None
    ending = Ending(store, closing, terms, Reruns(store, closing, terms), tick)
    if not closing.is_kept:
        return ending.discard()
    if closing.landing and tick:
        return _land(ending, closing.landing, tick)
    return ending.keep()


def _land(ending: Ending, where: Landing, tick: PlanTick) -> Closed:
    """A job's task is committed in its own worktree, and then brought to the plan's branch."""
    store = ending.store
    closing = ending.closing
    spans = closing.attempt.spans
    files = work_among(store.root, changed_paths(store, spans), closing.byproducts)
    files.discard(tick.rewrite.path)
    kept = Closed(plan_branch.kept(store.root, where.worktree, closing.attempt.mark), spans=spans)
    if not kept.commit:
        marked = plan_branch.with_markers(store.root, files)
        if marked:
            said = f"Conflict markers are left in: {names(marked)}"
            return Closed(objection=Objection.NOT_LANDED, refusal=said)
        # Hooks such as lint-staged keep their backups in the stash, which all worktrees share.
        with plan_branch.alone(Path(where.result), ending.terms.is_called_off):
            kept = ending.keep()
        if not kept.has_ended:
            return kept
        if kept.commit:
            plan_branch.keep(store.root, where.worktree, kept.commit)
    landed = landings.land(store, closing, where, kept.commit, tick, ending.terms)
    return replace(
        landed,
        files=tuple(sorted(files)),
        spans=kept.spans,
        remark=kept.remark,
        is_unproved=kept.is_unproved,
    )


def carry(
    store: Store, account: Account, plan: str, byproducts: tuple[str, ...], *, backwards: bool
) -> Restored:
    """Brings back a task that was set aside, or drops one that is done. Later work stays."""
    sparing = no_work(store.root, changed_paths(store, account.spans), byproducts)
    sparing.add(real_path(store.root, plan))
    spans = [(before, after) for before, after in account.spans]
    carried = apply_changes.apply(
        store, spans, backwards=backwards, sparing=sparing, can_undo=not backwards
    )
    after = carried.after
    if backwards:
        plan_file.edit(
            store.root, plan, lambda text: plans.ticked(text, account.task.key, done=False)
        )
        after = take.checkpoint(store)
    files = compare.between(store, carried.before, after)
    if backwards and files:
        restore.note_for_undo(store, carried.before, [one.path for one in files])
    return Restored(carried.before, after, tuple(files), carried.conflicts, moved=carried.moved)
