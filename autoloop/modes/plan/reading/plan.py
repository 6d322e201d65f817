"""A plan and its tasks, and which task may run.

A task waits for those that it names. It also waits for each earlier phase that blocks: spec-kit's
Setup and Foundational phases, and any other of its phases whose heading says so. No other heading
holds anything up, since a person's "Bugs" says nothing about their "Docs".
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from autoloop.core.attempt import TaskName
from autoloop.core.lazy import dataclass


@dataclass(frozen=True)
class Task:
    # The plan's own id for the task, such as T012, or else the task's position.
    id: str
    # Its own id, or else a digest of its title. Adding and moving other tasks leaves it as it is.
    key: str
    title: str
    # The task with all its details, as the agent is to see it.
    text: str
    done: bool
    depends_on: tuple[str, ...]
    phase: str
    line: int
    # How many blocking phases come before its own, and whether its own is one.
    stage: int = 0
    blocks: bool = False
    # A status such as "deferred", for which it is open and yet not run.
    held: str = ""

    @property
    def name(self) -> TaskName:
        return TaskName(self.key, self.id, self.title)

    @property
    def is_parallel(self) -> bool:
        return "[P]" in self.text.partition("\n")[0]


@dataclass(frozen=True)
class Plan:
    kind: str
    title: str
    # All that belongs to no task.
    prose: str
    # The tasks, in the order in which they would run.
    tasks: tuple[Task, ...]
    # What a person might expect to run and will not, each as a sentence.
    remarks: tuple[str, ...] = ()
    # Why it may have been misread, with the line and the fix. No loop starts on such a plan. One
    # that is under way goes on, so that a paragraph which the agent adds can't stop it.
    doubt: str = ""

    def task(self, key: str) -> Task | None:
        return next((task for task in self.tasks if task.key == key), None)

    def ready(self) -> Iterator[Task]:
        """Yields the open tasks that nothing holds up."""
        undone = {task.id: task for task in self.tasks if not task.done}
        stage = min((task.stage for task in undone.values() if task.blocks), default=None)
        for task in undone.values():
            is_due = stage is None or task.stage <= stage
            if is_due and not task.held and undone.keys().isdisjoint(task.depends_on):
                yield task

    def side_by_side(self, skipping: Collection[str]) -> Iterator[Task]:
        """Yields the ready tasks that may run at once. With [P] marks, only a run of those."""
        ready = [task for task in self.ready() if task.key not in skipping]
        has_marks = any(task.is_parallel or task.blocks for task in self.tasks)
        for task in ready:
            is_beside = task.is_parallel and ready[0].is_parallel and task.phase == ready[0].phase
            if has_marks and task is not ready[0] and not is_beside:
                return
            yield task

    def next(self, skipping: Collection[str] = ()) -> Task | None:
        skipped = set(skipping)
        return next((task for task in self.ready() if task.key not in skipped), None)

    def waiting_for(self, task: Task, skipping: Collection[str]) -> tuple[Task, ...]:
        """Returns the skipped tasks that hold this one up, directly or not."""
        needed = set(task.depends_on)
        stage = task.stage
        skipped = set(skipping)
        found = []
        # Whatever a task needs comes before it, so one pass from the end finds all.
        for other in reversed(self.tasks):
            if not other.done and (other.id in needed or (other.blocks and other.stage < stage)):
                needed.update(other.depends_on)
                stage = max(stage, other.stage)
                if other.key in skipped:
                    found.append(other)
        return tuple(reversed(found))
