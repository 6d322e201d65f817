"""The terminal commands about a loop's checkpoints: `diff` and `restore`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.find_loop import (
    controller_of,
    numbered_loop,
    open_loops,
    open_project,
    refuse_in_agent_shell,
    sandbox_of,
)
from autoloop.cli.main import terminal_command
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import DIFF_USAGE, RESTORE_USAGE, Control
from autoloop.core.commands import Verb
from autoloop.core.errors import UsageError
from autoloop.core.text import printable
from autoloop.core.world import Worktree
from autoloop.loop import checkpoints
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report import changes, missing
from autoloop.system.masking import masked
from autoloop.workspace import worktrees

if TYPE_CHECKING:
    from autoloop.loop.controller import Controller

# By the first character of a line of the diff.
_COLORS = {"+": "green", "-": "red", "@": "cyan"}
_loop_option = click.option("--loop", type=int, metavar="ID", help="Which loop, if not the latest.")


@terminal_command(Verb.DIFF)
@click.argument("iteration", default="", metavar="[N]")
@click.option("--stat", is_flag=True, help="List only the files.")
@click.option("--task", default="", metavar="ID", help="Show all of this task of a plan.")
@_loop_option
def diff(iteration: str, stat: bool, task: str, loop: int | None) -> None:
    if iteration and task:
        raise UsageError(DIFF_USAGE)
    loops = open_loops()
    state = numbered_loop(loops, loop)
    gone = missing.of(state)
    if gone:
        click.echo(for_terminal(str(gone)), err=True)
    request = Control(Verb.DIFF, checkpoint=iteration, stat=stat, task=task)
    patch = changes.diff(state, loops.database, request)
    text = masked(patch.decode(errors="surrogateescape"))
    if not patch:
        click.echo("No file changed.", err=True)
    elif sys.stdout.isatty():
        lines = printable(text).removesuffix("\n").split("\n")
        click.echo("\n".join(click.style(line, _COLORS.get(line[:1])) for line in lines))
    else:  # byte for byte, so that `git apply` takes it
        click.echo(text.encode(errors="surrogateescape"), nl=False)


@terminal_command(Verb.RESTORE, "The present is saved first. Only a drop makes a commit.")
@click.argument("checkpoint", default="", metavar="[N|start]")
@click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="[PATH]...")
@click.option("--undo", is_flag=True, help="Take the last restore back.")
@click.option("--task", default="", metavar="ID", help="Bring back a task that was set aside.")
@click.option(
    "--drop", default="", metavar="ID", help="Take a task out, and keep it from being done."
)
@_loop_option
def restore(
    checkpoint: str, paths: tuple[str, ...], undo: bool, task: str, drop: str, loop: int | None
) -> None:
    from autoloop.loop.commands.restore import dropped_by

    refuse_in_agent_shell("restore")
    given = [target for target in (checkpoint, undo, task, drop) if target]
    if len(given) != 1:
        raise UsageError(RESTORE_USAGE)
    request = Control(
        Verb.RESTORE, checkpoint=checkpoint, paths=paths, undo=undo, task=task, drop=drop
    )
    controller = open_project()
    state = numbered_loop(controller.loops, loop)

    if dropped_by(request, controller.loops.database.store(state)):
        with sandbox_of(state):  # for --setup, the checks and the hooks
            _drop(state, request, controller)
        return
    if state.worktree and not worktrees.is_there(Path(state.root)):
        has_moved_on = _make_again(state, state.worktree, checkpoint, controller.loops.database)
        if checkpoint == state.saving.latest:  # making it again was all that was asked for
            _say_what_it_holds(state, has_moved_on=has_moved_on)
            return

    directory = Path.cwd().resolve()
    if not directory.is_relative_to(state.root):  # the loop is in a worktree
        directory = Path(state.root, directory.relative_to(state.project))
    with controller_of(state, controller).restores.of(state, request, directory) as work:
        work.run()
    click.echo(for_terminal(changes.restored(state, request, work)))
    gone = missing.of(state)
    if gone:
        click.echo(for_terminal(str(gone)))


def _drop(state: LoopState, request: Control, controller: Controller) -> None:
    """A plan that is done has its worktree, if it had one, only for as long as this takes."""
    from autoloop.run import worktree
    from autoloop.run.controls import RunControls

    database = controller.loops.database
    missing.refuse_to_resume(state, [])
    with worktree.reopened(state, database, RunControls()):
        restores = controller_of(state, controller).restores
        with restores.of(state, request, Path(state.root)) as work:
            work.run()
        click.echo(for_terminal(changes.restored(state, request, work)))
    state = database.state(state.id)
    news = worktree.tidy(state, database)
    if news:
        click.echo(for_terminal(news))


def _make_again(state: LoopState, tree: Worktree, checkpoint: str, database: Database) -> bool:
    """Makes a worktree that is gone again. Returns whether its branch has moved on since."""
    from autoloop.run import worktree

    if checkpoint:
        # Each of these raises, for a checkpoint that is unknown or pruned.
        span = checkpoints.find(state, database, checkpoint)
        database.store(state).point(span.after)
    with sandbox_of(state):  # for --setup
        said, has_moved_on = worktree.bring_back(state, tree, database)
    click.echo(for_terminal(said))
    return has_moved_on


def _say_what_it_holds(state: LoopState, *, has_moved_on: bool) -> None:
    if has_moved_on:
        click.echo(
            "That commit may be newer than the checkpoint, so the files are left as it has them. "
            f"For the checkpoint's: autoloop restore {state.saving.latest} --loop {state.id}"
        )
    else:
        click.echo("Its files are as the loop left them.")
    if not state.ending.ended:
        click.echo("To go on: autoloop run --resume")
