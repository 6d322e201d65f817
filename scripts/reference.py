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
_PAGE = """\
# Reference

<!-- Written by: python3 scripts/dev.py docs -->

## Slash commands

```text
{slash_commands}
```

## Flags

Each works with `/auto-loop`, `set` and `autoloop run`. The key is its name in the state file and
the JSON.

| Flag | Key | Meaning |
|---|---|---|
{flags}

## Terminal commands

`autoloop help COMMAND` explains the options. `--session` and `--loop` choose among several loops.

| `autoloop …` | What it does |
|---|---|
{terminal_commands}
"""


def terminal_command(name: str) -> click.Command:
    command = main.get_command(click.Context(main), name)
    assert command, f"There is no command {name}"
    return command


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _flag_row(setting: Setting) -> str:
    usages = [f"{flag} {setting.metavar}".strip() for flag in setting.flags]
    flags = ", ".join(f"`{usage}`" for usage in usages)
    meaning = setting.help
    default = setting.spell(setting.default)
    if setting.metavar and default:  # a switch has no metavar, and is off unless it is given
        meaning += f" Default: {default}."
    return _row(flags, f"`{setting.key}`", meaning)


def _command_row(verb: Verb) -> str:
    """Returns a command's row. It leaves out the flags of a loop, which the table above it has."""
    command = terminal_command(verb)
    context = click.Context(command)
    loop_flags = {flag for setting in OPTIONS.values() for flag in setting.flags}
    usage = [str(verb)]
    options = []
    for param in command.params:
        usage += param.get_usage_pieces(context)
        if isinstance(param, click.Option) and param.opts[0] not in loop_flags:
            options.append(f"`{param.opts[0]}`")
    summary = verb.spec.summary
    if options:
        summary += f" Takes {', '.join(options)}."
    return _row(f"`{' '.join(usage)}`", summary)


def page() -> str:
    """Returns the text of docs/reference.md."""
    return _PAGE.format(
        slash_commands="\n\n".join(command.help for command in bundle.slash_commands().values()),
        flags="\n".join(_flag_row(FLAGS[flag]) for group in GROUPS.values() for flag in group),
        terminal_commands="\n".join(_command_row(verb) for verb in Verb),
    )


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
