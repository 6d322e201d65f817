"""`autoloop statusline`: one line for Claude Code to show under its prompt."""

from __future__ import annotations

import json
import sys

import click

from autoloop.core.text import one_line
from autoloop.loop.database import Database
from autoloop.report import status
from autoloop.system.masking import masked


@click.command()
def statusline() -> None:
    """Print the session's loop in one line, or nothing. For Claude Code's statusLine setting."""
    try:
        session = json.loads("" if sys.stdin.isatty() else sys.stdin.buffer.read())["session_id"]
    except (ValueError, KeyError, TypeError):
        raise click.UsageError(
            "This reads Claude Code's JSON on standard input. In a terminal: autoloop status"
        ) from None
    # By session and not by folder, since the agent may have left the project with `cd`.
    for state in Database().all_live():
        if state.loop.session == session:
            steps = state.loop.next_steps if state.loop.active else ()
            step = f", next: {one_line(masked(steps[0]), 60)}" if steps else ""
            click.echo(f"autoloop: {status.headline(state)}, {state.meter.usage.total}{step}")
