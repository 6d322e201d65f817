"""`autoloop run`: one loop with no TUI."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from autoloop.cli.choose import choose, open_project, refuse_in_agent_shell
from autoloop.cli.control import accept_option, resume_request
from autoloop.cli.options import Given, flags_of, loop_options
from autoloop.controller import Controller
from autoloop.core import arguments
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import MAX_TASK_BYTES, Reason
from autoloop.core.settings import GOAL_FILE
from autoloop.core.state import LoopState
from autoloop.core.text import one_line
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.launch import LaunchSpec
from autoloop.report import status
from autoloop.run.controls import Controls
from autoloop.run.outcome import Outcome
from autoloop.store import config

# With no terminal, nobody has seen that the state file needs mending.
_UNATTENDED_HOLD_SECONDS = 20

host_option = click.option(
    "--host", type=click.Choice(list(catalog.named())), help="Needed only if you have several."
)
model_option = click.option(
    "--model", default="", metavar="MODEL[#VARIANT]", help="On OpenCode, PROVIDER/MODEL."
)


@click.command()
@click.argument("words", nargs=-1, metavar="[TASK]")
@click.option("--file", "goal", metavar="GOAL.md", help="Take the task and checks from this file.")
@loop_options(for_set=False)
@host_option
@click.option("--acp", default="", metavar="COMMAND", help="Any agent that speaks ACP.")
@model_option
@click.option("--agent", default="", metavar="NAME", help="The host's agent to use.")
@click.option("--resume", is_flag=True, help="Go on with a stopped loop. TASK is then a note.")
@accept_option
@click.option("--session", metavar="ID", help="Which loop to resume, if there are several.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON, progress on stderr."
)
def run(
    words: tuple[str, ...],
    host: str | None,
    acp: str,
    model: str,
    agent: str,
    resume: bool,
    accept: bool,
    session: str | None,
    as_json: bool,
    goal: str | None,
    **flags: Given,
) -> None:
    """Run a loop without the TUI, on a private host.

    The task may also come on standard input. Ctrl-C pauses the loop.

    Exits 0 when done, 1 on an error, 2 on bad usage, 3 at a limit, 4 when a person is needed, 5
    with no progress, and 130 when interrupted or cancelled.
    """
    settings = arguments.settings_of(flags_of(flags))
    settings |= {} if goal is None else {GOAL_FILE.field: goal}
    text, directory = " ".join(words), Path.cwd().resolve()
    if resume:
        refuse_in_agent_shell("resume")
        if settings:
            raise UsageError("A resumed loop keeps its settings. Change them first, with set.")
        controller = open_project()
        state = _stopped_loop(controller, session)
        request = arguments.unparse(resume_request(controller, state, text, accept))
        title, session = (state.loop.task, state.loop.session) if state else ("autoloop", "")
        directory = Path(state.owner.directory) if state else controller.loops.root
        own = [kind.name for kind in catalog.on_path() if state and kind.name == state.owner.kind]
        host = host or next(iter(own), None)
        if state and state.owner.kind == "acp" and not (host or acp):
            acp = state.terms.run_command
        if (
            state
            and (last := state.terms.run_host) == ("acp" if acp else host)
            and HOSTS[last].is_acp
        ):
            # An ACP agent opens even an old session with its defaults.
            agent, model = agent or state.terms.run_agent, model or state.terms.run_model
    else:
        if session or accept:
            raise UsageError("--session and --accept go with --resume.")
        is_piped = goal is None and (text == "-" or not (text or settings.get("plan")))
        start = arguments.start_of(_piped_task() if is_piped else text, settings)
        request, settings = arguments.unparse(replace(start, settings={})), dict(start.settings)
        controller = open_project(exact=True)
        # A mistake in these needs no host to show.
        title = (start := controller.goals.read_in(directory, start)).task
        if plan := controller.choices.for_new_loop("", start.settings).values["plan"]:
            title = plan

    if acp:
        program, rest = catalog.split_command(acp)
        spec = LaunchSpec(
            "acp",
            program,
            directory,
            os.environ,
            request,
            one_line(title, 60),
            agent,
            words=rest,
        )
    else:
        kind, title = choose_host(host), one_line(title, 60)
        spec = LaunchSpec(kind.name, kind.program(), directory, os.environ, request, title, agent)
    spec = replace(spec, model=model, session=session or "", flags=arguments.as_flags(settings))
    if not sys.stderr.isatty():
        spec = replace(spec, hold_seconds=_UNATTENDED_HOLD_SECONDS)
    outcome = watch(spec, controller, stderr=as_json)
    if as_json:
        state, now = outcome.state, controller.loops.clock()
        result = status.as_json(state, now) if state else {"reason": outcome.reason}
        click.echo(json.dumps(result | {"exitCode": outcome.exit_code}, indent=2))
    sys.exit(outcome.exit_code)


def choose_host(name: str | None) -> HostKind:
    if name := name or config.host():
        if name not in catalog.named():
            known = ", ".join(catalog.named())
            raise AutoloopError(f'{config.user_file()}: host is "{name}". Write one of {known}.')
        return HOSTS[name]
    if not (found := catalog.candidates()):
        raise AutoloopError(
            f"None of {', '.join(catalog.named())} is on PATH. Get one, or try: autoloop demo"
        )
    if len(found) > 1:
        raise UsageError(
            f"There are several hosts: {', '.join(kind.name for kind in found)}. "
            f'Add --host NAME, or write host = "NAME" in {config.user_file()}'
        )
    return found[0]


def on_signals(handler: Callable[..., object]) -> None:
    """For each one that asks a program to end. Under nohup a hang-up has to stay ignored."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, handler)


def watch(
    spec: LaunchSpec, controller: Controller, *, stderr: bool, is_kept: bool = True
) -> Outcome:
    from autoloop.cli.display import RunDisplay
    from autoloop.run.loop import run_loop

    controls = Controls(owns_process=True)
    with RunDisplay(controller.loops, controls.interrupt, stderr=stderr) as display:
        on_signals(controls.interrupt)
        if number := getattr(signal, "SIGTSTP", None):  # Ctrl-Z reaches only this process
            signal.signal(number, lambda *_: setattr(controls, "stand_still", display.suspend))
        outcome = run_loop(spec, controller, display, controls)
        state = outcome.state
        if state and not (outcome.reason is Reason.REFUSED or state.is_one_off):
            display.summary(state, is_kept=is_kept)
        return outcome


def _piped_task() -> str:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(4 * MAX_TASK_BYTES)
    if not data.strip():
        raise UsageError('The task is missing. For example: autoloop run "Fix the failing tests"')
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The task on standard input must be UTF-8, and under 1 MiB.") from None


def _stopped_loop(controller: Controller, session: str | None) -> LoopState | None:
    """None when only a file that no loop here wrote can be meant, which the new session adopts."""
    has_stopped = any(not state.loop.active for state in controller.loops.synced())
    if not (session or has_stopped) and controller.loops.unknown_files():
        return None
    state = choose(controller, "resume", session, lambda state: not state.loop.active)
    if state.loop.active:
        raise AutoloopError("The loop is already running.")
    return state
