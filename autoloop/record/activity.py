"""A run's latest tool calls, for `watch`. They come too often to go through the record."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from pathlib import Path

from autoloop.system.folders import state_folder
from autoloop.system.masking import masked

_KEPT = 5


def _file(loop: int) -> Path:
    return state_folder() / f"calls-{loop}.txt"


def latest(loop: int) -> list[str]:
    with suppress(OSError):
        return _file(loop).read_text(encoding="utf-8", errors="replace").splitlines()
    return []


class Activity:
    def __init__(self) -> None:
        self._loop = 0
        self._lines = deque[str](maxlen=_KEPT)

    def add(self, loop: int, line: str) -> None:
        self._loop = loop
        self._lines.append(masked(line))
        with suppress(OSError):
            _file(loop).write_text("\n".join(self._lines), encoding="utf-8", errors="replace")

    def close(self) -> None:
        with suppress(OSError):
            _file(self._loop).unlink()
