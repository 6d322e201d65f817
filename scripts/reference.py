"""Writes the reference and the phase diagram from the code. A test fails when they are stale."""

from __future__ import annotations

import re
from pathlib import Path

import click

from autoloop import bundle
from autoloop.cli.main import main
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


def _row(setting: Setting) -> str:
    flags = ", ".join(f"`{f'{flag} {setting.metavar}'.strip()}`" for flag in setting.flags)
    cells = (flags, f"`{setting.key}`", setting.help, setting.spell(setting.default))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _section(name: str, command: click.Command) -> str:
    own = [param for param in command.params if param.name not in OPTIONS]
    shown = click.Command(name, params=own, help=command.help, add_help_option=False)
    context = click.Context(shown, info_name=f"autoloop {name}", terminal_width=96)
    more = "\nIt takes all the [flags](#flags) too.\n" * (len(own) < len(command.params))
    return f"\n### autoloop {name}\n\n```text\n{shown.get_help(context)}\n```\n{more}"


def page() -> str:
    commands = "\n\n".join(command.help for command in bundle.commands().values())
    head = _HEAD.format(
        commands=commands,
        flags="\n".join(_row(FLAGS[flag]) for group in GROUPS.values() for flag in group),
    )
    context = click.Context(main)
    found = {name: main.get_command(context, name) for name in main.list_commands(context)}
    return head + "".join(_section(name, one) for name, one in found.items() if one)


def with_diagram(text: str) -> str:
    labels: dict[str, list[str]] = {}
    for event, (before, after) in CHANGES.items():
        for phase in before:
            labels.setdefault(f"{phase} --> {after}", []).append(event.replace(":", ","))
    arrows = "".join(f"    {arrow}: {' / '.join(events)}\n" for arrow, events in labels.items())
    return re.sub(r"(?<=stateDiagram-v2\n)[^`]*", f"    [*] --> asked\n{arrows}", text)


if __name__ == "__main__":
    ARCHITECTURE.write_bytes(with_diagram(ARCHITECTURE.read_text(encoding="utf-8")).encode())
    PAGE.write_bytes(page().encode())
