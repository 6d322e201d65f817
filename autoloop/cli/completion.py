"""`autoloop completion`: the script by which a shell completes commands and flags."""

from __future__ import annotations

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {kind.name: kind for kind in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and flags in your shell.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(autoloop completion bash)"
    In config.fish:            autoloop completion fish | source
    """
    click.echo(
        _SHELLS[shell](ctx.find_root().command, {}, "autoloop", "_AUTOLOOP_COMPLETE").source()
    )
