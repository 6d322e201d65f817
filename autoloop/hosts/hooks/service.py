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
from pathlib import Path

import psutil

from autoloop.core.world import Owner
from autoloop.hook import relay
from autoloop.hosts.claude.dialect import Claude
from autoloop.hosts.codex.dialect import Codex
from autoloop.hosts.hooks.adapter import HookHost, HookHostOfRun
from autoloop.hosts.hooks.channel import Channel
from autoloop.hosts.hooks.dialect import HookDialect
from autoloop.hosts.hooks.events import Events
from autoloop.session.service import Service
from autoloop.system.process import DETACHED, is_alive

_DIALECTS: dict[str, type[HookDialect]] = {"claude": Claude, "codex": Codex}
_TICK_SECONDS = 0.2
_LINGER_SECONDS = 60
_KEEPER = "import sys; sys.path.append(sys.argv.pop(1)); import autoloop.hook.keeper as m; m.main()"


def main(host: str, pid: int, directory: str) -> None:
    service = Service(host, pid, directory, reports_cost=_DIALECTS[host].reports_cost)
    try:
        dialect = _DIALECTS[host](psutil.Process(pid))
    except psutil.Error:
        sys.exit("its host has gone")
    if asyncio.run(_serve(dialect, service, directory)):
        service.leave()


async def _serve(dialect: HookDialect, service: Service, directory: str) -> bool:
    """Answers hooks for as long as that is needed. Returns False if another service was first."""
    owner = service.owner
    host = HookHostOfRun(dialect) if owner.runner else HookHost(dialect)
    host.port = service.connect(host, is_one_shot=dialect.is_one_shot)
    events = Events(host)
    address = Path(relay.address_file(owner.host.pid, directory))
    channel = Channel(address, events.handle)
    await channel.listen()
    with service.alone():  # two hooks may each have started a service
        is_first = channel.publish()
    print("ready", flush=True)
    if not is_first:
        return False
    with Path(os.devnull).open("wb") as nowhere:  # the hook that was reading is about to exit
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    is_kept = dialect.needs_keeper or owner.runner  # a run answers hooks, but starts no service
    with _kept(owner, directory) if is_kept else nullcontext(), service.driving():
        events.find_sessions()
        while is_alive(owner.host) and _is_needed(host, channel):
            await host.tick()
            await asyncio.sleep(_TICK_SECONDS)
        with suppress(OSError):
            address.unlink()
    return True


@contextmanager
def _kept(owner: Owner, directory: str) -> Iterator[None]:
    """Runs a keeper meanwhile, which starts another service if this one is killed."""
    home = str(Path(relay.__file__).parents[2])
    command = [sys.executable, "-I", "-S", "-c", _KEEPER, home]
    command += [owner.kind, str(owner.host.pid), directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, **DETACHED) as keeper:
        yield
        with suppress(OSError):
            keeper.communicate(b"ended")


def _is_needed(host: HookHost, channel: Channel) -> bool:
    """Whether to stay. After a hook it lingers, and only then looks for a loop."""
    if channel.open_requests or time.monotonic() - channel.used_at < _LINGER_SECONDS:
        return True
    channel.used_at = time.monotonic()
    return host.is_needed
