"""The service's end of the connection that `autoloop.hook.relay` describes."""

from __future__ import annotations

import asyncio
import json
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from autoloop.core.lazy import dataclass
from autoloop.core.world import Process
from autoloop.system.jsonrpc import Json
from autoloop.system.process import is_alive, process_of
from autoloop.system.retry import while_refused

_GREETING_SECONDS = 30


@dataclass(frozen=True)
class HookRequest:
    """What one hook process, or the MCP server, asks of the service."""

    # hook, start (a hook too), bell or tool
    kind: str
    payload: Json
    # Done when the host has killed the process that asks.
    hung_up: asyncio.Future[Any]


class Channel:
    """Listens on loopback, and answers each process that knows the secret."""

    def __init__(
        self, address: Path, handle: Callable[[HookRequest], Awaitable[Json | str]]
    ) -> None:
        """Takes `handle`, which gives JSON to print or a text with which the hook exits 2."""
        self._address = address
        self._handle = handle
        # The secrets with which a hook and this service prove themselves.
        self._theirs = secrets.token_hex(16)
        self._ours = secrets.token_hex(16)
        self.open_requests = 0
        self.used_at = time.monotonic()

    async def listen(self) -> None:
        self._server = await asyncio.start_server(self._converse, "127.0.0.1", 0)

    def publish(self) -> bool:
        """Writes the address file, and clears away dead ones. False if another service has it."""
        folder = self._address.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        for path in folder.iterdir():
            if not _is_alive(path):
                while_refused(path.unlink, missing_ok=True)
        if self._address.exists():
            return False
        port = self._server.sockets[0].getsockname()[1]
        myself = process_of(os.getpid())
        spare = folder / "new"
        spare.touch(mode=0o600)
        spare.write_text(f"{port} {self._theirs} {self._ours} {myself.pid} {myself.started}")
        while_refused(spare.replace, self._address)
        return True

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            async with asyncio.timeout(_GREETING_SECONDS):
                secret = await reader.readexactly(len(self._theirs))
                if not secrets.compare_digest(secret, self._theirs.encode()):
                    return
                writer.write(self._ours.encode())
                kind, size = (await reader.readline()).decode().split()
                payload = json.loads(await reader.readexactly(int(size)))
            hung_up = asyncio.create_task(_end_of(reader))
            keeps_service = kind != "bell"  # a bell waits for as long as its session is idle
            if keeps_service:
                self.open_requests += 1
            try:
                answer = await self._handle(HookRequest(kind, payload, hung_up))
            except asyncio.CancelledError:  # the service is ending, and must not be started again
                answer = {}
            finally:
                if keeps_service:
                    self.open_requests -= 1
                self.used_at = time.monotonic()
                hung_up.cancel()
            writer.write(_with_exit_code(answer).encode())
            writer.write_eof()  # a close would wait behind the service's other work
            await writer.drain()


def _with_exit_code(answer: Json | str) -> str:
    """Returns the digit with which the hook is to exit, and then what it is to print."""
    if isinstance(answer, str):
        return f"2{answer}"
    return f"0{json.dumps(answer)}" if answer else "0"


async def _end_of(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read()


def _is_alive(address: Path) -> bool:
    """Whether the service that wrote this address file still runs."""
    try:
        *_, pid, started = address.read_text().split()
        return is_alive(Process(int(pid), started))
    except (OSError, ValueError):
        return False
