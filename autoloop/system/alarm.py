"""The way from a driver to its `autoloop run` that needs no disk, for when the disk is full."""

from __future__ import annotations

import os
import secrets
import socket
from contextlib import suppress

VARIABLE = "AUTOLOOP_ALARM"
_BYTES = 4096


def send(text: str) -> None:
    port, _, password = os.environ.get(VARIABLE, "").partition(" ")
    with suppress(OSError, ValueError), socket.socket(type=socket.SOCK_DGRAM) as line:
        line.sendto(f"{password}{text}".encode()[:_BYTES], ("127.0.0.1", int(port)))


class Alarm:
    def __init__(self) -> None:
        self._line = socket.socket(type=socket.SOCK_DGRAM)
        self._line.bind(("127.0.0.1", 0))
        self._line.setblocking(False)
        self._password = secrets.token_hex(8)
        self.address = f"{self._line.getsockname()[1]} {self._password}"

    def heard(self) -> str:
        with suppress(OSError):
            said = self._line.recv(_BYTES).decode(errors="replace")
            return said.partition(self._password)[2]
        return ""

    def close(self) -> None:
        self._line.close()
