"""Single keys from a terminal. click's `getchar` can't time out, and garbles output meanwhile."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# As POSIX terminals and Windows send them.
_ARROWS = {"\x1b[A": "up", "\x1b[B": "down", "\x1bOA": "up", "\x1bOB": "down"}
_ARROWS |= {"\xe0H": "up", "\xe0P": "down"}
_KEY = re.compile(r"\x1b[\[O][0-9;]*.|\xe0.|.", re.S)


@contextmanager
def pressed(is_on: bool) -> Iterator[Callable[[float], str]]:
    """Gives a function that waits so many seconds for a key. Ctrl-C reads as q."""
    waiting: list[str] = []

    def next_key(seconds: float) -> str:
        try:
            if not is_on:
                time.sleep(seconds)
            elif not waiting:
                waiting.extend(_KEY.findall(_typed(seconds)))
        except KeyboardInterrupt:
            return "q"
        key = waiting.pop(0) if waiting else ""
        return _ARROWS.get(key, key.lower())

    if sys.platform == "win32" or not is_on:
        yield next_key
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield next_key
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _typed(seconds: float) -> str:
    if sys.platform == "win32":
        import msvcrt

        deadline = time.monotonic() + seconds
        while not msvcrt.kbhit() and time.monotonic() < deadline:
            time.sleep(0.02)
        return "".join(iter(lambda: msvcrt.getwch() if msvcrt.kbhit() else "", ""))
    import select

    if not select.select([sys.stdin], [], [], seconds)[0]:
        return ""
    return os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"  # hung up
