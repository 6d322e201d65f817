"""The terminal commands that change a loop: `pause`, `resume`, `cancel` and `set`."""

from __future__ import annotations

from pathlib import Path

import click

from autoloop.cli import run
from autoloop.cli.find_loop import (
    choose,
    confirm,
    controller_of,
    live,
    open_project,
    refuse_in_agent_shell,
    session_option,
)
from autoloop.cli.options import Given, Grouped, accept_option, flags_of, loop_options
from autoloop.cli.run import resume_request
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import changes_of, checked_note
from autoloop.core.loop import Reason
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report import missing


@click.command()
@session_option
def pause(session: str | None) -> None:
    """Stop the loop after its current turn."""
    controller = open_project()
    state = choose(controller, "pause", session, lambda state: state.loop.active)
    controller_of(state, controller).commands.pause(state.id)
    state = controller.loops.database.state(state.id)
    may_finish = state.phase is Phase.WORKING and not state.ending.is_cut_short
    finishing = " The current turn will finish." if may_finish else ""
    text = f"Paused {state.loop.when}.{finishing} {notices.go_on(Reason.PAUSED)}"
    click.echo(for_terminal(text, controller.loops, state))


@click.command()
@click.argument("note", required=False)
@session_option
@accept_option
def resume(note: str | None, session: str | None, accept: bool) -> None:
    """Go on with a stopped loop, with a NOTE for the agent if you like."""
    refuse_in_agent_shell("resume")
    controller = open_project()
    state = choose(controller, "resume", session, lambda state: not state.loop.active)
    missing.refuse_to_resume(state, controller.loops.database.all_live())
    controller = controller_of(state, controller)
    run.resume_from_terminal(controller, state, resume_request(controller, state, note, accept))
    state = controller.loops.database.state(state.id)
    verb = "Done" if state.ending.ended else "Resumed"
    click.echo(for_terminal(f"{verb} {state.loop.when}. {state.ending.detail}".strip()))


@click.command()
@click.argument("note", required=False)
@session_option
@click.option(
    "--as", "outcome", type=click.Choice(["done", "blocked"]), help="Record this as your word."
)
def cancel(note: str | None, session: str | None, outcome: str | None) -> None:
    """End the loop and its current turn, and delete its state file."""
    if note and not outcome:
        raise click.UsageError("A note goes with --as done or --as blocked.")
    controller = open_project()
    state = choose(controller, "cancel", session, lambda _: True)
    if outcome == Reason.DONE:
        confirm("Record this loop as done, on your word?", "cancel --as done")
    elif outcome:
        refuse_in_agent_shell("cancel --as blocked")
    controller_of(state, controller).commands.cancel(
        state.id, Reason(outcome) if outcome else None, checked_note(note)
    )
    verb = f"Closed as {outcome}" if outcome else "Cancelled"
    click.echo(f"{verb} {state.loop.when}.")
    gone = missing.of(controller.loops.database.state(state.id))
    if gone:
        click.echo(for_terminal(str(gone)))


@click.command("set", cls=Grouped)
@loop_options(for_set=True)
@click.option("--task", metavar="TEXT", help="Replace the task.")
@click.option("--model", metavar="MODEL", help="Go on with this model of the same host.")
@session_option
def set_(session: str | None, **given: Given) -> None:
    """Change the loop's flags or task. The value `default` resets a flag.

    With --session and no loop there, the flags hold for that session's next loops.
    """
    changes = changes_of(flags_of(given))
    controller = open_project()
    directory = Path.cwd().resolve()
    if not session or any(one.loop.session == session for one in live(controller.loops, False)):
        state = choose(controller, "set", session, lambda _: True)
        session = state.loop.session
        directory = Path(state.owner.directory)
        controller = controller_of(state, controller)
    else:
        refuse_in_agent_shell("set")
    changes = controller.goals.typed_in(directory, changes)
    looser = controller.choices.loosened(session, changes)
    if looser:
        confirm(f"This gives the loop more room: {', '.join(looser)}. Go ahead?", "set")
    click.echo(for_terminal(controller.choices.set(session, changes)))
