"""JSON lines to and from the plugin, which may each ask the other."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

from autoloop.loop.driver.host import HostError, is_bug
from autoloop.system.jsonrpc import Json

# Raise it when the plugin and this package no longer understand older copies of each other.
PROTOCOL = 1

Hook = Callable[[Any], Awaitable[Any]]

_log = logging.getLogger(__name__)
_CALL_SECONDS = 60


class Wire:
    """The service's end of the pipes to the plugin."""

    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source = source
        self._sink = sink
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Any]] = {}

    async def call(self, action: str, given: Any, seconds: float | None = _CALL_SECONDS) -> Any:
        """Has the plugin do something, and waits for the result. Raises HostError."""
        number = next(self._ids)
        reply = asyncio.get_running_loop().create_future()
        self._replies[number] = reply
        self._write({"id": number, "action": action, "input": given})
        try:
            return await asyncio.wait_for(reply, seconds)
        except TimeoutError:
            raise HostError(f"OpenCode gave no answer in {seconds} seconds.") from None
        finally:
            del self._replies[number]

    def tell(self, action: str, given: Any) -> None:
        """Has the plugin do something, and waits for nothing."""
        self._write({"action": action, "input": given})

    async def serve(self, hooks: Mapping[str, Hook]) -> None:
        """Answers the plugin until its input ends."""
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def read() -> None:  # in a thread, as Windows can't wait on a pipe in any other way
            with suppress(RuntimeError):  # the event loop has closed
                for line in itertools.chain(self._source, [b""]):
                    loop.call_soon_threadsafe(lines.put_nowait, line)

        threading.Thread(target=read, daemon=True).start()
        self._write({"ready": True})
        answers: set[asyncio.Task[None]] = set()
        while (line := await lines.get()).endswith(b"\n"):
            message = json.loads(line)
            if "hook" in message:
                answer = asyncio.create_task(self._answer(hooks, message))
                answers.add(answer)
                answer.add_done_callback(answers.discard)
            else:
                self._settle(message)

    def _settle(self, message: Json) -> None:
        """Hands a reply to the call that is waiting for it, if one still is."""
        reply = self._replies.get(message.get("id", 0))
        if reply is None or reply.done():
            return
        if "error" in message:
            reply.set_exception(HostError(f"OpenCode refused: {message['error']}"))
        else:
            reply.set_result(message.get("result"))

    async def _answer(self, hooks: Mapping[str, Hook], message: Json) -> None:
        result = None
        try:
            hook = hooks.get(message["hook"])
            if hook:
                result = await hook(message["input"])
        except Exception as error:
            _log.error("in the %s hook: %r", message["hook"], error, exc_info=is_bug(error))
        if "id" in message:
            self._write({"id": message["id"], "result": result})

    def _write(self, message: Json) -> None:
        with suppress(OSError):  # the host has gone, and the end of input follows
            self._sink.write(json.dumps(message).encode() + b"\n")
            self._sink.flush()
