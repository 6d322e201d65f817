"""Every part that changes a loop. A command that only looks needs just the `LoopStore`."""

from __future__ import annotations

from pathlib import Path

from autoloop.loop.commands.goals import Goals
from autoloop.loop.commands.lifecycle import Commands
from autoloop.loop.commands.options import Choices
from autoloop.loop.commands.restore import Restores
from autoloop.loop.database import Database
from autoloop.loop.fallbacks import Fallbacks
from autoloop.loop.mid_turn import MidTurn
from autoloop.loop.recovery import Recovery
from autoloop.loop.sending import Sending
from autoloop.loop.store import LoopStore
from autoloop.loop.turns import Turns
from autoloop.loop.verification import Verification
from autoloop.modes.plan.scheduling import Jobs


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
