"""Actions: the commands that are printed for the person to run, each with what it does."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.loop.state import LoopState
from autoloop.system.masking import masked

# Spells the commands in a message as the terminal's.
Spell = Callable[[str], str]

# The most actions of one kind that are offered, and the most paths in one of them.
MOST_ACTIONS = 20
_MOST_PATHS = 20
_LONGEST_COMMAND = 2000
# No quoting keeps these from both of Windows' shells.
_UNSAFE_ON_WINDOWS = frozenset("&^%!$`;(){}',@#\"|<>")


@dataclass(frozen=True)
class Action:
    label: str
    # A message that begins with an `offer`, or plain text if it is only for a terminal.
    command: str
    # They follow the command, and are as `typed_paths` returns them.
    paths: Sequence[str] = ()

    def as_json(self, spell: Spell) -> dict[str, str]:
        command = spell(self.command)
        if self.paths:
            command += f" -- {' '.join(self.paths)}"
        return {"label": self.label, "command": command}


def typed_paths(state: LoopState, paths: Sequence[str]) -> list[str]:
    """Quotes paths as `restore` reads them in the current folder, but for unprintable ones."""
    folder = Path.cwd().resolve()
    if not folder.is_relative_to(state.root):
        folder = Path(state.root)
    words: list[str] = []
    for path in paths[:_MOST_PATHS]:
        word = typed(os.path.relpath(Path(state.root, path), folder))
        if word and sum(map(len, words)) + len(word) <= _LONGEST_COMMAND:
            words.append(word)
    return words


def typed(text: str) -> str:
    """Quotes a text as one word of a command. It is empty if that can't be done safely."""
    is_windows = os.name == "nt"
    if is_windows and _UNSAFE_ON_WINDOWS.intersection(text):
        return ""
    if not (text and text.isprintable() and masked(text) == text):
        return ""
    return subprocess.list2cmdline([text]) if is_windows else shlex.quote(text)
