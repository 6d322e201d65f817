"""`autoloop run`: turns what was typed into the order for a run, and starts that run.

`run/` is imported only once a run starts, since `pause` and `resume` import this module too.
"""

from __future__ import annotations

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from autoloop.cli.find_loop import (
    choose_loop,
    confirm,
    controller_of,
    live_loops,
    loop_with_task,
    open_project,
    refuse_in_agent_shell,
)
from autoloop.cli.main import terminal_command
from autoloop.cli.options import (
    GroupedCommand,
    OptionValue,
    accept_option,
    flags_of,
    host_option,
    loop_options,
    model_option,
    task_options,
)
from autoloop.cli.spelling import for_terminal
from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import MAX_TASK_BYTES, Reason
from autoloop.core.message import offer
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
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report import status
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.system import clock
from autoloop.system.process import is_alive

if TYPE_CHECKING:
    from autoloop.run.order import RunOrder

_MOST_JOBS = 16
# With no terminal, nobody has seen that the state file needs mending.
_UNATTENDED_HOLD_SECONDS = 20
# How long a resume waits for the loop's last run to exit.
_EXIT_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class AgentChoice:
    """Who is to do the work. What is empty is left to the loop's last run, or to the config."""

    host: str = ""
    acp: str = ""
    agent: str = ""
    model: str = ""


@terminal_command(
    Verb.RUN,
    "The task may also come on standard input. Ctrl-C pauses the loop.",
    "Exits 0 when done, 1 on an error, 2 on bad usage, 3 at a limit, 4 when a person is needed, "
    "5 with no progress, and 130 when interrupted or cancelled.",
    cls=GroupedCommand,
)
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
@task_options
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
    task: str,
    loop: int | None,
    session: str | None,
    as_json: bool,
    goal: str | None,
    **flags: OptionValue,
) -> None:
    settings = arguments.settings_of(flags_of(flags))
    if goal is not None:
        settings[GOAL_FILE.field] = goal
    text = " ".join(words)
    choice = AgentChoice(host=host or "", acp=acp, agent=agent, model=model)

    if resume:
        refuse_in_agent_shell("resume")
        if settings or worktree or setup:
            raise UsageError("A resumed loop keeps its settings. Change them first, with set.")
        controller = open_project()
        if task or loop is not None:
            state: LoopState | None = loop_with_task(controller.loops, loop, session, task)
        else:
            state = _stopped_loop(controller.loops, session)
        if state:
            controller = controller_of(state, controller)
        request = resume_request(controller, state, text, accept=accept, task=task)
        if state and state.loop.active:
            command = offer(Verb.RESUME, "--task") + f' {request.task} "note"'
            raise AutoloopError("The loop is already running. To tell it: " + command)
        order = _order_to_resume(controller, state, request, choice)
        if jobs:
            order = _with_jobs(order, jobs)
    else:
        if session or accept or task or loop is not None:
            raise UsageError("--session, --accept, --task and --loop go with --resume.")
        if setup and not (worktree or jobs):
            raise UsageError("--setup prepares a worktree. Add --worktree or --jobs N.")
        controller = open_project(exact=True)
        order = _order_to_start(controller, _start_request(text, settings), choice)
        if worktree or jobs:
            wanted = Worktree(project=str(order.root), branch="", setup=setup, jobs=jobs or 0)
            order = replace(order, worktree=wanted)

    sys.exit(_carry_out(order, controller, detach=detach, as_json=as_json))


# The order for a new loop


def _start_request(text: str, settings: dict[str, Any]) -> Start:
    has_no_task = not (text or settings.get("plan"))
    if GOAL_FILE.field not in settings and (text == "-" or has_no_task):
        text = _piped_task()
    return arguments.start_of(text, settings)


def _piped_task() -> str:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(4 * MAX_TASK_BYTES)
    if not data.strip():
        raise UsageError('The task is missing. For example: autoloop run "Fix the failing tests"')
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The task on standard input must be UTF-8, and under 1 MiB.") from None


def _order_to_start(controller: Controller, start: Start, choice: AgentChoice) -> RunOrder:
    from autoloop.run.order import RunOrder

    directory = Path.cwd().resolve()
    # A mistake in the goal file or the settings needs no host to show.
    with_goal = controller.goals.read_in(directory, start)
    options = controller.choices.for_new_loop("", with_goal.settings).values
    words = arguments.unparse(replace(start, settings={}))
    spec = _launch_spec(choice, directory, words, title=options["plan"] or with_goal.task)
    spec = replace(spec, flags=arguments.as_flags(start.settings))
    return RunOrder(spec, controller.loops.root, request=start, is_sandboxed=options["sandbox"])


def _launch_spec(choice: AgentChoice, directory: Path, words: str, *, title: str) -> LaunchSpec:
    """Says how to start the chosen host. `words` are what would follow /auto-loop."""
    if choice.acp and choice.host:
        raise UsageError("--acp names the agent, so leave --host out.")
    if choice.acp:
        host = "acp"
        program, program_arguments = catalog.split_command(choice.acp)
        acp_command = shlex.join([program, *program_arguments])
    else:
        kind = choose_host(choice.host)
        host = kind.name
        program = kind.program()
        program_arguments = ()
        acp_command = ""
    return LaunchSpec(
        host=host,
        program=program,
        directory=directory,
        environment=os.environ,
        arguments=words,
        title=one_line(title, 60),
        agent=choice.agent,
        model=choice.model,
        words=program_arguments,
        acp=acp_command,
    )


def choose_host(name: str | None) -> HostKind:
    """Returns the host that is named, or else the config's, or else the only one that is found."""
    name = name or config.host()
    known = ", ".join(catalog.named())
    if name:
        if name not in catalog.named():
            raise AutoloopError(f'{config.user_file()}: host is "{name}". Write one of {known}.')
        return HOSTS[name]
    found = catalog.candidates()
    if not found:
        raise AutoloopError(f"None of {known} is on PATH. Get one, or try: autoloop demo")
    if len(found) > 1:
        raise UsageError(
            f"There are several hosts: {', '.join(kind.name for kind in found)}. "
            f'Add --host NAME, or write host = "NAME" in {config.user_file()}'
        )
    return found[0]


# The order for a resume


def resume_request(
    controller: Controller, state: LoopState | None, note: str | None, *, accept: bool, task: str
) -> Control:
    """Returns the request to resume, once the person has confirmed what `--accept` agrees to."""
    request = Control(Verb.RESUME, note=arguments.checked_note(note))
    if state and task:
        name = mode_of(state).vet_resume(controller.loops.database, replace(request, task=task))
        request = replace(request, task=name, loop=state.id)
    asked = controller.commands.awaiting_acceptance(state, request.task) if accept else ""
    if asked:
        confirm(f"{asked}\nAccept that?", "resume --accept")
        latest = controller.loops.refresh(state.id) if state else None
        if controller.commands.awaiting_acceptance(latest, request.task) != asked:
            raise AutoloopError("The state file changed again meanwhile. Try once more.")
    return replace(request, accept=bool(asked))


def resume_from_terminal(controller: Controller, state: LoopState, request: Control) -> None:
    """Resumes a loop through a host that is listening. A detached loop gets a new run."""
    has_host = state.loop.active or is_run_finishing(state) or not state.owner.runner
    if has_host or not state.terms.is_detached:
        controller.commands.resume_from_outside(state.id, request)
        return
    from autoloop.run import detached

    order = _order_to_resume(controller, state, request, AgentChoice())
    detached.start(_unattended(order), Observer())


def _stopped_loop(loops: LoopStore, session: str | None) -> LoopState | None:
    """Returns the loop to resume, or None if only a state file from elsewhere can be meant."""
    has_stopped = any(not state.loop.active for state in live_loops(loops))
    if not (session or has_stopped) and loops.unknown_files():
        return None
    state = choose_loop(loops, Verb.RESUME, session, prefer=lambda state: not state.loop.active)
    if state.owner.runner and not is_alive(state.owner.runner):  # its host is about to follow
        _await_exit(state.owner.host)
        state = choose_loop(loops, Verb.RESUME, state.loop.session)
    if state.loop.active:
        raise AutoloopError("The loop is already running.")
    return state


def _order_to_resume(
    controller: Controller, state: LoopState | None, request: Control, choice: AgentChoice
) -> RunOrder:
    """Returns the order. With no `state`, its session adopts a state file from elsewhere."""
    from autoloop.run.loop import session_for
    from autoloop.run.order import RunOrder

    words = arguments.unparse(request)
    root = controller.loops.root
    if not state:
        spec = _launch_spec(choice, root, words, title="autoloop")
        is_sandboxed = controller.commands.is_unknown_file_sandboxed()
        return RunOrder(spec, root, request=request, is_sandboxed=is_sandboxed)
    if is_run_finishing(state):
        raise AutoloopError("Its last run is still finishing a turn. To go on: autoloop resume")
    if state.owner.runner and not state.parent:
        _await_exit(state.owner.runner)
    choice = _as_in_last_run(choice, state)
    subfolder = Path(state.owner.directory).relative_to(state.root)
    spec = _launch_spec(choice, Path(state.project, subfolder), words, title=state.loop.task)
    spec = replace(spec, session=session_for(state, choice.model))
    # An edit of the state file counts only once it is accepted.
    is_sandboxed = state.loop.sandbox if request.accept else state.options["sandbox"]
    return RunOrder(spec, root, request=request, worktree=state.worktree, is_sandboxed=is_sandboxed)


def _as_in_last_run(choice: AgentChoice, state: LoopState) -> AgentChoice:
    """Fills in what the person has left open. An agent and a model hold only for their own host."""
    terms = state.terms
    last_host = terms.run_host or state.owner.kind
    if not (choice.host or choice.acp):
        if last_host == "acp":
            choice = replace(choice, acp=terms.run_acp)
        elif last_host in HOSTS and HOSTS[last_host].find():
            choice = replace(choice, host=last_host)
    if (choice.host or "acp") != terms.run_host:
        return choice
    return replace(
        choice, agent=choice.agent or terms.run_agent, model=choice.model or terms.run_model
    )


def _with_jobs(order: RunOrder, jobs: int) -> RunOrder:
    if not (order.worktree and order.worktree.jobs):
        raise UsageError("That loop was not started with --jobs.")
    return replace(order, worktree=replace(order.worktree, jobs=jobs))


def _await_exit(process: Process) -> None:
    deadline = clock.awake() + _EXIT_SECONDS
    while is_alive(process) and clock.awake() < deadline:
        time.sleep(0.05)


# Carrying an order out


def _carry_out(order: RunOrder, controller: Controller, *, detach: bool, as_json: bool) -> int:
    """Runs the loop here or in the background, and returns the command's exit code."""
    if detach or not sys.stderr.isatty():
        order = _unattended(order)
    if detach:
        result = _run_detached(order, controller.loops, stderr=as_json)
    else:
        result = run_in_foreground(order, controller, stderr=as_json)
    if isinstance(result, RunResult):
        state = result.state
        exit_code = result.exit_code
    else:  # it runs on by itself
        state = result
        exit_code = 0
    if as_json:
        facts: dict[str, Any] = {"reason": Reason.INTERRUPTED}
        if state:
            facts = status.as_json(state, controller.loops.clock())
        click.echo(json.dumps(facts | {"exitCode": exit_code}, indent=2))
    return exit_code


def _unattended(order: RunOrder) -> RunOrder:
    return replace(order, spec=replace(order.spec, hold_seconds=_UNATTENDED_HOLD_SECONDS))


class _NoticePrinter(Observer):
    """Prints the notices of a detached run's start."""

    def __init__(self, *, stderr: bool) -> None:
        self._stderr = stderr

    def notice(self, notice: Notice) -> None:
        click.echo(for_terminal(notice.text), err=self._stderr)


def _run_detached(order: RunOrder, loops: LoopStore, *, stderr: bool) -> LoopState | RunResult:
    """Returns the loop once it is at work in the background, or else how it ended."""
    from autoloop.run import detached

    result = detached.start(order, _NoticePrinter(stderr=stderr))
    if isinstance(result, LoopState):
        text = "The loop runs on by itself. Follow it with autoloop watch."
        text += " To stop it: " + offer(Verb.PAUSE)
        click.echo(for_terminal(text, loops, result), err=stderr)
    return result


def run_in_foreground(
    order: RunOrder | LaunchSpec, controller: Controller, *, stderr: bool, is_kept: bool = True
) -> RunResult:
    """Runs a loop and shows it until it stops. `is_kept` says that its record outlives the run."""
    from autoloop.cli.drawing import RunDisplay
    from autoloop.run.order import RunOrder, carry_out

    if isinstance(order, LaunchSpec):
        order = RunOrder(order, controller.loops.root)
    controls = RunControls(owns_process=True)
    with RunDisplay(controller.loops, controls.interrupt, stderr=stderr) as display:

        def on_ctrl_z(*_: object) -> None:
            controls.stand_still = display.suspend

        on_signals(controls.interrupt)
        if sys.platform != "win32":  # Ctrl-Z reaches only this process
            signal.signal(signal.SIGTSTP, on_ctrl_z)
        result = carry_out(order, controller.loops.database, display, controls)
        if result.state and result.reason is not Reason.REFUSED and not result.state.is_one_off:
            display.summary(result.state, is_kept=is_kept)
        return result


def on_signals(handler: Callable[..., object]) -> None:
    """Sets the handler of each signal that asks a program to end."""
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, handler)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it has to stay ignored
        signal.signal(signal.SIGHUP, handler)
