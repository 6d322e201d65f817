"""The terminal commands about a loop's checkpoints: `diff` and `restore`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from autoloop.cli.find_loop import (
    controller_of,
    numbered,
    open_loops,
    open_project,
    refuse_in_agent_shell,
)
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import RESTORE_USAGE, Control, Verb
from autoloop.core.errors import UsageError
from autoloop.core.text import printable
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report import changes, missing
from autoloop.system.masking import masked
from autoloop.workspace import worktrees

_COLORS = {"+": "green", "-": "red", "@": "cyan"}
_loop_option = click.option("--loop", type=int, metavar="ID", help="Which loop, if not the latest.")


@click.command()
@click.argument("iteration", default="", metavar="[N]")
@click.option("--stat", is_flag=True, help="List only the files.")
@_loop_option
def diff(iteration: str, stat: bool, loop: int | None) -> None:
    """Show what iteration N changed, or the whole loop."""
    loops = open_loops()
    request = Control(Verb.DIFF, checkpoint=iteration, stat=stat)
    state = numbered(loops, loop)
    gone = missing.of(state)
    if gone:
        click.echo(for_terminal(str(gone)), err=True)
    found = changes.diff(state, loops.database, request)
    text = masked(found.decode(errors="surrogateescape"))
    if not found:
        click.echo("No file changed.", err=True)
    elif sys.stdout.isatty():
        lines = printable(text).removesuffix("\n").split("\n")
        click.echo("\n".join(click.style(line, _COLORS.get(line[:1])) for line in lines))
    else:  # byte for byte, so that `git apply` takes it
        click.echo(text.encode(errors="surrogateescape"), nl=False)


@click.command()
@click.argument("checkpoint", default="", metavar="[N|start]")
@click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="[PATH]...")
@click.option("--undo", is_flag=True, help="Take the last restore back.")
@click.option("--task", default="", metavar="ID", help="Bring back a task that was set aside.")
@click.option("--drop", default="", metavar="ID", help="Take a finished task out, and untick it.")
@_loop_option
def restore(
    checkpoint: str, paths: tuple[str, ...], undo: bool, task: str, drop: str, loop: int | None
) -> None:
    """Put the files back as they were after iteration N, or at the start.

    The present is saved first. Commits and the index stay as they are.
    """
    refuse_in_agent_shell("restore")
    if sum(map(bool, (checkpoint, undo, task, drop))) != 1:
        raise UsageError(RESTORE_USAGE)
    controller = open_project()
    state = numbered(controller.loops, loop)
    request = Control(
        Verb.RESTORE, checkpoint=checkpoint, paths=paths, undo=undo, task=task, drop=drop
    )
    if state.worktree and not _has_worktree_for(state, request, controller.loops.database):
        return
    directory = Path.cwd().resolve()
    if not directory.is_relative_to(state.root):  # the loop is in a worktree
        directory = Path(state.root, directory.relative_to(state.project))
    with controller_of(state, controller).restores.of(state, request, directory) as work:
        work.run()
    click.echo(for_terminal(work.said))
    gone = missing.of(state)
    if gone:
        click.echo(for_terminal(str(gone)))


def _has_worktree_for(state: LoopState, request: Control, database: Database) -> bool:
    """Makes the loop's worktree again if it is gone. False if the restore should end with that."""
    if not state.worktree or worktrees.is_there(Path(state.root)):
        return True
    from autoloop.run import worktree

    if request.checkpoint:
        # Each of these raises, for a checkpoint that is unknown or pruned.
        database.store(state).point(changes.find(state, database, request.checkpoint).after)
    said, has_moved_on = worktree.bring_back(state, state.worktree, database)
    click.echo(for_terminal(said))
    if request.checkpoint != state.saving.latest:
        return True
    if has_moved_on:
        click.echo(
            "That commit may be newer than the checkpoint, so the files are left as it has them. "
            f"For the checkpoint's: autoloop restore {request.checkpoint} --loop {state.id}"
        )
    else:
        click.echo("Its files are as the loop left them.")
    if not state.ending.ended:
        click.echo("To go on: autoloop run --resume")
    return False
