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

from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report import status
from autoloop.system.process import command_environment, stop_tree

_COMMAND_SECONDS = 60
# How much of a failed command's output is shown.
_LAST_BYTES = 300


def run_pending(root: Path, database: Database) -> None:
    """Runs the command for each notice in the project's outbox that asks for it."""
    for item in database.outbox(root):
        if item.kind == "notify" and database.take_item(item):
            state = database.state(item.loop)
            failure = _run(state, item.notice)
            if failure:
                notice = Notice(f"The notify command {failure}", Level.WARNING)
                database.add_notice(state.id, state.root, item.session, notice, "toast")


def _run(state: LoopState, notice: Notice) -> str:
    """Runs the loop's command, and returns how it failed, if it did.

    The facts go on stdin, and never into the command line.
    """
    facts = {"message": notice.text} | status.as_json(state, time.time())
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
        stdin.write(json.dumps(facts).encode() + b"\n")
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                state.terms.lock["notify"],
                shell=True,
                cwd=state.root,
                env=command_environment(),
                stdin=stdin,
                stdout=output,
                stderr=output,
            )
            code = process.wait(_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            stop_tree(process.pid)
            process.wait()
            return f"was stopped after {_COMMAND_SECONDS} seconds."
        except (OSError, ValueError) as error:
            return f"could not start: {error}"
        if not code:
            return ""
        size = output.seek(0, os.SEEK_END)
        output.seek(max(size - _LAST_BYTES, 0))
        last_words = one_line(output.read().decode(errors="replace"), _LAST_BYTES)
        return f"exited {code}: {last_words}"


if __name__ == "__main__":
    run_pending(Path(sys.argv[1]), Database(Path(sys.argv[2])))
