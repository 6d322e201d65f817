"""Joins core, store and verify. Every host and every terminal command goes through here."""

from __future__ import annotations

from pathlib import Path

from autoloop.controller.choices import Choices
from autoloop.controller.commands import Commands
from autoloop.controller.goals import Goals
from autoloop.controller.loops import Loops
from autoloop.controller.oversight import Oversight
from autoloop.controller.recovery import Recovery
from autoloop.controller.sending import Sending
from autoloop.controller.turns import Turns
from autoloop.controller.verification import Verification
from autoloop.store.record import Record


class Controller:
    """The loops of one project."""

    def __init__(self, root: Path, record: Record) -> None:
        self.loops = Loops(root, record)
        self.choices = Choices(self.loops)
        self.commands = Commands(self.loops, self.choices)
        self.turns = Turns(self.loops)
        self.sending = Sending(self.loops)
        self.oversight = Oversight(self.loops)
        self.recovery = Recovery(self.loops)
        self.verification = Verification(self.loops)
        self.goals = Goals(self.loops, self.choices)
