"""A loop's settings as command-line options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import click

from autoloop.core.flags import Flag
from autoloop.core.settings import OPTIONS

Command = Callable[..., None]
Given = str | tuple[str, ...] | None


def loop_options(*, for_set: bool) -> Callable[[Command], Command]:
    """Each option arrives under its flag's name, for `flags_of` to read."""

    def decorate(command: Command) -> Command:
        for setting in reversed(OPTIONS.values()):
            kind: dict[str, Any] = {"metavar": setting.metavar, "help": setting.help}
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
