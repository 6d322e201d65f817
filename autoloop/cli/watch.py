"""`autoloop watch`: the loops of a project, live."""

from __future__ import annotations

import sys

import click

from autoloop.cli.choose import is_agent_shell, open_loops


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
def watch(everywhere: bool) -> None:
    """Show this project's loops live, with keys to pause, resume and cancel.

    In a pipe it prints a loop whenever that changes, and exits once none is at work.
    """
    from autoloop.cli import board

    loops = board.Board(open_loops(), everywhere=everywhere)
    if board.can_draw():
        board.draw(loops, with_keys=sys.stdin.isatty() and not is_agent_shell())
    else:
        board.print_changes(loops)
