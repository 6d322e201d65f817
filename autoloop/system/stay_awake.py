"""Keeps the machine from going to sleep, where the system allows."""

from __future__ import annotations

import subprocess
import sys
from contextlib import suppress

from autoloop.system import clock
from autoloop.system.process import DETACHED

# No machine sleeps so soon after a command was typed, and a short loop is spared the process.
AFTER_SECONDS = 10
# A process of its own, which takes wakepy's memory with it where that can do nothing.
_HOLDER = """
import sys, wakepy
with wakepy.keep.running(on_fail="pass") as mode:
    if mode.active:
        sys.stdin.read()
"""


class StayingAwake:
    """Holds sleep off through a helper process, which ends with this one at the latest."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._holder: subprocess.Popen[bytes] | None = None

    def want(self, is_wanted: bool) -> None:
        """Starts or ends the hold. Call it now and then, as it starts only after a while."""
        if not is_wanted:
            if self._holder and self._holder.stdin:
                self._holder.stdin.close()
            self._since = None
            self._holder = None
        elif self._since is None:
            self._since = clock.awake()
        elif self._holder:
            self._holder.poll()
        elif clock.awake() - self._since >= AFTER_SECONDS:
            quiet = subprocess.DEVNULL
            command = [sys.executable, "-P", "-c", _HOLDER]
            with suppress(OSError):
                self._holder = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, **DETACHED
                )
