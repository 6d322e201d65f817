"""Holds the scratch copy of each running loop between its uses, by the loop's token.

The driver says which loops run in this process. Any other copy is removed after one use.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from autoloop.proof import copy_folders

if TYPE_CHECKING:  # a loop that needs no copy never loads the replay
    from autoloop.proof.replay.project_copy import ProjectCopy

_lock = threading.Lock()
# A loop has None before its first copy, and while that is in use.
_copies: dict[str, ProjectCopy | None] = {}


def keep(token: str) -> None:
    """Has the loop's copy kept from now on."""
    with _lock:
        _copies.setdefault(token, None)


def is_kept(token: str) -> bool:
    """Whether the loop is still running in this process."""
    return token in _copies


def release(token: str) -> None:
    """Has the loop's copy removed, and does not wait for that. The process does as it exits."""
    with _lock:
        copy = _copies.pop(token, None)
    if copy:
        threading.Thread(target=copy_folders.remove, args=(copy.folder,), daemon=False).start()


def take(token: str) -> ProjectCopy | None:
    """Returns the loop's copy, if it has one. Nobody else gets that until it is given back."""
    with _lock:
        copy = _copies.get(token)
        if copy:
            _copies[token] = None
        return copy


def give_back(token: str, copy: ProjectCopy) -> None:
    """Keeps the copy for the loop's next use, or else removes it."""
    with _lock:
        if token in _copies and not _copies[token]:
            _copies[token] = copy
            return
    copy_folders.remove(copy.folder)
