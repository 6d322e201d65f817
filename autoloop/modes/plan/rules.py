"""How a turn is decided in a plan, where most stops end only the task.

1. A claim that stands closes the task, if it changed a file. One that did not is questioned once.
2. A task that is blocked, doubted, stuck or out of iterations is set aside.
3. So is one whose claim is refused for the third time.

The person's own stops, the budgets and a host's failures stop the loop, as they do with no plan.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from autoloop.core.attempt import TaskName
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.loop import DOUBTS, Reason
from autoloop.core.reply import ParsedReply
from autoloop.core.text import one_line
from autoloop.loop.rules import claims
from autoloop.loop.rules.claims import Accepted, Weighed
from autoloop.loop.rules.decisions import Close, Continue, Decision, Fate, Stop, Why
from autoloop.loop.rules.turn_rules import TurnRules
from autoloop.loop.state.files import STRIKES
from autoloop.loop.wording import notices
from autoloop.modes.plan.wording import PlanBrief

OUT_OF_ITERATIONS = Close(Fate.SET_ASIDE, "It used all of its iterations.")
REFUSALS = (
    *(Why.UNCHECKED_STEP, Why.IN_PROGRESS, Why.NO_WORK, Why.NO_CHANGE, Why.CHECK_FAILED),
    *(Why.TESTS_WEAKENED, Why.OWN_RUN_FAILED, Why.JUDGE_REFUSED),
)
# The reasons to stop that concern only the task under way.
_OF_THE_TASK = (
    *(Reason.BLOCKED, *DOUBTS, Reason.JUDGE_DISAGREES, Reason.NEEDS_PERMISSION),
    *(Reason.STALLED, Reason.REPEATING, Reason.POLLING, Reason.MAX_ITERATIONS),
)
_MOVES_ON = lazy_regex(r"\b(?:next|remaining|other|later) (?:plan )?tasks?\b", re.I)


@dataclass
class TaskRules(TurnRules):
    # Whether the task has work to commit. It is a function, since only git can tell.
    has_work: Callable[[], bool]
    # The agent has used a tool in the task.
    has_looked: bool
    # How often the task's claim has been refused before this turn.
    refusals: int

    def can_finish(self) -> bool:
        return self.has_work()

    def finish(self, claim: Accepted) -> Decision:
        if self.has_work():
            return Close(Fate.DONE, claim.detail, claim.grounds)
        has_answered = Why.NO_CHANGE in self.known.questions or self.known.work.no_test
        if self.has_looked and has_answered:
            return Close(Fate.UNCHANGED, claims.plea_in(self.turn) or "The agent gave no reason.")
        return self.go_on(Why.NO_CHANGE)

    def stop(self, reason: Reason, detail: str = "") -> Decision:
        # A subagent would go on writing into the next task.
        has_subagent = any(not work.is_shell for work in self.turn.background or ())
        if has_subagent or reason not in _OF_THE_TASK:
            return Stop(reason, detail)
        if reason is Reason.MAX_ITERATIONS:
            return OUT_OF_ITERATIONS
        question = detail if reason is Reason.BLOCKED else ""
        said = one_line(notices.stop_detail(reason, detail), 1000)
        return Close(Fate.SET_ASIDE, said, question=question)

    def go_on(self, why: Why | None, nudge: Reason | None = None, seconds: float = 0) -> Decision:
        if why not in REFUSALS or self.refusals + 1 < STRIKES:
            return Continue(why, nudge, seconds)
        unchecked = self.turn.last_word.unchecked
        cause = notices.why_refused(why, PlanBrief.explain(why), self.known.evidence, unchecked)
        return Close(Fate.SET_ASIDE, f"It was refused {STRIKES} times. {cause}.")


class BetweenTasksRules(TurnRules):
    """Is for a turn that the person began between two tasks. It can end no task, nor the plan."""

    def weigh_claim(self, reply: ParsedReply) -> Weighed:
        return None

    def stop(self, reason: Reason, detail: str = "") -> Decision:
        return self.go_on(None) if reason in _OF_THE_TASK else Stop(reason, detail)

    def go_on(self, why: Why | None, nudge: Reason | None = None, seconds: float = 0) -> Decision:
        return Continue(Why.NEXT_TASK)


def about_others(steps: Sequence[str], others: Sequence[TaskName]) -> tuple[str, ...]:
    """Picks the steps that name another task. An agent likes to list that as its next step."""
    marks = []
    for task in others:
        marks += [_words(task.title), _words(f"task {task.id}")]
        if not task.id.replace(".", "").isdecimal():  # a bare number could mean anything
            marks.append(_words(task.id))
    marks = [mark for mark in marks if mark.strip()]
    return tuple(
        step
        for step in steps
        if _MOVES_ON.search(step) or any(mark in _words(step) for mark in marks)
    )


def _words(text: str) -> str:
    """Keeps only the words, with a space on each side of each, so that `in` finds whole ones."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])
