"""What the rules are told, and what they can decide."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from autoloop.core.budget import Spent
from autoloop.core.evidence import Evidence, Finding
from autoloop.core.failures import Failing, Failure
from autoloop.core.loop import Reason
from autoloop.core.permissions import Refusal
from autoloop.core.turn import Background
from autoloop.loop.rules.guards import Streaks
from autoloop.loop.rules.lists import Shown


class Fate(StrEnum):
    DONE = "done"
    SET_ASIDE = "set-aside"
    # The agent found nothing to change, which only the person can accept.
    UNCHANGED = "unchanged"
    # The person ticked or deleted it while it was under way.
    BY_HAND = "by-hand"


@dataclass(frozen=True)
class Close:
    """A decision: the task is over, and the loop is not."""

    fate: Fate
    # What proves it, or why it was not finished.
    detail: str = ""


class Why(StrEnum):
    """Why the loop goes on, when that is not simply that no promise was made."""

    UNCHECKED_STEP = "unchecked-step"
    IN_PROGRESS = "in-progress"
    NO_WORK = "no-work"
    UNSEEN_EDIT = "unseen-edit"
    OWN_STEP = "own-step"
    CHECK_FAILED = "check-failed"
    TESTS_WEAKENED = "tests-weakened"
    OWN_RUN_FAILED = "own-run-failed"
    CHECK_BROKE = "check-broke"
    JUDGE_REFUSED = "judge-refused"
    JUDGE_FAILED = "judge-failed"
    NO_CHANGE = "no-change"
    COMMIT_REFUSED = "commit-refused"
    MESSAGE_REFUSED = "message-refused"
    COMMIT_LACKS = "commit-lacks"
    OFF_BRANCH = "off-branch"
    NOT_LANDED = "not-landed"
    SHORT_OF_TARGET = "short-of-target"
    NEXT_TASK = "next-task"
    NEAR_MISS = "near-miss"
    FOREVER = "forever"
    RESUMED = "resumed"
    RETRY = "retry"
    CUT_OFF = "cut-off"
    CIRCLES = "circles"

    @property
    def is_doubt(self) -> bool:
        """The agent is told of findings, which it may answer once."""
        return self in (Why.TESTS_WEAKENED, Why.OWN_RUN_FAILED)

    @property
    def repeats_turn(self) -> bool:
        """The turn failed, so the next spends no iteration."""
        return self in (Why.RETRY, Why.CUT_OFF)


@dataclass(frozen=True)
class Stop:
    reason: Reason
    detail: str = ""


@dataclass(frozen=True)
class Retry:
    failure: Failure
    seconds: float


@dataclass(frozen=True)
class Wait:
    background: tuple[Background, ...]
    spends_iteration: bool = False


@dataclass(frozen=True)
class Continue:
    why: Why | None = None
    # The guard that the agent is warned of.
    nudge: Reason | None = None
    # How long to leave the agent alone first.
    seconds: float = 0


class Verify(StrEnum):
    """The evidence to gather before the turn is put to the rules again."""

    CHECKS = "checks"
    # Only how they do, with no claim to weigh.
    HEALTH = "health"
    JUDGE = "judge"


Decision = Stop | Retry | Wait | Continue | Verify | Close


@dataclass(frozen=True)
class RuleInputs:
    """What the rules need to know beyond the state file and the turn."""

    now: datetime
    first_turn: bool
    started_planning: bool
    # Background work that has not yet had its time.
    background: tuple[Background, ...]
    # What the loop was already waiting for when the host began this turn.
    awaited: tuple[Background, ...]
    own_steps: tuple[str, ...]
    shown: Shown
    # Both include this turn.
    spent: Spent
    streaks: Streaks
    was_nudged: bool
    # Failed turns in a row before this one, with no file changed since.
    failing: Failing
    # Whether a request came with no price since the cost budget was set.
    unpriced: bool
    # The last call that was refused, by autoloop or by the host's rules.
    refused: Refusal | None
    evidence: Evidence
    # The weakened tests that the agent was told of at its last claim.
    weakened: tuple[Finding, ...]
    # With no checks: whether files or the agent's own runs could speak against a claim.
    is_doubtful: bool
    # Whether a check fails that passed when it last ran, and the person has accepted findings.
    has_broken: bool
    has_accepted: bool
    # Both count turns in a row before this one.
    judge_refusals: int
    judge_failures: int
    # The reply's unchecked steps that are other tasks of the plan.
    later_steps: tuple[str, ...] = ()
