"""The part of a loop's state that knows its present task: of a plan, or one to be committed."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Result
from autoloop.core.text import one_line
from autoloop.core.world import Worktree

# The key of the task that follows a plan's last, if a check still fails.
LAST_CHECKS = "(checks)"
# Refusals of one task, and tasks set aside in a row, at which the loop gives up on it.
STRIKES = 3
# Tasks that the agent may add before the person is asked, since `--max` counts for each.
MOST_ADDED = 10
# Tools write these by themselves, also in a project that has forgotten to ignore them.
CACHE = r"(^|/)(__pycache__|node_modules|\.venv|\.\w+_cache|\.hypothesis)/|(^|/)\.coverage$"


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


@dataclass(frozen=True)
class Named:
    key: str
    id: str
    title: str

    def __str__(self) -> str:
        return one_line(f"{self.id} {self.title}", 160)

    @property
    def subject(self) -> str:
        """To begin a sentence with."""
        return f'Task {one_line(self.id, 60)} "{one_line(self.title, 80)}"'.replace("  ", " ")


@dataclass(frozen=True)
class Attempt:
    """One go at a task."""

    task: Named
    text: str
    # Names its commit, so that none is made twice.
    mark: str
    # As it began: what the loop had spent and completed, and the branch's newest commit.
    spent: Spent = field(default_factory=Spent)
    completed: int = 0
    head: str | None = None
    # Why the go before this one ended, and the span in which the person brought its work back.
    earlier: str = ""
    brought_back: tuple[str, ...] = ()
    # How many assumptions had been made before it.
    assumed: int = 0


@dataclass(frozen=True)
class Parked:
    """An open task that waits for the person."""

    task: Named
    fate: Fate
    detail: str
    # What `restore --task` takes. Empty if it left no work.
    handle: str = ""
    brought_back: tuple[str, ...] = ()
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


@dataclass(frozen=True)
class Landing:
    """Where a job's task goes once it is proved, and what it has to pass there."""

    worktree: Worktree
    # The folder that has the plan's branch.
    result: str
    checks: tuple[Check, ...]
    baseline: tuple[Result, ...]


@dataclass(frozen=True)
class NewBase:
    """A job's work now lies on what has landed since it began."""

    head: str
    # The checkpoint of the files without that work, and the checks' results there.
    origin: str
    baseline: tuple[Result, ...]


@dataclass(frozen=True)
class Closing:
    """A task that has been decided."""

    fate: Fate
    # In which the agent worked on it, and the files in them that are no work.
    spans: tuple[tuple[str, ...], ...]
    byproducts: tuple[str, ...]
    commits: bool
    message: str
    mark: str
    head: str | None
    # The plan's file, its text now and as the task began, and the task's key. All empty with none.
    plan: str
    text: str
    began: str
    key: str
    # Apart from the agent's own edits within its task.
    is_plan_as_it_began: bool
    landing: Landing | None = None
    # What a score has built from a try. Those that git tracks go back with it.
    built: tuple[str, ...] = ()
    # The loop's first checkpoint and HEAD then, which differ by the person's uncommitted work.
    outset: tuple[str, str] | None = None


@dataclass(frozen=True)
class Closed:
    commit: str = ""
    files: tuple[str, ...] = ()
    remark: str = ""
    # What a hook printed as it refused the commit.
    refusal: str = ""
    # Why the task could not be closed.
    error: str = ""
    # Of a job's task: where a refusal has left it, or the checks' results where it has landed.
    new_base: NewBase | None = None
    results: tuple[Result, ...] = ()


@dataclass
class Work:
    attempt: Attempt | None = None
    # The agent has yet to be given it.
    is_new: bool = False
    # It has been decided, and its commit or its removal is owed.
    closing: Close | None = None
    refusals: int = 0
    was_questioned: bool = False
    has_looked: bool = False
    has_changed: bool = False
    is_withdrawn: bool = False
    # A job's work has been put on top of what has landed since.
    is_rebased: bool = False
    # The spans since it began whose changes are not the agent's.
    gaps: tuple[tuple[str, ...], ...] = ()
    # The person has edited the plan since the task began.
    is_plan_edited: bool = False
    # When a call of the agent's last reached for the plan, until its effect has been looked at.
    reached_at: float = 0
    has_seen_reach: bool = False
    # For the next message: the agent's edits of the plan that were undone, and a hook's refusal.
    undone: tuple[str, ...] = ()
    hook_said: str = ""

    attempts: int = 0
    done: int = 0
    total: int = 0
    # The keys of the task that `--only` names, and of the last that autoloop ticked.
    only: str = ""
    ticked: str = ""
    # Ticked in the file by someone else, so nothing has proved them.
    unproved: tuple[Named, ...] = ()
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
        self.attempt, self.is_new, self.closing, self.refusals = attempt, bool(attempt), None, 0
        self.was_questioned = self.has_looked = self.has_changed = False
        self.is_withdrawn = self.is_plan_edited = self.is_rebased = False
        self.hook_said, self.gaps = "", ()

    def reset_for_turn(self) -> None:
        self.is_new = self.has_seen_reach = False
        self.undone, self.hook_said = (), ""
