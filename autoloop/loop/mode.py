"""What makes one kind of loop differ from the others. `Mode` itself is the plain loop.

Every other mode is a folder in `modes`, named in `core.loop.MODES`. Its mode.py names a subclass
of `Mode` as `MODE`. No other folder imports it.
"""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import Closed, Taken
from autoloop.core.errors import UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, mode_name
from autoloop.core.turn import Call, Turn
from autoloop.loop import authors
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.effects import Effect, Later
from autoloop.loop.rules.decisions import Decision, RuleInputs
from autoloop.loop.rules.turn_rules import TurnRules
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.loop.wording.brief import Brief
from autoloop.workspace.checkpoints.restore import Restored


@dataclass(frozen=True)
class Summary:
    """Where a mode's work stands, as far as the plain loop has to know."""

    # For each iteration's label.
    progress: str = ""
    # For a headline, in a loop that has many tasks: sentences on how many are done.
    tasks: str = ""
    # For the first message's label.
    at_start: str = ""
    # Other loops are at work for this one.
    has_children: bool = False
    # The tasks whose work only checkpoints hold, each with the loop that has those.
    set_aside: tuple[tuple[int, str], ...] = ()


@dataclass(frozen=True)
class TaskRestore:
    """What `restore --task` has to do."""

    # It is slow, and touches only the files.
    run: Callable[[], Restored]
    # The name under which the task's work is saved.
    handle: str
    # The checkpoint of the files as the task has left them.
    as_left: str = ""


class TaskDrop(ABC):
    """What `restore --drop`, or its undo, has to do. The methods are called in this order."""

    @abstractmethod
    def run(self) -> Restored:
        """Changes the files and the branch, which is slow."""

    @abstractmethod
    def take_in(self, change: Change) -> None: ...

    @abstractmethod
    def settle(self, change: Change) -> None:
        """Says how the loop now stands, once the checks have run again."""

    @abstractmethod
    def outcome(self) -> str:
        """Words what has been done."""


class Mode:
    """A mode keeps nothing itself: what it has to remember is in its part of the state."""

    # Whether it ever commits work or takes work out.
    makes_attempts: ClassVar[bool] = False
    # Whether it does one task after another, with the limit of iterations counting for each.
    has_many_tasks: ClassVar[bool] = False
    # What the start says when it suggests a check.
    without_check: ClassVar[str] = "Done will rest on the agent's word"

    def __init__(self, state: LoopState) -> None:
        self.state = state

    @classmethod
    def for_loop(cls, state: LoopState) -> Mode:
        """Makes the mode of one loop. A mode with several classes picks among them here."""
        return cls(state)

    # The five members of a mode, in the order in which an iteration meets them.

    def next_attempt(self, change: Change) -> Effect[Any] | None:
        """Between turns, closes the attempt that is decided and begins the next one.

        It returns the effect that has to run first, if any, and is called again after that. It may
        stop the loop. The checks' baseline is taken once it returns None.
        """
        return None

    def brief(self, change: Change) -> Brief:
        """Returns the mode's parts of the next message."""
        return Brief()

    def decide(
        self, change: Change, turn: Turn, known: RuleInputs
    ) -> Decision | Effect[Any] | Later:
        """Makes the one decision on a turn, or returns the effect that it needs for that."""
        return TurnRules(self.state.as_locked, turn, known).decide()

    def after_close(self, change: Change, closed: Closed, taken: Taken) -> None:
        """Goes on once `CloseAttempt` has run. `taken` has the files as that left them."""

    def summary(self) -> Summary:
        return Summary()

    # Events, which a mode overrides only if it has to hear of them.

    @classmethod
    def vet(cls, root: Path, loop: Loop, others: Sequence[LoopState]) -> list[str]:
        """Refuses a start that would fail once the person has left. Returns what to tell them."""
        return []

    @classmethod
    def suggest(cls, start: Start) -> str:
        """Returns a hint if a goal file that was started without this mode would suit it."""
        return ""

    def on_start(self, change: Change) -> None:
        """Is called once, before the new loop is recorded."""

    def is_preparing(self) -> bool:
        """Whether `next_attempt` has work to do before the session is even looked at."""
        return False

    def has_later_task(self) -> bool:
        """Whether another task is open, besides the one that is under way."""
        return False

    def watches(self, call: Call) -> bool:
        """Whether `on_call` is to be told of this call, which costs a change."""
        return False

    def on_call(self, change: Change, call: Call) -> None:
        """Is called before a tool runs in one of the loop's turns."""

    def on_turn(self, change: Change, turn: Turn) -> None:
        """Is called before a finished turn is decided, and for one that a pause has let finish."""

    def on_outside_changes(self, change: Change, before: str, after: str) -> None:
        """Is called when two checkpoints differ between which no agent of the loop was at work."""
        authors.between_turns(change, before, after)

    def on_stop(self, change: Change) -> bool:
        """Is called after a stop's checkpoint. It returns True if it has changed the files."""
        return False

    def vet_resume(self, database: Database, request: Control) -> str:
        """Returns the plain name of the request's task. It raises unless that could go on."""
        raise UsageError(notices.NO_TASKS)

    def to_accept(self, task: str) -> str:
        """Says what `resume --accept` agrees to: of the task with this plain name, or of all."""
        return ""

    def on_resume(self, change: Change, request: Control) -> None:
        """Is called while the state still has the reason for which the loop had stopped."""

    def task_restore(self, database: Database, request: Control) -> TaskRestore:
        """Finds the task that a restore names. It raises if there is none."""
        raise UsageError(notices.NO_TASKS)

    def task_drop(self, database: Database, name: str, *, is_undo: bool) -> TaskDrop:
        """Finds the task that is to be dropped. It raises if that can't be done."""
        raise UsageError(notices.NO_TASKS)

    def on_restore(self, request: Control | None, result: Restored) -> None:
        """Is called when a restore has changed files. `request` is None if it was another's."""


def mode_of(state: LoopState) -> Mode:
    """Goes by the locked options, since the agent may have edited the file's."""
    return mode_class(mode_name(state.terms.lock)).for_loop(state)


def mode_class(name: str) -> type[Mode]:
    """Returns the class `MODE` of the mode with this name. The plain loop has no name."""
    if not name:
        return Mode
    found: type[Mode] = importlib.import_module(f"autoloop.modes.{name}.mode").MODE
    return found
