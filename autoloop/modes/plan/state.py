"""A plan's part of a loop's state. The task under way is the loop's attempt, in `state.work`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field, replace

from autoloop.core.attempt import Stretch, TaskName
from autoloop.core.lazy import dataclass
from autoloop.core.text import digest, one_line
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import ModeState

# The key of the task that follows a plan's last, if a check still fails or a note has come.
LAST_CHECKS = "(checks)"


def handle_for(task: TaskName, *, is_id_free: bool = True) -> str:
    """Names a task for `--task`: by its id, if that is free and needs no quotes in any shell."""
    is_plain = re.fullmatch(r"\w[\w.-]*", task.id, re.A)
    return task.id if is_plain and is_id_free else digest(task.key)[:8]


@dataclass(frozen=True)
class Parked:
    """An open task that waits for the person, or that they have dropped or asked for again."""

    task: TaskName
    fate: Fate
    detail: str
    # What `restore --task` takes. Empty if the task left no work.
    handle: str = ""
    # Its work that is in the files: what the person has brought back, or what was left there.
    stretches: tuple[Stretch, ...] = ()
    # The loop of the job that tried it, if one did.
    job: int = 0
    # The person has said: try it again, or for an unchanged one, tick it.
    is_retried: bool = False
    is_accepted: bool = False
    # What the agent has asked, as it wrote that.
    question: str = ""
    # What the reviewer holds against it, and whether the person has overruled that.
    objection: str = ""
    is_overruled: bool = False

    @property
    def name(self) -> str:
        """What `--task` takes for it."""
        return self.handle or handle_for(self.task)


@dataclass(frozen=True)
class TaskNote:
    """What the person has said of one task, with `resume --task`."""

    key: str
    note: str
    # The question that it answers, if the agent had asked one.
    question: str = ""


@dataclass
class PlanState(ModeState):
    MODE = "plan"

    # The plan as a whole.
    done: int = 0
    total: int = 0
    # The `READING_VERSION` by which its tasks were found. An earlier release stored none.
    reading_version: int = 0
    # The tag that Task Master was set to at the start. The loop keeps to it.
    tag: str = ""
    # The keys of the task that `--only` names, and of the last that autoloop ticked.
    only: str = ""
    ticked: str = ""
    # The tasks that someone else has ticked, so that nothing has proved them.
    unproved: tuple[TaskName, ...] = ()
    # What the agent has added to the plan, and how many tasks since the person last spoke.
    additions: tuple[str, ...] = ()
    added: int = 0
    parked: tuple[Parked, ...] = ()
    aside_in_a_row: int = 0
    answers: tuple[TaskNote, ...] = ()

    # The task under way. The agent has used a tool in it, and has changed a file.
    has_looked: bool = False
    has_changed: bool = False
    # The person has ticked or deleted the task, or has edited the plan since it began.
    is_withdrawn: bool = False
    is_plan_edited: bool = False
    # Where the agent has moved the plan, which follows when the task is committed.
    plan_moved_to: str = ""

    # This turn. When a call of the agent's last reached for the plan, until that is looked at.
    reached_at: float = 0
    has_seen_reach: bool = False
    # The agent's edits of the plan that were undone, for the next message.
    undone: tuple[str, ...] = ()

    # With `--jobs`: the tasks that jobs are at.
    running: tuple[TaskName, ...] = ()
    # How many of each job's accounts have been taken in, by the token of the job's loop.
    taken: dict[str, int] = field(default_factory=dict)
    # The commit on which the checks' results are from a job.
    proved_at: str = ""

    @property
    def waiting(self) -> tuple[Parked, ...]:
        """The parked tasks on which the person has yet to say anything."""
        return tuple(
            parked for parked in self.parked if not (parked.is_retried or parked.is_accepted)
        )

    @property
    def needing_the_person(self) -> list[Parked]:
        return [parked for parked in self.waiting if parked.fate is not Fate.DROPPED]

    def answers_to(self, key: str) -> list[TaskNote]:
        return [answer for answer in self.answers if answer.key == key]

    def waiting_as(self, fate: Fate) -> list[Parked]:
        return [parked for parked in self.waiting if parked.fate is fate]

    def progress(self, present: TaskName | None) -> str:
        """Says how many tasks are done and which are under way, as in `3/8: T4 Add a cart`."""
        if not self.total:
            return ""
        parts = [f"{self.done}/{self.total}"]
        if present:
            parts.append(str(present))
        if self.running:
            parts.append(one_line(", ".join(task.id for task in self.running), 100))
        return ": ".join(parts)

    def park(self, parked: Parked) -> None:
        self.unpark(parked.task.key)
        self.parked += (parked,)
        if parked.fate is Fate.SET_ASIDE:
            self.aside_in_a_row += 1

    def unpark(self, key: str) -> Parked | None:
        found = next((parked for parked in self.parked if parked.task.key == key), None)
        self.parked = tuple(parked for parked in self.parked if parked.task.key != key)
        return found

    def follow(self, renamed: Mapping[str, TaskName]) -> None:
        """Takes in that the tasks with these keys have been reworded."""
        self.parked = tuple(
            replace(parked, task=renamed.get(parked.task.key, parked.task))
            for parked in self.parked
        )
        self.answers = tuple(
            replace(answer, key=renamed[answer.key].key) if answer.key in renamed else answer
            for answer in self.answers
        )

    def note_done(self, key: str) -> None:
        self.aside_in_a_row = 0
        self.unproved = tuple(task for task in self.unproved if task.key != key)

    def reset_for_task(self) -> None:
        self.has_looked = False
        self.has_changed = False
        self.is_withdrawn = False
        self.is_plan_edited = False
        self.plan_moved_to = ""

    def reset_for_turn(self) -> None:
        self.has_seen_reach = False
        self.undone = ()


STATE = PlanState
