"""What a decision means in a plan, where most stops end only the task.

1. A claim that stands closes the task, if it changed a file. One that did not is questioned once.
2. A task that is blocked, doubted, stuck or out of iterations is set aside.
3. So is one whose claim is refused for the third time.

The person's own stops, the budgets and a host's failures stop the loop, as they do with no plan.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from autoloop.core.attempt import Named
from autoloop.core.evidence import Evidence
from autoloop.core.loop import DOUBTS, Reason
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.loop.rules.decisions import Close, Continue, Decision, Fate, Stop, Why
from autoloop.loop.state.files import LAST_CHECKS, STRIKES, Work
from autoloop.loop.wording import notices

_OF_THE_TASK = (
    *(Reason.BLOCKED, *DOUBTS, Reason.JUDGE_DISAGREES, Reason.NEEDS_PERMISSION),
    *(Reason.STALLED, Reason.REPEATING, Reason.POLLING),
)
REFUSALS = (
    *(Why.UNCHECKED_STEP, Why.IN_PROGRESS, Why.NO_WORK, Why.NO_CHANGE, Why.CHECK_FAILED),
    *(Why.TESTS_WEAKENED, Why.OWN_RUN_FAILED, Why.JUDGE_REFUSED),
)
OUT_OF_ITERATIONS = Close(Fate.SET_ASIDE, "It used all of its iterations.")
_MOVES_ON = re.compile(r"\b(?:next|remaining|other|later) (?:plan )?tasks?\b", re.I)


def reconsider(decision: Decision, turn: Turn, work: Work, evidence: Evidence) -> Decision:
    is_last_checks = work.attempt and work.attempt.task.key == LAST_CHECKS
    match decision:
        case Stop(Reason.DONE, detail) if work.has_changed or work.was_proved or is_last_checks:
            return Close(Fate.DONE, detail)
        case Stop(Reason.DONE) if work.was_questioned and work.has_looked:
            plea = turn.last_word.plea or (turn.report.evidence if turn.report else "")
            return Close(Fate.UNCHANGED, one_line(plea, 500) or "The agent gave no reason.")
        case Stop(Reason.DONE):
            decision = Continue(Why.NO_CHANGE)
        case Stop() if any(not job.is_shell for job in turn.background or ()):
            return decision  # a subagent would go on writing into the next task
        case Stop(Reason.MAX_ITERATIONS):
            return OUT_OF_ITERATIONS
        case Stop(reason, detail) if reason in _OF_THE_TASK:
            return Close(Fate.SET_ASIDE, one_line(notices.stop_detail(reason, detail), 1000))
    if isinstance(decision, Continue) and decision.why in REFUSALS and work.refusals + 1 >= STRIKES:
        cause = notices.why_refused(decision.why, evidence, turn.last_word.unchecked)
        return Close(Fate.SET_ASIDE, f"It was refused {STRIKES} times. {cause}.")
    return decision


def about_others(steps: Sequence[str], others: Sequence[Named]) -> tuple[str, ...]:
    """An agent likes to list the plan's next task as a next step, which leaves nothing open."""

    def words(text: str) -> str:
        return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])

    marks = [mark for one in others for mark in (words(one.title), words(f"task {one.id}"))]
    marks += (words(one.id) for one in others if not one.id.replace(".", "").isdecimal())
    return tuple(
        step
        for step in steps
        if _MOVES_ON.search(step) or any(mark.strip() and mark in words(step) for mark in marks)
    )
