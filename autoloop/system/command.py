"""Runs one program with a time limit and bounded output, and leaves nothing of it running."""

from __future__ import annotations

import os
import re
import secrets
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import IO, TYPE_CHECKING

from autoloop.core.lazy import dataclass
from autoloop.system import clock, sandbox
from autoloop.system.process import (
    DETACHED,
    command_environment,
    having,
    interrupt_all,
    stop_all,
    tree_of,
)

if TYPE_CHECKING:
    import psutil

KEPT_BYTES = 256 * 1024
# In the environment of all that a check starts, which finds even what has left its process tree.
MARK = "AUTOLOOP_CHECK"
_LOOK_SECONDS = 0.05
# A daemon that the check started may hold its output open for good.
_DRAIN_SECONDS = 1


class CalledOffError(Exception):
    """Nobody wants the result any more."""


@dataclass(frozen=True)
class CommandOptions:
    """Where and for how long a program runs, and how it is stopped."""

    folder: Path
    seconds: float
    # Names the loop, so that a later process can end what a killed one left running.
    mark: str = ""
    is_called_off: Callable[[], bool] = lambda: False
    # Variables to set, and with None to remove.
    variables: Mapping[str, str | None] = field(default_factory=dict)
    # Is given the program's process id.
    on_start: Callable[[int], None] = lambda _: None
    # With this, a program that is cut short is first interrupted, and has so long to clean up.
    grace_seconds: float = 0
    # How much is kept of the end of each stream.
    kept_bytes: int = KEPT_BYTES
    # Those of the hosts' settings in the project that it may change, even in a sandbox.
    unguarded: tuple[str, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        every = {**command_environment(), **self.variables, "PWD": str(self.folder)}
        return {name: value for name, value in every.items() if value is not None}


@dataclass(frozen=True)
class Exit:
    """How a program ended, and what it printed."""

    # None if its time ran out.
    code: int | None
    # The end of each stream.
    stdout: str
    stderr: str = ""
    # It printed more than was kept.
    is_cut: bool = False


def run(command: str | list[str], options: CommandOptions, *, apart: bool) -> Exit:
    """Runs a command: a text in the shell, and a list without one. A run's sandbox holds for it.

    Unless `apart`, stderr is within stdout. Raises CalledOffError if it is called off.
    """
    mark = new_mark(options.mark)
    if sandbox.current():
        path = options.environment.get("PATH")
        command = sandbox.confined(
            command, options.folder, unguarded=options.unguarded, search_path=path
        )
    process = subprocess.Popen(
        command,
        shell=isinstance(command, str),
        cwd=options.folder,
        env=options.environment | {MARK: mark},
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if apart else subprocess.STDOUT,
        **DETACHED,
    )
    streams = (process.stdout, process.stderr)
    tails = [_Tail(stream, options.kept_bytes) for stream in streams if stream]
    code = None
    try:
        options.on_start(process.pid)
        code = _wait(process, options)
    finally:
        # A check that ends by itself may leave a daemon, as build tools do. Its process group
        # is ended either way.
        if code is None:
            family = tree_of(process.pid) + having(MARK, lambda value: value == mark)
            _end(family, options.grace_seconds)
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    stdout = tails[0].text()
    stderr = tails[1].text() if apart else ""
    return Exit(code, stdout, stderr, is_cut=any(tail.is_cut for tail in tails))


def new_mark(loop: str) -> str:
    """Returns a value for MARK, by which `end_leftovers` also finds a program of this loop's."""
    return f"{loop}:{os.getpid()}:{secrets.token_hex(8)}"


def _end(family: list[psutil.Process], grace_seconds: float) -> None:
    if grace_seconds:
        # A second Ctrl-C would cut the cleaning up short.
        interrupt_all(list(dict.fromkeys(family)), grace_seconds)
    else:
        stop_all(family)


def end_leftovers(mark: str) -> None:
    """Ends what the checks of a process that has since died are still running."""
    import psutil

    def is_left_over(found: str) -> bool:
        runner = re.fullmatch(rf"{re.escape(mark)}:(\d{{1,9}}):\w+", found)
        return bool(runner and not psutil.pid_exists(int(runner[1])))

    stop_all(having(MARK, is_left_over))


def _wait(process: subprocess.Popen[bytes], options: CommandOptions) -> int | None:
    """Returns the exit code, or None if the time runs out first."""
    deadline = clock.awake() + options.seconds
    # A wait with a time-out would poll, and notice the exit up to twice as late.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    while clock.awake() < deadline:
        if options.is_called_off():
            raise CalledOffError
        waiter.join(_LOOK_SECONDS)
        if not waiter.is_alive():
            return process.returncode
    return None


class _Tail:
    """Reads a stream as fast as it is written, and keeps its end."""

    def __init__(self, stream: IO[bytes], most_bytes: int) -> None:
        self.is_cut = False
        self._most_bytes = most_bytes
        self._kept = bytearray()
        self._reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self._reader.start()

    def text(self) -> str:
        self._reader.join(_DRAIN_SECONDS)
        return self._kept[-self._most_bytes :].decode(errors="replace")

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(KEPT_BYTES):
                self._kept += chunk
                if len(self._kept) > self._most_bytes:
                    self.is_cut = True
                    del self._kept[: -self._most_bytes]
