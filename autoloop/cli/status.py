"""The terminal commands that only look: `status`, `history` and `settings`."""

from __future__ import annotations

import json

import click

from autoloop.cli.find_loop import (
    choose,
    controller_of,
    live,
    open_loops,
    open_project,
    session_option,
)
from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import OPTIONS
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report import history as past
from autoloop.report import status as describe
from autoloop.system.masking import masked

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@session_option
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
@_json_option
def status(session: str | None, everywhere: bool, as_json: bool) -> None:
    """Show the loops of this project."""
    loops = open_loops()
    database = loops.database
    now = loops.clock()
    states = [one for one in live(loops, everywhere) if session in (None, one.loop.session)]
    last = database.last_of_project(loops.root, session)
    unknown = loops.unknown_files()
    if session and not (states or last):
        raise AutoloopError(f"Session {session} has no loop in {loops.root}.")
    if as_json:
        report = {
            "project": str(loops.root),
            "loops": [describe.as_json(state, now) for state in states],
            "lastEnded": last and describe.as_json(last, now),
            "unknownFiles": [str(loops.root / file) for file in unknown],
        }
        click.echo(json.dumps(report, indent=2))
        return
    parts = [_described(loops, state, with_project=everywhere) for state in states]
    if not states:
        parts = [f"No loop in {'any project' if everywhere else loops.root}."]
        if last and not everywhere:
            parts.append(f"The last one: {describe.describe(last, now)}")
    click.echo(for_terminal("\n\n".join([*parts, describe.listing([], unknown)]).strip()))


def _described(loops: LoopStore, state: LoopState, *, with_project: bool) -> str:
    project = f"Project: {state.root}\n" if with_project else ""
    text = for_terminal(describe.describe(state, loops.clock()), loops, state)
    return f"{project}{text}\nSession: {state.loop.session}"


@click.command()
@click.argument("loop", type=int, required=False)
@click.option("--turn", type=int, metavar="N", help="Show iteration N whole.")
@_json_option
def history(loop: int | None, turn: int | None, as_json: bool) -> None:
    """List this project's loops, or show number LOOP turn by turn."""
    loops = open_loops()
    live(loops, everywhere=False)
    states = loops.database.history(loops.root)
    database = loops.database
    now = loops.clock()
    report: object
    if turn is not None:
        report = whole = past.whole_turns(past.find(states, loop), database, turn)
        text = past.whole_text(whole)
    elif loop is None:
        report = [describe.as_json(state, now) for state in states]
        text = past.overview(states, now)
    else:
        state = past.find(states, loop)
        report = past.as_json(state, database, now)
        text = past.detail(state, database, now)
        text = for_terminal(text, loops, state)
    click.echo(json.dumps(report, indent=2) if as_json else for_terminal(text))


@click.command()
@session_option
@_json_option
def settings(session: str | None, as_json: bool) -> None:
    """Show each setting of the loop, or of the next one, and where it came from."""
    from autoloop.loop.commands import options

    controller = open_project()
    if any(session in (None, one.loop.session) for one in live(controller.loops, False)):
        state = choose(controller, "settings", session, lambda _: True)
        controller = controller_of(state, controller)
        session = state.loop.session
    chosen = controller.choices.current(session or "")
    report = {
        one.key: {"value": describe.json_value(chosen.values[name]), "source": chosen.sources[name]}
        for name, one in OPTIONS.items()
    }
    text = for_terminal(options.describe(chosen))
    click.echo(json.dumps(masked(report), indent=2) if as_json else text)
