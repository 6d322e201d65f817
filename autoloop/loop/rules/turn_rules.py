"""Decides what follows a turn. The first rule that applies wins:

1. The person stopped it, with Esc or a rejection.
2. HEAD has left the branch of a loop that commits: stop. If the agent moved it, tell it once first.
3. The person switched the host to its plan mode.
4. The turn failed: wait and retry what is passing, and pause for the rest (see `retries`).
5. Background work is running: wait. A background shell never delays a claim.
6. The agent is blocked, which beats a claim in the same reply.
7. A claim stands, or calls for the person (see `claims` and `reviews`), on the last turn too.
8. It makes no progress, although it was nudged. If that is for want of a permission, say so.
9. A limit is reached.
10. Go on, and say why. An agent that only says it is waiting is given time first.

The turn's progress has been saved already, and only an active loop's own turns come here.
"""

from __future__ import annotations

from dataclasses import replace

from autoloop.core import budget
from autoloop.core.budget import Spent
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import ParsedReply, Promise
from autoloop.core.text import sentences_of
from autoloop.core.turn import Background, Turn, TurnEnding
from autoloop.core.writing_calls import may_move_head
from autoloop.loop.rules import claims, retries, reviews
from autoloop.loop.rules.claims import Accepted, Weighed
from autoloop.loop.rules.decisions import Continue, Decision, RuleInputs, Stop, Verify, Wait, Why
from autoloop.loop.wording import notices

_LONGEST_IDLE_SECONDS = notices.BACKGROUND_WAIT_MINUTES * 60


@dataclass
class TurnRules:
    """The plain loop's rules. A mode keeps their order, and overrides some of the last five."""

    loop: Loop
    turn: Turn
    known: RuleInputs

    def decide(self) -> Decision:
        turn = self.turn
        known = self.known
        if turn.ending is TurnEnding.INTERRUPTED:
            return Stop(Reason.INTERRUPTED, "You interrupted the turn.")
        if turn.ending is TurnEnding.REJECTED:
            return Stop(Reason.INTERRUPTED, f"You rejected a prompt: {turn.rejected}")
        if known.off_course and turn.ending is TurnEnding.FINISHED and not turn.background:
            # A person who has switched must not find the agent switching back under them.
            if known.was_told_to_go_back or not any(map(may_move_head, turn.calls)):
                return Stop(Reason.ERROR, notices.off_course(known.off_course))
            return Continue(Why.OFF_BRANCH)
        if turn.planning and not known.started_planning:
            return self.stop(Reason.PLAN_MODE)
        failure = turn.failure or turn.limit_notice
        if failure:
            return retries.after_failed_turn(self.loop, failure, known)

        reply = ParsedReply() if self.loop.ralph else turn.last_word
        running = tuple(work for work in known.background if not (work.is_shell and reply.promise))
        if running:
            return self._wait_for(running, reply)
        if reply.promise is Promise.BLOCKED:
            return self.stop(Reason.BLOCKED, reply.obstacle)
        claim = self._reviewed(self.weigh_claim(reply))
        if isinstance(claim, Accepted | Stop | Verify):
            return self._follow(claim)
        guard = known.streaks.tripped(self.loop, was_nudged=known.was_nudged)
        if guard:
            return self._stop_for_guard(guard)
        limit = limit_reached(self.loop, known.spent, known.unpriced)
        if limit:
            return self.stop(limit)
        return self.go_on(self._why(reply, claim), known.streaks.near(self.loop), self._rest(reply))

    def weigh_claim(self, reply: ParsedReply) -> Weighed:
        return claims.weigh(self.loop, self.turn, reply, self.known)

    def can_finish(self) -> bool:
        """Whether `finish` would take a claim that stands as done."""
        return True

    def finish(self, claim: Accepted) -> Decision:
        """Says what follows a claim that stands."""
        return Stop(Reason.DONE, claim.detail, claim.grounds)

    def stop(self, reason: Reason, detail: str = "") -> Decision:
        """Says what follows when the work can't go on."""
        return Stop(reason, detail)

    def go_on(self, why: Why | None, nudge: Reason | None = None, seconds: float = 0) -> Decision:
        """Says what follows when the work is unfinished, and can go on."""
        return Continue(why, nudge, seconds)

    def _wait_for(self, running: tuple[Background, ...], reply: ParsedReply) -> Decision:
        awaited = self.known.awaited
        only_shells = all(work.is_shell for work in running)
        if self.loop.until_green and only_shells and not awaited:  # the checks may pass already
            claim = self._reviewed(self.weigh_claim(reply))
            if isinstance(claim, Accepted | Stop | Verify):
                return self._follow(claim)
            if claim is Why.REVIEW_FAILED and not self.loop.at_limit:
                return self.go_on(claim)
        # An agent that starts more work whenever some ends has the host prompting it in our place.
        is_relay = bool(awaited) and not set(running) <= set(awaited)
        if is_relay and self.loop.at_limit:
            return self.stop(Reason.MAX_ITERATIONS)
        return Wait(running, spends_iteration=is_relay)

    def _is_questioned(self, claim: Accepted) -> bool:
        """A question must not cost finished work its ending, as it would at a limit."""
        known = self.known
        is_held = known.is_at_quota and known.other_models.free_at > known.now.timestamp()
        is_at_limit = is_held or limit_reached(self.loop, known.spent, known.unpriced)
        return bool(claim.question and not is_at_limit)

    def _reviewed(self, claim: Weighed) -> Weighed:
        """Puts a claim to the reviewer that nothing else would keep from being done."""
        if not (self.known.reviewed.is_needed and isinstance(claim, Accepted)):
            return claim
        if self._is_questioned(claim) or not (self.known.evidence.findings or self.can_finish()):
            return claim
        if self.known.reviewed.is_overruled:
            return replace(claim, detail=sentences_of(claim.detail, reviews.OVERRULED))
        passed = replace(claim, detail=sentences_of(claim.detail, reviews.PASSED))
        return reviews.objection(self.loop, self.known) or passed

    def _follow(self, claim: Accepted | Stop | Verify) -> Decision:
        if isinstance(claim, Accepted):
            return self.go_on(claim.question) if self._is_questioned(claim) else self.finish(claim)
        if isinstance(claim, Stop) and not claim.lacks_review:
            return self.stop(claim.reason, claim.detail)
        return claim

    def _stop_for_guard(self, guard: Reason) -> Decision:
        call = self.known.refused
        if call and self.known.streaks.refused:
            permissions = self.loop.permissions
            detail = notices.refused(call.name, permissions, can_allow=call.could_be_allowed)
            return self.stop(Reason.NEEDS_PERMISSION, detail)
        return self.stop(guard)

    def _why(self, reply: ParsedReply, refusal: Why | None) -> Why | None:
        if self.turn.went_in_circles and not reply.promise:
            return Why.CIRCLES
        if reply.near_miss and self.loop.ends_on_claim and not refusal:
            return Why.NEAR_MISS
        return refusal

    def _rest(self, reply: ParsedReply) -> float:
        """Returns how long to leave an agent that waits, perhaps for a build on a server."""
        idle_turns = self.known.streaks.stalled
        if not (reply.is_waiting and idle_turns):
            return 0
        return float(min(self.loop.backoff * 2 ** min(idle_turns, 20), _LONGEST_IDLE_SECONDS))


def limit_reached(
    loop: Loop, spent: Spent, unpriced: bool, counting_iterations: bool = True
) -> Reason | None:
    if loop.at_limit and counting_iterations:
        return Reason.MAX_ITERATIONS
    used_up = budget.used_up(loop, spent)
    if used_up:
        return used_up
    return Reason.NO_PRICES if unpriced and loop.max_cost is not None else None
