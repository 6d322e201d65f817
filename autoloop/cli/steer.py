"""The terminal commands that change a loop: `pause`, `resume`, `cancel` and `set`."""

from __future__ import annotations

from pathlib import Path

import click

from autoloop.cli.find_loop import (
    choose_loop,
    confirm,
    controller_of,
    has_live_loop,
    loop_with_task,
    open_project,
    refuse_in_agent_shell,
    session_option,
)
from autoloop.cli.main import terminal_command
from autoloop.cli.options import (
    GroupedCommand,
    OptionValue,
    accept_option,
    flags_of,
    loop_options,
    task_options,
)
from autoloop.cli.run import resume_from_terminal, resume_request
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import changes_of, checked_note
from autoloop.core.commands import Verb
from autoloop.core.loop import Reason
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report import missing


@terminal_command(Verb.PAUSE)
@session_option
def pause(session: str | None) -> None:
    controller = open_project()
    loops = controller.loops
    state = choose_loop(loops, Verb.PAUSE, session, prefer=lambda state: state.loop.active)
    controller_of(state, controller).commands.pause(state.id)
    state = loops.database.state(state.id)
    text = f"Paused {state.loop.when}. "
    if state.phase is Phase.WORKING and not state.ending.is_cut_short:
        text += "The current turn will finish. "
    click.echo(for_terminal(text + notices.go_on(Reason.PAUSED), loops, state))


@terminal_command(Verb.RESUME)
@click.argument("note", required=False)
@session_option
@accept_option
@task_options
def resume(
    note: str | None, session: str | None, accept: bool, task: str, loop: int | None
) -> None:
    refuse_in_agent_shell("resume")
    controller = open_project()
    loops = controller.loops
    if task or loop is not None:
        state = loop_with_task(loops, loop, session, task)
    else:
        state = choose_loop(loops, Verb.RESUME, session, prefer=lambda state: not state.loop.active)
    missing.refuse_to_resume(state, loops.database.all_live())
    controller = controller_of(state, controller)
    request = resume_request(controller, state, note, accept=accept, task=task)
    resume_from_terminal(controller, state, request)
    state = loops.database.state(state.id)
    what = "Done" if state.ending.ended else "Resumed"
    click.echo(for_terminal(f"{what} {state.loop.when}. " + state.ending.detail).strip())


@terminal_command(Verb.CANCEL)
@click.argument("note", required=False)
@session_option
@click.option(
    "--as", "outcome", type=click.Choice(["done", "blocked"]), help="Record this as your word."
)
def cancel(note: str | None, session: str | None, outcome: str | None) -> None:
    if note and not outcome:
        raise click.UsageError("A note goes with --as done or --as blocked.")
    controller = open_project()
    state = choose_loop(controller.loops, Verb.CANCEL, session)
    reason = Reason(outcome) if outcome else None
    if reason is Reason.DONE:
        confirm("Record this loop as done, on your word?", "cancel --as done")
    elif reason is Reason.BLOCKED:
        refuse_in_agent_shell("cancel --as blocked")
    controller_of(state, controller).commands.cancel(state.id, reason, checked_note(note))
    what = f"Closed as {reason}" if reason else "Cancelled"
    click.echo(f"{what} {state.loop.when}.")
    gone = missing.of(controller.loops.database.state(state.id))
    if gone:
        click.echo(for_terminal(str(gone)))


@terminal_command(
    Verb.SET,
    "With --session and no loop there, the flags hold for that session's next loops.",
    cls=GroupedCommand,
)
@loop_options(for_set=True)
@click.option("--task", metavar="TEXT", help="Replace the task.")
@click.option("--model", metavar="MODEL", help="Go on with this model of the same host.")
@session_option
def set_(session: str | None, **given: OptionValue) -> None:
    changes = changes_of(flags_of(given))
    controller = open_project()
    if session and not has_live_loop(controller.loops, session):
        refuse_in_agent_shell("set")
        directory = Path.cwd().resolve()
    else:
        state = choose_loop(controller.loops, Verb.SET, session)
        session = state.loop.session
        directory = Path(state.owner.directory)
        controller = controller_of(state, controller)
    changes = controller.goals.typed_in(directory, changes)
    looser = controller.choices.loosened(session, changes)
    if looser:
        confirm(f"This gives the loop more room: {', '.join(looser)}. Go ahead?", "set")
    click.echo(for_terminal(controller.choices.set(session, changes)))
