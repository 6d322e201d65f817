"""The way from a driver to its `autoloop run` that needs no disk.

It wakes the run where it has to act, and says what a full disk keeps out of the record.
"""

from __future__ import annotations

import os
import secrets
import socket
from contextlib import suppress

VARIABLE = "AUTOLOOP_ALARM"
_BYTES = 4096


def send(text: str = "") -> None:
    """Wakes the run that the environment names, if there is one."""
    port, _, password = os.environ.get(VARIABLE, "").partition(" ")
    with suppress(OSError, ValueError), socket.socket(type=socket.SOCK_DGRAM) as line:
        line.sendto(f"{password}{text}".encode()[:_BYTES], ("127.0.0.1", int(port)))


class Alarm:
    """The run's end: a loopback port, and a password that each datagram starts with."""

    def __init__(self) -> None:
        self._line = socket.socket(type=socket.SOCK_DGRAM)
        self._line.bind(("127.0.0.1", 0))
        self._password = secrets.token_hex(8)
        self.address = f"{self._line.getsockname()[1]} {self._password}"

    def wait(self, seconds: float) -> str | None:
        """Returns the text of what is sent within that time, or None if nothing is."""
        self._line.settimeout(seconds)
        with suppress(OSError):
            said = self._line.recv(_BYTES).decode(errors="replace")
            if said.startswith(self._password):
                return said.removeprefix(self._password)
        return None

    def close(self) -> None:
        self._line.close()
