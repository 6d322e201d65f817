"""`check`: runs the checks of a loop or of a goal file now, and decides nothing by them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Notice
from autoloop.loop.commands import goal_file
from autoloop.loop.controller import Controller
from autoloop.loop.effects import Effect, Outcome
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.system.masking import masked

CALLED_OFF = "The checks were ended, as their loop has stopped."


@dataclass(frozen=True)
class ManualCheck:
    controller: Controller
    effect: Effect
    # The loop as it was when the checks began.
    state: LoopState | None

    def is_called_off(self) -> bool:
        if not self.state:
            return False
        now = self.controller.loops.database.state(self.state.id)
        return now.ending.ended or (self.state.loop.active and not now.loop.active)

    def finish(self, outcome: Outcome) -> Notice:
        if self.state:
            self.controller.verification.submit(self.effect, outcome)
        return masked(notices.checked(outcome.evidence, self.effect.terms.checks))


def prepare(
    controller: Controller, session: str, directory: Path, state: LoopState | None, request: Control
) -> ManualCheck | Notice:
    """A dry run gives its answer at once."""
    loops = controller.loops
    if state:
        effect = controller.verification.on_demand(state)
    elif request.goal:
        effect = goal_file.effect(loops.root, loops.database, session, directory, request.goal)
    else:  # a goal.md may have been cloned, so it runs only when it is named
        raise AutoloopError(
            "There is no loop to check. For a goal file: /auto-loop check --file goal.md"
        )
    if request.dry_run:
        return Notice(goal_file.describe(effect))
    if not (state or effect.terms.checks):
        raise AutoloopError(f"{request.goal} has no checks. List them under checks: at its top.")
    return ManualCheck(controller, effect, state)
