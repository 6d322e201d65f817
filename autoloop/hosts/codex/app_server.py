"""`codex app-server`, which is how a program other than its TUI talks to Codex."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Self

from autoloop.core.errors import AutoloopError
from autoloop.system.json_process import JsonProcess
from autoloop.system.jsonrpc import Json, Peer

_ANSWER_SECONDS = 120


class AppServer(JsonProcess, Peer):
    """A running app server. Its requests and notifications arrive in the reader's thread."""

    receive = Peer.receive

    def __init__(self, program: str, directory: Path, environment: Mapping[str, str]) -> None:
        JsonProcess.__init__(self, [program, "app-server"], directory, environment)
        Peer.__init__(self)

    @classmethod
    @contextmanager
    def started(cls, program: str, directory: Path, env: Mapping[str, str]) -> Iterator[Self]:
        with cls(program, directory, env) as server:
            client = {"name": "autoloop", "version": version("opencode-autoloop")}
            server.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            server.notify("initialized")
            yield server

    def call(self, method: str, **params: object) -> Json:
        """Sends a request and waits for its result."""
        number = self.request(method, params)
        self.wait_until(lambda: number in self.answers, _ANSWER_SECONDS)
        answer = self.answers.pop(number)
        error = answer.get("error")
        if error:
            raise AutoloopError(f"Codex refused {method}: {error['message']}")
        result: Json = answer["result"]
        return result
