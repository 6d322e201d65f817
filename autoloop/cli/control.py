"""`autoloop status`, `pause`, `resume` and `cancel`."""

from __future__ import annotations

import json

import click

from autoloop.cli.choose import choose, open_project, refuse_in_agent_shell
from autoloop.controller import status as describe
from autoloop.core.arguments import checked_task
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import PAUSE, RESUME
from autoloop.core.text import printable
from autoloop.store.entry import Phase

_session_option = click.option("--session", metavar="ID", help="Which loop, if there are several.")


@click.command()
@_session_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(session: str | None, as_json: bool) -> None:
    """Show the loops of this project."""
    loops = open_project().loops
    entries = [entry for entry in loops.fresh() if session in (None, entry.loop.session)]
    last, unknown = loops.record.last_ended(loops.root, session), loops.unknown_files()
    if session and not (entries or last):
        raise AutoloopError(f"Session {session} has no loop in {loops.root}.")
    if as_json:
        report = {
            "project": str(loops.root),
            "loops": [describe.as_json(entry) for entry in entries],
            "lastEnded": last and describe.as_json(last),
            "unknownFiles": [str(loops.root / file) for file in unknown],
        }
        click.echo(json.dumps(report, indent=2))
        return
    parts = [f"{describe.describe(entry)}\nSession: {entry.loop.session}" for entry in entries]
    if not entries:
        parts = [
            f"No loop in {loops.root}.",
            f"The last one: {describe.describe(last)}" if last else "",
        ]
    text = "\n\n".join(filter(None, parts))
    text = text.replace(RESUME, "autoloop resume").replace(PAUSE, "autoloop pause")
    click.echo(printable(f"{text}\n\n{describe.listing([], unknown)}".strip()))


@click.command()
@_session_option
def pause(session: str | None) -> None:
    """Stop the loop after its current turn."""
    controller = open_project()
    entry = choose(controller, "pause", session, lambda entry: entry.loop.active)
    controller.commands.pause(entry.id)
    finishing = " The current turn will finish." if entry.phase is Phase.WORKING else ""
    click.echo(f"Paused at iteration {entry.loop.count}.{finishing} To go on: autoloop resume")


@click.command()
@click.argument("note", required=False)
@_session_option
def resume(note: str | None, session: str | None) -> None:
    """Go on with a stopped loop, with a NOTE for the agent if you like."""
    refuse_in_agent_shell("resume")
    controller = open_project()
    entry = choose(controller, "resume", session, lambda entry: not entry.loop.active)
    controller.commands.resume_from_outside(entry.id, checked_task(note) if note else "")
    click.echo(f"Resumed at iteration {controller.loops.record.entry(entry.id).loop.count}.")


@click.command()
@_session_option
def cancel(session: str | None) -> None:
    """End the loop and its current turn, and delete its state file."""
    controller = open_project()
    entry = choose(controller, "cancel", session, lambda _: True)
    controller.commands.cancel(entry.id)
    click.echo(f"Cancelled at iteration {entry.loop.count}.")
