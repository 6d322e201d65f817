"""Deletes old checkpoints as a loop starts, and says so when set-aside work goes with them."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Collection
from contextlib import closing, suppress

from autoloop.core.notice import Level, Notice
from autoloop.core.text import names
from autoloop.loop.database import KEPT_DAYS, Database
from autoloop.loop.state import LoopState
from autoloop.workspace.checkpoints import disk_quota


def farewells(database: Database) -> dict[str, Notice]:
    """For each store that has the only copy of a task's work, what to say if it is deleted."""
    found = {}
    for state in database.with_work_set_aside():
        parked = [one for one in state.work.parked if one.handle]
        for loop in {one.job or state.id for one in parked}:
            if database.has(loop):
                tasks = names([str(one.task) for one in parked if (one.job or state.id) == loop])
                found[database.state(loop).token] = Notice(
                    f"The checkpoints of loop {loop} in {state.project} are deleted, as the oldest "
                    f"that are kept. With them goes the work that it had set aside: {tasks}.",
                    Level.WARNING,
                )
    return found


def begin(
    database: Database, started: LoopState, forgotten: Collection[str], to_say: dict[str, Notice]
) -> None:
    """In the background, since deleting may take long. The `started` loop's person is told."""

    def announce(token: str) -> None:
        # A connection serves one thread. What can't be announced is not deleted.
        with closing(Database(database.path.parent)) as own, own.transaction():
            where = (started.id, started.root, started.loop.session)
            own.add_notice(*where, to_say[token], "toast", "line")

    def prune() -> None:
        with suppress(sqlite3.Error):
            disk_quota.prune(folder, forgotten, live, KEPT_DAYS, to_say, announce)

    live = [one.token for one in database.all_live()]
    folder = database.checkpoint_folder
    if folder.exists():
        threading.Thread(target=prune, name="pruning", daemon=True).start()
