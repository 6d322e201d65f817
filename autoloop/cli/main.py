"""The `autoloop` command."""

from __future__ import annotations

import io
import sqlite3
import sys
from typing import Any

import click

from autoloop.cli import control, demo, doctor, goals, install, reports, run, statusline, watch
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import printable
from autoloop.store.record import state_folder


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise click.exceptions.Exit(run.INTERRUPTED) from None
        except BrokenPipeError:
            raise  # click exits quietly
        except sqlite3.Error as error:
            raise click.ClickException(f"The record in {state_folder()}: {error}") from error
        except (AutoloopError, OSError) as error:
            failure = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise failure(printable(str(error))) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opencode-autoloop")
def main() -> None:
    """Keep a coding agent working until its task is done.

    \b
    autoloop demo       see it work, with no account or key
    autoloop install    then type /auto-loop "task" in your agent
    """
    # A pipe on Windows has a legacy encoding, and an agent's emoji must not end the run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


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
    reports.history,
    reports.settings,
    control.set_,
    control.pause,
    control.resume,
    control.cancel,
    goals.check,
    goals.init,
    goals.construct,
):
    main.add_command(command)
