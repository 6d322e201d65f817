"""Joins the core and the stores. Every host and every terminal command goes through here."""

from __future__ import annotations

from pathlib import Path

from autoloop.controller.commands import Commands
from autoloop.controller.loops import Loops
from autoloop.controller.turns import Turns
from autoloop.store.record import Record


class Controller:
    """The loops of one project."""

    def __init__(self, root: Path, record: Record) -> None:
        self.loops = Loops(root, record)
        self.commands = Commands(self.loops)
        self.turns = Turns(self.loops)
