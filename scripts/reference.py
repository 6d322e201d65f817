"""Writes the reference and the phase diagram from the code. A test fails when they are stale."""

from __future__ import annotations

import re
from pathlib import Path

import click

from autoloop import bundle
from autoloop.cli.main import main
from autoloop.core.commands import Verb
from autoloop.core.settings import FLAGS, GROUPS, OPTIONS, Setting
from autoloop.loop.state.phases import CHANGES

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
ARCHITECTURE = PAGE.with_name("architecture.md")
_HEAD = """\
# Reference

<!-- Written by: python3 scripts/dev.py docs -->

## Slash commands

[Commands](commands.md) explains them.

```text
{commands}
```

## Flags

Each works with `/auto-loop`, `set` and `autoloop run`, and in a [config file](settings.md).

| Flag | State file key | Meaning | Default |
|---|---|---|---|
{flags}

## Terminal commands
"""


def _flag_row(setting: Setting) -> str:
    usages = [f"{flag} {setting.metavar}".strip() for flag in setting.flags]
    flags = ", ".join(f"`{usage}`" for usage in usages)
    cells = (flags, f"`{setting.key}`", setting.help, setting.spell(setting.default))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _command_section(verb: Verb) -> str:
    """Returns a command's help, without the flags of a loop, which the table above it has."""
    command = main.get_command(click.Context(main), verb)
    assert command
    own = [param for param in command.params if param.name not in OPTIONS]
    shown = click.Command(verb, params=own, help=command.help, add_help_option=False)
    context = click.Context(shown, info_name=f"autoloop {verb}", terminal_width=96)
    section = f"\n### autoloop {verb}\n\n```text\n{shown.get_help(context)}\n```\n"
    if len(own) < len(command.params):
        section += "\nIt takes all the [flags](#flags) too.\n"
    return section


def page() -> str:
    """Returns the text of docs/reference.md."""
    head = _HEAD.format(
        commands="\n\n".join(command.help for command in bundle.slash_commands().values()),
        flags="\n".join(_flag_row(FLAGS[flag]) for group in GROUPS.values() for flag in group),
    )
    return head + "".join(_command_section(verb) for verb in Verb)


def with_diagram(text: str) -> str:
    """Returns the page on the architecture, with its diagram drawn from the table of phases."""
    labels: dict[str, list[str]] = {}
    for event, (before, after) in CHANGES.items():
        for phase in before:
            labels.setdefault(f"{phase} --> {after}", []).append(event.replace(":", ","))
    arrows = "".join(f"    {arrow}: {' / '.join(events)}\n" for arrow, events in labels.items())
    return re.sub(r"(?<=stateDiagram-v2\n)[^`]*", f"    [*] --> asked\n{arrows}", text)


if __name__ == "__main__":
    ARCHITECTURE.write_bytes(with_diagram(ARCHITECTURE.read_text(encoding="utf-8")).encode())
    PAGE.write_bytes(page().encode())
