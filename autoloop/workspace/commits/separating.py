"""Tells the agent's work in one file from the person's, for the commit and for the index."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from autoloop.workspace.commits.merging import ConflictError, Objects, Step, Version, has_most_of


@dataclass(frozen=True)
class File:
    """All as the project's repository would hold it."""

    objects: Objects
    # The agent's changes, in the order in which it made them.
    steps: list[Step]
    # In HEAD when the task began, in HEAD now, and in the index.
    first: Version
    head: Version
    staged: Version
    # Whether that was staged in one of the attempt's turns.
    is_staged_by_agent: bool

    @property
    def goal(self) -> Version:
        """With the person's work in it."""
        return self.steps[-1][1]

    def for_commit(self, on_disk: Version) -> Version:
        """Raises ConflictError."""
        if self.head == self.first:
            return self._applied(self.head)
        if self.head == self.goal:
            return self.head
        # Commits were made meanwhile, and may hold any draft of the agent's.
        with suppress(ConflictError):
            if self._undoes_nothing(replayed := self._replayed(), on_disk):
                return replayed
        return self._applied(self.head)

    def without(self, uncommitted: Step, committed: Version) -> Version:
        """Raises ConflictError. An agent that pops a stash seems to write the person's lines."""
        read = self.objects.read
        (old, new) = uncommitted
        if has_most_of((read(self.head), read(committed)), (read(old), read(new))):
            return self.objects.merged(new, committed, old)
        return committed

    def for_index(self, committed: Version) -> Version:
        """Raises ConflictError."""
        if self.staged in (self.head, committed):
            return committed
        is_agents = self.is_staged_by_agent or self.staged == self.goal
        if is_agents and self.goal == committed:
            return committed
        with suppress(ConflictError):
            return self.objects.merged(self.head, self.staged, committed)
        try:
            return self._applied(self.staged)
        except ConflictError:
            if is_agents:  # a draft of the agent's, which took the person's lines along
                return self.goal
            raise

    def _applied(self, onto: Version) -> Version:
        return self.objects.applied(onto, self.steps)

    def _replayed(self) -> Version:
        """From the task's beginning, with those of the person's changes that are committed."""
        result = last = self.first
        for old, new in self.steps:
            if self._is_committed(last, old):
                result = self.objects.merged(last, result, old)
            result = self.objects.merged(old, result, new)
            last = new
        return result

    def _is_committed(self, old: Version, new: Version) -> bool:
        try:
            return self.objects.merged(old, self.head, new) == self.head
        except ConflictError:
            return False

    def _undoes_nothing(self, result: Version, on_disk: Version) -> bool:
        """A line on which HEAD and the work tree agree is someone's committed work."""
        lines = self.objects.lines
        ours = lines(result)
        head = lines(self.head)
        there = lines(on_disk)
        dropped = (head & there) - ours
        revived = ours - (head | there)
        return not (dropped or revived)


def not_undone(objects: Objects, steps: list[Step], on_disk: Version) -> list[Step]:
    """Without the steps that someone has taken out of the file again, as `git stash` would."""
    return [step for step in steps if not is_undone(objects, step, on_disk)]


def is_undone(objects: Objects, step: Step, on_disk: Version) -> bool:
    """Whether the file lacks a change that would still fit into it."""
    try:
        return objects.merged(step[0], on_disk, step[1]).id != on_disk.id
    except ConflictError:  # someone has gone on from there
        return False
