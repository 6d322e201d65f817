"""Sees that a run's notify commands start soon, and that they have ended when the run does."""

from __future__ import annotations

import subprocess
from pathlib import Path

from autoloop.loop.database import Database
from autoloop.session import notify


class Notifier:
    def __init__(self, root: Path, database: Database) -> None:
        self._root = root
        self._database = database
        self._seen: set[int] = set()
        self._launched: list[subprocess.Popen[bytes]] = []

    def launch_new(self) -> int | None:
        """Returns the id of the process that it has started, if anything new was pending."""
        pending = {item.id for item in self._database.outbox(self._root) if item.kind == "notify"}
        if pending <= self._seen:
            return None
        self._seen |= pending
        self._launched.append(notify.launch(self._root, self._database))
        return self._launched[-1].pid

    def finish(self) -> None:
        """Waits, since a CI job may end with this process and take the others along."""
        notify.run_pending(self._root, self._database)
        for process in self._launched:
            process.wait()
