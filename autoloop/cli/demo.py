"""`autoloop demo`: a real loop in a real OpenCode, with a scripted model."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from autoloop.cli import report
from autoloop.cli.main import terminal_command
from autoloop.cli.run import run_in_foreground
from autoloop.core.arguments import Start, unparse
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Check
from autoloop.core.loop import PLAN_TASK, Reason
from autoloop.demo import sample, sandbox
from autoloop.demo.model import ScriptedModel
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.workspace import project


@terminal_command(Verb.DEMO)
@click.argument("kind", type=click.Choice(["plan"]), required=False)
def demo(kind: str | None) -> None:
    click.echo("The model in this demo is scripted. OpenCode, the edits and the checks are real.")
    program = _find_or_fetch_opencode()
    folder = _new_sample_project()
    _, summary = _run_tests(folder)
    click.echo(f"Before: {summary}\n")

    checks = (Check(f"{Path(sys.executable).stem} -B -m unittest"),)
    if kind == "plan":
        sample.write_plan(folder)
        project.commit_all(folder, "Begin", name="demo", email="demo@example.invalid")
        steps = sample.plan_script(folder)
        start = Start(PLAN_TASK, {"checks": checks, "plan": "PLAN.md"})
    else:
        steps = sample.script(folder)
        start = Start(sample.TASK, {"checks": checks})

    with (
        ScriptedModel(*steps) as model,
        tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as home,
    ):
        environment = sandbox.seal(Path(home), model.opencode_config())
        database = Database(Path(environment["XDG_STATE_HOME"], "autoloop"))
        controller = Controller(project.root_of(folder), database)
        spec = LaunchSpec(
            host="opencode",
            program=program,
            directory=folder,
            environment=environment,
            arguments=unparse(start),
            title="autoloop demo",
        )
        result = run_in_foreground(spec, controller, stderr=False, is_kept=False)
        tests_exit_code, summary = _run_tests(folder)
        click.echo(f"\nAfter: {summary}\nThe project is in {folder}")
        if result.state:
            click.echo("\nAfter a loop of your own, autoloop report shows this:\n")
            _show_report(controller.loops, result.state)
        database.close()
    # The plan's one blocked task is what that demo is there to show, so it is no failure.
    if kind == "plan" and result.reason is Reason.SET_ASIDE:
        sys.exit(tests_exit_code)
    sys.exit(result.exit_code or tests_exit_code)


def _find_or_fetch_opencode() -> str:
    program = HOSTS["opencode"].find()
    if program:
        return program
    click.echo(f"opencode is not on PATH, so npm's copy is kept in {sandbox.cache_folder()}")
    return str(sandbox.fetch(2, sandbox.cache_folder()))


def _new_sample_project() -> Path:
    if not shutil.which("git"):
        raise AutoloopError("git is not on PATH, and the demo's project is a repository.")
    folder = Path(tempfile.mkdtemp(prefix="autoloop-demo-")).resolve()
    sample.write_project(folder)
    project.make_repository(folder)
    return folder


def _show_report(loops: LoopStore, state: LoopState) -> None:
    """Shows the report without its commands, which would fail once the demo's record is gone."""
    gathered = report.read(loops, state)
    facts = gathered.facts
    for part in (facts, *facts["needs"], *facts["tasks"]):
        part["commands"] = []
    facts["pullRequest"] = []
    report.draw(gathered)


def _run_tests(folder: Path) -> tuple[int, str]:
    """Returns the exit code of the sample's tests, and a line such as `Ran 3 tests: OK`."""
    command = [sys.executable, "-B", "-m", "unittest"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    lines = result.stderr.splitlines()  # they end in "Ran 3 tests in 0.001s", "" and "OK"
    count = lines[-3].partition(" in ")[0]
    return result.returncode, f"{count}: {lines[-1]}"
