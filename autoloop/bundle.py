"""The commands/ and skills/ folders that ship with the package."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import frontmatter

from autoloop.core import message
from autoloop.core.lazy import dataclass
from autoloop.core.settings import FLAGS, GROUPS

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package, and a checkout beside it.
_HOME = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
SKILLS = _HOME / "skills"


@dataclass(frozen=True)
class SlashCommand:
    """One file of commands/: a command that a host lists after `/`."""

    name: str
    description: str
    # The /auto-loop verb that this command is short for.
    verb: str
    help: str


@cache
def slash_commands() -> dict[str, SlashCommand]:
    """Returns the slash commands by name."""
    found = {}
    for path in sorted((_HOME / "commands").glob("*.md"), key=lambda path: path.stem):
        meta, body = frontmatter.parse(path.read_text(encoding="utf-8"))
        command = SlashCommand(
            name=str(meta["name"]),
            description=str(meta["description"]),
            verb=str(meta.get("verb", "")),
            help=body,
        )
        found[command.name] = command
    return found


def help_text() -> str:
    """Returns the help of the slash commands, with the flags that most loops need."""
    basics, _, steering = slash_commands()["auto-loop"].help.partition("\n\n")
    shortcuts = [command.help for command in slash_commands().values() if command.verb]
    flags = [f"  {FLAGS[flag].usage}" for flag in GROUPS["Everyday"]]
    everyday_flags = "\n".join(["Everyday flags:", *flags, "For all of them: autoloop help run"])
    opening = _read_help("\n".join([basics, *shortcuts]))
    return message.join("\n\n", [opening, everyday_flags, _read_help(steering)])


def _read_help(source: str) -> str:
    """Reads a paragraph of a file in commands/. A line that begins with a slash is a command."""
    lines = []
    for line in source.split("\n"):
        if line.startswith("/"):
            name, space, rest = line.removeprefix("/").partition(" ")
            lines.append(message.slash_name(name) + space + rest)
        else:
            lines.append(line)
    return message.join("\n", lines)
