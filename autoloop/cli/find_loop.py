"""Finds the project and the loop that a terminal command means, and tells a person from an agent.

The agent has a shell too, so it can run these commands. It reaches only its own session's loop.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.spelling import for_terminal, note_chosen_loop
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import lines_of, printable
from autoloop.hosts.catalog import HOSTS
from autoloop.loop import headlines
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.loop.wording import notices
from autoloop.report import history
from autoloop.system.masking import masked
from autoloop.workspace import project

if TYPE_CHECKING:
    from autoloop.loop.controller import Controller

session_option = click.option("--session", metavar="ID", help="Which loop, if there are several.")


def open_loops(*, exact: bool = False) -> LoopStore:
    """Opens the loops of the project that the current folder is in.

    Outside git nothing marks a root, so unless `exact` the nearest folder with a loop is taken.
    """
    database = Database()
    root = project.root_of(Path.cwd())
    if database.set_aside:
        click.echo(for_terminal(notices.record_replaced(str(database.set_aside)).text), err=True)
    if not exact and not project.is_repository(root):
        root = _nearest_with_a_loop(root, database)
    return LoopStore(root, database)


def _nearest_with_a_loop(start: Path, database: Database) -> Path:
    folders = (start, *start.parents)
    for folder in folders:
        if database.live(folder) or project.state_files(folder):
            return folder
    for folder in folders:
        if database.last_ended(folder):
            return folder
    return start


def open_project(*, exact: bool = False) -> Controller:
    """Opens the project as `open_loops` does, for a command that changes something."""
    loops = open_loops(exact=exact)
    return _new_controller(loops.root, loops.database)


def controller_of(state: LoopState, near: Controller) -> Controller:
    """Returns the loop's controller. That is `near`, unless the loop is in a worktree."""
    root = Path(state.root)
    return near if root == near.loops.root else _new_controller(root, near.loops.database)


def _new_controller(root: Path, database: Database) -> Controller:
    from autoloop.loop.controller import Controller  # a command that only looks needs none

    return Controller(root, database)


def sandbox_of(state: LoopState | None) -> AbstractContextManager[object]:
    """Confines a loop's commands that are run from the terminal, if its run would."""
    if not (state and state.options["sandbox"]):
        return nullcontext()
    from autoloop.run import sandbox

    subfolder = Path(state.owner.directory).relative_to(state.root)
    return sandbox.entered(
        Path(state.project), in_worktrees=bool(state.worktree), subfolder=subfolder
    )


def live_loops(loops: LoopStore, *, everywhere: bool = False) -> list[LoopState]:
    """Takes in hand edits, and returns the project's loops, in worktrees too, or all projects'."""
    roots = [loops.root]
    for state in loops.database.all_live():
        if everywhere or state.project == str(loops.root):
            roots.append(Path(state.root))
    states = []
    for root in dict.fromkeys(roots):
        states += LoopStore(root, loops.database).synced()
    return states


def has_live_loop(loops: LoopStore, session: str | None) -> bool:
    """Says whether that session, or with None any session, has a loop in the project."""
    return any(session in (None, state.loop.session) for state in live_loops(loops))


def choose_loop(
    loops: LoopStore,
    verb: Verb,
    session: str | None,
    prefer: Callable[[LoopState], object] | None = None,
) -> LoopState:
    """Returns the one live loop that a command means. `prefer` may decide among several."""
    states = live_loops(loops)
    if is_agent_shell():
        session = _agents_own_session(loops, verb, session)
    fitting = [state for state in states if session in (None, state.loop.session)]
    if not session:  # a job is meant only by its session, or from its own worktree
        fitting = [state for state in fitting if not state.parent or state.root == str(loops.root)]
    if prefer:
        fitting = [state for state in fitting if prefer(state)] or fitting
    if len(fitting) > 1:
        raise UsageError(
            "There are several loops. Add --session ID:\n" + headlines.listing(fitting)
        )
    if not fitting:
        where = f"for session {session}" if session else f"in {loops.root}"
        known = headlines.listing(states, loops.unknown_files())
        raise AutoloopError(lines_of(f"There is no loop to {verb} {where}.", known))
    note_chosen_loop(loops, fitting[0])
    return fitting[0]


def numbered_loop(loops: LoopStore, number: int | None) -> LoopState:
    """Returns the loop with that number, or else the latest. It may have ended."""
    live_loops(loops)  # for the hand edits
    state = history.find(loops, number)
    note_chosen_loop(loops, state)
    return state


def loop_with_task(
    loops: LoopStore, number: int | None, session: str | None, task: str
) -> LoopState:
    """Returns the loop that `resume --task` means. It may have ended."""
    from autoloop.loop.commands.lifecycle import with_tasks

    if not task:
        raise UsageError("--loop goes with --task. To pick a whole loop, use --session.")
    live_loops(loops)  # for the hand edits
    states = loops.database.history(loops.root)
    if session and number is None:
        states = [state for state in states if state.loop.session == session]
    state = with_tasks(states, number)
    note_chosen_loop(loops, state)
    return state


def is_agent_shell() -> bool:
    return bool(_calling_sessions())


def refuse_in_agent_shell(words: str) -> None:
    """Refuses what only a person may do. `words` are the slash command's that would do it."""
    if is_agent_shell():
        raise AutoloopError(f"Only a person can do that, with /auto-loop {words}")


def confirm(question: str, words: str) -> None:
    """Asks the person at the terminal, and ends the command unless the answer is yes."""
    refuse_in_agent_shell(words)
    if not sys.stdin.isatty():
        raise AutoloopError(
            f"That needs your confirmation, on a terminal or with /auto-loop {words}"
        )
    click.confirm(printable(masked(question)), abort=True, err=True)


def _agents_own_session(loops: LoopStore, verb: Verb, asked: str | None) -> str:
    """Returns the calling agent's session. Refuses if it has no loop, or asks for another's."""
    own = next((session for session in _calling_sessions() if loops.of_session(session)), None)
    if own is None or asked not in (None, own):
        raise AutoloopError(
            f"From an agent's shell, {verb} reaches only that session's own loop. "
            "Use a terminal of your own."
        )
    return own


def _calling_sessions() -> list[str]:
    """Returns the sessions whose shell this is: several, if one host's agent started another."""
    names = (kind.session_variable for kind in HOSTS.values())
    return [os.environ[name] for name in names if os.environ.get(name)]
