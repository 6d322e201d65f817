"""`autoloop demo`: a real loop in a real OpenCode, with a scripted model."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from autoloop.cli import report
from autoloop.cli.run import run_in_foreground
from autoloop.core.arguments import Start, unparse
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Check
from autoloop.core.loop import PLAN_TASK, Reason
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.workspace import project
from autoloop.workspace.project import root_of


@click.command()
@click.argument("kind", type=click.Choice(["plan"]), required=False)
def demo(kind: str | None) -> None:
    """Watch a loop finish a sample project, or work through a plan. It needs no account or key."""
    from autoloop.demo import sample, sandbox
    from autoloop.demo.model import ScriptedModel

    click.echo("The model in this demo is scripted. OpenCode, the edits and the checks are real.")
    program = HOSTS["opencode"].find()
    if not program:
        click.echo(f"opencode is not on PATH, so npm's copy is kept in {sandbox.cache_folder()}")
        program = str(sandbox.fetch(2, sandbox.cache_folder()))
    folder = Path(tempfile.mkdtemp(prefix="autoloop-demo-")).resolve()
    sample.write_project(folder)
    if not shutil.which("git"):
        raise AutoloopError("git is not on PATH, and the demo's project is a repository.")
    project.make_repository(folder)
    click.echo(f"Before: {_run_tests(folder)[1]}\n")

    unittest = f"{Path(sys.executable).stem} -B -m unittest"
    steps = sample.script(folder)
    start = Start(sample.TASK, {"checks": (Check(unittest),)})
    if kind:
        sample.write_plan(folder)
        _commit_all(folder)
        checks = tuple(Check(f"{unittest} -k {name}") for name in sample.PLAN_TESTS)
        steps = sample.plan_script(folder)
        start = Start(PLAN_TASK, {"checks": checks, "plan": "PLAN.md"})
    request = unparse(start)
    with (
        ScriptedModel(*steps) as model,
        tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as home,
    ):
        environment = sandbox.seal(Path(home), model.opencode_config())
        database = Database(Path(environment["XDG_STATE_HOME"], "autoloop"))
        spec = LaunchSpec("opencode", program, folder, environment, request, "autoloop demo")
        controller = Controller(root_of(folder), database)
        outcome = run_in_foreground(spec, controller, stderr=False, is_kept=False)
        failed, summary = _run_tests(folder)
        click.echo(f"\nAfter: {summary}\nThe project is in {folder}")
        if outcome.state:
            click.echo("\nAfter a loop of your own, autoloop report shows this:\n")
            _show_report(controller.loops, outcome.state)
        database.close()
    # The plan's one blocked task is what that demo is there to show.
    sys.exit(failed if kind and outcome.reason is Reason.SET_ASIDE else outcome.exit_code or failed)


def _commit_all(folder: Path) -> None:
    project.commit_all(folder, "Begin", name="demo", email="demo@example.invalid")


def _show_report(loops: LoopStore, state: LoopState) -> None:
    """With no commands, as the demo's record is thrown away and none would work."""
    facts, _ = report.read(loops, state)
    needs = [need | {"commands": []} for need in facts["needs"]]
    tasks = [task | {"command": None} for task in facts["tasks"]]
    report.show(facts | {"needs": needs, "tasks": tasks, "commands": []}, loops, state)


def _run_tests(folder: Path) -> tuple[int, str]:
    command = [sys.executable, "-B", "-m", "unittest"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    *_, ran, _, verdict = result.stderr.splitlines()
    return result.returncode, f"{ran.partition(' in ')[0]}: {verdict}"
