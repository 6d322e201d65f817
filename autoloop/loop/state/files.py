"""The parts of a loop's state that know the project's files: checkpoints, evidence and attempt."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field, replace
from enum import StrEnum

from autoloop.core.attempt import Attempt, Position, Stretch, Taken, TaskName
from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Evidence, Finding, Result, Ruling
from autoloop.core.failures import Failing
from autoloop.core.grounds import Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.review import PendingClaim, Review
from autoloop.core.tally import Mended
from autoloop.core.text import one_line
from autoloop.core.turn import OwnRun
from autoloop.core.world import OutsideEdit, Process
from autoloop.loop.rules.decisions import Close, Fate, Why

# Refusals of one attempt, or attempts set aside in a row, at which the loop gives up.
STRIKES = 3
_NAMED = 5
_MOST_LEFT_OUT = 50
_MOST_BYPRODUCTS = 1000
_MOST_OUTSIDE_EDITS = 30


class Author(StrEnum):
    """Who may have changed the files between two turns."""

    CHECKS = "checks"
    PERSON = "person"
    # The person, or something that an agent has left running.
    UNKNOWN = "unknown"


@dataclass
class Saving:
    """The loop's checkpoints, each by its name in their store."""

    start: str = ""
    # HEAD at `start` and at the last stop, which tell what the person had not committed.
    # Empty before the first commit, and None with no repository.
    first_head: str | None = None
    last_head: str | None = None
    latest: str = ""
    latest_at: float = 0
    # Where the repository stood at `latest`, in a loop that makes attempts.
    position: Position | None = None
    # The files as the agent found them in this turn, and as it left them in its last.
    found: str = ""
    worked: str = ""
    # The turn after which `latest` was taken.
    turn: str = ""
    is_in_turn: bool = False
    # The turn's checkpoint has been taken, so no agent is at work while the turn is weighed.
    is_turn_saved: bool = False
    # Nobody saw the turn end, so what has changed since `latest` may be anyone's doing.
    is_unwatched: bool = False
    # Checks have run since `latest`, or enough time has passed for a person to edit.
    is_stale: bool = True
    # The author of whatever has changed between turns since `latest`.
    author: Author = Author.CHECKS
    # A turn's checkpoint has failed, so the next one holds that turn's work.
    is_owed: bool = False
    # The files that checks have made, which belong in no commit.
    byproducts: tuple[str, ...] = ()
    # The latest changes that may hold work of the person's.
    outside_edits: tuple[OutsideEdit, ...] = ()
    # Why the last checkpoint failed, and what the last good one does not hold.
    problem: str = ""
    left_out: tuple[str, ...] = ()
    # While there are no checkpoints: a digest of the last turn's calls that may have written.
    last_calls: str = ""
    # The process that is restoring files. No turn may begin meanwhile.
    restorer: Process | None = None

    @property
    def is_agent_at_work(self) -> bool:
        return self.is_in_turn and not self.is_turn_saved

    @property
    def is_due(self) -> bool:
        return self.is_stale and not self.is_off

    @property
    def is_off(self) -> bool:
        """Whether the first checkpoint failed. No other is tried until the loop is resumed."""
        return bool(self.problem and not self.start)

    @property
    def warnings(self) -> list[str]:
        if self.is_off:
            lack = "No checkpoints, so weakened tests go unnoticed and nothing can be restored"
            return [f"{lack}: {self.problem}."]
        warnings = []
        if self.problem:
            warnings.append(f"The last checkpoint failed: {self.problem}.")
        if self.left_out:
            listed = ", ".join(one_line(name, 200) for name in self.left_out[:_NAMED])
            if len(self.left_out) > _NAMED:
                listed += f", and {len(self.left_out) - _NAMED} more"
            warnings.append(f"Checkpoints leave out {listed}.")
        return warnings

    def take(self, taken: Taken, now: float) -> None:
        """Makes a checkpoint the latest."""
        self.start = self.start or taken.name
        self.worked = self.worked or taken.name
        self.latest = taken.name
        self.latest_at = now
        self.position = taken.position
        self.left_out = taken.left_out[:_MOST_LEFT_OUT]
        self.author = Author.CHECKS
        self.is_owed = False
        self.is_unwatched = False

    def add_byproducts(self, paths: Iterable[str]) -> None:
        self.byproducts = tuple(dict.fromkeys((*self.byproducts, *paths)))[:_MOST_BYPRODUCTS]

    def add_outside_edit(self, edit: OutsideEdit) -> None:
        self.outside_edits = (*self.outside_edits, edit)[-_MOST_OUTSIDE_EDITS:]

    def outdate(self, author: Author) -> None:
        """Notes that the author may have changed files since the latest checkpoint."""
        self.is_stale = True
        self.author = author

    def begin_turn(self) -> None:
        self.is_in_turn = True
        self.is_turn_saved = False

    def lose_sight(self) -> None:
        """Notes that the loop's host has gone, perhaps days ago."""
        self.is_unwatched = self.is_agent_at_work
        if self.author is Author.CHECKS:
            self.author = Author.UNKNOWN

    def reset_for_resume(self) -> None:
        self.outdate(Author.PERSON)
        self.problem = ""


@dataclass(frozen=True)
class Checked:
    """When the checks last ran."""

    at: float
    # None before the first turn.
    iteration: int | None
    # Files have changed since, or may have.
    is_stale: bool = False


@dataclass
class Proof:
    """The evidence so far."""

    # The checks' results before the first turn. None until they have run.
    baseline: tuple[Result, ...] | None = None
    # The checkpoint whose tests count, and the spans since then in which only the person had them.
    origin: str = ""
    by_hand: tuple[tuple[str, ...], ...] = ()
    # Schema 1 kept a copy of the tests instead.
    has_test_copy: bool | None = None
    # The evidence on the turn being decided or else the last, and a digest of it and its terms.
    evidence: Evidence = field(default_factory=Evidence)
    evidence_for: str = ""
    # The same of the last turn, if its claim passed the checks and the agent was still sent back.
    passed: Evidence | None = None
    passed_for: str = ""
    # The newest of each, from whichever turn.
    results: tuple[Result, ...] = ()
    checked: Checked | None = None
    ruling: Ruling | None = None
    weakened: tuple[Finding, ...] = ()
    reviews: tuple[Finding, ...] = ()
    # A digest of the terms and files of a claim that lacks only the person's consent.
    held_claim: str = ""
    # The agent's runs of tests, a build or a linter that last failed.
    own_runs: tuple[OwnRun, ...] = ()
    # The checkpoint on which each check last failed, by the check's name.
    failed_on: dict[str, str] = field(default_factory=dict)
    # The checks that failed and then passed on the same files, and those with a new failure.
    flaky: tuple[str, ...] = ()
    broken: tuple[Check, ...] = ()
    # The keys of the findings that the person has agreed to.
    accepted_findings: tuple[str, ...] = ()
    # The questions that the claims on this work have been asked.
    questions: tuple[Why, ...] = ()
    judge_refusals: int = 0
    judge_failures: int = 0
    # The failed requests in a row, of the judge or of the reviewer.
    judge_failing: Failing = field(default_factory=Failing)

    @property
    def is_current(self) -> bool:
        return bool(self.checked and not self.checked.is_stale)

    @property
    def failed(self) -> tuple[Result, ...]:
        return tuple(result for result in self.results if result.failure)

    def take_results(self, results: tuple[Result, ...], checked: Checked, checkpoint: str) -> None:
        """Keeps new results. `checkpoint` has the files that they ran on, if that is known."""
        earlier = {result.check: result for result in self.results}
        self.broken = tuple(
            result.check
            for result in results
            if result.check in earlier and result.is_worse_than(earlier[result.check])
        )
        self.results = results
        self.checked = checked
        if not checkpoint:
            return
        passed = (
            result.check.name
            for result in results
            if not result.failure
            or result.mended_since(earlier.get(result.check, result)) != Mended()
        )
        flaky = (name for name in passed if self.failed_on.get(name) == checkpoint)
        self.flaky = tuple(dict.fromkeys((*self.flaky, *flaky)))
        self.failed_on = self.failed_on | {result.check.name: checkpoint for result in self.failed}

    def ask_for_baseline(self) -> None:
        """Has the checks run again before the next message."""
        self.baseline = None

    def outdate(self) -> None:
        if self.checked:
            self.checked = replace(self.checked, is_stale=True)

    def reset_for_resume(self) -> None:
        self.judge_refusals = 0
        self.judge_failures = 0
        self.judge_failing = Failing()
        self.evidence_for = ""
        self.passed = None

    def reset_for_attempt(self) -> None:
        """Has the next attempt weighed against the files, and the results, that it finds."""
        self.reset_for_resume()
        self.baseline = self.results
        self.origin = ""
        self.by_hand = ()
        self.evidence = Evidence()
        self.ruling = None
        self.weakened = ()
        self.own_runs = ()
        self.questions = ()


@dataclass
class Reviewing:
    """What `--review` has found, and where its rounds stand."""

    # The latest reviews, oldest first. An attempt's account takes its own out of here.
    log: tuple[Review, ...] = ()
    # The last of them decides the turn with this `Proof.evidence_for`.
    decides: str = ""
    # A digest of the files and terms that have passed, which need no second review.
    passed: str = ""
    # The last review with a verdict, unless that was a pass or has been overruled.
    open: Review | None = None
    # How often findings have gone to the agent.
    rounds: int = 0
    # The turn for which a review has come to no verdict, so that the next is the last.
    retried: str = ""
    # Why the reviewer can't be asked about the turn that `decides` names.
    failure: str = ""
    # The edits to tests that the reviewer has agreed to.
    agreed: tuple[Finding, ...] = ()
    # The findings and doubts that the person has overruled.
    overruled: tuple[str, ...] = ()
    # The person has overruled the reviewer on this very work, which no turn has changed since.
    is_waived: bool = False
    # The claim that lacks only its review, and whether it is to be weighed before any other turn.
    claim: PendingClaim | None = None
    is_claim_due: bool = False

    def drop_claim(self) -> None:
        self.claim = None
        self.is_claim_due = False

    def reset_for_resume(self) -> None:
        self.is_claim_due = False
        self.decides = ""
        self.rounds = 0
        self.retried = ""
        self.failure = ""

    def reset_for_attempt(self) -> None:
        self.reset_for_resume()
        self.passed = ""
        self.open = None
        self.agreed = ()
        self.overruled = ()
        self.is_waived = False
        self.drop_claim()


@dataclass(frozen=True)
class Account:
    """How one attempt ended. The record keeps one for each task."""

    task: TaskName
    fate: Fate
    detail: str
    first_iteration: int
    last_iteration: int
    spent: Spent
    # What it rests on, if it is done.
    grounds: Grounds | None = None
    commit: str = ""
    # The files that were committed or taken out, and whatever did not go as usual.
    files: tuple[str, ...] = ()
    remark: str = ""
    # What `restore --task` or `--drop` takes, and the spans in which the agent did the work.
    handle: str = ""
    spans: tuple[tuple[str, ...], ...] = ()
    # The loop of the job that made the attempt, if one did.
    job: int = 0
    # Its reviews, and what the last one held against it if that is why it was set aside.
    reviews: tuple[Review, ...] = ()
    objection: str = ""
    # What a blocked agent has asked, as it wrote that.
    question: str = ""


@dataclass
class Work:
    """The attempt that is under way. A plain loop makes none, and leaves all this as it is."""

    attempt: Attempt | None = None
    # The agent has yet to be given its task.
    is_new: bool = False
    # It has been decided, and its commit or its removal is owed.
    closing: Close | None = None
    # A digest of what the person was asking for when it was decided.
    decided_on: str = ""
    # How often its claim has been refused, and how often its commit.
    refusals: int = 0
    commit_refusals: int = 0
    # Its claim was accepted, and a hook refused its commit. It is never discarded for that.
    was_proved: bool = False
    # It could not be closed, and the person has been called.
    is_stuck: bool = False
    # What stood in the way of its commit, for the next message.
    hook_said: str = ""

    # The loop's branch and the commit that has to be on it, and how HEAD has left those.
    course: Position | None = None
    off_course: str = ""
    was_told_to_go_back: bool = False
    # The latest subjects in the project's log, for the agent to match.
    subjects: tuple[str, ...] = ()

    # How many attempts the loop has begun.
    attempts: int = 0
    # A remark on each attempt of which not all was committed.
    remarks: tuple[str, ...] = ()
    # The checks' last results may not be those of the files as they are.
    are_results_outdated: bool = False

    @property
    def is_between_attempts(self) -> bool:
        return self.is_new or not self.attempt

    def begin(self, attempt: Attempt | None) -> None:
        """Forgets the last attempt, and takes up a new task if one is given."""
        self.attempt = attempt
        self.is_new = bool(attempt)
        self.closing = None
        self.decided_on = ""
        self.refusals = 0
        self.commit_refusals = 0
        self.was_proved = False
        self.is_stuck = False
        self.hook_said = ""

    def add_stretch(self, stretch: Stretch) -> None:
        if self.attempt:
            self.attempt = self.attempt.with_stretch(stretch)

    def outdate_decision(self) -> None:
        """Notes that something has happened which the decision to keep the work did not know of."""
        if self.closing and self.closing.fate is Fate.DONE:
            self.decided_on = "what no longer holds"

    def reset_for_turn(self) -> None:
        self.is_new = False
        self.hook_said = ""
