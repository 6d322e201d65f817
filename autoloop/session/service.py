"""Sets up, runs and ends a service: the process that drives loops beside one running host."""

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
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.session.port import Port
from autoloop.session.run_variables import RUN_VARIABLE
from autoloop.statefile.watcher import Watcher
from autoloop.system import clock, family, masking, sandbox
from autoloop.system.folders import state_folder
from autoloop.system.process import FAMILY_MARK, is_alive, process_of, stop_all
from autoloop.workspace import project

# How often it looks whether the run is still there, and whether a successor has come.
_RUNNER_SECONDS = 0.5
_SUCCESSOR_SECONDS = 0.05
_LOG_BYTES = 1_000_000
_UNLOADED = "It unloaded autoloop and did not load it again."


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masking.masked(super().format(record))


class Service:
    """A host's adapter calls `connect`, serves inside `driving`, and then calls `leave`."""

    def __init__(self, kind: str, pid: int, directory: str, *, reports_cost: bool = False) -> None:
        """Prepares this process to serve the host `pid`, or exits with the cause if it can't."""
        _start_collecting_garbage()
        _ignore_signals()
        sandbox.inherit()
        database = _open_record()
        _log_to_file()
        try:
            self.owner = _owner_of(kind, pid, directory, reports_cost)
            self._controller = Controller(project.root_of(Path(self.owner.directory)), database)
        except psutil.Error:
            sys.exit("its host has gone")
        except AutoloopError as error:
            sys.exit(str(error))
        # `with service.alone():` keeps every other service on this machine waiting for a moment.
        self.alone = database.transaction

    def connect(self, host: Host, *, is_one_shot: bool) -> Port:
        """Makes the driver, and returns the port through which the adapter reports to it."""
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
        event_loop = asyncio.get_running_loop()
        # With this clock no time-out counts a sleep of the machine.
        event_loop.time = clock.awake  # type: ignore[method-assign]

        def on_waking() -> None:
            if not event_loop.is_closed():
                event_loop.call_soon_threadsafe(driver.wake_all)

        def on_change() -> None:
            if loops.has_news():
                driver.wake_all()

        clock.on_waking(on_waking)
        watcher = Watcher(loops.root, lambda: event_loop.call_soon_threadsafe(on_change))
        watcher.start()
        runner = self.owner.runner
        if runner:
            driver.spawn(_end_host_after(runner, self.owner.host))
            loops.notifies = False  # `autoloop run` does, as it stops this process
        damaged_record = loops.database.set_aside
        if damaged_record:
            driver.spawn(driver.host.show("", notices.record_replaced(str(damaged_record))))
        driver.boot()
        yield
        watcher.stop()
        driver.keep_copies(set())
        loops.flush()
        loops.database.remove_listener(process_of(os.getpid()))
        loops.notifies = True

    def leave(self, reload_seconds: float = 0) -> None:
        """Pauses its loops, unless a host that reloads its plugins starts a successor in time."""
        owner = self.owner
        deadline = clock.awake() + reload_seconds
        while True:
            orphans = self._orphans()
            if not orphans:
                break
            was_unloaded = reload_seconds and is_alive(owner.host)
            if was_unloaded and clock.awake() < deadline:
                time.sleep(_SUCCESSOR_SECONDS)
                continue
            for state in orphans:
                self._controller.recovery.host_lost(state.id, _UNLOADED if was_unloaded else "")
        if owner.runner and not is_alive(owner.runner):  # end all that the run would have ended
            processes = family.marked(owner.runner)
            stop_all([process for process in processes if process.pid != os.getpid()])

    def _orphans(self) -> list[LoopState]:
        """Returns this host's active loops, unless another service has taken them over."""
        loops = self._controller.loops
        own = [state for state in loops.recorded() if state.owner.is_same(self.owner)]
        active = [state for state in own if state.loop.active]
        if active and any(self.owner.is_same(other) for other in loops.database.listeners()):
            return []
        return active


def _start_collecting_garbage() -> None:
    # Each service imports with the collector off, which saves a fifth of that time. What the
    # imports have made stays to the end, so no later collection need visit it.
    gc.freeze()
    gc.enable()


def _ignore_signals() -> None:
    # These reach the host's whole process group. This process follows the host by other means,
    # so that it can still pause the loops. Checks would inherit SIG_IGN.
    for name in ("SIGINT", "SIGHUP", "SIGTERM"):
        number = getattr(signal, name, None)
        if number:
            signal.signal(number, lambda *_: None)


def _open_record() -> Database:
    try:
        return Database()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        sys.exit(f"{state_folder()}: {error}")


def _log_to_file() -> None:
    path = state_folder() / "errors.log"
    log = RotatingFileHandler(
        path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True
    )
    log.setFormatter(_MaskingFormatter("%(asctime)s %(name)s %(message)s"))
    logging.basicConfig(handlers=[log])
    logging.raiseExceptions = False  # as on a full disk


def _owner_of(kind: str, pid: int, directory: str, reports_cost: bool) -> Owner:
    """Describes the host, and has the secrets in its environment masked."""
    runner = None
    runners_pid = os.environ.get(RUN_VARIABLE)
    if runners_pid:
        runner = Process(int(runners_pid), family.start_in(os.environ.get(FAMILY_MARK, "")))
    with suppress(psutil.AccessDenied):  # a host may keep its login from the processes it starts
        masking.know(psutil.Process(pid).environ())
    return Owner(
        host=process_of(pid),
        directory=str(Path(directory).resolve()),
        kind=kind,
        runner=runner,
        reports_cost=reports_cost and bool(runner),  # only a run asks its host for the cost
        is_sandboxed=bool(sandbox.current()),
    )


async def _end_host_after(runner: Process, host: Process) -> None:
    """Ends a run's private host once the run has gone, so that it does not go on spending."""
    while is_alive(runner):
        await asyncio.sleep(_RUNNER_SECONDS)
    with suppress(psutil.Error):
        psutil.Process(host.pid).terminate()
