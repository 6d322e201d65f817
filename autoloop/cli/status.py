"""The terminal commands that only look: `status`, `history` and `settings`."""

from __future__ import annotations

import json

import click

from autoloop.cli.find_loop import (
    choose_loop,
    controller_of,
    has_live_loop,
    live_loops,
    open_loops,
    open_project,
    session_option,
)
from autoloop.cli.main import terminal_command
from autoloop.cli.spelling import for_terminal
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from autoloop.loop import headlines
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report import history, status
from autoloop.system.masking import masked

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@terminal_command(Verb.STATUS)
@session_option
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
@_json_option
def show_status(session: str | None, everywhere: bool, as_json: bool) -> None:
    loops = open_loops()
    live = live_loops(loops, everywhere=everywhere)
    states = [state for state in live if session in (None, state.loop.session)]
    last = loops.database.last_of_project(loops.root, session)
    if session and not (states or last):
        raise AutoloopError(f"Session {session} has no loop in {loops.root}.")
    if as_json:
        _print_json(_status_as_json(loops, states, last))
    else:
        click.echo(_status_as_text(loops, states, last, everywhere=everywhere))


def _status_as_json(loops: LoopStore, states: list[LoopState], last: LoopState | None) -> object:
    now = loops.clock()
    return {
        "project": str(loops.root),
        "loops": [status.as_json(state, now) for state in states],
        "lastEnded": status.as_json(last, now) if last else None,
        "unknownFiles": [str(loops.root / file) for file in loops.unknown_files()],
    }


def _status_as_text(
    loops: LoopStore, states: list[LoopState], last: LoopState | None, *, everywhere: bool
) -> str:
    now = loops.clock()
    paragraphs = []
    plans = {state.id for state in states if not state.parent}
    for state in states:
        if state.parent in plans and state.loop.reason == Reason.SET_ASIDE:
            continue  # its plan says the same
        text = status.describe(state, now)
        if len(plans) > 1 or state.parent:  # a command then needs --session
            text += f"\nSession: {state.loop.session}"
        if everywhere:
            text = f"Project: {state.root}\n" + text
        paragraphs.append(for_terminal(text, loops, state))
    if not states:
        paragraphs.append(
            for_terminal(f"No loop in {'any project' if everywhere else loops.root}.")
        )
        if last and not everywhere:
            paragraphs.append(for_terminal("The last one: " + status.describe(last, now)))
    paragraphs.append(for_terminal(headlines.listing([], loops.unknown_files())))
    return "\n\n".join(paragraphs).strip()


@terminal_command(Verb.HISTORY)
@click.argument("loop", type=int, required=False)
@click.option("--turn", type=int, metavar="N", help="Show iteration N whole.")
@_json_option
def show_history(loop: int | None, turn: int | None, as_json: bool) -> None:
    loops = open_loops()
    live_loops(loops)  # for the hand edits
    database = loops.database
    now = loops.clock()
    facts: object
    if turn is not None:
        facts = history.whole_turns(history.find(loops, loop), database, turn)
        text = for_terminal(history.whole_text(facts))
    elif loop is not None:
        state = history.find(loops, loop)
        facts = history.as_json(state, database, now)
        text = for_terminal(history.detail(state, database, now), loops, state)
    else:
        states = database.history(loops.root)
        facts = [status.as_json(state, now) for state in states]
        text = for_terminal(history.overview(states, now))
    if as_json:
        _print_json(facts)
    else:
        click.echo(text)


@terminal_command(Verb.SETTINGS)
@session_option
@_json_option
def show_settings(session: str | None, as_json: bool) -> None:
    from autoloop.loop.commands import options

    controller = open_project()
    if has_live_loop(controller.loops, session):
        state = choose_loop(controller.loops, Verb.SETTINGS, session)
        controller = controller_of(state, controller)
        session = state.loop.session
    chosen = controller.choices.current(session or "")
    if not as_json:
        click.echo(for_terminal(options.describe(chosen)))
        return
    facts = {}
    for name, setting in OPTIONS.items():
        value = status.json_value(chosen.values[name])
        facts[setting.key] = {"value": value, "source": chosen.sources[name]}
    _print_json(masked(facts))


def _print_json(facts: object) -> None:
    click.echo(json.dumps(facts, indent=2))
