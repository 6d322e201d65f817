"""A host that autoloop starts, and talks to in lines of JSON."""

from __future__ import annotations

import json
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.system.jsonrpc import Json, Peer
from autoloop.system.process import DETACHED, stop_tree

_EXIT_SECONDS = 2


class JsonProcess:
    """A child process with a thread that reads its messages. Leaving the `with` ends it."""

    def __init__(self, command: Sequence[str], directory: Path, env: Mapping[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(
            command,
            cwd=directory,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            # Ctrl-C is for autoloop, which pauses the loop before it stops the host.
            **DETACHED,
        )
        # Held while a message is received, and notified after each.
        self.lock = threading.Condition()
        self._has_ended = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        # At the end of its input a host saves the session, which a later resume needs.
        with suppress(OSError, subprocess.TimeoutExpired):
            if self.process.stdin:
                self.process.stdin.close()
            self.process.wait(_EXIT_SECONDS)
        if self.process.poll() is None:
            stop_tree(self.process.pid)
        self.process.wait()
        self._errors.close()

    def receive(self, message: Json) -> None:
        """Takes one message, in the reader's thread."""

    def put(self, message: Json) -> None:
        # A host that has gone is noticed by whoever waits for it.
        with self.lock, suppress(OSError, ValueError):
            if self.process.stdin:
                self.process.stdin.write(json.dumps(message).encode() + b"\n")
                self.process.stdin.flush()

    def wait_until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Waits for a message to make the condition true. Raises if the time or the host ends."""
        with self.lock:
            self.lock.wait_for(lambda: condition() or self._has_ended, seconds)
        if not condition():
            self._errors.seek(0)
            said = one_line(self._errors.read()[-600:].decode(errors="replace"), 600)
            raise AutoloopError(f"The host stopped answering. {said}")

    def _read(self) -> None:
        try:
            for line in self.process.stdout or ():
                with self.lock:
                    if line.startswith(b"{"):
                        self.receive(json.loads(line))
                    self.lock.notify_all()
        finally:
            with self.lock:
                self._has_ended = True
                self.lock.notify_all()


class JsonRpcProcess(JsonProcess, Peer):
    """A child process that speaks JSON-RPC. What it sends arrives in the reader's thread."""

    def __init__(self, command: Sequence[str], directory: Path, env: Mapping[str, str]) -> None:
        JsonProcess.__init__(self, command, directory, env)
        Peer.__init__(self)

    def receive(self, message: Json) -> None:
        Peer.receive(self, message)

    def ask(self, method: str, params: Json, seconds: float | None = None) -> Json:
        """Sends a request, and returns the message with its `result` or its `error`."""
        number = self.request(method, params)
        self.wait_until(lambda: number in self.answers, seconds)
        return self.answers.pop(number)
