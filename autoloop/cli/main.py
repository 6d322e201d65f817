"""The `autoloop` command: finds each subcommand through the table, and reports its errors."""

from __future__ import annotations

import importlib
import sqlite3
from collections.abc import Callable
from typing import Any

import click

from autoloop.core.commands import VERBS, Section, Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.system.folders import state_folder

_NAME_WIDTH = max(len(verb) for verb in Verb)


class _Commands(click.Group):
    """A group that imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [verb.value for verb in Verb]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        verb = VERBS.get(cmd_name)
        if not verb:
            return super().get_command(ctx, cmd_name)
        importlib.import_module(f"autoloop.cli.{verb.spec.cli_module}")  # which adds the command
        return super().get_command(ctx, verb)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if not (name in VERBS or name in self.commands or ctx.resilient_parsing):
            from autoloop.core.text import nearest

            near = nearest(name, (verb.value for verb in Verb))
            if near:
                ctx.fail(f"No such command {name!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in Section:
            verbs = [verb for verb in Verb if verb.spec.section is section]
            rows = [(verb.ljust(_NAME_WIDTH), _first_sentence(verb.spec.summary)) for verb in verbs]
            with formatter.section(section):
                formatter.write_dl(rows)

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
            from autoloop.cli.spelling import error_for_terminal

            failure = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise failure(error_for_terminal(error, ctx)) from error


def _first_sentence(text: str) -> str:
    return text.split(". ")[0].removesuffix(".") + "."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opencode-autoloop")
def main() -> None:
    """Keep a coding agent working until its task is done.

    \b
    autoloop demo       see it work, with no account or key
    autoloop install    then type /auto-loop "task" in your agent
    autoloop help run   explain one command
    """


def terminal_command(
    verb: Verb, *paragraphs: str, cls: type[click.Command] = click.Command
) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a function the command of a row. Its help is the row's summary and the paragraphs."""
    return main.command(verb.value, cls=cls, help="\n\n".join([verb.spec.summary, *paragraphs]))


@terminal_command(Verb.HELP)
@click.argument("command", required=False)
@click.pass_context
def help_(ctx: click.Context, command: str | None) -> None:
    root = ctx.find_root()
    if command:
        name, found, _ = main.resolve_command(root, [command])
        assert found, "click has refused a name that is no command"
        click.echo(found.get_help(click.Context(found, root, name)))
    else:
        from autoloop import bundle

        click.echo(f"{root.get_help()}\n\nIn your agent:\n{bundle.help_text()}")


@main.command("opencode-child", hidden=True)
def opencode_child() -> None:
    """What the plugin starts if the Python that installed it has moved."""
    from autoloop.hosts.opencode import child

    child.main()
