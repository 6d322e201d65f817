"""The part of a loop's state that knows its present task: of a plan, or one to be committed."""

from __future__ import annotations

from dataclasses import dataclass, field

from autoloop.core.attempt import Attempt, Named, Position, Stretch
from autoloop.core.budget import Spent
from autoloop.core.text import one_line
from autoloop.loop.rules.decisions import Close, Fate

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
