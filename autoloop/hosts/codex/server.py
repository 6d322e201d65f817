"""`codex app-server`, which is how a program other than its TUI talks to Codex."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Self

from autoloop.core.errors import AutoloopError
from autoloop.hosts.hooks.channel import Json
from autoloop.hosts.hooks.piped import Piped

_ANSWER_SECONDS = 120


class AppServer(Piped):
    def __init__(self, program: str, directory: Path, environment: Mapping[str, str]) -> None:
        super().__init__([program, "app-server"], directory, environment)
        self._numbers = itertools.count(1)
        self._answers: dict[int, Json] = {}

    @classmethod
    @contextmanager
    def started(cls, program: str, directory: Path, env: Mapping[str, str]) -> Iterator[Self]:
        with cls(program, directory, env) as server:
            client = {"name": "autoloop", "version": version("opencode-autoloop")}
            server.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            server.put({"method": "initialized"})
            yield server

    def call(self, method: str, **params: object) -> Json:
        number = next(self._numbers)
        self.put({"id": number, "method": method, "params": params})
        self.wait_until(lambda: number in self._answers, _ANSWER_SECONDS)
        if error := (answer := self._answers.pop(number)).get("error"):
            raise AutoloopError(f"Codex refused {method}: {error['message']}")
        result: Json = answer["result"]
        return result

    def receive(self, message: Json) -> None:
        if "method" not in message:
            self._answers[message["id"]] = message
        elif "id" in message:
            self.on_request(message)
        else:
            self.on_event(message["method"], message.get("params", {}))

    def on_request(self, request: Json) -> None:
        self.put({"id": request["id"], "error": {"code": -32601, "message": "Nobody is here."}})

    def on_event(self, method: str, params: Json) -> None:
        """Called with each notification, in the reader's thread."""
