"""The part of a loop's state that knows its checkpoints, each by its name in their store."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum

from autoloop.core.attempt import Attempt, Named, Position, Stretch, Taken
from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Evidence, Finding, Result, Ruling
from autoloop.core.failures import Failing
from autoloop.core.text import one_line
from autoloop.core.turn import OwnRun
from autoloop.core.world import Process
from autoloop.loop.rules.decisions import Close, Fate

_NAMED = 5
_MOST_LEFT_OUT = 50


class Author(StrEnum):
    """Of what changes between two checkpoints."""

    CHECKS = "checks"
    PERSON = "person"
    # The person, or something that an agent has left running.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class SavedSpan:
    """From one checkpoint to the next."""

    at: float
    # None for what has changed between turns, by the person's hand or by the checks.
    iteration: int | None
    before: str
    after: str
    # Of the state file, which has the lists as they were then.
    revision: int


@dataclass
class Saving:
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
    # Of whatever has changed between turns since `latest`.
    author: Author = Author.CHECKS
    # A turn's checkpoint has failed, so the next one holds that turn's work.
    is_owed: bool = False
    # The files that checks have made, which belong in no commit.
    byproducts: tuple[str, ...] = ()
    # Of the latest try.
    problem: str = ""
    left_out: tuple[str, ...] = ()
    # While there are no checkpoints: a digest of the last turn's calls that may have written.
    last_calls: str = ""
    # It is restoring files, so no turn may begin.
    restorer: Process | None = None

    @property
    def outset(self) -> tuple[str, str] | None:
        return None if self.first_head is None else (self.start, self.first_head)

    @property
    def is_agent_at_work(self) -> bool:
        return self.is_in_turn and not self.is_turn_saved

    @property
    def is_due(self) -> bool:
        return self.is_stale and not self.is_off

    @property
    def is_off(self) -> bool:
        """What kept the first from being taken is unlikely to pass. A resume tries again."""
        return bool(self.problem and not self.start)

    @property
    def warnings(self) -> list[str]:
        if self.is_off:
            lack = "No checkpoints, so weakened tests go unnoticed and nothing can be restored"
            return [f"{lack}: {self.problem}."]
        failure = [f"The last checkpoint failed: {self.problem}."] if self.problem else []
        more = f", and {len(self.left_out) - _NAMED} more" if self.left_out[_NAMED:] else ""
        names = ", ".join(one_line(name, 200) for name in self.left_out[:_NAMED])
        return [*failure, f"Checkpoints leave out {names}{more}."] if names else failure

    def take(self, taken: Taken, now: float) -> None:
        self.start = self.start or taken.name
        self.worked = self.worked or taken.name
        self.latest = taken.name
        self.latest_at = now
        self.position = taken.position
        self.left_out = taken.left_out[:_MOST_LEFT_OUT]
        self.author = Author.CHECKS
        self.is_owed = False
        self.is_unwatched = False

    def begin_turn(self) -> None:
        self.is_in_turn = True
        self.is_turn_saved = False

    def lose_sight(self) -> None:
        """For a loop whose host is found to have gone, perhaps days ago."""
        self.is_unwatched = self.is_agent_at_work
        if self.author is Author.CHECKS:
            self.author = Author.UNKNOWN

    def reset_for_resume(self) -> None:
        self.is_stale = True
        self.author = Author.PERSON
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

    # The checks before the first turn. None until they have run.
    baseline: tuple[Result, ...] | None = None
    # The checkpoint whose tests count, and the spans since then in which only the person had them.
    origin: str = ""
    by_hand: tuple[tuple[str, ...], ...] = ()
    # Release 0.1.0 kept a copy of the tests instead.
    has_test_copy: bool | None = None
    # On the turn being decided or else the last one, and a digest of that turn and its terms.
    evidence: Evidence = field(default_factory=Evidence)
    evidence_for: str = ""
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
    # By each check's name: the checkpoint on which it last failed. Then those that passed there
    # too, and those that have a new failure.
    failed_on: dict[str, str] = field(default_factory=dict)
    flaky: tuple[str, ...] = ()
    broken: tuple[Check, ...] = ()
    # The keys of the findings that the person has agreed to.
    accepted_findings: tuple[str, ...] = ()
    judge_refusals: int = 0
    judge_failures: int = 0
    judge_failing: Failing = field(default_factory=Failing)

    @property
    def is_current(self) -> bool:
        return bool(self.checked and not self.checked.is_stale)

    def take_results(self, results: tuple[Result, ...], checked: Checked, tree: str) -> None:
        """`tree` is the checkpoint that they ran on, if that is known."""
        before = {one.check: one for one in self.results}
        failed = [one.check for one in results if one.failure]
        passed = (one.check.name for one in results if not one.failure)
        flaky = (name for name in passed if tree and self.failed_on.get(name) == tree)
        self.flaky = tuple(dict.fromkeys((*self.flaky, *flaky)))
        self.failed_on = self.failed_on | {check.name: tree for check in failed if tree}
        worse = (one for one in results if one.is_worse_than(before.get(one.check, one)))
        self.broken = tuple(one.check for one in worse)
        self.results = results
        self.checked = checked

    def outdate(self) -> None:
        self.checked = self.checked and replace(self.checked, is_stale=True)

    def reset_for_resume(self) -> None:
        self.judge_refusals = 0
        self.judge_failures = 0
        self.judge_failing = Failing()
        self.evidence_for = ""

    def reset_for_task(self) -> None:
        """The next task is weighed against the files, and the results, that it finds."""
        self.reset_for_resume()
        self.baseline = self.results
        self.origin = ""
        self.by_hand = ()
        self.evidence = Evidence()
        self.ruling = None
        self.weakened = ()
        self.own_runs = ()


# The key of the task that follows a plan's last, if a check still fails.
LAST_CHECKS = "(checks)"
# Refusals of one task, and tasks set aside in a row, at which the loop gives up on it.
STRIKES = 3
# Tasks that the agent may add before the person is asked, since `--max` counts for each.
MOST_ADDED = 10


@dataclass(frozen=True)
class Parked:
    """An open task that waits for the person."""

    task: Named
    fate: Fate
    detail: str
    # What `restore --task` takes. Empty if it left no work.
    handle: str = ""
    # Its work that is in the files: what the person has brought back, or what was left there.
    stretches: tuple[Stretch, ...] = ()
    job: int = 0
    # The person has said: try it again, or for an unchanged one, tick it.
    is_retried: bool = False
    is_accepted: bool = False


@dataclass(frozen=True)
class Account:
    """How one go ended. The record keeps one for each."""

    task: Named
    fate: Fate
    detail: str
    first_iteration: int
    last_iteration: int
    spent: Spent
    is_verified: bool = False
    commit: str = ""
    # Those committed or taken out, and whatever did not go as usual.
    files: tuple[str, ...] = ()
    remark: str = ""
    # What `restore --task` or `--drop` takes, and the spans in which the agent did the work.
    handle: str = ""
    spans: tuple[tuple[str, ...], ...] = ()
    # The loop of the job that did it, if one did.
    job: int = 0


@dataclass
class Work:
    attempt: Attempt | None = None
    # The agent has yet to be given it.
    is_new: bool = False
    # It has been decided, and its commit or its removal is owed.
    closing: Close | None = None
    # A digest of what the person was asking for when it was decided.
    decided_on: str = ""
    refusals: int = 0
    commit_refusals: int = 0
    was_questioned: bool = False
    has_looked: bool = False
    has_changed: bool = False
    is_withdrawn: bool = False
    # Its claim was accepted, and a hook refused its commit. It is never discarded for that.
    was_proved: bool = False
    # It could not be closed, and the person has been called.
    is_stuck: bool = False
    # Where the agent has moved the plan, which follows when the task is committed.
    plan_moved_to: str = ""
    # The person has edited the plan since the task began.
    is_plan_edited: bool = False
    # When a call of the agent's last reached for the plan, until its effect has been looked at.
    reached_at: float = 0
    has_seen_reach: bool = False
    # For the next message: the agent's edits of the plan that were undone, and a hook's refusal.
    undone: tuple[str, ...] = ()
    hook_said: str = ""

    # The loop's branch and the commit that has to be on it, and how HEAD has left those.
    course: Position | None = None
    off_course: str = ""
    was_told_to_go_back: bool = False
    # The latest subjects in the project's log, for the agent to match.
    subjects: tuple[str, ...] = ()

    attempts: int = 0
    done: int = 0
    total: int = 0
    # The keys of the task that `--only` names, and of the last that autoloop ticked.
    only: str = ""
    ticked: str = ""
    # Ticked in the file by someone else, so nothing has proved them.
    unproved: tuple[Named, ...] = ()
    # The checks have failed on one of the loop's commits, and the person has let it stand.
    has_unproved_commit: bool = False
    # What the agent has added to the plan, and how many tasks since the person last spoke.
    additions: tuple[str, ...] = ()
    added: int = 0
    parked: tuple[Parked, ...] = ()
    aside_in_a_row: int = 0
    # On the tasks that are done, and of which not all was committed.
    remarks: tuple[str, ...] = ()
    # What the agent has left for later tasks to know.
    handoff: tuple[str, ...] = ()
    # The tasks that jobs are at, and by each job's loop how many of its accounts are taken in.
    running: tuple[Named, ...] = ()
    taken: dict[str, int] = field(default_factory=dict)
    # The commit on which the checks' results are from a job.
    proved_at: str = ""
    # The checks' last results may not be those of the files as they are.
    needs_baseline: bool = False

    @property
    def is_between_tasks(self) -> bool:
        return self.is_new or not self.attempt

    @property
    def waiting(self) -> tuple[Parked, ...]:
        return tuple(one for one in self.parked if not (one.is_retried or one.is_accepted))

    @property
    def progress(self) -> str:
        """Empty with no plan."""
        task = f": {self.attempt.task}" if self.attempt else ""
        task += (
            f": {one_line(', '.join(one.id for one in self.running), 100)}" if self.running else ""
        )
        return f"{self.done}/{self.total}{task}" if self.total else ""

    def begin(self, attempt: Attempt | None) -> None:
        self.attempt = attempt
        self.is_new = bool(attempt)
        self.closing = None
        self.refusals = 0
        self.was_questioned = False
        self.has_looked = False
        self.has_changed = False
        self.is_withdrawn = False
        self.is_plan_edited = False
        self.decided_on = ""
        self.commit_refusals = 0
        self.was_proved = False
        self.is_stuck = False
        self.hook_said = ""
        self.plan_moved_to = ""

    def outdate_decision(self) -> None:
        """Something has happened since that the decision to keep the work knows nothing of."""
        if self.closing and self.closing.fate is Fate.DONE:
            self.decided_on = "what no longer holds"

    def reset_for_turn(self) -> None:
        self.is_new = False
        self.has_seen_reach = False
        self.undone = ()
        self.hook_said = ""
