"""Processes: telling one from a later one with the same number, and ending our own.

psutil is imported late, since a command that shows an ended loop asks about no process.
"""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoloop.core.world import Process

if TYPE_CHECKING:
    import psutil

_BOOT = Path("/proc/sys/kernel/random/boot_id")
_STOP_SECONDS = 5
# Popen options that keep a terminal's Ctrl-C from reaching the process.
DETACHED: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
# In the environment of all that one `autoloop run` starts, with that run's identity as its value.
FAMILY_MARK = "AUTOLOOP_FAMILY"
# With these, a command could drive the host: answer its prompts, or read its provider keys.
_HOST_SECRETS = (
    "OPENCODE_SERVER_USERNAME",
    "OPENCODE_SERVER_PASSWORD",
    "OPENCODE_PASSWORD",
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_AUTH_CONTENT",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
    "CLAUDE_CODE_SESSION_ACCESS_TOKEN",
    "CODEX_ACCESS_TOKEN",
    "CODEX_API_KEY",
    "AUTOLOOP_RUN",
    "AUTOLOOP_DOOR",
)


def process_of(pid: int) -> Process:
    """Returns what tells this process from any other, even a later one with its number."""
    import psutil

    # psutil gives the start since boot only as part of a process's hash.
    return Process(pid, f"{_boot()}/{hash(psutil.Process(pid)):x}")


def is_alive(process: Process) -> bool:
    import psutil

    try:
        return runs(psutil.Process(process.pid)) and process == process_of(process.pid)
    except psutil.Error:
        return False


@cache
def _boot() -> str:
    """Returns an id of this boot on Linux. Other systems count a process's start from 1970."""
    return _BOOT.read_text()[:8] if _BOOT.exists() else ""


def command_environment() -> dict[str, str]:
    """Returns the environment for a person's command: ours, without the host's credentials."""
    return {name: value for name, value in os.environ.items() if name not in _HOST_SECRETS}


def stop_tree(pid: int) -> None:
    """Ends a process that we started, and all that it started in turn."""
    stop_all(tree_of(pid))


def tree_of(pid: int) -> list[psutil.Process]:
    """Returns a process and all its descendants, or [] if it has gone."""
    import psutil

    family = []
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        family.append(parent)
        family += parent.children(recursive=True)
    return family


def having(variable: str, fits: Callable[[str], bool]) -> list[psutil.Process]:
    """Returns the processes whose variable fits, which finds those that left their tree."""
    import psutil

    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if fits(process.environ().get(variable, "")):
                found.append(process)
    return found


def interrupt_all(family: list[psutil.Process], seconds: float) -> None:
    """Does what Ctrl-C would, and gives them this long to clean up before they are ended."""
    import psutil

    for process in family:
        with suppress(psutil.Error, OSError):
            process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))
    stop_all(_left_after(family, seconds))


def _left_after(family: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    """Waits for the processes to end, and returns those that have not."""
    deadline = time.monotonic() + seconds
    while True:
        family = [process for process in family if runs(process)]
        if not family or time.monotonic() >= deadline:
            return family
        time.sleep(0.02)


def kill_all(family: list[psutil.Process]) -> None:
    """Ends the processes at once, with no time to clean up."""
    import psutil

    for process in family:
        with suppress(psutil.Error):
            process.kill()


def stop_all(family: list[psutil.Process]) -> None:
    """Asks the processes to end, and kills those that have not after a while."""
    import psutil

    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.Error):
                end(process)
        family = _left_after(family, _STOP_SECONDS)


def runs(process: psutil.Process) -> bool:
    import psutil

    # In a container nothing may ever collect an orphan, so a zombie counts as gone.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
