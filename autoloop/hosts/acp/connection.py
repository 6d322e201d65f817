"""An agent's process, and JSON-RPC with it.

The official SDK is not used. Its `PromptResponse` drops `usage`, which is where most agents give
their tokens, and importing it takes a second. The tests check all that is sent against its schema.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import psutil

from autoloop.core.failures import Failure
from autoloop.core.text import one_line
from autoloop.core.values import spell_seconds
from autoloop.hosts.acp import failed_turns, json_fields
from autoloop.loop.driver.host import HostError
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked
from autoloop.system.process import stop_all, tree_of

_log = logging.getLogger(__name__)
_ANSWER_SECONDS = 120
_EXIT_SECONDS = 1
# For what a process wrote just before it exited. Its children may keep the pipes open for good.
_DRAIN_SECONDS = 0.2
# How much is kept of what the agent prints besides messages.
_KEPT_BYTES = 2000
_NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}


class GoneError(HostError):
    """The agent's process has exited."""


class AgentConnection(asyncio.SubprocessProtocol):
    """Sends requests to an agent's process, and takes its answers, updates and requests.

    No write blocks, so an agent that has stopped reading can't hold the driver up.
    """

    def __init__(self) -> None:
        self.on_update: Callable[[Json], None] = lambda _: None
        self.on_quota: Callable[[Json], None] = lambda _: None
        # Is given a request for permission, and returns the outcome.
        self.on_permission: Callable[[Json], Json] = lambda _: {"outcome": "cancelled"}
        self.has_gone = asyncio.Event()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._unread = bytearray()
        self._printed = b""
        self._process: asyncio.SubprocessTransport | None = None

    async def start(self, command: Sequence[str], directory: str, env: Mapping[str, str]) -> None:
        events = asyncio.get_running_loop()
        try:
            await events.subprocess_exec(lambda: self, *command, cwd=directory, env=env)
        except OSError as error:
            raise HostError(f"{command[0]} does not run: {error.strerror}.") from None

    async def close(self) -> None:
        """Ends the agent's input, and a moment later whatever of it still runs.

        At the end of its input an agent saves its sessions, which a later resume needs.
        """
        process = self._process
        if not process:
            return
        family = self.family()
        self._process = None
        _input_of(process).close()
        try:
            for _ in range(_EXIT_SECONDS * 50):
                if process.get_returncode() is None:
                    await asyncio.sleep(0.02)
        finally:
            await asyncio.to_thread(stop_all, family)
            process.close()

    def family(self) -> list[psutil.Process]:
        """Returns the agent's process and its descendants, while it runs."""
        process = self._process
        return tree_of(process.get_pid()) if process and process.get_returncode() is None else []

    @property
    def last_words(self) -> str:
        """A sentence with the end of what the agent printed besides messages, or ""."""
        said = one_line(masked(self._printed.decode(errors="replace")), _KEPT_BYTES)[-400:]
        return f"It last printed: {said}" if said else ""

    def request(self, method: str, params: Json) -> asyncio.Future[Json]:
        """Sends a request, and returns a future of its result or of a HostError."""
        number = next(self._numbers)
        answer = asyncio.Future[Json]()
        self._waiting[number] = answer
        self._put(id=number, method=method, params=params)
        if self.has_gone.is_set():
            self._fail_all()
        return answer

    async def call(self, method: str, params: Json, seconds: int = _ANSWER_SECONDS) -> Json:
        """Sends a request and waits for its result. Raises HostError if that is late."""
        try:
            async with asyncio.timeout(seconds):
                return await self.request(method, params)
        except TimeoutError:
            late = f"It did not answer {method} in {spell_seconds(seconds)}. {self.last_words}"
            raise HostError(Failure(late.strip())) from None

    def notify(self, method: str, params: Json) -> None:
        self._put(method=method, params=params)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        data = cast(bytes, data)
        if fd != 1:  # standard error
            self._printed = (self._printed + data)[-_KEPT_BYTES:]
            return
        self._unread += data
        if b"\n" not in data:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in map(bytes, lines):
            message = json_fields.message_in(line)
            if message:
                self._receive(message)
            else:
                self._printed = (self._printed + line + b"\n")[-_KEPT_BYTES:]

    def process_exited(self) -> None:
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._fail_all)

    def _fail_all(self) -> None:
        """Fails every request that is waiting, as the agent has exited."""
        self.has_gone.set()
        while self._waiting:
            _, answer = self._waiting.popitem()
            if not answer.done():
                answer.set_exception(GoneError(f"It has exited. {self.last_words}".strip()))

    def _receive(self, message: Json) -> None:
        method = json_fields.text(message, "method")
        params = json_fields.part(message, "params")
        if not method:
            self._settle(message)
        elif "id" not in message:
            try:
                if method == "session/update":
                    self.on_update(params)
                elif method == "quota/status_update":
                    self.on_quota(params)
            except Exception:  # the messages after it still have to be read
                _log.exception("in an update")
        elif method == "session/request_permission":
            outcome: Json = {"outcome": "cancelled"}
            try:
                outcome = self.on_permission(params)
            except Exception:  # the agent waits for an answer, whatever happens
                _log.exception("in a request for permission")
            self._put(id=message["id"], result={"outcome": outcome})
        else:
            self._put(id=message["id"], error=_NO_SUCH_METHOD)

    def _settle(self, message: Json) -> None:
        """Hands an answer to the request that is waiting for it."""
        answer = self._waiting.pop(int(json_fields.number(message, "id")), None)
        if answer is None or answer.done():
            return
        if message.get("error") is None:
            answer.set_result(json_fields.part(message, "result"))
        else:
            answer.set_exception(
                HostError(failed_turns.of_error(json_fields.part(message, "error")))
            )

    def _put(self, **fields: object) -> None:
        if not self._process:
            return
        pipe = _input_of(self._process)
        if not pipe.is_closing():
            pipe.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")


def _input_of(process: asyncio.SubprocessTransport) -> asyncio.WriteTransport:
    return cast(asyncio.WriteTransport, process.get_pipe_transport(0))
