"""Runs a loop's notify command.

This is a process of its own, so that a slow command holds nothing up, and so that it still runs
when the host or the terminal command that stopped the loop exits.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.loop.database import Database
from autoloop.record.tables import OutboxItem
from autoloop.report import status
from autoloop.system.process import command_environment, stop_tree

_COMMAND_SECONDS = 60


def run_pending(root: Path, database: Database) -> None:
    for item in database.outbox(root):
        if item.kind == "notify" and database.take_item(item):
            state = database.state(item.loop)
            failure = _run(state.terms.lock["notify"], item, database)
            if failure:
                notice = Notice(f"The notify command {failure}", Level.WARNING)
                database.add_notice(state.id, state.root, item.session, notice, "toast")


def _run(line: str, item: OutboxItem, database: Database) -> str:
    """Returns how it failed, if it did. The facts go on stdin, and never into the command line."""
    state = database.state(item.loop)
    facts = {"message": item.notice.text} | status.as_json(state, time.time())
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
        given.write(json.dumps(facts).encode() + b"\n")
        given.seek(0)
        streams: dict[str, Any] = {"stdin": given, "stdout": said, "stderr": said}
        environment = command_environment()
        try:
            process = subprocess.Popen(line, shell=True, cwd=state.root, env=environment, **streams)
            code = process.wait(_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            stop_tree(process.pid)
            process.wait()
            return f"was stopped after {_COMMAND_SECONDS} seconds."
        except (OSError, ValueError) as error:
            return f"could not start: {error}"
        said.seek(max(said.seek(0, os.SEEK_END) - 300, 0))
        last_words = one_line(said.read().decode(errors="replace"), 300)
        return f"exited {code}: {last_words}" if code else ""


if __name__ == "__main__":
    run_pending(Path(sys.argv[1]), Database(Path(sys.argv[2])))
