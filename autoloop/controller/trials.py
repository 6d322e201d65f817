"""`check`: runs the checks of a loop or of a goal file now, and decides nothing by them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from autoloop.controller import Controller, goals
from autoloop.controller.inquiry import Inquiry, Outcome
from autoloop.core import notices
from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Notice
from autoloop.store.entry import Entry
from autoloop.store.masking import masked

CALLED_OFF = "The checks were ended, as their loop has stopped."


@dataclass(frozen=True)
class Trial:
    controller: Controller
    inquiry: Inquiry
    # The loop as it was when the checks began.
    entry: Entry | None

    def is_called_off(self) -> bool:
        if not self.entry:
            return False
        now = self.controller.loops.record.entry(self.entry.id)
        return now.ended or (self.entry.loop.active and not now.loop.active)

    def finish(self, outcome: Outcome) -> Notice:
        if self.entry:
            self.controller.verification.submit(self.inquiry, outcome)
        return masked(notices.checked(outcome.evidence, self.inquiry.terms.checks))


def prepare(
    controller: Controller, session: str, directory: Path, entry: Entry | None, request: Control
) -> Trial | Notice:
    """A dry run gives its answer at once."""
    if entry:
        inquiry = controller.verification.on_demand(entry)
    elif request.goal:
        inquiry = controller.goals.inquiry(session, directory, request.goal)
    else:  # a goal.md may have been cloned, so it runs only when it is named
        raise AutoloopError(
            "There is no loop to check. For a goal file: /auto-loop check --file goal.md"
        )
    if request.dry_run:
        return Notice(goals.describe(inquiry))
    if not (entry or inquiry.terms.checks):
        raise AutoloopError(f"{request.goal} has no checks. List them under checks: at its top.")
    return Trial(controller, inquiry, entry)
