"""The process that the plugin starts: one for each directory that OpenCode has open."""

from __future__ import annotations

import asyncio
import json
import sys
import time
from pathlib import Path
from typing import Any

from autoloop.controller import Controller
from autoloop.hosts import resident
from autoloop.hosts.driver import Driver
from autoloop.hosts.opencode.screen import Screen
from autoloop.hosts.opencode.v1 import OpenCode1
from autoloop.hosts.opencode.v2 import OpenCode2
from autoloop.hosts.opencode.wire import PROTOCOL, Wire
from autoloop.store import clock, project
from autoloop.store.entry import Seat
from autoloop.store.record import Record

_RELOAD_SECONDS = 15


def main() -> None:
    record = resident.set_up()
    hello = json.loads(sys.stdin.buffer.readline())
    if hello.get("protocol") != PROTOCOL:
        sys.exit("the plugin is from another release")
    # Leaving the event loop ends any check that is still running.
    controller, seat = asyncio.run(_serve(hello, record))
    _pause_unless_reloaded(controller, seat)
    resident.clear_up_after(seat)


async def _serve(hello: dict[str, Any], record: Record) -> tuple[Controller, Seat]:
    seat = resident.seat_of("opencode", hello["pid"], hello["directory"])
    controller, runner = Controller(project.root_of(Path(seat.directory)), record), seat.runner
    # Only flags and the value of --log-level, which is in capitals, come before a subcommand.
    words = (word for word in hello["argv"][2:] if not (word.startswith("-") or word.isupper()))
    is_run = next(words, "") == "run"

    wire = Wire(sys.stdin.buffer, sys.stdout.buffer)
    host = (
        OpenCode1(wire, one_shot=is_run)
        if hello["version"] == 1
        else OpenCode2(wire, standalone="--stdio" in hello["argv"])
    )
    guest = is_run or bool(runner)
    driver = host.driver = Driver(controller, host, seat, guest=guest, unattended=bool(runner))
    if not guest:
        driver.screen = host.screen = Screen(wire, controller.loops)
    with resident.driving(driver):
        await wire.serve(host.hooks())
    return controller, seat


def _pause_unless_reloaded(controller: Controller, seat: Seat) -> None:
    """Input also ends when the host only reloads the plugin, and then a new child goes on."""
    loops = controller.loops
    deadline = clock.awake() + _RELOAD_SECONDS
    while active := [e for e in loops.recorded() if e.loop.active and e.seat.is_same(seat)]:
        if any(map(seat.is_same, loops.record.listeners())):
            return
        is_host_alive = seat.host.is_alive()
        if not is_host_alive or clock.awake() > deadline:
            for entry in active:
                detail = "It unloaded autoloop and did not load it again." if is_host_alive else ""
                controller.recovery.host_lost(entry.id, detail)
        time.sleep(0.05)


if __name__ == "__main__":
    main()
