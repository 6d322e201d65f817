"""The slow end of a task: its commit with its tick, or its removal. It is safe to do again."""

from __future__ import annotations

import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from autoloop.core.attempt import Attempt
from autoloop.core.errors import StateFileError
from autoloop.core.lazy import dataclass
from autoloop.core.text import unix_lines
from autoloop.loop.attempts import CloseAttempt, real_path
from autoloop.modes.plan import plan_file, reading
from autoloop.statefile import disk
from autoloop.workspace import project
from autoloop.workspace.commits.split_edits import Rewrite


@dataclass(frozen=True)
class PlanFile:
    """The plan that has the attempt's task."""

    name: str
    # Its text now, and as the task began.
    text: str
    began: str
    # Whether the two differ only by the agent's own edits within its task.
    is_as_it_began: bool
    # Where the agent has moved it.
    moved_to: str = ""


@dataclass(frozen=True)
class CloseTask(CloseAttempt):
    plan: PlanFile

    def tick(self) -> PlanTick:
        return PlanTick(self.store.root, self.plan, self.closing.attempt)


@dataclass
class PlanTick:
    """Ticks an attempt's task: in the plan's file, and in the plan's committed version."""

    root: Path
    plan: PlanFile
    attempt: Attempt
    # The file's text before and after `make`.
    _made: tuple[str, str] = ("", "")

    @cached_property
    def rewrite(self) -> Rewrite:
        path = real_path(self.root, self.plan.name)
        return Rewrite(path, self._ticked_version, self.plan.moved_to)

    def make(self) -> None:
        path = self.root / self.rewrite.path
        if self._has_moved():  # in an earlier try
            return
        self._made = plan_file.edit(self.root, self.plan.name, self._ticked)
        _, ticked = self._made
        unticked = reading.ticked(ticked, self._key_in(ticked), done=False)
        disk.discard_spares(path, (ticked.encode(), unticked.encode()))
        if self.plan.moved_to:
            (self.root / self.plan.moved_to).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.root / self.plan.moved_to)

    def is_made(self) -> bool:
        if self._has_moved():
            return True
        text, _ = plan_file.load(self.root, self.plan.name, reading.tag_of(self.attempt.task.key))
        return self._ticked(text) == text

    def take_back(self) -> None:
        before, after = self._made

        def unticked(text: str) -> str:
            if text == after and after != before:
                return before
            return reading.ticked(text, self._key_in(text), done=False)

        if self.plan.moved_to:
            path = self.root / self.rewrite.path
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / self.plan.moved_to, path)
        plan_file.edit(self.root, self.plan.name, unticked)

    def undo_agents_edits(self) -> None:
        plan = self.plan

        def as_it_began(text: str) -> str:
            return plan.began if text == plan.text else text

        if plan.is_as_it_began:
            plan_file.edit(self.root, plan.name, as_it_began)

    def _has_moved(self) -> bool:
        return bool(self.plan.moved_to) and not (self.root / self.rewrite.path).exists()

    def _ticked(self, text: str) -> str:
        return reading.ticked(text, self._key_in(text))

    def _ticked_version(self, data: bytes) -> bytes:
        """Edits a committed or staged version of the plan. The person's own edits stay out."""
        with suppress(StateFileError, UnicodeDecodeError):
            if not (self._is_as_it_began(data) or self._was_committed):
                return self._ticked(data.decode()).encode()
            whole = reading.ticked(self.plan.text, self.attempt.task.key)
            return (whole if b"\r\n" in data else whole.replace("\r\n", "\n")).encode()
        return data

    def _is_as_it_began(self, version: bytes) -> bool:
        """Whether all that the plan has beyond this version is this task's doing."""
        text = unix_lines(version.decode(errors="replace"))
        return self.plan.is_as_it_began and text == unix_lines(self.plan.began)

    @cached_property
    def _was_committed(self) -> bool:
        """Whether the version that HEAD had when the task began is such a one."""
        if not (self.plan.is_as_it_began and self.attempt.head):
            return False
        with suppress(OSError):  # it is untracked
            committed = project.committed_content(self.root, self.attempt.head, self.rewrite.path)
            return self._is_as_it_began(committed)
        return False

    def _key_in(self, text: str) -> str:
        """Finds the task's key in a version of the plan, in which it may have been reworded."""
        key = self.attempt.task.key
        if text == self.plan.text:
            return key
        tag = reading.tag_of(key)
        task = reading.follow(reading.read(self.plan.text, tag), reading.read(text, tag), key)
        return task.key if task else ""
