"""The terminal command `plan`, which shows what would run and runs nothing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.core.text import counted, printable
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
