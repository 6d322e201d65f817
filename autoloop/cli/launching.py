"""Turns what was typed in a terminal into the order for a run."""

from __future__ import annotations

import os
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from autoloop.core import arguments
from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import one_line
from autoloop.core.world import Process
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands import config
from autoloop.loop.commands.lifecycle import is_run_finishing
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.run.controls import Observer
from autoloop.system import clock
from autoloop.system.process import is_alive

if TYPE_CHECKING:
    from autoloop.run.order import Order

# With no terminal, nobody has seen that the state file needs mending.
UNATTENDED_HOLD_SECONDS = 20
_EXIT_SECONDS = 15


@dataclass(frozen=True)
class Who:
    """What is empty is left to the loop's last run, or else to the person's config."""

    host: str = ""
    acp: str = ""
    agent: str = ""
    model: str = ""


def spec_of(who: Who, directory: Path, words: str, title: str) -> LaunchSpec:
    if who.acp and who.host:
        raise UsageError("--acp names the agent, so leave --host out.")
    if who.acp:
        host = "acp"
        (program, rest) = catalog.split_command(who.acp)
    else:
        kind = choose_host(who.host)
        host = kind.name
        program = kind.program()
        rest = ()
    title = one_line(title, 60)
    return LaunchSpec(
        host,
        program,
        directory,
        os.environ,
        words,
        title,
        who.agent,
        who.model,
        words=rest,
        acp=who.acp and shlex.join([program, *rest]),
    )


def resuming(controller: Controller, state: LoopState | None, request: Control, who: Who) -> Order:
    """With no `state`, the new session adopts a file that no loop here wrote."""
    from autoloop.run.loop import session_for
    from autoloop.run.order import Order

    words = arguments.unparse(request)
    root = controller.loops.root
    if not state:
        return Order(spec_of(who, root, words, "autoloop"), root, request)
    _await_exit(state)
    terms = state.terms
    own = state.terms.run_host or state.owner.kind
    if own == "acp" and not (who.host or who.acp):
        who = replace(who, acp=terms.run_acp)
    elif not (who.host or who.acp) and own in HOSTS and HOSTS[own].find():
        who = replace(who, host=own)
    if (who.host or "acp") == terms.run_host:
        who = replace(who, agent=who.agent or terms.run_agent, model=who.model or terms.run_model)
    directory = Path(state.project, Path(state.owner.directory).relative_to(state.root))
    spec = replace(
        spec_of(who, directory, words, state.loop.task), session=session_for(state, who.model)
    )
    return Order(spec, root, request, state.worktree)


def _await_exit(state: LoopState) -> None:
    if is_run_finishing(state):
        raise AutoloopError("Its last run is still finishing a turn. To go on: autoloop resume")
    if state.owner.runner and not state.plan_loop:
        await_end(state.owner.runner)


def await_end(process: Process) -> None:
    deadline = clock.awake() + _EXIT_SECONDS
    while is_alive(process) and clock.awake() < deadline:
        time.sleep(0.05)


def resume(controller: Controller, state: LoopState, request: Control) -> None:
    """Through a host that is listening. A detached loop gets a new run of its own."""
    has_host = state.loop.active or is_run_finishing(state) or not state.owner.runner
    if has_host or not state.terms.is_detached:
        controller.commands.resume_from_outside(state.id, request)
        return
    from autoloop.run import detached

    order = resuming(controller, state, request, Who())
    spec = replace(order.spec, hold_seconds=UNATTENDED_HOLD_SECONDS)
    detached.start(replace(order, spec=spec), Observer())


def choose_host(name: str | None) -> HostKind:
    name = name or config.host()
    if name:
        if name not in catalog.named():
            known = ", ".join(catalog.named())
            raise AutoloopError(f'{config.user_file()}: host is "{name}". Write one of {known}.')
        return HOSTS[name]
    found = catalog.candidates()
    if not found:
        raise AutoloopError(
            f"None of {', '.join(catalog.named())} is on PATH. Get one, or try: autoloop demo"
        )
    if len(found) > 1:
        raise UsageError(
            f"There are several hosts: {', '.join(kind.name for kind in found)}. "
            f'Add --host NAME, or write host = "NAME" in {config.user_file()}'
        )
    return found[0]
