"""Says what follows from `--review` for work that has passed everything else.

1. With no review yet, one is asked for, unless a budget is used up or the reviewer can't be asked.
2. A pass lets the work stand.
3. If the reviewer is unsure, the person decides.
4. Findings go to the agent. If there are still some after `ROUNDS` of that, the person decides.
"""

from __future__ import annotations

from autoloop.core import budget
from autoloop.core.loop import Loop, Reason
from autoloop.core.review import ReviewVerdict
from autoloop.loop.rules.decisions import RuleInputs, Stop, Verify, Why

ROUNDS = 2
PASSED = "The reviewer passed it."
OVERRULED = "You overruled the reviewer."


def objection(loop: Loop, known: RuleInputs) -> Verify | Stop | Why | None:
    """Returns None only if the reviewer has passed the work."""
    reviewed = known.reviewed
    review = reviewed.review
    if reviewed.failure:
        return Stop(
            Reason.ERROR, f"The reviewer can't be asked. {reviewed.failure}", lacks_review=True
        )
    if not review:
        is_unpriced = known.unpriced and loop.max_cost is not None
        used_up = Reason.NO_PRICES if is_unpriced else budget.used_up(loop, known.spent)
        if used_up:
            return Stop(used_up, "The work has yet to be reviewed.", lacks_review=True)
        return Verify.REVIEW
    if review.verdict is ReviewVerdict.PASS:
        return None
    if review.verdict is not ReviewVerdict.FAIL:
        return Stop(Reason.UNPROVEN, f"The reviewer is unsure: {review.objection}")
    if reviewed.rounds < ROUNDS:
        return Why.REVIEW_FAILED
    return Stop(Reason.UNPROVEN, f"After {ROUNDS} rounds the reviewer finds: {review.objection}")
