"""`autoloop run`: one loop with no TUI."""

from __future__ import annotations

import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import click

from autoloop.cli.choose import choose, open_project, refuse_in_agent_shell
from autoloop.cli.control import accept_option, resume_request
from autoloop.cli.options import Given, flags_of, loop_options
from autoloop.controller import Controller, status
from autoloop.core import arguments
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import MAX_TASK_BYTES, Reason
from autoloop.core.settings import GOAL_FILE
from autoloop.core.text import one_line
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, Kind
from autoloop.hosts.private import Order
from autoloop.store import config
from autoloop.store.entry import Entry

INTERRUPTED = 130
_NEEDS_PERSON = 4
EXIT_CODES = {
    Reason.DONE: 0,
    Reason.ERROR: 1,
    Reason.HOST_RESTARTED: 1,
    Reason.REFUSED: 2,
    Reason.MAX_ITERATIONS: 3,
    Reason.MAX_TOKENS: 3,
    Reason.MAX_COST: 3,
    Reason.MAX_DURATION: 3,
    Reason.STALLED: 5,
    Reason.REPEATING: 5,
    Reason.POLLING: 5,
    Reason.COMPACTING: 5,
    Reason.NO_PRICES: _NEEDS_PERSON,
    Reason.NEEDS_PERMISSION: _NEEDS_PERSON,
    Reason.CONTRACT_CHANGED: _NEEDS_PERSON,
    Reason.TESTS_WEAKENED: _NEEDS_PERSON,
    Reason.JUDGE_DISAGREES: _NEEDS_PERSON,
    Reason.BLOCKED: _NEEDS_PERSON,
    Reason.FILE_REMOVED: _NEEDS_PERSON,
    Reason.PLAN_MODE: _NEEDS_PERSON,
    Reason.CANCELLED: INTERRUPTED,
    Reason.INTERRUPTED: INTERRUPTED,
    Reason.PAUSED: INTERRUPTED,
    Reason.SESSION_DELETED: INTERRUPTED,
}
# With no terminal, nobody has seen that the state file needs mending.
_UNATTENDED_HOLD_SECONDS = 20

host_option = click.option(
    "--host", type=click.Choice(list(HOSTS)), help="Needed only if you have several."
)
model_option = click.option(
    "--model", default="", metavar="MODEL[#VARIANT]", help="On OpenCode, PROVIDER/MODEL."
)


@click.command()
@click.argument("words", nargs=-1, metavar="[TASK]")
@click.option("--file", "goal", metavar="GOAL.md", help="Take the task and checks from this file.")
@loop_options(for_set=False)
@host_option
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
        entry = _stopped_loop(controller, session)
        request = arguments.unparse(resume_request(controller, entry, text, accept))
        title, session = (entry.loop.task, entry.loop.session) if entry else ("autoloop", "")
        directory = Path(entry.seat.directory) if entry else controller.loops.root
        own = [kind.name for kind in catalog.on_path() if entry and kind.name == entry.seat.kind]
        host = host or next(iter(own), None)
    else:
        if session or accept:
            raise UsageError("--session and --accept go with --resume.")
        is_piped = goal is None and text in ("", "-")
        start = arguments.start_of(_piped_task() if is_piped else text, settings)
        request, settings = arguments.unparse(replace(start, settings={})), dict(start.settings)
        controller = open_project(exact=True)
        # A mistake in these needs no host to show.
        title = (start := controller.goals.read_in(directory, start)).task
        controller.choices.for_new_loop("", start.settings)

    kind, title = choose_host(host), one_line(title, 60)
    order = Order(kind.name, kind.program(), directory, os.environ, request, title, agent, model)
    order = replace(order, session=session or "", flags=arguments.as_flags(settings))
    if not sys.stderr.isatty():
        order = replace(order, hold_seconds=_UNATTENDED_HOLD_SECONDS)
    entry = watch(order, controller, stderr=as_json)
    if as_json:
        result = (
            status.as_json(entry, controller.loops.clock())
            if entry
            else {"reason": Reason.INTERRUPTED}
        )
        click.echo(json.dumps(result | {"exitCode": exit_code(entry)}, indent=2))
    sys.exit(exit_code(entry))


def choose_host(name: str | None) -> Kind:
    if name := name or config.host():
        if name not in HOSTS:
            known = ", ".join(HOSTS)
            raise AutoloopError(f'{config.user_file()}: host is "{name}". Write one of {known}.')
        return HOSTS[name]
    if not (found := catalog.on_path()):
        raise AutoloopError(
            f"None of {', '.join(HOSTS)} is on PATH. Get one, or try: autoloop demo"
        )
    if len(found) > 1:
        raise UsageError(
            f"There are several hosts: {', '.join(kind.name for kind in found)}. "
            f'Add --host NAME, or write host = "NAME" in {config.user_file()}'
        )
    return found[0]


def watch(
    order: Order, controller: Controller, *, stderr: bool, is_kept: bool = True
) -> Entry | None:
    from autoloop.cli.display import RunDisplay
    from autoloop.hosts.headless import Headless

    with RunDisplay(controller.loops, stderr=stderr) as display:
        headless = Headless(order, controller, display)
        display.on_reader_gone = headless.interrupt
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            # Under nohup a hang-up is ignored, and has to stay so.
            number = getattr(signal, name, None)
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, lambda *_: headless.interrupt())
        if number := getattr(signal, "SIGTSTP", None):
            signal.signal(number, lambda *_: headless.suspend())
        entry = headless.run()
        if entry and entry.loop.reason != Reason.REFUSED:
            display.summary(entry, is_kept=is_kept)
        return entry


def exit_code(entry: Entry | None) -> int:
    if entry is None:
        return INTERRUPTED
    reason = Reason(entry.loop.reason)
    if reason is Reason.MAX_ITERATIONS and entry.loop.ralph:
        return 0
    return _NEEDS_PERSON if entry.problem and reason is Reason.PAUSED else EXIT_CODES[reason]


def _piped_task() -> str:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(4 * MAX_TASK_BYTES)
    if not data.strip():
        raise UsageError('The task is missing. For example: autoloop run "Fix the failing tests"')
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The task on standard input must be UTF-8, and under 1 MiB.") from None


def _stopped_loop(controller: Controller, session: str | None) -> Entry | None:
    """None when only a file that no loop here wrote can be meant, which the new session adopts."""
    has_stopped = any(not entry.loop.active for entry in controller.loops.fresh())
    if not (session or has_stopped) and controller.loops.unknown_files():
        return None
    entry = choose(controller, "resume", session, lambda entry: not entry.loop.active)
    if entry.loop.active:
        raise AutoloopError("The loop is already running.")
    return entry
