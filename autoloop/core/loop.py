"""A loop as its state file shows it, and the reasons for which it stops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass

MAX_TASK_BYTES = 1024 * 1024
# The task of a loop that was given only a plan.
PLAN_TASK = "Work through the plan"
# Values of some of a Loop's fields, by name.
LoopFields = dict[str, Any]
# Each mode's folder in `modes`, and whether a loop's options ask for it. The first wins.
MODES: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "plan": lambda options: options["plan"],
    "score": lambda options: options["minimize"] or options["maximize"],
    "commit": lambda options: options["commit"] == "on",
}


class Reason(StrEnum):
    DONE = "done"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    SESSION_DELETED = "session-deleted"
    PAUSED = "paused"
    INTERRUPTED = "interrupted"
    PLAN_MODE = "plan-mode"
    FILE_REMOVED = "file-removed"
    HOST_RESTARTED = "host-restarted"
    ERROR = "error"
    BLOCKED = "blocked"
    NEEDS_PERMISSION = "needs-permission"
    CONTRACT_CHANGED = "contract-changed"
    TESTS_WEAKENED = "tests-weakened"
    UNPROVEN = "unproven"
    SET_ASIDE = "set-aside"
    JUDGE_DISAGREES = "judge-disagrees"
    NO_GAIN = "no-gain"
    STALLED = "stalled"
    REPEATING = "repeating"
    POLLING = "polling"
    COMPACTING = "compacting"
    MAX_ITERATIONS = "max-iterations"
    MAX_TOKENS = "max-tokens"
    MAX_COST = "max-cost"
    MAX_DURATION = "max-duration"
    NO_PRICES = "no-prices"

    @property
    def is_final(self) -> bool:
        """Whether the loop is over for good, and its file deleted."""
        return self in (Reason.DONE, Reason.CANCELLED, Reason.REFUSED, Reason.SESSION_DELETED)

    @property
    def is_limit(self) -> bool:
        """Whether the loop has used up its iterations or one of its budgets."""
        budgets = (Reason.MAX_TOKENS, Reason.MAX_COST, Reason.MAX_DURATION)
        return self is Reason.MAX_ITERATIONS or self in budgets


# The stops at which a claim waits for the person's consent.
DOUBTS = (Reason.TESTS_WEAKENED, Reason.UNPROVEN)


@dataclass(frozen=True)
class Loop:
    """All that a state file says: the task, the settings, the two lists and the person's notes."""

    task: str
    session: str = ""
    active: bool = True
    # Continuations sent so far: the first turn is iteration 0.
    iteration: int = 0
    max_iterations: int | None = 25
    debounce_ms: int = 500
    ralph: bool = False
    forever: bool = False
    # Words that claim the task as done in the promise tag, as DONE does.
    promise: str = ""
    max_tokens: int | None = None
    max_cost: float | None = None
    # The percentage of a subscription's window at which no new turn starts.
    quota: float | None = None
    stall: int | None = 3
    poll: int | None = 3
    permissions: str = "ask"
    sandbox: bool = False
    notify: str = ""
    checks: tuple[Check, ...] = ()
    pins: tuple[str, ...] = ()
    until_green: bool = False
    check_each_turn: bool = False
    test_guard: bool = True
    judge: bool = False
    judge_model: str = ""
    review: bool = False
    # HOST or HOST:MODEL.
    review_model: str = ""
    # A plan's file from the project's root, and the id of its one task to run.
    plan: str = ""
    only: str = ""
    # A command that prints a score, and the score at which the loop is done.
    minimize: str = ""
    maximize: str = ""
    target: float | None = None
    commit: str = "auto"
    fresh: bool = False
    fallbacks: tuple[str, ...] = ()
    # How many images a request keeps. None keeps all.
    images: int | None = None
    display: str = "panel,footer,notices"
    # In seconds.
    check_timeout: int = 10 * 60
    max_duration: int | None = None
    ask_timeout: int = 30 * 60
    silence: int | None = 30 * 60
    backoff: int = 30
    reason: str = ""
    # In a plan: where it stands, and the iteration of the present task's first turn.
    plan_progress: str = ""
    task_began: int = 0
    completed: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    # Every line that a person wrote below the task, outside the two lists.
    notes: tuple[str, ...] = ()

    @property
    def can_end(self) -> bool:
        """Whether the loop can ever be done."""
        return not (self.ralph or self.forever)

    @property
    def ends_on_claim(self) -> bool:
        """Whether it is the agent's promise, once weighed, that makes the loop done."""
        return self.can_end and not self.score

    @property
    def at_limit(self) -> bool:
        return self.left is not None and self.left <= 0

    @property
    def left(self) -> int | None:
        """How many continuations the present task has left. None if there is no limit."""
        if self.max_iterations is None:
            return None
        return self.max_iterations - (self.iteration - self.task_began)

    @property
    def score(self) -> str:
        return self.minimize or self.maximize

    @property
    def measures(self) -> tuple[str, ...]:
        """The commands other than checks by which the work is judged."""
        return (self.score,) if self.score else ()

    @property
    def task_file(self) -> str:
        """The file of the project that holds the tasks, if one does. It is no work of theirs."""
        return self.plan

    @property
    def words_for_every_task(self) -> str:
        """What the person typed beside a file of tasks."""
        return "" if self.task == PLAN_TASK else self.task

    @property
    def commits(self) -> bool:
        return self.commit == "on" or (self.commit == "auto" and bool(self.plan))

    @property
    def count(self) -> str:
        """The iteration as people and agents are shown it, such as 3/25."""
        if self.max_iterations is None or self.plan:
            return str(self.iteration)
        return f"{self.iteration}/{self.max_iterations}"

    @property
    def when(self) -> str:
        """The iteration as part of a sentence."""
        return f"at iteration {self.count}" if self.iteration else "in the first turn"


def mode_name(options: Mapping[str, Any]) -> str:
    """Names the mode that these options ask for. It is empty for the plain loop."""
    for name, is_asked_for in MODES.items():
        if is_asked_for(options):
            return name
    return ""
