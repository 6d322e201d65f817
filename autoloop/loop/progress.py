"""Takes what the agent lists and says into the loop, and settles that with the decision."""

from __future__ import annotations

from autoloop.core.evidence import Verdict
from autoloop.core.loop import Reason
from autoloop.core.reply import MAX_SUMMARY_LENGTH, Promise
from autoloop.core.text import clip, digest, lines_of
from autoloop.core.turn import Turn
from autoloop.loop.change import Change
from autoloop.loop.rules import lists
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.endings import ClaimedWork
from autoloop.loop.state import LoopState
from autoloop.system.masking import masked

_MOST_ASSUMPTIONS = 100
_MOST_HANDOFF = 60
# After these the agent only adds to what it has said of its work.
_ASKS_FOR_NO_NEW_SUMMARY = (
    *(Why.NO_TEST, Why.NO_CHANGE, Why.MESSAGE_REFUSED),
    *(Why.JUDGE_FAILED, Why.REVIEW_FAILED),
)


def save(change: Change, turn: Turn) -> None:
    """Takes what the turn has used and listed into the loop.

    A turn is read again while it waits. Each reply counts once, or it would undo a person's edit.
    """
    state = change.state
    progress = state.progress
    before = state.loop
    for request, usage in turn.usage:
        change.count(request, usage)
    replies = [(digest(f"{state.delivery.cursor} {reply}"), reply) for reply, _ in turn.replies]
    new = masked([reply for name, reply in replies if name not in progress.replies_saved])
    progress.replies_saved = tuple(dict.fromkeys(name for name, _ in replies))
    state.loop = lists.with_progress(before, new, progress.own_steps, state.briefing.shown, masked)

    completed = [item for reply in new for item in reply.completed]
    left_out = [step for reply in new for step in reply.left_out]
    assumptions = [item for reply in new for item in reply.assumptions]
    handoff = [item for reply in new for item in reply.handoff]
    if completed:
        progress.added += lists.without(completed, (*before.completed, *progress.added))
    progress.left_out = lists.without((*progress.left_out, *left_out), completed)
    progress.left_out_now = lists.without((*progress.left_out_now, *left_out), completed)
    reasons = [reply.no_test for reply in new if reply.no_test]
    if reasons:
        progress.no_test = reasons[-1]
    if assumptions:
        progress.assumptions = lists.unique((*progress.assumptions, *assumptions))[
            -_MOST_ASSUMPTIONS:
        ]
    if handoff:
        progress.handoff = lists.unique((*progress.handoff, *handoff))[-_MOST_HANDOFF:]
    still_open = tuple(step for step in progress.own_steps if step in state.loop.next_steps)
    progress.closed_steps += lists.without(progress.own_steps, still_open)
    progress.own_steps = still_open


def withhold_completed(change: Change) -> None:
    """Keeps what a claim lists as done out of Completed while the claim is in doubt."""
    added = change.state.progress.added
    if added:
        completed = change.state.loop.completed
        change.set(completed=tuple(item for item in completed if item not in added))


def settle(change: Change, turn: Turn, outcome: Reason | Why | None) -> None:
    """Leaves the turn's items in Completed, unless they came with a claim that was refuted."""
    state = change.state
    progress = state.progress
    reply = turn.last_word
    evidence = state.proof.evidence
    verdict = evidence.ruling.verdict if evidence.ruling else None
    # It goes by the evidence, since a limit may stop the loop in the very turn of such a claim.
    is_refuted = evidence.failed or evidence.findings or evidence.changed_pins
    is_ruled_out = verdict in (Verdict.CONTINUE, Verdict.BLOCKED) or outcome is Why.NO_WORK
    if state.standing_review:
        is_ruled_out = True
    is_claim = reply.promise is Promise.DONE and state.as_locked.ends_on_claim
    progress.unproven = ()
    if is_claim and (is_refuted or is_ruled_out):
        withhold_completed(change)
        progress.unproven = progress.added
        progress.own_steps = (*progress.closed_steps, *progress.own_steps)
        change.set(next_steps=(*progress.closed_steps, *state.loop.next_steps))
    elif progress.added:
        completed = state.loop.completed
        change.set(completed=(*completed, *lists.without(progress.added, completed)))
    if is_claim:
        progress.summary = _summary(state, turn)
    if outcome is Reason.DONE:
        left_out = (*progress.left_out, *_steps_dropped(state, turn))
        progress.left_out = lists.without(left_out, state.loop.completed)
    progress.unchecked = reply.unchecked if outcome is Why.UNCHECKED_STEP else ()


def claimed_work(state: LoopState, turn: Turn | None) -> ClaimedWork:
    """Describes the work that a claim in this turn is for, or with None that of the last claim."""
    progress = state.progress
    saving = state.saving
    left_out = (*progress.left_out_now, *(_steps_dropped(state, turn) if turn else ()))
    is_as_found = saving.start and state.proof.origin == saving.latest and not saving.is_owed
    return ClaimedWork(
        summary=_summary(state, turn) if turn else progress.summary,
        no_test=progress.no_test,
        left_out=masked(lists.without(left_out, (*state.loop.completed, *progress.added))),
        has_no_change=bool(is_as_found),
        has_accepted=bool(state.proof.accepted_findings),
        has_agreed_edits=bool(state.reviewing.agreed),
        overruled=state.reviewing.overruled,
    )


def _summary(state: LoopState, turn: Turn) -> str:
    """Returns what the agent says of its work, or else what it lists as completed."""
    reply = turn.last_word
    reported = turn.report.evidence if turn.report else ""
    earlier = state.progress.summary if state.delivery.why in _ASKS_FOR_NO_NEW_SUMMARY else ""
    listed = "\n".join(f"- {item}" for item in reply.completed)
    said = masked(reply.summary or reported or ("" if earlier else listed))
    return clip(lines_of(earlier, "" if said in earlier else said), MAX_SUMMARY_LENGTH)


def _steps_dropped(state: LoopState, turn: Turn) -> list[str]:
    """Lists what a claim leaves undone without listing it as left out."""
    progress = state.progress
    steps: list[str] = []
    # A step that vanished from the list with no work done was dropped, and not done.
    if not (turn.changed_files or progress.added):
        steps += progress.unchecked
    # What the agent lists as next after one task of several is for the later ones to do.
    if not state.present_task:
        steps += turn.last_word.next_steps or ()
    return steps
