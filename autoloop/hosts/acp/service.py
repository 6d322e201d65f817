"""The process that holds the driver for an ACP agent, which is its child.

`launch` talks to it in JSON-RPC on standard input and output. It exits when its input ends.
"""

from __future__ import annotations

import gc

if __name__ == "__main__":
    gc.disable()  # until the `Service` is set up

import asyncio
import json
import logging
import os
import sys
import threading
from contextlib import suppress

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.notice import Notice
from autoloop.hosts.acp.adapter import AcpHost
from autoloop.hosts.acp.agent import Agent, AgentSpec
from autoloop.loop.driver.host import HostError, cause_of
from autoloop.session.service import Service
from autoloop.session.slash import Slash
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked

_log = logging.getLogger(__name__)


def main() -> None:
    spec = AgentSpec(**json.loads(sys.stdin.buffer.readline()))
    service = Service(spec.host, os.getpid(), spec.directory)
    asyncio.run(_serve(Agent(spec), service))  # leaving the event loop ends any running check
    service.leave()


async def _serve(agent: Agent, service: Service) -> None:
    """Drives the loop and answers `autoloop run`, until the input ends."""
    host = AcpHost(agent, lambda line: _put(method="tool_call", params={"line": line}))
    port = service.connect(host, is_one_shot=True)
    host.port = port
    events = asyncio.get_running_loop()
    has_ended = asyncio.Event()

    def read() -> None:
        with suppress(RuntimeError):  # the event loop has closed
            for line in sys.stdin.buffer:
                events.call_soon_threadsafe(take, json.loads(line))
            events.call_soon_threadsafe(has_ended.set)

    def take(request: Json) -> None:
        port.spawn(_answer(agent, host, request))

    with service.driving():
        threading.Thread(target=read, daemon=True).start()
        watch = port.spawn(host.outlive())
        await has_ended.wait()
        watch.cancel()
        await agent.connection.close()


async def _answer(agent: Agent, host: AcpHost, request: Json) -> None:
    try:
        result = await _carry_out(agent, host, request["method"], request["params"])
        _put(id=request["id"], result=result)
    except (AutoloopError, HostError) as error:
        is_usage = isinstance(error, UsageError)
        _put(id=request["id"], error={"message": masked(str(error)), "isUsage": is_usage})
    except Exception as error:
        _log.exception("in %s", request["method"])
        _put(id=request["id"], error={"message": masked(cause_of(error)), "isUsage": False})


async def _carry_out(agent: Agent, host: AcpHost, method: str, params: Json) -> Json:
    async def answer(notice: Notice, is_report: bool) -> None:
        """Shows nothing, since `autoloop run` reads a refusal in the record."""

    if method == "open":
        await agent.start()
        session = await host.open(params["session"])
        return {"session": session.id, "version": agent.version}
    if method == "command":
        slash = Slash(
            session=host.session.id,
            name="auto-loop",
            arguments=params["arguments"],
            planning=host.session.mode == "plan",
            answer=answer,
        )
        await host.port.command(slash)
    elif method == "interrupt":
        await host.interrupt(params["session"])
    return {}


def _put(**fields: object) -> None:
    with suppress(OSError):  # `autoloop run` has been killed, and the input ends too
        line = json.dumps(fields).encode() + b"\n"
        while line:
            written = os.write(sys.stdout.fileno(), line)
            line = line[written:]


if __name__ == "__main__":
    main()
