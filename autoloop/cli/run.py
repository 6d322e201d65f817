"""`autoloop run`: one loop with no TUI."""

from __future__ import annotations

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.find_loop import (
    choose,
    confirm,
    controller_of,
    live,
    open_project,
    refuse_in_agent_shell,
)
from autoloop.cli.options import (
    Given,
    Grouped,
    accept_option,
    flags_of,
    host_option,
    loop_options,
    model_option,
)
from autoloop.cli.spelling import for_terminal
from autoloop.core import arguments
from autoloop.core.arguments import Control, Verb, checked_note
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import MAX_TASK_BYTES, Reason
from autoloop.core.notice import Notice
from autoloop.core.settings import GOAL_FILE
from autoloop.core.text import one_line
from autoloop.core.world import Process, Worktree
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands import config
from autoloop.loop.commands.lifecycle import is_run_finishing
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.report import status
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.system import clock
from autoloop.system.process import is_alive

if TYPE_CHECKING:
    from autoloop.run.order import RunOrder

_MOST_JOBS = 16


@click.command(cls=Grouped)
@click.argument("words", nargs=-1, metavar="[TASK]")
@click.option(
    "--file",
    "goal",
    type=click.Path(),
    metavar="GOAL.md",
    help="Take the task and checks from this file.",
)
@loop_options(for_set=False)
@host_option
@click.option("--acp", default="", metavar="COMMAND", help="Any agent that speaks ACP.")
@model_option
@click.option("--agent", default="", metavar="NAME", help="The host's agent to use.")
@click.option("--detach", is_flag=True, help="Return once it has started, and let it run on.")
@click.option("--worktree", is_flag=True, help="Work in a new git worktree, on a new branch.")
@click.option("--setup", default="", metavar="CMD", help="Prepare each worktree with this.")
@click.option(
    "--jobs",
    type=click.IntRange(1, _MOST_JOBS),
    metavar="N",
    help="Run N of a plan's tasks side by side, in worktrees.",
)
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
    detach: bool,
    worktree: bool,
    setup: str,
    jobs: int | None,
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
    text = " ".join(words)
    who = Who(host or "", acp, agent, model)
    if resume:
        refuse_in_agent_shell("resume")
        if settings or worktree or setup:
            raise UsageError("A resumed loop keeps its settings. Change them first, with set.")
        controller = open_project()
        state = _stopped_loop(controller, session)
        controller = controller_of(state, controller) if state else controller
        request = resume_request(controller, state, text, accept)
        order = resuming(controller, state, request, who)
        if jobs and not (order.worktree and order.worktree.jobs):
            raise UsageError("That loop was not started with --jobs.")
        if jobs and order.worktree:
            order = replace(order, worktree=replace(order.worktree, jobs=jobs))
    else:
        if session or accept:
            raise UsageError("--session and --accept go with --resume.")
        if setup and not (worktree or jobs):
            raise UsageError("--setup prepares a worktree. Add --worktree or --jobs N.")
        is_piped = goal is None and (text == "-" or not (text or settings.get("plan")))
        controller = open_project(exact=True)
        order = _starting(
            controller, arguments.start_of(_piped_task() if is_piped else text, settings), who
        )
        if worktree or jobs:
            order = replace(order, worktree=Worktree(str(order.root), "", setup, jobs=jobs or 0))
    if detach or not sys.stderr.isatty():
        order = replace(order, spec=replace(order.spec, hold_seconds=UNATTENDED_HOLD_SECONDS))
    outcome = (
        _detach(order, controller, stderr=as_json)
        if detach
        else run_in_foreground(order, controller, stderr=as_json)
    )
    state, code = (
        (outcome.state, outcome.exit_code) if isinstance(outcome, RunResult) else (outcome, 0)
    )
    if as_json:
        result = (
            status.as_json(state, controller.loops.clock())
            if state
            else {"reason": Reason.INTERRUPTED}
        )
        click.echo(json.dumps(result | {"exitCode": code}, indent=2))
    sys.exit(code)


def _starting(controller: Controller, start: arguments.Start, who: Who) -> RunOrder:
    from autoloop.run.order import RunOrder

    # A mistake in these needs no host to show.
    read = controller.goals.read_in(directory := Path.cwd().resolve(), start)
    title = controller.choices.for_new_loop("", read.settings).values["plan"] or read.task
    spec = spec_of(who, directory, arguments.unparse(replace(start, settings={})), title)
    return RunOrder(
        replace(spec, flags=arguments.as_flags(start.settings)), controller.loops.root, start
    )


def _detach(order: RunOrder, controller: Controller, *, stderr: bool) -> LoopState | RunResult:
    from autoloop.run import detached

    class Printer(Observer):
        def notice(self, notice: Notice) -> None:
            click.echo(for_terminal(notice.text), err=stderr)

    result = detached.start(order, Printer())
    if isinstance(result, LoopState):
        text = f"Loop {result.id} runs on by itself. Follow it with autoloop watch."
        text += " To stop it: /auto-loop pause"
        click.echo(for_terminal(text, controller.loops, result), err=stderr)
    return result


def on_signals(handler: Callable[..., object]) -> None:
    """For each one that asks a program to end. Under nohup a hang-up has to stay ignored."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, handler)


def run_in_foreground(
    order: RunOrder | LaunchSpec, controller: Controller, *, stderr: bool, is_kept: bool = True
) -> RunResult:
    from autoloop.cli.drawing import RunDisplay
    from autoloop.run.order import RunOrder, carry_out

    controls = RunControls(owns_process=True)
    with RunDisplay(controller.loops, controls.interrupt, stderr=stderr) as display:
        on_signals(controls.interrupt)
        number = getattr(signal, "SIGTSTP", None)
        if number:  # Ctrl-Z reaches only this process
            signal.signal(number, lambda *_: setattr(controls, "stand_still", display.suspend))
        order = order if isinstance(order, RunOrder) else RunOrder(order, controller.loops.root)
        outcome = carry_out(order, controller.loops.database, display, controls)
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
    has_stopped = any(not state.loop.active for state in live(controller.loops, everywhere=False))
    if not (session or has_stopped) and controller.loops.unknown_files():
        return None
    state = choose(controller, "resume", session, lambda state: not state.loop.active)
    if state.owner.runner and not is_alive(state.owner.runner):  # its host is about to follow
        await_end(state.owner.host)
        state = choose(controller, "resume", state.loop.session, lambda _: True)
    if state.loop.active:
        raise AutoloopError("The loop is already running.")
    return state


if TYPE_CHECKING:
    from autoloop.run.order import RunOrder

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


def resuming(
    controller: Controller, state: LoopState | None, request: Control, who: Who
) -> RunOrder:
    """With no `state`, the new session adopts a file that no loop here wrote."""
    from autoloop.run.loop import session_for
    from autoloop.run.order import RunOrder

    words = arguments.unparse(request)
    root = controller.loops.root
    if not state:
        return RunOrder(spec_of(who, root, words, "autoloop"), root, request)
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
    return RunOrder(spec, root, request, state.worktree)


def _await_exit(state: LoopState) -> None:
    if is_run_finishing(state):
        raise AutoloopError("Its last run is still finishing a turn. To go on: autoloop resume")
    if state.owner.runner and not state.plan_loop:
        await_end(state.owner.runner)


def await_end(process: Process) -> None:
    deadline = clock.awake() + _EXIT_SECONDS
    while is_alive(process) and clock.awake() < deadline:
        time.sleep(0.05)


def resume_from_terminal(controller: Controller, state: LoopState, request: Control) -> None:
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


def resume_request(
    controller: Controller, state: LoopState | None, note: str | None, accept: bool
) -> Control:
    asked = controller.commands.awaiting_acceptance(state) if accept else ""
    if asked:
        confirm(f"{asked}\nAccept that?", "resume --accept")
        now = state and controller.loops.refresh(state.id)
        if controller.commands.awaiting_acceptance(now) != asked:
            raise AutoloopError("The state file changed again meanwhile. Try once more.")
    return Control(Verb.RESUME, checked_note(note), accept=bool(asked))
