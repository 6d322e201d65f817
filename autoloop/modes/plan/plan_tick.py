"""Ticks an attempt's task: in the plan's file, and in the plan's committed version."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autoloop.core.attempt import Attempt
from autoloop.core.closing import PlanFile
from autoloop.core.errors import StateFileError
from autoloop.core.text import unix_lines
from autoloop.modes.plan import plan_file
from autoloop.modes.plan import reading as plans
from autoloop.statefile import disk
from autoloop.workspace import project
from autoloop.workspace.commits.split_edits import Rewrite
from autoloop.workspace.paths import inside


@dataclass
class PlanTick:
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
        if self.plan.moved_to and not path.exists():  # an earlier try has moved it
            return
        self._made = plan_file.edit(self.root, self.plan.name, self._ticked)
        ticked = self._made[1]
        unticked = plans.ticked(ticked, self._key_in(ticked), done=False)
        disk.discard_spares(path, (ticked.encode(), unticked.encode()))
        if self.plan.moved_to:
            (self.root / self.plan.moved_to).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.root / self.plan.moved_to)

    def is_made(self) -> bool:
        if self.plan.moved_to and not (self.root / self.rewrite.path).exists():
            return True
        text, _plan = plan_file.load(self.root, self.plan.name)
        return self._ticked(text) == text

    def take_back(self) -> None:
        before, after = self._made

        def unticked(text: str) -> str:
            if text == after != before:
                return before
            return plans.ticked(text, self._key_in(text), done=False)

        if self.plan.moved_to:
            path = self.root / self.rewrite.path
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / self.plan.moved_to, path)
        plan_file.edit(self.root, self.plan.name, unticked)

    def undo_agents_edits(self) -> None:
        plan = self.plan
        if plan.is_as_it_began:
            plan_file.edit(
                self.root, plan.name, lambda text: plan.began if text == plan.text else text
            )

    def _ticked(self, text: str) -> str:
        return plans.ticked(text, self._key_in(text))

    def _ticked_version(self, data: bytes) -> bytes:
        """Edits a committed or staged version of the plan. The person's own edits stay out."""
        with suppress(StateFileError, UnicodeDecodeError):
            if not (self._is_as_it_began(data) or self._was_committed):
                return self._ticked(data.decode()).encode()
            whole = plans.ticked(self.plan.text, self.attempt.task.key)
            return (whole if b"\r\n" in data else whole.replace("\r\n", "\n")).encode()
        return data

    def _is_as_it_began(self, version: bytes) -> bool:
        """Whether all that the plan has beyond this version is this task's doing."""
        held = unix_lines(version.decode(errors="replace"))
        return self.plan.is_as_it_began and held == unix_lines(self.plan.began)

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
        key = self.attempt.task.key
        if text == self.plan.text:
            return key
        task = plans.follow(plans.read(self.plan.text), plans.read(text), key)
        return task.key if task else ""


def real_path(root: Path, plan: str) -> str:
    """As checkpoints and commits know a plan that is reached through a link."""
    return inside(root, plan).relative_to(root).as_posix() if plan else ""
