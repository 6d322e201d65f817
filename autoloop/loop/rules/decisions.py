"""What the rules are told, and what they can decide."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from math import inf

from autoloop.core.budget import Spent
from autoloop.core.evidence import Evidence, Finding
from autoloop.core.failures import Failing, Failure
from autoloop.core.grounds import Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.permissions import Refusal
from autoloop.core.review import Review
from autoloop.core.turn import Background
from autoloop.loop.rules.endings import ClaimedWork
from autoloop.loop.rules.guards import Streaks
from autoloop.loop.rules.lists import Shown


class Why(StrEnum):
    """Why the loop goes on, when that is not simply that no promise was made.

    Each has its words in `wording.sentences.EXPLANATIONS`, or in those of the mode that gives it.
    """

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
    REVIEW_FAILED = "review-failed"
    NO_CHANGE = "no-change"
    NO_TEST = "no-test"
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
        """Whether the agent is told of findings, which it may answer once."""
        return self in (Why.TESTS_WEAKENED, Why.OWN_RUN_FAILED)

    @property
    def is_question(self) -> bool:
        """Whether a claim that would stand is questioned, which is done once."""
        return self in (Why.NO_CHANGE, Why.NO_TEST)

    @property
    def repeats_turn(self) -> bool:
        """Whether the turn failed, so that the next one spends no iteration."""
        return self in (Why.RETRY, Why.CUT_OFF)


@dataclass(frozen=True)
class Continue:
    """Send the next continuation."""

    why: Why | None = None
    # The guard that the agent is warned of.
    nudge: Reason | None = None
    # How long to leave the agent alone first.
    seconds: float = 0


@dataclass(frozen=True)
class Stop:
    """Stop the loop, for good or until the person resumes it."""

    reason: Reason
    detail: str = ""
    # What the work rests on, if it is done.
    grounds: Grounds | None = None
    # The claim has passed everything else, and the reviewer could not be asked.
    lacks_review: bool = False


@dataclass(frozen=True)
class Retry:
    """Have the turn made again, after so many seconds."""

    failure: Failure
    seconds: float
    # Until when the model that failed is left alone, so that a fallback takes the turn. Or 0.
    model_away_until: float = 0


@dataclass(frozen=True)
class Wait:
    """Wait for background work, and decide the turn again when that has ended."""

    background: tuple[Background, ...]
    spends_iteration: bool = False


class Verify(StrEnum):
    """Gather this evidence, and then put the turn to the rules again."""

    CHECKS = "checks"
    # Only how the checks do, with no claim to weigh.
    HEALTH = "health"
    JUDGE = "judge"
    REVIEW = "review"


class Fate(StrEnum):
    """How an attempt ends."""

    DONE = "done"
    SET_ASIDE = "set-aside"
    # The agent found nothing to change, which only the person can accept.
    UNCHANGED = "unchanged"
    # The person ticked or deleted its task while it was under way.
    BY_HAND = "by-hand"
    # No attempt ends so. The person has taken the task out afterwards, with `restore --drop`.
    DROPPED = "dropped"


@dataclass(frozen=True)
class Close:
    """End the attempt. What follows that is for the loop's mode to say."""

    fate: Fate
    # What proves its work, or why it was not finished.
    detail: str = ""
    grounds: Grounds | None = None
    # What a blocked agent has asked, as it wrote that.
    question: str = ""


Decision = Continue | Stop | Retry | Wait | Verify | Close


def outcome_of(decision: Decision) -> Reason | Why | None:
    match decision:
        case Stop(reason):
            return reason
        case Close(Fate.DONE):
            return Reason.DONE
        case Continue(why):
            return why
    return None


@dataclass(frozen=True)
class OtherModels:
    """What the rules know of a loop's fallbacks."""

    # When the first of them may be tried. Infinite if there is none.
    free_at: float = inf
    # The model in use had failed before, and has not answered since.
    is_on_trial: bool = False
    # autoloop has ended the turn itself, in order to change to one of them.
    is_changing: bool = False
    # Other loops wait for the same rate limit, and have to be told of it.
    shares_limits: bool = False


@dataclass(frozen=True)
class Reviewed:
    """What the rules know of a claim's review."""

    # The claim has to pass one.
    is_needed: bool = False
    # Its review, once it has one with a verdict, or else why the reviewer can't be asked.
    review: Review | None = None
    failure: str = ""
    # How often findings on this work have gone to the agent before.
    rounds: int = 0
    # The person has overruled an earlier review of this very work.
    is_overruled: bool = False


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
    # The steps that the person has added, and what of their writing the agent has been sent.
    own_steps: tuple[str, ...]
    shown: Shown
    # Both include this turn.
    spent: Spent
    streaks: Streaks
    was_nudged: bool
    # Failed turns in a row before this one, with no file changed since.
    failing: Failing
    other_models: OtherModels
    # Whether a request came with no price since the cost budget was set.
    unpriced: bool
    # The last call that was refused, by autoloop or by the host's rules.
    refused: Refusal | None
    # How HEAD has left the branch of a loop that commits, and whether the agent has been told.
    off_course: str
    was_told_to_go_back: bool
    evidence: Evidence
    # The weakened tests that the agent was told of at its last claim.
    weakened: tuple[Finding, ...]
    # With no checks: whether files or the agent's own runs could speak against a claim.
    is_doubtful: bool
    # Whether a check fails that passed when it last ran.
    has_broken: bool
    # What a claim in this turn would be for, and the questions that earlier claims were asked.
    work: ClaimedWork
    questions: tuple[Why, ...]
    # Both count turns in a row before this one.
    judge_refusals: int
    judge_failures: int
    reviewed: Reviewed = Reviewed()
    # The reply's unchecked steps that belong to later tasks, and so leave nothing open.
    later_steps: tuple[str, ...] = ()
    # The subscription of the model in use is as full as `--quota` allows.
    is_at_quota: bool = False
