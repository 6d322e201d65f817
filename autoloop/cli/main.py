"""The `autoloop` command."""

from __future__ import annotations

import importlib
import sqlite3
from typing import Any

import click

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import nearest
from autoloop.system.folders import state_folder

# By job: each command with its module and function. Only the one that is run is imported.
_COMMANDS = {
    "Everyday": {
        "install": "setup",
        "run": "run",
        "watch": "watch",
        "status": "status",
        "report": "report",
    },
    "Steer a loop": {
        "pause": "steer",
        "resume": "steer",
        "cancel": "steer",
        "set": "steer",
        "settings": "status",
    },
    "Review and undo": {"diff": "checkpoints", "restore": "checkpoints", "history": "status"},
    "Prepare a task": {
        "plan": "prepare",
        "init": "prepare",
        "construct": "prepare",
        "check": "prepare",
    },
    "Set up": {
        "demo": "demo",
        "doctor": "setup",
        "completion": "setup",
        "statusline": "statusline",
        "uninstall": "setup",
    },
}
_MODULES = {name: module for group in _COMMANDS.values() for name, module in group.items()}
# The host's other words for a command.
_ALIASES = {"stop": "cancel", "clear": "cancel"}


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, "help"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _ALIASES.get(cmd_name, cmd_name)
        if name not in _MODULES:
            return super().get_command(ctx, name)
        module = importlib.import_module(f"autoloop.cli.{_MODULES[name]}")
        found = (one for one in vars(module).values() if isinstance(one, click.Command))
        return next(one for one in found if one.name == name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_known = args[0] in (*_MODULES, *_ALIASES, *self.commands) or ctx.resilient_parsing
        if not is_known and (near := nearest(args[0], _MODULES)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in _COMMANDS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in group))
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{one.name:10}", one.get_short_help_str(200)) for one in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            from autoloop.run.controls import INTERRUPTED

            raise click.exceptions.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            raise  # click exits quietly
        except sqlite3.Error as error:
            raise click.ClickException(f"The record in {state_folder()}: {error}") from error
        except (AutoloopError, OSError) as error:
            from autoloop.cli.find_loop import CHOSEN
            from autoloop.cli.spelling import for_terminal

            failure = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise failure(for_terminal(str(error), *ctx.meta.get(CHOSEN, ()))) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opencode-autoloop")
def main() -> None:
    """Keep a coding agent working until its task is done.

    \b
    autoloop demo       see it work, with no account or key
    autoloop install    then type /auto-loop "task" in your agent
    autoloop help run   explain one command
    """


@main.command("help")
@click.argument("command", required=False)
@click.pass_context
def help_(ctx: click.Context, command: str | None) -> None:
    """List the commands and flags, or explain one COMMAND."""
    root = ctx.find_root()
    if command:
        name, found, _ = main.resolve_command(root, [command])
        click.echo(found and found.get_help(click.Context(found, root, name)))
    else:
        from autoloop import bundle

        click.echo(f"{root.get_help()}\n\nIn your agent:\n{bundle.help_text()}")


@main.command("opencode-child", hidden=True)
def opencode_child() -> None:
    """What the plugin starts if the Python that installed it has moved."""
    from autoloop.hosts.opencode import child

    child.main()
