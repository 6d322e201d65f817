"""Every change that can be made to a project's loops. Looking needs only the `LoopStore`."""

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


class Controller:
    def __init__(self, root: Path, database: Database) -> None:
        self.loops = LoopStore(root, database)
        # The course of an iteration.
        self.sending = Sending(self.loops)
        self.mid_turn = MidTurn(self.loops)
        self.turns = Turns(self.loops)
        # What the person asks for.
        self.commands = Commands(self.loops)
        self.choices = Choices(self.loops)
        self.goals = Goals(self.loops)
        self.restores = Restores(self.loops)
        # What follows a failure.
        self.fallbacks = Fallbacks(self.loops)
        self.recovery = Recovery(self.loops)
