"""How a turn is decided in a loop with a score, where no claim counts.

1. A turn that changed files is a try. It is measured, and then kept or taken back. With
   `--review`, a gain is kept only if the reviewer passes it.
2. If the loop is to stop after such a turn, it stops once the try has been closed.
3. The loop is done when the best meets the target and every check passes.
4. With no target, it stops after `DRY_TRIES` in a row with no gain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autoloop.core.evidence import Result
from autoloop.core.grounds import DoneAs, Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import ParsedReply, Promise
from autoloop.core.review import ReviewVerdict
from autoloop.core.text import counted, sentences_of
from autoloop.loop.rules import reviews
from autoloop.loop.rules.claims import Weighed
from autoloop.loop.rules.decisions import Continue, Decision, Stop, Verify, Why
from autoloop.loop.rules.turn_rules import TurnRules
from autoloop.modes.score.state import UNMEASURED, ScoreState, Tried

DRY_TRIES = 8


@dataclass(frozen=True)
class EndTry(Continue):
    """Keep the try or take it back, as measuring it has shown, and then go on or stop."""

    tried: Tried = UNMEASURED
    then: Stop | None = None


@dataclass
class TryRules(TurnRules):
    # The files hold a try, and what came of measuring that.
    has_try: bool
    measured: Tried | None
    # Why the loop ends if they hold none.
    ending: Stop | None

    def weigh_claim(self, reply: ParsedReply) -> Weighed:
        changed_pins = self.known.evidence.changed_pins
        if changed_pins:
            return Stop(Reason.CONTRACT_CHANGED, changed_pins)
        return Why.SHORT_OF_TARGET if reply.promise is Promise.DONE else None

    def stop(self, reason: Reason, detail: str = "") -> Decision:
        if not self.has_try:
            return self.ending or Stop(reason, detail)
        return self._end_try(EndTry(then=Stop(reason, detail)))

    def go_on(self, why: Why | None, nudge: Reason | None = None, seconds: float = 0) -> Decision:
        if not self.has_try:
            return self.ending or Continue(why, nudge, seconds)
        return self._end_try(EndTry(why, nudge, seconds))

    def _end_try(self, end: EndTry) -> Decision:
        """Has the try measured, and then reviewed if it would be kept."""
        tried = self.measured
        if not tried:
            return Verify.CHECKS
        if tried.fault or not self.known.reviewed.is_needed:
            return replace(end, tried=tried)
        objection = reviews.objection(self.loop, self.known)
        review = self.known.reviewed.review
        if isinstance(objection, Verify):
            return objection
        if review and objection:
            is_unsure = review.verdict is ReviewVerdict.UNSURE
            fault = "the reviewer was unsure" if is_unsure else "the reviewer sent it back"
            return replace(end, tried=replace(tried, fault=fault, output=review.objection))
        if isinstance(objection, Stop):
            unreviewed = replace(tried, fault="not reviewed, and may be tried again")
            return replace(end, tried=unreviewed, then=objection)
        return replace(end, tried=tried)


def ending(loop: Loop, own: ScoreState, results: Sequence[Result], dry: int) -> Stop | None:
    """Says whether the loop is over, when its last `dry` tries have brought no gain."""
    is_green = not any(result.failure for result in results)
    if own.has_reached(loop) and is_green and not own.is_outdated:
        checks = f"{counted(len(results), 'check')} passed." if results else ""
        detail = sentences_of("It meets the target.", own.summary, checks)
        # The target was out of reach at the start, which only checks tell from a broken project.
        is_verified = results and not own.has_unproved_commit
        seen = "the score missed the target before this work, and met it after"
        grounds = Grounds(DoneAs.VERIFIED, seen, (loop.score,)) if is_verified else None
        return Stop(Reason.DONE, detail, grounds)
    if loop.target is None and dry >= DRY_TRIES:
        return Stop(Reason.NO_GAIN, own.summary)
    return None
