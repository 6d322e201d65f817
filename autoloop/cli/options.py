"""A loop's settings as command-line options."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from autoloop.core.settings import OPTIONS

Command = Callable[..., None]


def loop_options(*, for_set: bool) -> Callable[[Command], Command]:
    """Each option arrives as text under its Loop field's name, or as None."""

    def decorate(command: Command) -> Command:
        for setting in reversed(OPTIONS.values()):
            kind: dict[str, Any] = {"metavar": setting.metavar, "help": setting.help}
            if not setting.metavar:
                kind |= {"flag_value": "true", "is_flag": not for_set, "metavar": "[on|off]"}
            elif not for_set and (default := setting.spell(setting.default)):
                kind["help"] += f"  [default: {default}]"
            command = click.option(*setting.flags, setting.field, **kind)(command)
        return command

    return decorate
