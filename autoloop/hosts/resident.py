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
from pathlib import Path

import psutil

from autoloop.core import notices
from autoloop.core.errors import AutoloopError
from autoloop.hosts import family
from autoloop.hosts.driver import Driver
from autoloop.store import clock, masking
from autoloop.store.entry import Seat
from autoloop.store.process import FAMILY_MARK, Process, stop_all
from autoloop.store.record import Record, state_folder
from autoloop.store.watcher import Watcher

# Set by `autoloop run`, to its own process id.
RUN_VARIABLE, FLAGS_VARIABLE = "AUTOLOOP_RUN", "AUTOLOOP_RUN_FLAGS"
_RUNNER_SECONDS = 0.5


class _Masking(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masking.masked(super().format(record))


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
    log.setFormatter(_Masking("%(asctime)s %(name)s %(message)s"))
    logging.basicConfig(handlers=[log])
    logging.raiseExceptions = False  # a full disk
    return record


def seat_of(kind: str, pid: int, directory: str) -> Seat:
    runner = None
    if number := os.environ.get(RUN_VARIABLE):
        runner = Process(int(number), os.environ.get(FAMILY_MARK, "").partition("/")[2])
    with suppress(psutil.AccessDenied):  # a host may keep its login from the processes it starts
        masking.know(psutil.Process(pid).environ())
    return Seat(Process.of(pid), str(Path(directory).resolve()), kind, runner)


@contextmanager
def driving(driver: Driver) -> Iterator[None]:
    """Keeps the driver listening to the project's state files."""
    loops, events = driver.controller.loops, asyncio.get_running_loop()
    loops.seat = driver.seat
    events.time = clock.awake  # type: ignore[method-assign]  # so that no time-out counts a sleep
    clock.on_waking(lambda: events.is_closed() or events.call_soon_threadsafe(driver.wake_all))

    def on_change() -> None:
        if loops.has_news():
            driver.wake_all()

    watcher = Watcher(loops.root, lambda: events.call_soon_threadsafe(on_change))
    watcher.start()
    if runner := driver.seat.runner:
        driver.spawn(_follow(runner, driver))
        loops.notifies = False  # `autoloop run` does, as it stops this process
    if aside := loops.record.set_aside:
        driver.spawn(driver.host.toast("", notices.record_replaced(str(aside))))
    driver.boot()
    yield
    watcher.stop()
    loops.record.remove_listener(Process.of(os.getpid()))
    loops.notifies = True


def clear_up_after(seat: Seat) -> None:
    """If `autoloop run` has been killed, ends all that it would have ended."""
    if seat.runner and not seat.runner.is_alive():
        stop_all([member for member in family.marked(seat.runner) if member.pid != os.getpid()])


async def _follow(runner: Process, driver: Driver) -> None:
    """If `autoloop run` is killed, its private host must not go on spending."""
    while runner.is_alive():
        await asyncio.sleep(_RUNNER_SECONDS)
    with suppress(psutil.Error):
        psutil.Process(driver.seat.host.pid).terminate()
