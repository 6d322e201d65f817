"""Finds the project and the loop that a terminal command means."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import printable
from autoloop.hosts.catalog import HOSTS
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.loop.wording import notices
from autoloop.report import history, status
from autoloop.system.masking import masked
from autoloop.workspace import project

if TYPE_CHECKING:
    from autoloop.loop.controller import Controller

# In click's context: the project's loops, and the one that the command is about.
CHOSEN = "autoloop.chosen"

session_option = click.option("--session", metavar="ID", help="Which loop, if there are several.")


def open_loops(*, exact: bool = False) -> LoopStore:
    """Outside git nothing marks a root, so unless `exact` the nearest folder with a loop is it."""
    database = Database()
    root = project.root_of(Path.cwd())
    if database.set_aside:
        click.echo(for_terminal(notices.record_replaced(str(database.set_aside)).text), err=True)
    if not exact and not project.is_repository(root):
        folders = (root, *root.parents)
        in_use = (up for up in folders if database.live(up) or project.state_files(up))
        root = next(in_use, None) or next(filter(database.last_ended, folders), root)
    return LoopStore(root, database)


def open_project(*, exact: bool = False) -> Controller:
    loops = open_loops(exact=exact)
    return _controller(loops.root, loops.database)


def _controller(root: Path, database: Database) -> Controller:
    from autoloop.loop.controller import Controller  # a command that only looks needs none

    return Controller(root, database)


def live(loops: LoopStore, everywhere: bool) -> list[LoopState]:
    """The project's loops, in worktrees too, or every project's, with hand edits taken in."""
    known = loops.database.all_live()
    roots = [
        loops.root,
        *(Path(one.root) for one in known if everywhere or one.project == str(loops.root)),
    ]
    stores = (LoopStore(root, loops.database) for root in dict.fromkeys(roots))
    return [state for store in stores for state in store.synced()]


def choose(
    controller: Controller, verb: str, session: str | None, suits: Callable[[LoopState], bool]
) -> LoopState:
    loops = controller.loops
    states = live(loops, everywhere=False)
    callers = _calling_sessions()
    if callers:
        caller = next(filter(loops.of_session, callers), callers[0])
        if session not in (None, caller) or not loops.of_session(caller):
            raise AutoloopError(
                f"From an agent's shell, {verb} reaches only that session's own loop. "
                "Use a terminal of your own."
            )
        session = caller
    named = [state for state in states if session in (None, state.loop.session)]
    # A job is meant only by its session, or from its own worktree.
    named = [one for one in named if session or not one.plan_loop or one.root == str(loops.root)]
    fitting = list(filter(suits, named)) or named
    if len(fitting) > 1:
        raise UsageError(f"There are several loops. Add --session ID:\n{status.listing(fitting)}")
    if not fitting:
        where = f"for session {session}" if session else f"in {loops.root}"
        known = status.listing(states, loops.unknown_files())
        raise AutoloopError(f"There is no loop to {verb} {where}.\n{known}".strip())
    click.get_current_context().meta[CHOSEN] = loops, fitting[0]
    return fitting[0]


def controller_of(state: LoopState, near: Controller) -> Controller:
    """A loop in a worktree has one of its own."""
    root = Path(state.root)
    return near if root == near.loops.root else _controller(root, near.loops.database)


def numbered(loops: LoopStore, number: int | None) -> LoopState:
    """A loop that may have ended."""
    live(loops, everywhere=False)
    state = history.find(loops.database.history(loops.root), number)
    click.get_current_context().meta[CHOSEN] = loops, state
    return state


def is_agent_shell() -> bool:
    return bool(_calling_sessions())


def refuse_in_agent_shell(verb: str) -> None:
    if is_agent_shell():
        raise AutoloopError(f"Only a person can do that, with /auto-loop {verb}")


def confirm(question: str, verb: str) -> None:
    """For what the agent, which has a shell too, must not be able to do by itself."""
    refuse_in_agent_shell(verb)
    if not sys.stdin.isatty():
        where = f"on a terminal or with /auto-loop {verb}"
        raise AutoloopError(f"That needs your confirmation, {where}")
    click.confirm(printable(masked(question)), abort=True, err=True)


def _calling_sessions() -> list[str]:
    """Several, when one host was started from the shell of another's agent."""
    names = (kind.session_variable for kind in HOSTS.values())
    return [os.environ[name] for name in names if os.environ.get(name)]
