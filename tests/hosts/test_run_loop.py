"""`run_loop`, as a program calls it."""

import signal

from autoloop.demo.reply import Reply
from autoloop.hosts.acp.launch import LaunchedAgent
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.run.controls import RunControls
from autoloop.run.hosting import Hosting
from autoloop.run.loop import run_loop
from tests.hosts.where import CLAUDE, OPENCODE, STAND_IN, on
from tests.hosts.world import FINISH


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_it_runs_a_loop_and_leaves_signals_and_output_alone(own_project, capfd):
    project = own_project
    handler = signal.getsignal(signal.SIGINT)
    project.script("One.", *FINISH)
    environment = project.home.environment
    program = str(project.home.program)
    request = "--debounce 0 Fix it"
    spec = LaunchSpec(project.host, program, project.folder, environment, request, "Title")
    outcome = run_loop(spec, Controller(project.folder, project.database))
    assert outcome.reason == "done"
    assert outcome.exit_code == 0
    assert outcome.state.loop.iteration == 1
    assert signal.getsignal(signal.SIGINT) is handler
    assert capfd.readouterr() == ("", "")


@on(STAND_IN)
def test_a_loop_that_begins_just_after_ctrl_c_is_not_left_active(own_project, monkeypatch):
    project = own_project
    project.script(Reply("Never sent.", gate=project.gate()))
    controls = RunControls()
    command = LaunchedAgent.command
    leave = Hosting._leave

    def leave_and_start(hosting):
        leave(hosting)
        command(hosting._host, "Fix it")
        project.request(1)

    monkeypatch.setattr(LaunchedAgent, "command", lambda *_: controls.interrupt())
    monkeypatch.setattr(Hosting, "_leave", leave_and_start)
    program = str(project.home.program)
    spec = LaunchSpec(project.host, program, project.folder, project.home.environment, "", "Title")
    outcome = run_loop(spec, Controller(project.folder, project.database), controls=controls)
    assert not project.state().loop.active
    assert outcome.state.id == project.state().id
