"""The child, the plugin or the whole host goes away under a loop."""

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, on
from tests.hosts.world import FINISH
from tests.support import DONE, edit


@on(V1, on_demand=OPENCODE)
def test_a_due_continuation_survives_the_host_reloading_the_project(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    (child,) = project.children()
    project.api.post("/instance/dispose" if session.is_v1 else "/location/reload")
    # A request loads the project again, unless it comes before the host has got round to unloading.
    project.until(lambda: project.api.get("/command") and {*project.children()} - {child})
    edit(project.file, "600000", "0")
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3


@on(V1, on_demand=OPENCODE)
def test_after_a_host_restart_the_loop_is_paused_and_says_so(own_project):
    project = own_project
    home = own_project.home
    home.autoloop("install")
    stuck = Reply("Never seen.", gate=project.gate())
    project.script("## Completed\n- [x] a", stuck, f"Paris.\n\n{DONE}", *FINISH)
    with home.serving() as server:
        session = project.session()
        session.start("Fix it --debounce 0")
        project.request(2)
        server.process.kill()
        project.until(lambda: "reason: host-restarted" in project.file.read_text())
    assert "stays paused" in project.autoloop("resume", code=1).stderr

    with home.serving():
        project.load()
        assert "The host stopped" in session.line("Paused at iteration 1/25.")
        session.say("What is the capital of France?")
        project.request(3)
        project.notice("still paused")
        project.until(lambda: not session.is_busy())
        assert len(project.requests) == 3

        project.autoloop("resume")
        assert session.stopped("done").loop.completed == ("a",)


@on(MEMORY, on_demand=OPENCODE)
def test_a_file_set_active_while_no_host_ran_starts_nothing_at_the_next_start(own_project):
    project = own_project
    home = own_project.home.installed()
    with home.serving():
        session = project.session()
        session.start("Fix it --max 0")
        session.stopped("max-iterations")
    edit(project.file, "active: false", "active: true")
    with home.serving():
        project.load()
        session.stopped("host-restarted")
    assert len(project.requests) == 1
