"""`codex app-server`, which is how a program other than its TUI talks to Codex."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Self

from autoloop.core.errors import AutoloopError
from autoloop.hosts import confinement
from autoloop.system.json_process import JsonRpcProcess
from autoloop.system.jsonrpc import Json

_ANSWER_SECONDS = 120


class AppServer(JsonRpcProcess):
    """A running app server."""

    def __init__(self, program: str, directory: Path, environment: Mapping[str, str]) -> None:
        command = confinement.confined("codex", [program, "app-server"], directory)
        super().__init__(command, directory, environment)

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
        answer = self.ask(method, params, _ANSWER_SECONDS)
        error = answer.get("error")
        if error:
            raise AutoloopError(f"Codex refused {method}: {error['message']}")
        result: Json = answer["result"]
        return result
