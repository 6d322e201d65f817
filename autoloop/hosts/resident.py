"""What every process that runs a driver beside a host does as it starts."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler

import psutil

from autoloop.core import notices
from autoloop.core.errors import AutoloopError
from autoloop.hosts.driver import Driver
from autoloop.store.process import Process
from autoloop.store.record import Record, state_folder
from autoloop.store.watcher import Watcher

# Set by `autoloop run`, to its own process id.
RUN_VARIABLE = "AUTOLOOP_RUN"


def set_up() -> Record:
    # These reach the host's whole process group. This process follows the host by other means,
    # so that it can still pause the loops. Checks would inherit SIG_IGN.
    for name in ("SIGINT", "SIGHUP", "SIGTERM"):
        if number := getattr(signal, name, None):
            signal.signal(number, lambda *_: None)
    try:
        record = Record()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        sys.exit(f"{state_folder()}: {error}")
    log = RotatingFileHandler(state_folder() / "errors.log", "a", 1_000_000, 1, "utf-8", delay=True)
    logging.basicConfig(handlers=[log], format="%(asctime)s %(name)s %(message)s")
    logging.raiseExceptions = False  # a full disk
    return record


@contextmanager
def driving(driver: Driver) -> Iterator[None]:
    """Keeps the driver listening to the project's state files."""
    loops, clock = driver.controller.loops, asyncio.get_running_loop()

    def on_change() -> None:
        if loops.has_news():
            driver.wake_all()

    watcher = Watcher(loops.root, lambda: clock.call_soon_threadsafe(on_change))
    watcher.start()
    if runner := os.environ.get(RUN_VARIABLE):
        driver.spawn(_end_host_with(int(runner), driver))
        loops.notifies = False  # `autoloop run` does, as it stops this process
    if aside := loops.record.set_aside:
        driver.spawn(driver.host.toast("", notices.record_replaced(str(aside))))
    driver.boot()
    yield
    watcher.stop()
    loops.record.remove_listener(Process.of(os.getpid()))
    loops.notifies = True


async def _end_host_with(runner_pid: int, driver: Driver) -> None:
    """If `autoloop run` is killed, its private host must not go on spending."""
    with suppress(psutil.Error):
        runner = Process.of(runner_pid)
        while runner.is_alive():
            await asyncio.sleep(1)
    with suppress(psutil.Error):
        psutil.Process(driver.seat.host.pid).terminate()
