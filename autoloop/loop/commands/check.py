"""`check`: runs the checks of a loop or of a goal file now, and decides nothing by them."""

from __future__ import annotations

from pathlib import Path

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence
from autoloop.core.lazy import dataclass
from autoloop.core.message import offer
from autoloop.core.notice import Notice
from autoloop.loop import verification
from autoloop.loop.commands import goal_file
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.loop.verification import CheckOnDemand
from autoloop.loop.wording import notices
from autoloop.system.masking import masked

CALLED_OFF = "The checks were ended, as their loop has stopped."


@dataclass(frozen=True)
class ManualCheck:
    loops: LoopStore
    effect: CheckOnDemand
    # The loop as it was when the checks began. A goal file's checks have none.
    state: LoopState | None

    def is_called_off(self) -> bool:
        if not self.state:
            return False
        now = self.loops.database.state(self.state.id)
        return now.ending.ended or (self.state.loop.active and not now.loop.active)

    def finish(self, evidence: Evidence) -> Notice:
        """Keeps the results as the loop's newest, and returns what to tell the person."""
        if self.state:
            self.loops.take_in(self.effect, evidence)
        return masked(notices.checked(evidence, self.effect.checks.loop.checks))


def prepare(
    controller: Controller, session: str, directory: Path, state: LoopState | None, request: Control
) -> ManualCheck | Notice:
    """A dry run gives its answer at once."""
    loops = controller.loops
    if state:
        effect = verification.on_demand(state, loops.database)
    elif request.goal:
        checks = goal_file.checks_of(loops.root, loops.database, session, directory, request.goal)
        effect = CheckOnDemand(0, request.goal, checks)
    else:  # a goal.md may have been cloned, so it runs only when it is named
        raise AutoloopError(
            "There is no loop to check. For a goal file: "
            + offer(Verb.CHECK, "--file")
            + " goal.md"
        )
    if request.dry_run:
        return Notice(goal_file.describe(effect.checks))
    if not (state or effect.checks.loop.checks):
        raise AutoloopError(f"{request.goal} has no checks. List them under checks: at its top.")
    return ManualCheck(loops, effect, state)
