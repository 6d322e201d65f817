"""The terminal commands about checks and goal files: `check`, `init` and `construct`."""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.find_loop import choose, controller_of, live, open_project, session_option
from autoloop.cli.options import host_option, model_option
from autoloop.cli.run import choose_host, on_signals, run_in_foreground
from autoloop.cli.spelling import for_terminal
from autoloop.core import arguments
from autoloop.core.arguments import Control, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.text import counted, printable
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands import check as manual_check
from autoloop.loop.commands.goal_file import DEFAULT_NAME
from autoloop.loop.effects import perform
from autoloop.system.command import CalledOffError
from autoloop.workspace import project

if TYPE_CHECKING:
    from autoloop.modes.plan.reading import Plan


@click.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def plan(file: str, as_json: bool) -> None:
    """Show the tasks of a plan FILE in the order in which they would run. Runs nothing."""
    from autoloop.modes.plan import plan_file

    # Only looking, so a plan outside the project will do.
    path = Path(file).resolve()
    root = project.root_of(Path.cwd())
    root = root if path.is_relative_to(root) else path.parent
    _, found = plan_file.load(root, path.relative_to(root).as_posix())
    click.echo(json.dumps(_as_json(found), indent=2) if as_json else printable(_described(found)))


def _as_json(found: Plan) -> dict[str, object]:
    ready = {task.key for task in found.ready()}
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
        for task in found.tasks
    ]
    return {"kind": found.kind, "title": found.title, "tasks": tasks, "remarks": found.remarks}


def _described(found: Plan) -> str:
    left = sum(not task.done for task in found.tasks)
    summary = f"{counted(len(found.tasks), 'task')}, {left} open ({found.kind})"
    lines = [f"{found.title}: {summary}" if found.title else summary]
    width = max(len(task.id) for task in found.tasks)
    phase = None
    for task in found.tasks:
        if task.phase != phase:
            phase = task.phase
            note = "  (later phases wait for it)" if task.blocks else ""
            lines += ["", phase + note] if phase else [""]
        after = f"  (after {', '.join(task.depends_on)})" if task.depends_on else ""
        after = "" if after and task.title.endswith(after.strip()) else after
        lines.append(f"  [{'x' if task.done else ' '}] {task.id:{width}}  {task.title}{after}")
    first = found.next()
    lines += ["", *found.remarks, f"Next: {first.id}" if first else "Nothing is left to run."]
    return "\n".join(lines)


_path_argument = click.argument("path", default=DEFAULT_NAME)


@click.command()
@click.option("--file", "goal", default="", metavar="GOAL.md", help="A goal file's, not a loop's.")
@click.option("--dry-run", is_flag=True, help="Validate and show them, and run nothing.")
@session_option
def check(goal: str, dry_run: bool, session: str | None) -> None:
    """Run the loop's checks now. Exits 1 unless all of them pass."""
    controller = open_project(exact=bool(goal))
    has_loop = not goal and (session or live(controller.loops, everywhere=False))
    state = (
        choose(controller, "check", session, lambda e: e.terms.lock["checks"]) if has_loop else None
    )
    request = Control(Verb.CHECK, goal=goal, dry_run=dry_run)
    controller = controller_of(state, controller) if state else controller
    manual = manual_check.prepare(controller, "", Path.cwd().resolve(), state, request)
    if isinstance(manual, Notice):
        click.echo(for_terminal(manual.text))
        return
    # A check is in a process group of its own, which these would not reach.
    on_signals(signal.default_int_handler)
    try:
        report = manual.finish(perform(manual.effect, manual.is_called_off))
    except CalledOffError:
        raise AutoloopError(manual_check.CALLED_OFF) from None
    click.echo(report.text)
    sys.exit(0 if report.level is Level.SUCCESS else 1)


@click.command()
@_path_argument
def init(path: str) -> None:
    """Write a goal file, goal.md unless you name another, and a verifier that fails."""
    click.echo(for_terminal(open_project(exact=True).goals.init(Path.cwd().resolve(), path)))


@click.command()
@_path_argument
@host_option
@model_option
def construct(path: str, host: str | None, model: str) -> None:
    """Have the agent draft a goal file's checks from its text, in one turn. Starts no loop."""
    controller = open_project(exact=True)
    directory = Path.cwd().resolve()
    controller.goals.construction(directory, path)  # a mistake there needs no host to show
    request = arguments.unparse(Control(Verb.CONSTRUCT, goal=path))
    kind = choose_host(host)
    title = f"Checks for {path}"
    spec = LaunchSpec(kind.name, kind.program(), directory, os.environ, request, title, model=model)
    sys.exit(run_in_foreground(spec, controller, stderr=False).exit_code)
