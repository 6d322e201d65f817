"""A plan's file, which the person may be saving at the same moment."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from autoloop import statefile
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.text import one_line
from autoloop.modes.plan import reading
from autoloop.statefile import disk
from autoloop.workspace.paths import inside

_TRIES = 20


def load(root: Path, file: str) -> tuple[str, reading.Plan]:
    """The text has the file's every byte, its BOM and line ends too."""
    name = one_line(file, 200)
    path = inside(root, file)
    if path.exists() and not path.is_file():
        raise UsageError(f"{name} is not a file. Name the plan itself, such as {name}/tasks.md.")
    data = disk.read_patiently(path)
    if data is None:
        raise UsageError(f"There is no file {name} in {root}. Check the plan's path.")
    try:
        text = statefile.decode(data)
        return text, reading.read(text)
    except StateFileError as error:
        raise UsageError(f"{name}, {error}") from None


def save(root: Path, file: str, old_text: str, new_text: str) -> bool:
    """False if the file no longer holds `old_text`. A link is followed, and so stays a link."""
    path = inside(root, file)
    if new_text == old_text:
        return disk.read(path) == old_text.encode()
    return disk.replace(path, old_text.encode(), new_text.encode())


def edit(root: Path, file: str, edited: Callable[[str], str]) -> tuple[str, str]:
    """Starts over if someone else saves the file meanwhile. Returns the text before and after."""
    for _ in range(_TRIES):
        before, _plan = load(root, file)
        after = edited(before)
        if save(root, file, before, after):
            return before, after
    raise AutoloopError(f"{file} keeps changing. Stop whatever writes it.")
