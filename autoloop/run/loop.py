"""Runs one loop with no TUI: on its own host, and on each fallback while that is out of reach."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Loop, Reason
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.loop.driver.host import HostError
from autoloop.loop.state import LoopState
from autoloop.loop.state.usage import FIRST, host_and_model
from autoloop.run import hosting
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.run.hosting import Hosting, Notifier


def run_loop(
    spec: LaunchSpec,
    controller: Controller,
    observer: Observer | None = None,
    controls: RunControls | None = None,
    *,
    held: int = 0,
) -> RunResult:
    """Returns when the loop has stopped and its processes have ended. Raises if it can't start.

    `held` is a loop that this process has begun without a host.
    """
    loops = controller.loops
    observer = observer or Observer()
    controls = controls or RunControls()
    loops.notifies, notifier = False, Notifier(loops.root, loops.database)
    try:
        if not held:
            first = Hosting(spec, controller, observer, controls, notifier, 0)
            state = first.run()
            if not (state and first.has_handed_over):
                return RunResult(state)
            held = state.id
        return RunResult(_relay(spec, controller, observer, controls, notifier, held))
    finally:
        notifier.finish()


def _relay(
    spec: LaunchSpec,
    controller: Controller,
    observer: Observer,
    controls: RunControls,
    notifier: Notifier,
    loop: int,
) -> LoopState:
    database = controller.loops.database
    while (state := database.state(loop)).loop.active and not controls.is_interrupted:
        own = replace(spec, model=state.terms.run_model, arguments="resume", flags="")
        try:
            wanted = spec_for(own, state.models.wanted or FIRST)
            session = session_for(state, wanted.model) if wanted.host == state.owner.kind else ""
            stint = Hosting(
                replace(wanted, session=session), controller, observer, controls, notifier, loop
            )
            stint.run()
            if not stint.has_handed_over:
                break
        except (AutoloopError, HostError, OSError) as error:
            controller.fallbacks.failed(loop, str(error))
    if controls.is_interrupted:
        controller.jobs.stop(loop, Reason.INTERRUPTED, "")
    observer.catch_up(database, loop)
    return database.state(loop)


def session_for(state: LoopState, model: str) -> str:
    """Its own, unless no model is named and that one would keep a fallback's."""
    return "" if host_and_model(state.models.using)[1] and not model else state.loop.session


def spec_for(spec: LaunchSpec, choice: str) -> LaunchSpec:
    if choice == FIRST:
        return spec
    host, model = host_and_model(choice)
    if host not in catalog.named():
        raise UsageError(f"There is no host {host}. Write HOST or HOST:MODEL, as for --host.")
    if spec.agent and host != spec.host:
        raise UsageError(f"--agent may limit what the agent can do, and would not hold on {host}.")
    program = spec.program if host == spec.host else HOSTS[host].program()
    return replace(spec, host=host, program=program, model=model, words=(), session="")


def vet_fallbacks(spec: LaunchSpec, root: Path, terms: Loop) -> None:
    """Starts each for a moment, since a wrong one would otherwise show only in the night."""
    for choice in terms.fallbacks:
        try:
            other = hosting.marked(spec_for(spec, choice))
            _refuse_wider(spec, other.host, root, terms)
            with HOSTS[other.host].module("launch").start(other) as host:
                host.vet()
        except (AutoloopError, HostError) as error:
            raise UsageError(f"The fallback {choice} would not work. {error}") from None


def _refuse_wider(spec: LaunchSpec, host: str, root: Path, terms: Loop) -> None:
    is_free = host in catalog.UNASKING or terms.permissions == "allow"
    own, other = (
        catalog.denies_anything(name, root, spec.environment) for name in (spec.host, host)
    )
    if is_free and own and not other:
        raise UsageError(
            f"It could do what your deny rules for {HOSTS[spec.host].title} forbid, as "
            f"{HOSTS[host].title} has none. Write them in its settings too."
        )
