"""What a mode adds to the status, the view and the morning report.

`ModeReport` itself is the plain loop's, and adds nothing. Each mode's report.py names its own
subclass as `REPORT`. That file is imported only when one of the mode's loops is shown.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

from autoloop.core.attempt import TaskName
from autoloop.core.errors import UsageError
from autoloop.core.grounds import Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.loop import mode_name
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.loop.wording import notices
from autoloop.report.actions import Action, Spell
from autoloop.report.morning import Facts
from autoloop.report.rows import Row

if TYPE_CHECKING:
    from autoloop.workspace.checkpoints.compare import Difference
    from autoloop.workspace.checkpoints.join_changes import Changes
    from autoloop.workspace.checkpoints.store import Store


@dataclass(frozen=True)
class StatusPart:
    # The lines below the task, and the one above what the loop has used.
    about_task: Sequence[str] = ()
    result: str = ""
    # The values for the mode's keys in the JSON, which other loops have as null.
    facts: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class ViewPart:
    # Unless it is empty, each of these takes the place of the plain loop's: the task, and in the
    # footer the count of iterations, the checks and the next step.
    title: str = ""
    count: str = ""
    measure: str = ""
    next_step: str = ""
    # The first rows of the view's figures, and of a live loop's lists.
    figures: Sequence[Row] = ()
    lists: Sequence[Row] = ()
    # Whether the limit of iterations is for the whole loop, so that a bar can show it.
    has_iteration_bar: bool = True


@dataclass(frozen=True)
class Link:
    """A place in the report: a task by its key or else the loop's own work, and a file of that."""

    task: str = ""
    path: str = ""


@dataclass(frozen=True)
class Need:
    """One thing that needs the person, in the morning report."""

    kind: str
    title: str
    detail: str = ""
    items: Sequence[str] = ()
    # The items are paths, which are shown letter for letter.
    are_paths: bool = False
    actions: Sequence[Action] = ()
    # What the agent asks, as it wrote it.
    question: str = ""
    # Where to read more: one link for each item, or with no items one for the title.
    links: Sequence[Link] = ()


class StoredFiles(NamedTuple):
    """Files that differ, and the store that has both of their versions."""

    store: Store
    files: Sequence[Difference]


@dataclass(frozen=True)
class TaskNow:
    """A task as it stands now, however often it has been attempted."""

    name: TaskName
    outcome: str
    # Its attempts that have ended, the oldest first.
    accounts: Sequence[Account] = ()
    # The grounds of each finished attempt whose work is in the files, the oldest first.
    kept_grounds: Sequence[Grounds] = ()
    # What the person wrote below its title.
    asked: str = ""
    # What to say of it in place of its last account's detail.
    detail: str = ""
    question: str = ""
    # What the person has said of it since.
    notes: Sequence[str] = ()
    # The ids of the tasks that hold it up.
    waits_for: Sequence[str] = ()
    commits: Sequence[str] = ()
    # The loop of the job that is at it now, if one is.
    job: int = 0
    # All of its work, as far as checkpoints have it.
    work: Sequence[StoredFiles] = ()
    # Where a drop has taken its work out, if that is not the person's own checkout.
    dropped_from: str = ""
    # The commands that show it, go on with it, bring back its saved work, drop it, and bring
    # a drop to the person's own branch.
    read: Action | None = None
    resume: Action | None = None
    bring_back: Action | None = None
    drop: Action | None = None
    merge_drop: Action | None = None

    @property
    def account(self) -> Account | None:
        """Its last account, unless something has happened to the task since."""
        is_current = self.accounts and self.accounts[-1].fate == self.outcome
        return self.accounts[-1] if is_current else None


@dataclass(frozen=True)
class MorningPart:
    # The values for the mode's keys in the JSON, which other loops have as null.
    facts: Facts = field(default_factory=dict)
    # What the work is called and what it is for, unless the loop's task says that.
    title: str = ""
    purpose: str = ""
    tasks: Sequence[TaskNow] = ()
    # A sentence that the work's block has, so that the reason for a stop need not repeat it.
    result: str = ""
    # What the person may accept, has to decide, and has only to know.
    to_accept: Sequence[str] = ()
    to_decide: Sequence[Need] = ()
    to_know: Sequence[Need] = ()
    # What proves a done, unless that is the checks, the judge or the agent's word.
    rests_on: str = ""
    # The iterations that other loops have made for this one.
    iterations_of_jobs: int = 0
    # What the mode knows better of an iteration, by its number.
    about_iterations: dict[int, Facts] = field(default_factory=dict)
    # The commands that go back to earlier work. None if the files after any iteration will do.
    ways_back: Sequence[Action] | None = None


@dataclass(frozen=True)
class Listing:
    """A short list about a task or a loop, for the forms of the report to draw."""

    title: str
    items: Sequence[str]
    # The terminal always has it. So have these, unless they say otherwise.
    is_for_reviewer: bool = True
    is_on_page: bool = True


@dataclass(frozen=True)
class PageSection:
    """A Jinja template that may use the page's facts and macros, and `values` as `section`."""

    template: str
    values: object


class ModeReport:
    def __init__(self, state: LoopState) -> None:
        self.state = state

    def has_kept_work(self) -> bool:
        """Says whether the mode has kept some work, whether or not the loop is done."""
        return False

    def status(self) -> StatusPart:
        return StatusPart()

    def view(self) -> ViewPart:
        return ViewPart()

    def task_changes(self, database: Database, typed: str) -> list[Changes]:
        """Returns all that the task of this name has changed."""
        raise UsageError(notices.NO_TASKS)

    def morning(self, database: Database, spell: Spell) -> MorningPart:
        tasks = [
            TaskNow(
                account.task,
                account.fate.value,
                accounts=[account],
                kept_grounds=[account.grounds] if account.grounds else [],
                commits=[account.commit] if account.commit else [],
            )
            for account in database.tasks(self.state.id)[-1:]
        ]
        return MorningPart(tasks=tasks)

    # These draw the morning report's facts, whose secrets have been masked.

    def proof_sentence(self, facts: Facts) -> str:
        """Says what shows that the work is done. If this is empty, the usual sentence is used."""
        return ""

    def listings(self, facts: Facts) -> list[Listing] | None:
        """Returns what to list in place of the steps that the agent says it has completed."""
        return None

    def page_section(self, facts: Facts) -> PageSection | None:
        """Returns what comes before the work on the page."""
        return None


def report_of(state: LoopState) -> ModeReport:
    """Goes by the locked options, as `mode_of` does."""
    name = mode_name(state.terms.lock)
    if not name:
        return ModeReport(state)
    report: ModeReport = importlib.import_module(f"autoloop.modes.{name}.report").REPORT(state)
    return report
