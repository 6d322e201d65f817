"""Starts the services that confined hosts ask for, outside the sandbox. See `hook.door`."""

from __future__ import annotations

import marshal
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from autoloop.hook import door
from autoloop.system import sandbox
from autoloop.system.process import DETACHED

# Nothing else is started on request.
_SERVICES = ("autoloop.hosts.hooks", "autoloop.hosts.opencode.child")
_STREAMS = 3


@contextmanager
def opened(path: Path) -> Iterator[None]:
    """Listens on a socket, whose folder only its owner may enter."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=_accept, args=[listener], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # which ends the thread's wait


def _accept(listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=_serve, args=[connection], daemon=True).start()


def _serve(connection: socket.socket) -> None:
    """Starts one service, and tells the process that has asked for it how it ends."""
    with connection, suppress(OSError, EOFError, ValueError):
        service = _start(connection)
        threading.Thread(target=_kill_on_hang_up, args=[connection, service], daemon=True).start()
        code = service.wait()
        connection.sendall(bytes([code if code >= 0 else 128 - code]))


def _start(connection: socket.socket) -> subprocess.Popen[bytes]:
    _, streams, _, _ = socket.recv_fds(connection, 1, _STREAMS)
    with ExitStack() as held, connection.makefile("rb") as request:
        for stream in streams:
            held.callback(os.close, stream)
        stdin, stdout, stderr = streams
        (module, *arguments), folder, environment = marshal.load(request)
        if module not in _SERVICES:
            raise ValueError(module)
        return subprocess.Popen(
            [*door.service_command(module), *arguments],
            cwd=folder,
            env=environment | sandbox.for_service(),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[connection.fileno()],
            **DETACHED,
        )


def _kill_on_hang_up(connection: socket.socket, service: subprocess.Popen[bytes]) -> None:
    """A host kills a service that hangs, and what it kills is the process in that one's place."""
    with suppress(OSError):
        connection.recv(1)
    service.kill()
