"""A loop's settings as command-line options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import click
from click.shell_completion import CompletionItem

from autoloop.core.flags import Flag
from autoloop.core.settings import GROUPS, OPTIONS, Setting
from autoloop.hosts import catalog

Callback = Callable[..., None]
Given = str | tuple[str, ...] | None


# The flags of `run` that are no setting of a loop. Any other is listed last.
_OF_RUN = {
    "Everyday": ("--host", "--model", "--resume", "--detach"),
    "Worktrees": ("--worktree", "--jobs", "--setup"),
}
_PATHS = ("--plan", "--pin")


class Grouped(click.Command):
    """Lists its flags by job."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {one.opts[0]: one.get_help_record(ctx) for one in self.get_params(ctx)}
        groups = {
            title: (*GROUPS.get(title, ()), *_OF_RUN.get(title, ())) for title in GROUPS | _OF_RUN
        }
        for title, flags in (*groups.items(), ("Other", tuple(rows))):
            listed = [row for flag in flags if (row := rows.pop(flag, None))]
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed)


def _completer(setting: Setting) -> Callable[..., list[CompletionItem]]:
    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[CompletionItem]:
        if setting.flags[0] in _PATHS:
            return [CompletionItem(typed, type="file")]
        words = setting.metavar.split("|") if "|" in setting.metavar else []
        return [CompletionItem(word) for word in words if word.startswith(typed)]

    return complete


def loop_options(*, for_set: bool) -> Callable[[Callback], Callback]:
    """Each option arrives under its flag's name, for `flags_of` to read."""

    def decorate(command: Callback) -> Callback:
        for setting in reversed(OPTIONS.values()):
            kind: dict[str, Any] = {"metavar": setting.metavar, "help": setting.help}
            kind["shell_complete"] = _completer(setting)
            if not setting.metavar:
                kind |= {"flag_value": "true", "is_flag": not for_set, "metavar": "[on|off]"}
            elif not for_set and (default := setting.spell(setting.default)):
                kind["help"] += f"  [default: {default}]"
            for flag in reversed(setting.flags):
                said: dict[str, Any] = kind | (
                    {} if flag == setting.flags[0] else {"help": f"As {setting.flags[0]}."}
                )
                command = click.option(flag, multiple=setting.repeats, **said)(command)
        return command

    return decorate


def flags_of(given: Mapping[str, Given]) -> list[Flag]:
    return [
        Flag(f"--{name.replace('_', '-')}", text)
        for name, value in given.items()
        for text in ((value,) if isinstance(value, str) else value or ())
    ]


host_option = click.option(
    "--host", type=click.Choice(list(catalog.named())), help="Needed only if you have several."
)


model_option = click.option(
    "--model", default="", metavar="MODEL[#VARIANT]", help="On OpenCode, PROVIDER/MODEL."
)


accept_option = click.option(
    "--accept",
    is_flag=True,
    help="Agree to changed settings, pinned files, or a claim that was doubted.",
)
