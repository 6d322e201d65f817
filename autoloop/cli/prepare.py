"""The terminal commands that prepare a task: `plan`, `init`, `construct` and `check`."""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.find_loop import (
    choose_loop,
    controller_of,
    live_loops,
    open_project,
    sandbox_of,
    session_option,
)
from autoloop.cli.main import terminal_command
from autoloop.cli.options import host_option, model_option
from autoloop.cli.run import choose_host, on_signals, run_in_foreground
from autoloop.cli.spelling import for_terminal
from autoloop.core import arguments
from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.text import counted, printable
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands import check
from autoloop.loop.commands.goal_file import DEFAULT_NAME
from autoloop.system.command import CalledOffError
from autoloop.workspace import project

if TYPE_CHECKING:
    from autoloop.modes.plan.reading import Plan, Task

_path_argument = click.argument("path", default=DEFAULT_NAME)


@terminal_command(Verb.PLAN)
@click.argument("file", type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show_plan(file: str, as_json: bool) -> None:
    from autoloop.modes.plan import plan_file

    path = Path(file).resolve()
    root = project.root_of(Path.cwd())
    if not path.is_relative_to(root):  # this only looks, so a plan outside the project will do
        root = path.parent
    plan = plan_file.load_to_start(root, path.relative_to(root).as_posix())
    if as_json:
        click.echo(json.dumps(_plan_as_json(plan), indent=2))
    else:
        click.echo(printable(_plan_as_text(plan)))


def _plan_as_json(plan: Plan) -> dict[str, object]:
    ready = {task.key for task in plan.side_by_side(())}
    tasks = [
        {
            "id": task.id,
            "title": task.title,
            "done": task.done,
            "dependsOn": task.depends_on,
            "ready": task.key in ready,
            "phase": task.phase,
            "line": task.line,
        }
        for task in plan.tasks
    ]
    return {"kind": plan.kind, "title": plan.title, "tasks": tasks, "remarks": plan.remarks}


def _plan_as_text(plan: Plan) -> str:
    open_tasks = [task for task in plan.tasks if not task.done]
    summary = f"{counted(len(plan.tasks), 'task')}, {len(open_tasks)} open ({plan.kind})"
    lines = [f"{plan.title}: {summary}" if plan.title else summary]
    id_width = max(len(task.id) for task in plan.tasks)
    phase = None
    for task in plan.tasks:
        if task.phase != phase:
            phase = task.phase
            lines.append("")
            if phase:
                lines.append(f"{phase}  (later phases wait for it)" if task.blocks else phase)
        lines.append(_task_line(task, id_width))
    lines.append("")
    lines.extend(plan.remarks)
    first = plan.next()
    lines.append(f"Next: {first.id}" if first else "Nothing is left to run.")
    return "\n".join(lines)


def _task_line(task: Task, id_width: int) -> str:
    tick = "x" if task.done else " "
    line = f"  [{tick}] {task.id:{id_width}}  {task.title}"
    after = f"(after {', '.join(task.depends_on)})"
    if task.depends_on and not task.title.endswith(after):
        line += f"  {after}"
    return line


@terminal_command(Verb.INIT)
@_path_argument
def init(path: str) -> None:
    controller = open_project(exact=True)
    click.echo(for_terminal(controller.goals.init(Path.cwd().resolve(), path)))


@terminal_command(Verb.CONSTRUCT)
@_path_argument
@host_option
@model_option
def construct(path: str, host: str | None, model: str) -> None:
    from autoloop.run.order import RunOrder

    controller = open_project(exact=True)
    directory = Path.cwd().resolve()
    start = controller.goals.construction(directory, path)  # a mistake needs no host to show
    options = controller.choices.for_new_loop("", start.settings).values
    kind = choose_host(host)
    spec = LaunchSpec(
        host=kind.name,
        program=kind.program(),
        directory=directory,
        environment=os.environ,
        arguments=arguments.unparse(Control(Verb.CONSTRUCT, goal=path)),
        title=f"Checks for {path}",
        model=model,
    )
    order = RunOrder(spec, controller.loops.root, is_sandboxed=options["sandbox"])
    sys.exit(run_in_foreground(order, controller, stderr=False).exit_code)


@terminal_command(Verb.CHECK)
@click.option("--file", "goal", default="", metavar="GOAL.md", help="A goal file's, not a loop's.")
@click.option("--dry-run", is_flag=True, help="Validate and show them, and run nothing.")
@session_option
def run_checks(goal: str, dry_run: bool, session: str | None) -> None:
    controller = open_project(exact=bool(goal))
    state = None
    if not goal and (session or live_loops(controller.loops)):
        state = choose_loop(
            controller.loops, Verb.CHECK, session, prefer=lambda state: state.terms.lock["checks"]
        )
        controller = controller_of(state, controller)
    request = Control(Verb.CHECK, goal=goal, dry_run=dry_run)
    prepared = check.prepare(controller, "", Path.cwd().resolve(), state, request)
    if isinstance(prepared, Notice):
        click.echo(for_terminal(prepared.text))
        return
    # A check is in a process group of its own, which these would not reach.
    on_signals(signal.default_int_handler)
    try:
        with sandbox_of(state):
            verdict = prepared.finish(prepared.effect.run(prepared.is_called_off))
    except CalledOffError:
        raise AutoloopError(check.CALLED_OFF) from None
    click.echo(verdict.text)
    sys.exit(0 if verdict.level is Level.SUCCESS else 1)
