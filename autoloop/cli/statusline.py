"""`autoloop statusline`: one line for Claude Code to show under its prompt.

Claude Code runs it many times a minute, so it has a module of its own that imports little.
"""

from __future__ import annotations

import json
import sys
import time

import click

from autoloop.cli.main import terminal_command
from autoloop.core.commands import Verb
from autoloop.core.text import one_line
from autoloop.hosts.claude import allowance
from autoloop.loop import headlines
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import allowances
from autoloop.system.masking import masked


@terminal_command(Verb.STATUSLINE)
def statusline() -> None:
    given = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        told = json.loads(given)
        session = told["session_id"]
    except (ValueError, KeyError, TypeError):
        raise click.UsageError(
            "This reads Claude Code's JSON on standard input. In a terminal: autoloop status"
        ) from None
    allowance.save(str(session), allowance.of_status_line(told))
    # By session and not by folder, since the agent may have left the project with `cd`.
    for state in Database().all_live():
        if state.loop.session == session:
            click.echo(_line(state))


def _line(state: LoopState) -> str:
    line = f"autoloop: {headlines.headline(state)} {state.meter.usage.total}"
    reading = state.allowance_of(state.models.using)
    for window in reading.current(time.time()) if reading else ():
        line += f", {allowances.how_full(window)}"
    if state.loop.active and state.loop.next_steps:
        line += f", next: {one_line(masked(state.loop.next_steps[0]), 60)}"
    return line
