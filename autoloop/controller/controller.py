"""Every part that changes a loop. A command that only looks needs just the `LoopStore`."""

from __future__ import annotations

from pathlib import Path

from autoloop.controller.choices import Choices
from autoloop.controller.commands import Commands
from autoloop.controller.fallbacks import Fallbacks
from autoloop.controller.goals import Goals
from autoloop.controller.jobs import Jobs
from autoloop.controller.loop_store import LoopStore
from autoloop.controller.mid_turn import MidTurn
from autoloop.controller.recovery import Recovery
from autoloop.controller.restores import Restores
from autoloop.controller.sending import Sending
from autoloop.controller.turns import Turns
from autoloop.controller.verification import Verification
from autoloop.store.database import Database


class Controller:
    """The loops of one project."""

    def __init__(self, root: Path, database: Database) -> None:
        self.loops = LoopStore(root, database)
        self.choices = Choices(self.loops)
        self.commands = Commands(self.loops)
        self.turns = Turns(self.loops)
        self.sending = Sending(self.loops)
        self.mid_turn = MidTurn(self.loops)
        self.recovery = Recovery(self.loops)
        self.verification = Verification(self.loops)
        self.restores = Restores(self.loops)
        self.fallbacks = Fallbacks(self.loops)
        self.jobs = Jobs(self.loops)
        self.goals = Goals(self.loops)
