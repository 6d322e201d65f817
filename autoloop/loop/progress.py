"""Takes what the agent lists into the loop, and out again if its claim is refused."""

from __future__ import annotations

from autoloop.core.evidence import Verdict
from autoloop.core.loop import Reason
from autoloop.core.reply import Promise
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.loop.change import Change
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.lists import with_progress, without
from autoloop.system.masking import masked

_MOST_ASSUMPTIONS = 100
_MOST_HANDOFF = 60


def save(change: Change, turn: Turn) -> None:
    """A turn is read again while it waits, and that must not undo a person's edit."""
    state = change.state
    progress = change.state.progress
    before = change.state.loop
    for request, usage in turn.usage:
        change.count(request, usage)
    replies = [(digest(f"{state.delivery.cursor} {reply}"), reply) for reply, _ in turn.replies]
    new = masked([reply for name, reply in replies if name not in progress.replies_saved])
    progress.replies_saved = tuple(dict.fromkeys(name for name, _ in replies))
    state.loop = with_progress(before, new, progress.own_steps, state.briefing.shown, masked)
    completed = [item for reply in new for item in reply.completed]
    if completed:
        progress.added += without(completed, (*before.completed, *progress.added))
    left_out = (step for reply in new for step in reply.left_out)
    progress.left_out = without((*progress.left_out, *left_out), completed)
    assumed = [item for reply in new for item in reply.assumptions]
    if assumed:
        progress.assumptions = without((*progress.assumptions, *assumed), ())[-_MOST_ASSUMPTIONS:]
    notes = [item for reply in new for item in reply.handoff]
    if notes:
        state.work.handoff = without((*state.work.handoff, *notes), ())[-_MOST_HANDOFF:]
    still_open = tuple(step for step in progress.own_steps if step in state.loop.next_steps)
    progress.closed_steps += without(progress.own_steps, still_open)
    progress.own_steps = still_open


def doubt(change: Change) -> None:
    """Keeps what a claim lists as done out of Completed, until `settle`."""
    added = change.state.progress.added
    if added:
        change.set(completed=tuple(one for one in change.state.loop.completed if one not in added))


def settle(change: Change, turn: Turn, outcome: Reason | Why | None) -> None:
    state = change.state
    progress = change.state.progress
    reply = turn.last_word
    found = state.proof.evidence
    is_ruled_out = found.ruling and found.ruling.verdict in (Verdict.CONTINUE, Verdict.BLOCKED)
    # By the evidence, since a limit may stop the loop in the very turn whose claim it refutes.
    is_refuted = found.failed or found.findings or found.changed_pins or is_ruled_out
    is_claim = reply.promise is Promise.DONE and state.loop.can_end and not state.has_score
    progress.unproven = ()
    if is_claim and (is_refuted or outcome is Why.NO_WORK):
        doubt(change)
        progress.unproven = progress.added
        progress.own_steps = (*progress.closed_steps, *progress.own_steps)
        change.set(next_steps=(*progress.closed_steps, *state.loop.next_steps))
    elif progress.added:
        completed = state.loop.completed
        change.set(completed=(*completed, *without(progress.added, completed)))
    if outcome is Reason.DONE:
        # A step that vanished from the list with no work done was dropped, and not done.
        dropped = () if turn.changed_files or progress.added else progress.unchecked
        # In a plan, what the agent lists as next is the plan's to do.
        steps = (*progress.left_out, *dropped, *(() if state.loop.plan else reply.next_steps or ()))
        progress.left_out = without(steps, state.loop.completed)
    progress.unchecked = reply.unchecked if outcome is Why.UNCHECKED_STEP else ()
