"""Decides what follows a turn. The first rule that applies wins:

1. The person stopped it, with Esc, a rejection or a switch to plan mode.
2. The turn failed: wait and retry what is passing, and pause for the rest.
3. Background work is running: wait. A background shell never delays a claim.
4. The agent is blocked, which beats a claim in the same reply.
5. A claim stands, or calls for the person (see `claims`). This holds on the last turn too.
6. It makes no progress, although it was nudged. If that is for want of a permission, say so.
7. A limit is reached.
8. Go on, and say why. An agent that only says it is waiting is given time first.

The controller has already saved the turn's progress, and asks only about an active loop's own
turns, once each.
"""

from __future__ import annotations

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import ParsedReply, Promise
from autoloop.core.turn import Turn, TurnEnding
from autoloop.loop.rules import claims
from autoloop.loop.rules.decisions import Continue, Decision, RuleInputs, Stop, Verify, Wait, Why
from autoloop.loop.rules.retries import after_failure
from autoloop.loop.wording import notices

_LONGEST_IDLE_SECONDS = notices.BACKGROUND_WAIT_MINUTES * 60


def decide(loop: Loop, turn: Turn, known: RuleInputs) -> Decision:
    if turn.ending is TurnEnding.INTERRUPTED:
        return Stop(Reason.INTERRUPTED, "You interrupted the turn.")
    if turn.ending is TurnEnding.REJECTED:
        return Stop(Reason.INTERRUPTED, f"You rejected a prompt: {turn.rejected}")
    if turn.planning and not known.started_planning:
        return Stop(Reason.PLAN_MODE)
    failure = turn.failure or turn.limit_notice
    if failure:
        return after_failure(loop, failure, known.now, known.failing)

    reply = ParsedReply() if loop.ralph else turn.last_word
    jobs = tuple(job for job in known.background if not (job.is_shell and reply.promise))
    if jobs:
        may_be_green = loop.until_green and not known.awaited and all(job.is_shell for job in jobs)
        why = claims.weigh(loop, turn, reply, known) if may_be_green else None
        if isinstance(why, Stop | Verify):
            return why
        # An agent that starts a job whenever one ends has the host prompting it in our place.
        is_relay = bool(known.awaited) and not set(jobs) <= set(known.awaited)
        return Stop(Reason.MAX_ITERATIONS) if is_relay and loop.at_limit else Wait(jobs, is_relay)

    if reply.promise is Promise.BLOCKED:
        return Stop(Reason.BLOCKED, reply.obstacle)
    why = claims.weigh(loop, turn, reply, known)
    if isinstance(why, Stop | Verify):
        return why
    guard = known.streaks.tripped(loop, was_nudged=known.was_nudged)
    if guard:
        call = known.refused
        if call and known.streaks.refused:
            detail = notices.refused(call.name, loop.permissions, can_allow=call.could_be_allowed)
            return Stop(Reason.NEEDS_PERMISSION, detail)
        return Stop(guard)
    limit = limit_reached(loop, known.spent, known.unpriced)
    if limit:
        return Stop(limit)
    if turn.went_in_circles and not reply.promise:
        why = Why.CIRCLES
    near_miss = Why.NEAR_MISS if reply.near_miss and loop.can_end else None
    # What it waits for may be no job that the host knows of, such as a build on a server.
    idle_turns = known.streaks.stalled if reply.is_waiting else 0
    seconds = loop.backoff * 2 ** min(idle_turns, 20) if idle_turns else 0
    return Continue(why or near_miss, known.streaks.near(loop), min(seconds, _LONGEST_IDLE_SECONDS))


def limit_reached(
    loop: Loop, spent: Spent, unpriced: bool, counting_iterations: bool = True
) -> Reason | None:
    if loop.at_limit and counting_iterations:
        return Reason.MAX_ITERATIONS
    cannot_enforce = unpriced and loop.max_cost is not None
    return budget.used_up(loop, spent) or (Reason.NO_PRICES if cannot_enforce else None)
