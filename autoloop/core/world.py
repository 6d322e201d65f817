"""What a loop's state holds of the things outside it: processes, and the project's files."""

from __future__ import annotations

import shlex
from collections.abc import Callable

from autoloop.core.lazy import dataclass


@dataclass(frozen=True)
class Process:
    """A process, told apart from a later one with the same id."""

    pid: int
    # Its start, as a boot and a time since then, which no change of the wall clock affects.
    started: str


@dataclass(frozen=True)
class Owner:
    """One running host, open in one directory. Only the owner that a loop names may drive it."""

    host: Process
    directory: str
    # Its name in the catalog of hosts.
    kind: str = ""
    # The `autoloop run` that started the host, and whether that passes on the host's own costs.
    runner: Process | None = None
    reports_cost: bool = False
    # The host is confined, and so is each command that its service runs.
    is_sandboxed: bool = False

    def is_same(self, other: Owner) -> bool:
        """Whether both are the same host process in the same directory."""
        return self.directory == other.directory and self.host == other.host


@dataclass(frozen=True)
class Traits:
    """What a kind of host asks of a message, and what it can do."""

    title: str = ""
    # Makes an id that the host accepts for a message, always the same for one digest.
    message_id: Callable[[str], str] = str
    # Whether the host passes on all of such a message.
    fits: Callable[[str], bool] = lambda _: True
    # What a person should know when they start a loop here.
    start_remark: str = ""
    # Why it may report no allowance, if there is more to say than that an API key has none.
    allowance_remark: str = ""
    # Where it lists no background shells: the variable that names the session in each.
    shell_variable: str = ""
    # Whether autoloop can edit a model request, interrupt a silent turn, and change the model.
    edits_requests: bool = False
    breaks_silence: bool = False
    changes_model: bool = False


@dataclass(frozen=True)
class Worktree:
    """A folder of autoloop's own, in which a loop works for a project."""

    project: str
    branch: str
    # The command that prepares it, and the files that it has from the project's own folder.
    setup: str = ""
    carried: tuple[str, ...] = ()
    # A plan that the project has not committed, and that is in the way of a merge there.
    uncommitted_plan: str = ""
    # Where a plan's tasks land: how many of them run side by side.
    jobs: int = 0
    # Where one of those runs: the plan's loop, and the task's key.
    plan_loop: int = 0
    task: str = ""
    # Of a job: the worktree that has the plan's branch.
    plan_root: str = ""
    # A plan that git ignores. It is copied from folder to folder, and never committed.
    local_plan: str = ""

    @property
    def parent(self) -> int:
        """The loop for which the loop in this worktree does one task, or 0."""
        return self.plan_loop

    @property
    def merge_command(self) -> str:
        """The command with which the person takes the work into their project."""
        merge = f"git merge {self.branch}"
        if not self.uncommitted_plan:
            return merge
        plan = shlex.quote(f":/{self.uncommitted_plan}")
        return f"git stash push -u -- {plan} && {merge}"


@dataclass(frozen=True)
class OutsideEdit:
    """A change to the files between two turns, which the loop's checks did not make."""

    # The checkpoints at its two ends, and HEAD at the later one.
    before: str
    after: str
    head: str
    # A commit was under way. A hook that was killed in it may have taken lines out of the files.
    was_in_commit: bool = False


@dataclass(frozen=True)
class ChangedFiles:
    """The files that a loop has changed in all."""

    count: int
    # The first of them, and which of those are gone.
    names: tuple[str, ...]
    deleted: tuple[str, ...] = ()
