"""Decides what follows a turn. The first rule that applies wins:

1. The person stopped it, with Esc, a rejection or a switch to plan mode.
2. The turn failed.
3. Background work is running: wait. A background shell never delays a claim.
4. The agent claims to be done, and nothing speaks against it. This holds on the last turn too.
5. The agent is blocked.
6. The iteration limit is reached.
7. Go on, and say why.

The controller has already saved the turn's progress, and asks only about an active loop's own
turns, once each.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from autoloop.core.loop import Loop, Reason
from autoloop.core.progress import Shown
from autoloop.core.reply import Promise, Reply
from autoloop.core.turn import Ending, Job, Turn


class Why(StrEnum):
    """Why the loop goes on, when that is not simply that no promise was made."""

    UNCHECKED_STEP = "unchecked-step"
    IN_PROGRESS = "in-progress"
    NO_WORK = "no-work"
    UNSEEN_EDIT = "unseen-edit"
    OWN_STEP = "own-step"
    NEAR_MISS = "near-miss"
    RESUMED = "resumed"


@dataclass(frozen=True)
class Stop:
    reason: Reason
    detail: str = ""


@dataclass(frozen=True)
class Wait:
    jobs: tuple[Job, ...]


@dataclass(frozen=True)
class Continue:
    why: Why | None = None


Decision = Stop | Wait | Continue


@dataclass(frozen=True)
class Circumstances:
    """What the rules need to know beyond the state file and the turn."""

    first_turn: bool
    started_planning: bool
    # Background work that has not yet had its time.
    jobs: tuple[Job, ...]
    own_steps: tuple[str, ...]
    shown: Shown


def decide(loop: Loop, turn: Turn, known: Circumstances) -> Decision:
    if turn.ending is Ending.INTERRUPTED:
        return Stop(Reason.INTERRUPTED, "You interrupted the turn.")
    if turn.ending is Ending.REJECTED:
        return Stop(Reason.INTERRUPTED, "You rejected a permission or a question.")
    if turn.planning and not known.started_planning:
        return Stop(Reason.PLAN_MODE)
    if turn.ending is Ending.FAILED:
        return Stop(Reason.ERROR, turn.error)

    reply = Reply() if loop.ralph else turn.last_word
    if jobs := tuple(job for job in known.jobs if not (job.is_shell and reply.promise)):
        return Wait(jobs)

    why = Why.NEAR_MISS if reply.near_miss else None
    if reply.promise is Promise.DONE and not (why := _refusal(loop, turn, reply, known)):
        return Stop(Reason.DONE)
    if reply.promise is Promise.BLOCKED:
        return Stop(Reason.BLOCKED, reply.obstacle)
    if loop.at_limit:
        return Stop(Reason.MAX_ITERATIONS)
    return Continue(why)


def _refusal(loop: Loop, turn: Turn, reply: Reply, known: Circumstances) -> Why | None:
    if not known.shown.has_task(loop) or known.shown.new_notes(loop):
        return Why.UNSEEN_EDIT
    if known.own_steps:
        return Why.OWN_STEP
    if reply.unchecked:
        return Why.UNCHECKED_STEP
    if reply.in_progress:
        return Why.IN_PROGRESS
    if known.first_turn and not turn.used_tools:
        return Why.NO_WORK
    return None
