"""The commands/ and skills/ folders that ship with the package."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import frontmatter

from autoloop.core.settings import FLAGS, GROUPS

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package, and a checkout beside it.
_HOME = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
SKILLS = _HOME / "skills"


@dataclass(frozen=True)
class SlashCommand:
    name: str
    description: str
    # The /auto-loop verb that this command is short for.
    verb: str
    help: str


@cache
def commands() -> dict[str, SlashCommand]:
    found = {}
    for path in sorted((_HOME / "commands").glob("*.md"), key=lambda path: path.stem):
        meta, body = frontmatter.parse(path.read_text(encoding="utf-8"))
        name, description, verb = (
            str(meta.get(key, "")) for key in ("name", "description", "verb")
        )
        found[name] = SlashCommand(name, description, verb, body)
    return found


def help_text() -> str:
    def group(title: str) -> str:
        return "\n".join([f"{title}:", *(f"  {FLAGS[flag].usage}" for flag in GROUPS[title])])

    everyday, *rest = GROUPS
    first, _, more = commands()["auto-loop"].help.partition("\n\n")
    others = (command.help for command in commands().values() if command.verb)
    return "\n\n".join(["\n".join([first, *others]), group(everyday), more, *map(group, rest)])
