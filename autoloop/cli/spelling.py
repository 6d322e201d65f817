"""Spells the commands in a message as the terminal commands that do the same there."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import click

from autoloop.core import message
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.message import CommandRef, Offer
from autoloop.core.text import printable
from autoloop.hosts import catalog
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.system.masking import masked

# In click's context: the project's loops, and the one that the command is about.
_CHOSEN = "autoloop.chosen"


def for_terminal(
    text: str,
    loops: LoopStore | None = None,
    state: LoopState | None = None,
    *,
    in_run: bool = False,
) -> str:
    """Returns a message as a terminal shows it: with its commands, no secret and no control code.

    `state` is the loop that the message is about. `in_run` says that its own run is showing it.
    """
    spell = speller(loops, state, in_run=in_run)
    return spell(text)


def speller(
    loops: LoopStore | None, state: LoopState | None, *, in_run: bool = False
) -> Callable[[str], str]:
    """Is `for_terminal` for many messages. It asks the record and PATH once for each command."""

    @cache
    def spell(command: CommandRef) -> str:
        if isinstance(command, Offer):
            return _spell(command, loops, state, in_run=in_run)
        return str(command)

    return lambda text: printable(masked(message.spelt(text, spell)))


def note_chosen_loop(loops: LoopStore, state: LoopState) -> None:
    """Records which loop the running command is about, for the commands that its errors offer."""
    click.get_current_context().meta[_CHOSEN] = (loops, state)


def error_for_terminal(error: Exception, ctx: click.Context) -> str:
    """Returns the message of an error that has ended a command."""
    loops, state = ctx.meta.get(_CHOSEN, (None, None))
    return for_terminal(str(error), loops, state)


def _spell(offer: Offer, loops: LoopStore | None, state: LoopState | None, *, in_run: bool) -> str:
    verb = offer.verb
    argument = f" {offer.argument}" if offer.argument else ""
    if verb is Verb.PAUSE and in_run:
        return "Ctrl-C"
    if verb in (Verb.RUN, Verb.CONSTRUCT):
        return f"autoloop {verb}{_host_option()}{argument}"
    is_about_the_loop = verb.spec.is_about_one_loop and offer.argument != "--file"
    is_ended_plan = offer.argument == "--task" and state and state.ending.ended
    session = _session_option(loops, state) if is_about_the_loop and not is_ended_plan else ""
    if verb is Verb.RESUME and _needs_a_host(state, has_note=bool(argument)):
        has_listener = not in_run and loops and state and loops.listener_for(state)
        if not (state and has_listener):
            return f"autoloop run --resume{_host_option(state)}{session}{argument}"
        if state.owner.kind == "codex" and state.loop.reason == Reason.INTERRUPTED:
            return f"in Codex, $auto-loop resume{argument}"  # after Esc nothing else wakes it
    return f"autoloop {verb}{session}{argument}"


def _needs_a_host(state: LoopState | None, *, has_note: bool) -> bool:
    """Says whether `autoloop resume` would work only if a host is listening."""
    if not state:
        return True
    starts_its_own_run = state.terms.is_detached and state.owner.runner
    only_passes_a_note = has_note and state.loop.active
    return not (starts_its_own_run or only_passes_a_note)


def _session_option(loops: LoopStore | None, state: LoopState | None) -> str:
    """Returns `--session ID` if a command could not tell by itself that this loop is meant."""
    if not state:
        return ""
    live = loops.database.all_live() if loops else []
    in_project = [other for other in live if other.project == state.project and not other.parent]
    if state.parent or len(in_project) > 1:
        return f" --session {state.loop.session}"
    return ""


def _host_option(state: LoopState | None = None) -> str:
    """Returns `--host NAME` if `run` could not choose a host by itself."""
    candidates = catalog.candidates()
    if len(candidates) < 2:
        return ""
    # A resume goes back to the loop's own host, and the record has the command of `--acp`.
    if state and state.owner.kind in ("acp", *(kind.name for kind in catalog.on_path())):
        return ""
    from autoloop.loop.commands import config

    try:
        configured = config.host()
    except AutoloopError:  # `run` will say what is wrong with the file
        return ""
    return "" if configured else f" --host {candidates[0].name}"
