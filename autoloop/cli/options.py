"""The options that several commands share, a loop's settings among them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import click
from click.shell_completion import CompletionItem

from autoloop.core.flags import Flag
from autoloop.core.settings import GROUPS, OPTIONS, Setting
from autoloop.hosts import catalog

Callback = Callable[..., None]
# What click passes for a setting's option: a tuple if it repeats, and None if it was not given.
OptionValue = str | tuple[str, ...] | None

# The flags of `run` that are no setting of a loop. Any other is listed last.
_GROUPS_OF_RUN = {
    "The run": ("--host", "--model", "--resume", "--detach"),
    "Worktrees": ("--worktree", "--jobs", "--setup"),
}
_FLAGS_WITH_A_PATH = ("--plan", "--pin")

accept_option = click.option(
    "--accept",
    is_flag=True,
    help="Agree to changed settings, pinned files, or a claim that was doubted.",
)
host_option = click.option(
    "--host", type=click.Choice(list(catalog.named())), help="Needed only if you have several."
)
model_option = click.option(
    "--model", default="", metavar="MODEL[#VARIANT]", help="On OpenCode, PROVIDER/MODEL."
)


class GroupedCommand(click.Command):
    """A command whose help lists its flags in groups, by what they are for."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        unlisted = {param.opts[0]: param.get_help_record(ctx) for param in self.get_params(ctx)}
        groups = {"Everyday": GROUPS["Everyday"], **_GROUPS_OF_RUN, **GROUPS}
        groups["Other"] = tuple(unlisted)
        for title, flags in groups.items():
            records = [unlisted.pop(flag, None) for flag in flags]
            rows = [record for record in records if record]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def loop_options(*, for_set: bool) -> Callable[[Callback], Callback]:
    """Gives a command an option for each setting. `flags_of` reads what click passes for them."""

    def decorate(callback: Callback) -> Callback:
        # As with decorators, the last one that is applied is listed first.
        for setting in reversed(OPTIONS.values()):
            for flag in reversed(setting.flags):
                callback = _option_for(setting, flag, for_set=for_set)(callback)
        return callback

    return decorate


def flags_of(given: Mapping[str, OptionValue]) -> list[Flag]:
    """Returns the options that were given as flags, to be read like those of a slash command."""
    flags = []
    for name, value in given.items():
        if value is None:
            continue
        texts = (value,) if isinstance(value, str) else value
        flags += [Flag(f"--{name.replace('_', '-')}", text) for text in texts]
    return flags


def _option_for(setting: Setting, flag: str, *, for_set: bool) -> Callable[[Callback], Callback]:
    attributes: dict[str, Any] = {"metavar": setting.metavar}
    if not setting.metavar:  # a switch, which `set` can also turn off
        attributes = {"metavar": "[on|off]", "flag_value": "true", "is_flag": not for_set}
    return click.option(
        flag,
        multiple=setting.repeats,
        help=_help_for(setting, flag, for_set=for_set),
        shell_complete=_completer(setting),
        **attributes,
    )


def _help_for(setting: Setting, flag: str, *, for_set: bool) -> str:
    if flag != setting.flags[0]:
        return f"As {setting.flags[0]}."
    default = setting.spell(setting.default)
    if setting.metavar and default and not for_set:
        return f"{setting.help}  [default: {default}]"
    return setting.help


def _completer(setting: Setting) -> Callable[..., list[CompletionItem]]:
    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[CompletionItem]:
        if setting.flags[0] in _FLAGS_WITH_A_PATH:
            return [CompletionItem(typed, type="file")]
        choices = setting.metavar.split("|") if "|" in setting.metavar else []
        return [CompletionItem(choice) for choice in choices if choice.startswith(typed)]

    return complete


def task_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options with which a resume names one task of a plan."""
    task = click.option(
        "--task", default="", metavar="ID", help="Answer this task of a plan, or send it back."
    )
    loop = click.option("--loop", type=int, metavar="ID", help="Whose task, if not the latest's.")
    return task(loop(command))
