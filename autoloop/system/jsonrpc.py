"""One side of a JSON-RPC conversation. Light enough for a process in every session."""

from __future__ import annotations

import itertools
from typing import Any

Json = dict[str, Any]


class Peer:
    """Numbers requests and sorts what arrives. A subclass carries the messages."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.answers: dict[int, Json] = {}

    def put(self, message: Json) -> None:
        """Sends a message. It may be called from any thread."""
        raise NotImplementedError

    def request(self, method: str, params: Json) -> int:
        """Sends a request, and returns the number under which `answers` will have the answer."""
        number = next(self._numbers)
        self._put(id=number, method=method, params=params)
        return number

    def notify(self, method: str) -> None:
        self._put(method=method)

    def respond(self, request: Json, result: Json) -> None:
        self._put(id=request["id"], result=result)

    def receive(self, message: Json) -> None:
        if "method" not in message:
            self.answers[message["id"]] = message
        elif "id" in message:
            self.on_request(message)
        else:
            self.on_event(message["method"], message.get("params", {}))

    def on_request(self, request: Json) -> None:
        self._put(id=request["id"], error={"code": -32601, "message": "Nobody here does that."})

    def on_event(self, method: str, params: Json) -> None:
        """Takes a notification."""

    def _put(self, **fields: object) -> None:
        self.put({"jsonrpc": "2.0", **fields})
