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
from autoloop.run.hosting import Hosting, Notifier, RunContext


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
    loops.notifies = False  # the notifier starts those commands instead
    notifier = Notifier(loops.root, loops.database)
    run = RunContext(controller, observer, controls, notifier)
    try:
        if not held:
            first = Hosting(spec, run)
            state = first.run()
            if not (state and first.has_handed_over):
                return RunResult(state)
            held = state.id
        return RunResult(_pass_from_host_to_host(spec, run, held))
    finally:
        notifier.finish()


def _pass_from_host_to_host(spec: LaunchSpec, run: RunContext, loop: int) -> LoopState:
    """Resumes a held loop on whichever host it wants next, until it stops."""
    controller = run.controller
    database = controller.loops.database
    while not run.controls.is_interrupted:
        state = database.state(loop)
        if not state.loop.active:
            break
        try:
            next_host = Hosting(_spec_to_take_over(spec, state), run, held=loop)
            next_host.run()
            if not next_host.has_handed_over:
                break
        except (AutoloopError, HostError, OSError) as error:
            controller.fallbacks.failed(loop, str(error))
    if run.controls.is_interrupted:
        controller.commands.interrupt(loop, Reason.INTERRUPTED)
    run.observer.catch_up(database, loop)
    return database.state(loop)


def _spec_to_take_over(spec: LaunchSpec, state: LoopState) -> LaunchSpec:
    """Says how to start the host that the loop wants. On the same host it keeps its session."""
    own = replace(spec, model=state.terms.run_model, arguments="resume", flags="")
    wanted = _spec_for(own, state.models.wanted or FIRST)
    session = session_for(state, wanted.model) if wanted.host == state.owner.kind else ""
    return replace(wanted, session=session)


def session_for(state: LoopState, model: str) -> str:
    """Returns the session in which to resume a loop with this model, or "" for a new one."""
    _, fallback_model = host_and_model(state.models.using)
    if fallback_model and not model:  # its own session would keep the fallback's model
        return ""
    # The session of a loop that has ended may be open in a TUI, and at other work by now.
    return "" if state.ending.ended else state.loop.session


def _spec_for(spec: LaunchSpec, choice: str) -> LaunchSpec:
    """Says how to start a fallback, which is written as HOST or HOST:MODEL."""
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
    """Starts each fallback for a moment, as a wrong one would otherwise show only at night."""
    for choice in terms.fallbacks:
        try:
            _try_out(spec, choice, root, terms)
        except (AutoloopError, HostError) as error:
            raise UsageError(f"The fallback {choice} would not work. {error}") from None


def vet_reviewer(spec: LaunchSpec, root: Path, terms: Loop) -> None:
    """Does the same for a reviewer on another host. The loop's own host vets its own."""
    choice = terms.review_model
    if not (terms.review and choice) or host_and_model(choice)[0] == spec.host:
        return
    try:
        _try_out(replace(spec, needs_plugin=False), choice, root, terms)
    except (AutoloopError, HostError) as error:
        raise UsageError(f"The reviewer {choice} would not work. {error}") from None


def _try_out(spec: LaunchSpec, choice: str, root: Path, terms: Loop) -> None:
    other = hosting.marked(_spec_for(spec, choice))
    _refuse_wider(spec, other.host, root, terms)
    with HOSTS[other.host].module("launch").start(other) as host:
        host.vet()


def _refuse_wider(spec: LaunchSpec, host: str, root: Path, terms: Loop) -> None:
    """Refuses a fallback that nothing would stop from doing what the first host's rules deny."""
    never_asks = host in catalog.UNASKING or terms.permissions == "allow"
    first_denies = catalog.denies_anything(spec.host, root, spec.environment)
    fallback_denies = catalog.denies_anything(host, root, spec.environment)
    if never_asks and first_denies and not fallback_denies:
        raise UsageError(
            f"It could do what your deny rules for {HOSTS[spec.host].title} forbid, as "
            f"{HOSTS[host].title} has none. Write them in its settings too."
        )
