"""The process that hooks talk to: one for each host process and project.

It stays, so that a hook costs no imports and the loop is watched between hooks. It ends with its
host, or when the project has had no loop for a while.
"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from autoloop.controller import Controller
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
from autoloop.store.process import Process
from autoloop.store.record import Record

_DIALECTS: dict[str, type[Dialect]] = {"claude": Claude, "codex": Codex}
_TICK_SECONDS = 0.2
_LINGER_SECONDS = 60


def main(host: str, pid: int, directory: str) -> None:
    record = resident.set_up()
    try:
        dialect = _DIALECTS[host](psutil.Process(pid))
        seat = Seat(Process.of(pid), str(Path(directory).resolve()))
    except psutil.Error:
        sys.exit("its host has gone")
    asyncio.run(_serve(dialect, seat, Path(relay.address_file(pid, directory)), record))


async def _serve(dialect: Dialect, seat: Seat, address: Path, record: Record) -> None:
    controller = Controller(project.root_of(Path(seat.directory)), record)
    unattended = resident.RUN_VARIABLE in os.environ
    host = HookHost(dialect)
    guest = unattended or dialect.is_one_shot
    driver = host.driver = Driver(controller, host, seat, guest=guest, unattended=unattended)
    channel = Channel(address, Events(host).handle)
    await channel.listen()
    with record.transaction():  # two hooks may each have started an engine
        is_first = channel.publish()
    print("ready", flush=True)
    if not is_first:
        return
    with Path(os.devnull).open("wb") as nowhere:  # the hook that was reading is about to exit
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    with resident.driving(driver):
        while seat.host.is_alive() and _is_needed(host, channel):
            await host.tick()
            await asyncio.sleep(_TICK_SECONDS)
        with suppress(OSError):
            address.unlink()
    for entry in controller.loops.recorded():
        if entry.loop.active and entry.seat.is_same(seat):
            controller.recovery.host_lost(entry.id)


def _is_needed(host: HookHost, channel: Channel) -> bool:
    if channel.is_in_use or time.monotonic() - channel.used_at < _LINGER_SECONDS:
        return True
    channel.used_at = time.monotonic()
    return host.is_needed
