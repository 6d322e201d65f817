"""What only one version of OpenCode can do."""

import json
import socket
from contextlib import contextmanager

import psutil
import pytest

from autoloop.demo.reply import Reply
from autoloop.hosts.opencode.launch import OpenCodeServer
from autoloop.system.process import stop_tree
from tests.hosts.where import V1, V2, on, variant_on_demand
from tests.hosts.world import FINISH
from tests.support import DONE, until


@on(V1)
@pytest.mark.parametrize(
    "words", [["--command", "auto-loop", "Fix it"], variant_on_demand(["/auto-loop Fix it"])]
)
def test_opencode_run_starts_no_loop_and_points_to_autoloop_run(own_project, words):
    project = own_project
    home = own_project.home
    home.autoloop("install")
    result = home.run(home.program, "run", *words, cwd=project.folder, code=1)
    assert 'autoloop run "task"' in result.stderr
    assert not project.file.exists()
    assert project.requests == []


@on(V1)
def test_a_shell_command_of_the_persons_is_no_turn(project, session):
    project.script("One.")
    session.start("Fix it --debounce 600000")
    before = session.in_phase("due")
    project.api.post(f"{session.path}/shell", agent="build", command=f"echo '{DONE}'")
    session.control("pause")
    assert session.stopped("paused").delivery.cursor == before.delivery.cursor


@on(V2)
def test_opencode_run_lasts_as_long_as_the_loop(own_project):
    project = own_project
    home = own_project.home
    home.autoloop("install")
    project.script("One.", "Two.", *FINISH)
    command = [home.program, "run", "--standalone", '/auto-loop "Fix the parser" --max 5']
    home.run(*command[:-1], "/auto-loop --fresh Fix it", cwd=project.folder, code=1)
    assert project.state() is None
    assert project.requests == []
    assert "Two." in home.run(*command, cwd=project.folder).stdout
    loop = project.state().loop
    assert loop.reason == "done"
    assert loop.iteration == 2
    assert loop.task == "Fix the parser"


@on(V2)
def test_esc_during_the_debounce_pauses(project, session):
    project.script("One.")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.escape()
    session.stopped("interrupted")
    assert len(project.requests) == 1


@on(V2)
def test_a_background_shell_is_waited_for_but_never_delays_a_promise(project, session):
    server = Reply(tool="shell", arguments={"command": "sleep 600", "background": True})
    project.script(server, "It is starting.", DONE)
    session.start("Fix it --debounce 0")
    assert "sleep 600" in session.waits_for("background").detail
    session.say("It's up")
    assert session.stopped("done").loop.iteration == 0


@on(V2)
def test_an_attached_file_goes_with_the_task(project, session):
    notes = project.folder / "notes.txt"
    notes.write_text("The answer is marzipan.")
    project.script(*FINISH)
    file = {"uri": notes.as_uri(), "name": "notes.txt"}
    project.api.post(
        f"{session.path}/command", name="auto-loop", text="Do @notes.txt", files=[file]
    )
    session.stopped("done")
    assert "marzipan" in project.requests[0].text


@contextmanager
def service(home):
    home.run(home.program, "service", "start")
    info = json.loads((home.state.parent / "opencode" / "service.json").read_text())
    try:
        home.server = OpenCodeServer(
            None, info["version"], info["url"].rstrip("/"), info["password"]
        )
        yield psutil.Process(info["pid"])
    finally:
        home.server = None
        stop_tree(info["pid"])


@on(V2)
@pytest.mark.parametrize("paused", [False, True], ids=["active", "paused"])
def test_the_services_own_resume_carries_on_only_an_active_loop(own_project, paused):
    project = own_project
    home = own_project.home
    home.autoloop("install")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    home.run(home.program, "service", "set", "port", str(port))
    project.script(Reply("Never seen.", gate=project.gate()), "Back again.", *FINISH)
    with service(home) as process:
        session = project.session()
        session.start("Fix it --debounce 0")
        project.request(1)
        assert "Quitting OpenCode does not stop the loop" in project.notices()[0]
        if paused:
            session.control("pause")
        process.kill()
        project.until(lambda: not project.children())

    with service(home):
        if paused:
            project.notice("still paused")
            project.until(lambda: not session.is_busy())
            assert session.state.loop.reason == "paused"
            assert len(project.requests) == 2
        else:
            assert session.stopped("done").loop.iteration == 1
            assert len(project.requests) == 4
            assert not any("Paused" in line for line in session.lines())


@on(V2)
def test_a_relay_of_background_shells_ends_at_the_iteration_limit(project, session):
    poll = Reply(tool="shell", arguments={"command": "sleep 2; echo pending", "background": True})
    project.script(*[poll, "Still waiting."] * 20)
    session.start("Watch CI --max 1")
    session.stopped("max-iterations")
    project.notice("went on after the stop")
    project.until(lambda: not session.is_busy())
    assert len(project.requests) == 6


@on(V2)
@pytest.mark.long_wait
def test_uninstalling_under_a_loop_pauses_it(own_project):
    project = own_project
    home = own_project.home.installed()
    project.script(Reply("One.", gate=project.gate()))
    with home.serving():
        session = project.session()
        session.start("Fix it")
        project.request(1)
        home.autoloop("uninstall")
        # The child first waits a while for the plugin to come back.
        project.until(lambda: "unloaded autoloop" in session.state.ending.detail)


@on(V2)
@pytest.mark.long_wait
def test_a_wait_outlasts_the_host_unloading_the_idle_project(own_project):
    project = own_project
    home = own_project.home.installed()
    project.configure(experimental={"location_idle_timeout": "1 second"})
    project.script(*project.failing("Slow down", 429, retry_after="65"), *FINISH)
    with home.serving():
        session = project.session()
        session.start("Fix it")
        session.waits_for("rate-limit")
        (first,) = project.children()
        # The host looks for idle projects once a minute. Nothing here may touch it meanwhile.
        until(lambda: session.state.loop.reason, seconds=180)
        assert session.state.loop.reason == "done"
        assert first not in project.children()
    assert len(project.requests) == 3
