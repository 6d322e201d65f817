"""The process that hooks talk to: one for each host process and project.

It stays, so that a hook costs no imports and the loop is watched between hooks. It ends with its
host, or when the project has had no loop for a while.
"""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from autoloop.controller import Controller
from autoloop.core.errors import AutoloopError
from autoloop.hook import relay
from autoloop.hosts import resident
from autoloop.hosts.claude.dialect import Claude
from autoloop.hosts.codex.dialect import Codex
from autoloop.hosts.driver import Driver
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import Channel
from autoloop.hosts.hooks.dialect import Dialect
from autoloop.hosts.hooks.events import Events
from autoloop.store import project
from autoloop.store.entry import Seat
from autoloop.store.process import DETACHED

_DIALECTS: dict[str, type[Dialect]] = {"claude": Claude, "codex": Codex}
_TICK_SECONDS = 0.2
_LINGER_SECONDS = 60
_KEEPER = "import sys; sys.path.append(sys.argv.pop(1)); import autoloop.hook.keeper as m; m.main()"


def main(host: str, pid: int, directory: str) -> None:
    record = resident.set_up()
    try:
        dialect = _DIALECTS[host](psutil.Process(pid))
        seat = resident.seat_of(host, pid, directory)
    except psutil.Error:
        sys.exit("its host has gone")
    seat = replace(seat, reports_cost=dialect.reports_cost and bool(seat.runner))
    try:
        controller = Controller(project.root_of(Path(seat.directory)), record)
    except AutoloopError as error:
        sys.exit(str(error))
    asyncio.run(_serve(dialect, seat, directory, controller))
    resident.clear_up_after(seat)


async def _serve(dialect: Dialect, seat: Seat, directory: str, controller: Controller) -> None:
    address, record = Path(relay.address_file(seat.host.pid, directory)), controller.loops.record
    host, unattended = HookHost(dialect), bool(seat.runner)
    controller.loops.fits = host.fits
    guest = unattended or dialect.is_one_shot
    driver = host.driver = Driver(controller, host, seat, guest=guest, unattended=unattended)
    events = Events(host)
    channel = Channel(address, events.handle)
    await channel.listen()
    with record.transaction():  # two hooks may each have started an engine
        is_first = channel.publish()
    print("ready", flush=True)
    if not is_first:
        return
    with Path(os.devnull).open("wb") as nowhere:  # the hook that was reading is about to exit
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    with (
        _kept(seat, directory) if dialect.needs_keeper else nullcontext(),
        resident.driving(driver),
    ):
        events.find_sessions()
        while seat.host.is_alive() and _is_needed(host, channel):
            await host.tick()
            await asyncio.sleep(_TICK_SECONDS)
        with suppress(OSError):
            address.unlink()
    for entry in controller.loops.recorded():
        if entry.loop.active and entry.seat.is_same(seat):
            controller.recovery.host_lost(entry.id)


@contextmanager
def _kept(seat: Seat, directory: str) -> Iterator[None]:
    home = str(Path(relay.__file__).parents[2])
    command = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        _KEEPER,
        home,
        seat.kind,
        str(seat.host.pid),
        directory,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, **DETACHED) as keeper:
        yield
        with suppress(OSError):
            keeper.communicate(b"ended")


def _is_needed(host: HookHost, channel: Channel) -> bool:
    if channel.is_in_use or time.monotonic() - channel.used_at < _LINGER_SECONDS:
        return True
    channel.used_at = time.monotonic()
    return host.is_needed
