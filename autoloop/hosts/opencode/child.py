"""The process that the plugin starts: one for each directory that OpenCode has open."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import signal
import sqlite3
import sys
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import psutil

from autoloop.controller import Controller
from autoloop.core import notices
from autoloop.core.errors import AutoloopError
from autoloop.hosts.driver import Driver
from autoloop.hosts.opencode.v1 import OpenCode1
from autoloop.hosts.opencode.v2 import OpenCode2
from autoloop.hosts.opencode.wire import PROTOCOL, Wire
from autoloop.store import project
from autoloop.store.entry import Seat
from autoloop.store.process import Process
from autoloop.store.record import Record, state_folder
from autoloop.store.watcher import Watcher

# Set by `autoloop run`, to its own process id.
RUN_VARIABLE = "AUTOLOOP_RUN"
_RELOAD_SECONDS = 15


def main() -> None:
    # These reach the host's whole process group. This process follows the host by the end of
    # input instead, so that it can still pause the loops. Checks would inherit SIG_IGN.
    for name in ("SIGINT", "SIGHUP", "SIGTERM"):
        if number := getattr(signal, name, None):
            signal.signal(number, lambda *_: None)
    hello = json.loads(sys.stdin.buffer.readline())
    if hello.get("protocol") != PROTOCOL:
        sys.exit("the plugin is from another release")
    try:
        record = Record()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        sys.exit(f"{state_folder()}: {error}")
    log = RotatingFileHandler(state_folder() / "errors.log", "a", 1_000_000, 1, "utf-8", delay=True)
    logging.basicConfig(handlers=[log], format="%(asctime)s %(name)s %(message)s")
    logging.raiseExceptions = False  # a full disk
    # Leaving the event loop ends any check that is still running.
    _pause_unless_reloaded(*asyncio.run(_serve(hello, record)))


async def _serve(hello: dict[str, Any], record: Record) -> tuple[Controller, Seat]:
    directory = Path(hello["directory"]).resolve()
    controller = Controller(project.root_of(directory), record)
    seat, myself = Seat(Process.of(hello["pid"]), str(directory)), Process.of(os.getpid())
    runner = os.environ.get(RUN_VARIABLE)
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
    loop = asyncio.get_running_loop()
    watcher = Watcher(controller.loops.root, lambda: loop.call_soon_threadsafe(driver.wake_all))
    watcher.start()
    if runner:
        driver.spawn(_end_host_with(int(runner), driver))
        controller.loops.notifies = False  # `autoloop run` does, as it stops this process
    if record.set_aside:
        driver.spawn(host.toast("", notices.record_replaced(str(record.set_aside))))
    driver.boot()
    await wire.serve(host.hooks())
    watcher.stop()
    record.remove_listener(myself)
    controller.loops.notifies = True
    return controller, seat


async def _end_host_with(runner_pid: int, driver: Driver) -> None:
    """If `autoloop run` is killed, its private host must not go on spending."""
    with suppress(psutil.Error):
        runner = Process.of(runner_pid)
        while runner.is_alive():
            await asyncio.sleep(1)
    with suppress(psutil.Error):
        psutil.Process(driver.seat.host.pid).terminate()


def _pause_unless_reloaded(controller: Controller, seat: Seat) -> None:
    """Input also ends when the host only reloads the plugin, and then a new child goes on."""
    loops = controller.loops
    deadline = time.monotonic() + _RELOAD_SECONDS
    while active := [e for e in loops.recorded() if e.loop.active and e.seat.is_same(seat)]:
        if any(map(seat.is_same, loops.record.listeners())):
            return
        is_host_alive = seat.host.is_alive()
        if not is_host_alive or time.monotonic() > deadline:
            for entry in active:
                detail = "It unloaded autoloop and did not load it again." if is_host_alive else ""
                controller.recovery.host_lost(entry.id, detail)
        time.sleep(0.05)


if __name__ == "__main__":
    main()
