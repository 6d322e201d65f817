"""The `autoloop` command."""

from __future__ import annotations

import sqlite3
from typing import Any

import click

from autoloop import bundle
from autoloop.cli import (
    control,
    demo,
    doctor,
    files,
    goals,
    install,
    plan,
    report,
    reports,
    run,
    statusline,
    watch,
)
from autoloop.cli.choose import CHOSEN
from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.run.outcome import INTERRUPTED
from autoloop.system.folders import state_folder

# The host's other words for a command.
_ALIASES = {"stop": "cancel", "clear": "cancel"}


class _Group(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, _ALIASES.get(cmd_name, cmd_name))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise click.exceptions.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            raise  # click exits quietly
        except sqlite3.Error as error:
            raise click.ClickException(f"The record in {state_folder()}: {error}") from error
        except (AutoloopError, OSError) as error:
            failure = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise failure(for_terminal(str(error), *ctx.meta.get(CHOSEN, ()))) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opencode-autoloop")
def main() -> None:
    """Keep a coding agent working until its task is done.

    \b
    autoloop demo       see it work, with no account or key
    autoloop install    then type /auto-loop "task" in your agent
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
        click.echo(f"{root.get_help()}\n\nIn your agent:\n{bundle.help_text()}")


@main.command("opencode-child", hidden=True)
def opencode_child() -> None:
    """What the plugin starts if the Python that installed it has moved."""
    from autoloop.hosts.opencode import child

    child.main()


for command in (
    install.install,
    install.uninstall,
    run.run,
    demo.demo,
    doctor.doctor,
    reports.status,
    watch.watch,
    statusline.statusline,
    report.report,
    reports.history,
    files.diff,
    files.restore,
    reports.settings,
    control.set_,
    control.pause,
    control.resume,
    control.cancel,
    plan.plan,
    goals.check,
    goals.init,
    goals.construct,
):
    main.add_command(command)
