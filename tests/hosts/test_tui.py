"""The real TUIs, read as a person would."""

import pytest

from autoloop.demo.model import Reply
from tests.hosts.screen import ENTER, tui
from tests.hosts.world import FINISH
from tests.support import edit


def test_start_status_esc_resume_cancel_and_help(own_project):
    project = own_project
    project.autoloop("install")
    stuck = Reply("Never seen.", gate=project.gate())
    project.script("## Next Steps\n- [ ] add login", stuck, stuck)
    with tui(project) as screen:
        screen.type('/auto-loop "Build a REST API" --max 5')
        screen.shows('Started "Build a REST API" (max 5')
        screen.shows("autoloop: Iteration 1/5")
        screen.until(lambda: len(project.requests) == 2)
        assert "Rules of the loop" not in screen.text()

        screen.type("/auto-loop status")
        screen.shows("Running at iteration 1/5")
        screen.interrupt()
        screen.shows("autoloop: Paused at iteration 1/5 (interrupted)")
        assert len(project.requests) == 2

        screen.type("/auto-loop resume")
        screen.until(lambda: len(project.requests) == 3)
        screen.type("/cancel-auto-loop")
        screen.shows("autoloop: Cancelled at iteration 2/5")
        assert not project.file.exists()

        screen.type("/auto-loop-help")
        screen.shows("--debounce MS")
        assert len(project.requests) == 3


def test_both_scopes_give_one_continuation_a_turn(own_project):
    project = own_project
    project.autoloop("install")
    project.autoloop("install", "--project")
    project.script("One.", "Two.", *FINISH)
    # With a port, OpenCode 1 sets each plugin up twice more.
    with tui(
        project, *(["--port", "0", "--hostname", "127.0.0.1"] * (project.major == 1))
    ) as screen:
        screen.type("/auto-loop Fix it --max 1")
        screen.shows("autoloop: Paused at iteration 1/1")
        assert len(project.children()) == 1
        edit(project.file, "active: false", "active: true")
        screen.shows("autoloop: Done at iteration 2/2")
        assert len(project.requests) == 4
        assert "fail" not in screen.text().lower()


def test_quitting_pauses_and_the_next_start_says_so(own_project):
    project = own_project
    project.autoloop("install")
    project.script("One.", *FINISH)
    with tui(project) as screen:
        screen.type("/auto-loop Fix it --debounce 600000")
        screen.shows("Next iteration in")
        screen.process.send("/exit")
        screen.shows("Exit the app")
        screen.process.send(ENTER)
        screen.until(lambda: not screen.process.isalive())
    project.until(lambda: "active: false" in project.file.read_text())

    with tui(project, "--session", project.entry().loop.session, home_screen=False) as screen:
        screen.shows("autoloop: Paused at iteration 0/25")
        screen.type("/auto-loop resume")
        screen.shows("autoloop: Done at iteration 1/25")


@pytest.mark.parametrize(("major", "fault"), [(1, "missing"), (2, "broken")])
def test_a_missing_or_broken_autoloop_says_so_and_spares_the_session(own_project, fault):
    project = own_project
    project.autoloop("install")
    plugin = project.home.config / "plugins" / "autoloop.js"
    if fault == "missing":
        edit(plugin, "/bin/python", "/bin/gone")
    else:
        edit(plugin, "autoloop.hosts.opencode.child", "autoloop.gone")
    project.script("Hello there.")
    with tui(project) as screen:
        screen.type("/auto-loop Fix it")
        screen.shows("autoloop can't start")
        screen.type("Say hello")
        screen.shows("Hello there.")
        assert len(project.requests) == 1
