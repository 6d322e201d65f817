"""The service that the plugin starts: one for each directory that OpenCode has open."""

from __future__ import annotations

import gc
import sys

if __name__ == "__main__":
    gc.disable()  # until the `Service` is set up
    # asyncio loads TLS if it can, which costs over 1 MB in a process that has only pipes.
    sys.modules["ssl"] = None  # type: ignore[assignment]

import asyncio
import json

from autoloop.hosts.opencode.screen import TuiScreen
from autoloop.hosts.opencode.v1 import OpenCode1
from autoloop.hosts.opencode.v2 import OpenCode2
from autoloop.hosts.opencode.wire import PROTOCOL, Wire
from autoloop.session.service import Service
from autoloop.system.jsonrpc import Json

# Input also ends when the host only reloads the plugin, and then a new service goes on.
_RELOAD_SECONDS = 15


def main() -> None:
    hello = json.loads(sys.stdin.buffer.readline())
    if hello.get("protocol") != PROTOCOL:
        sys.exit("the plugin is from another release")
    service = Service("opencode", hello["pid"], hello["directory"])
    asyncio.run(_serve(hello, service))  # leaving the event loop ends any check that is running
    service.leave(_RELOAD_SECONDS)


async def _serve(hello: Json, service: Service) -> None:
    # Only flags and the value of --log-level, which is in capitals, come before a subcommand.
    words = (word for word in hello["argv"][2:] if not (word.startswith("-") or word.isupper()))
    is_run = next(words, "") == "run"

    wire = Wire(sys.stdin.buffer, sys.stdout.buffer)
    host: OpenCode1 | OpenCode2
    if hello["version"] == 1:
        host = OpenCode1(wire, one_shot=is_run)
    else:
        host = OpenCode2(wire, standalone="--stdio" in hello["argv"])
    port = service.connect(host, is_one_shot=is_run)
    host.port = port
    if not (is_run or port.unattended):
        host.screen = TuiScreen(wire, port)
        port.attach(host.screen)
    with service.driving():
        await wire.serve(host.hooks())


if __name__ == "__main__":
    main()
