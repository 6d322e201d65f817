"""The life of a process that runs a driver beside a host."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import psutil

from autoloop.core.errors import AutoloopError
from autoloop.core.world import Owner, Process
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import Host
from autoloop.loop.wording import notices
from autoloop.session.port import Port
from autoloop.statefile.watcher import Watcher
from autoloop.system import clock, family, masking
from autoloop.system.folders import state_folder
from autoloop.system.process import FAMILY_MARK, is_alive, process_of, stop_all
from autoloop.workspace import project

# Set by `autoloop run`, to its own process id.
RUN_VARIABLE = "AUTOLOOP_RUN"
_RUNNER_SECONDS = 0.5
_UNLOADED = "It unloaded autoloop and did not load it again."


class _Masking(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masking.masked(super().format(record))


class Service:
    def __init__(self, kind: str, pid: int, directory: str, *, reports_cost: bool = False) -> None:
        """Exits with the cause if it can't serve. Only `autoloop run` asks a host for a cost."""
        database = _set_up()
        try:
            self.owner = _owner_of(kind, pid, directory, reports_cost)
            self._controller = Controller(project.root_of(Path(self.owner.directory)), database)
        except psutil.Error:
            sys.exit("its host has gone")
        except AutoloopError as error:
            sys.exit(str(error))
        # For a moment, among all of this machine's services.
        self.alone = database.transaction

    def connect(self, host: Host, *, is_one_shot: bool) -> Port:
        unattended = bool(self.owner.runner)
        guest = unattended or is_one_shot
        self._driver = Driver(
            self._controller, host, self.owner, guest=guest, unattended=unattended
        )
        return Port(self._driver)

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Keeps the driver listening to the project's state files."""
        driver = self._driver
        loops = self._controller.loops
        events = asyncio.get_running_loop()
        events.time = clock.awake  # type: ignore[method-assign]  # so no time-out counts a sleep
        clock.on_waking(lambda: events.is_closed() or events.call_soon_threadsafe(driver.wake_all))

        def on_change() -> None:
            if loops.has_news():
                driver.wake_all()

        watcher = Watcher(loops.root, lambda: events.call_soon_threadsafe(on_change))
        watcher.start()
        runner = self.owner.runner
        if runner:
            driver.spawn(_follow(runner, self.owner))
            loops.notifies = False  # `autoloop run` does, as it stops this process
        aside = loops.database.set_aside
        if aside:
            driver.spawn(driver.host.show("", notices.record_replaced(str(aside))))
        driver.boot()
        yield
        watcher.stop()
        loops.flush()
        loops.database.remove_listener(process_of(os.getpid()))
        loops.notifies = True

    def leave(self, reload_seconds: float = 0) -> None:
        """Pauses its loops, unless a host that reloads its plugins starts a successor in time."""
        loops = self._controller.loops
        owner = self.owner
        deadline = clock.awake() + reload_seconds
        while active := [e for e in loops.recorded() if e.loop.active and e.owner.is_same(owner)]:
            if any(map(owner.is_same, loops.database.listeners())):
                break
            was_unloaded = reload_seconds and is_alive(owner.host)
            if was_unloaded and clock.awake() < deadline:
                time.sleep(0.05)
                continue
            for state in active:
                self._controller.recovery.host_lost(state.id, _UNLOADED if was_unloaded else "")
        if owner.runner and not is_alive(owner.runner):  # end all that the run would have ended
            stop_all([one for one in family.marked(owner.runner) if one.pid != os.getpid()])


def _set_up() -> Database:
    # Each service imports with the collector off, which saves a fifth of that time. What the
    # imports have made stays to the end, so no later collection need visit it.
    gc.freeze()
    gc.enable()
    # These reach the host's whole process group. This process follows the host by other means,
    # so that it can still pause the loops. Checks would inherit SIG_IGN.
    for name in ("SIGINT", "SIGHUP", "SIGTERM"):
        number = getattr(signal, name, None)
        if number:
            signal.signal(number, lambda *_: None)
    try:
        database = Database()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        sys.exit(f"{state_folder()}: {error}")
    log = RotatingFileHandler(state_folder() / "errors.log", "a", 1_000_000, 1, "utf-8", delay=True)
    log.setFormatter(_Masking("%(asctime)s %(name)s %(message)s"))
    logging.basicConfig(handlers=[log])
    logging.raiseExceptions = False  # a full disk
    return database


def _owner_of(kind: str, pid: int, directory: str, reports_cost: bool) -> Owner:
    runner = None
    number = os.environ.get(RUN_VARIABLE)
    if number:
        runner = Process(int(number), family.start_in(os.environ.get(FAMILY_MARK, "")))
    with suppress(psutil.AccessDenied):  # a host may keep its login from the processes it starts
        masking.know(psutil.Process(pid).environ())
    place = str(Path(directory).resolve())
    return Owner(process_of(pid), place, kind, runner, reports_cost and bool(runner))


async def _follow(runner: Process, owner: Owner) -> None:
    """If `autoloop run` is killed, its private host must not go on spending."""
    while is_alive(runner):
        await asyncio.sleep(_RUNNER_SECONDS)
    with suppress(psutil.Error):
        psutil.Process(owner.host.pid).terminate()
