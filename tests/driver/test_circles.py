"""What a loop does about a turn that goes round in circles."""

import itertools

import pytest

from autoloop.demo.reply import Reply
from autoloop.loop.rules import guards
from tests.hosts.world import FINISH, shell
from tests.support import DONE, git

TOLD = "autoloop interrupted your last turn"


@pytest.fixture(autouse=True)
def no_call_is_slow(monkeypatch):
    """On a busy machine any call may take long enough to look like a wait."""
    monkeypatch.setattr(guards, "WAITING_SECONDS", 60)


def go_in_circles(project, until="", then=()):
    """The agent repeats two calls until a message has the words `until`."""
    rotation = itertools.cycle([shell("ls"), shell("echo again")])

    def answer(request):
        if until and until in request.messages[-1]:
            project.script(*then[1:])
            return then[0]
        return next(rotation)

    project.model.otherwise = answer


def test_with_default_settings_a_circle_pauses_the_loop_in_its_third_turn(project, session):
    go_in_circles(project)
    session.start("Fix it")
    assert session.stopped("polling").loop.iteration == 2
    assert "Otherwise the loop stops" in project.requests[-1].text
    assert project.notice("The last was: shell")


def test_an_agent_that_is_told_can_go_on_to_the_end(project, session):
    go_in_circles(project, until=TOLD, then=FINISH)
    session.start("Fix it --debounce 0")
    assert session.stopped("done").loop.iteration == 1
    assert session.line("Iteration 1/25 (the last turn went in circles)")


def test_esc_in_the_turn_after_a_circle_still_pauses(project, session):
    go_in_circles(project, until=TOLD, then=[Reply("Never seen.", gate=project.gate())])
    session.start("Fix it --debounce 0")
    project.until(lambda: project.requests and TOLD in project.requests[-1].messages[-1])
    session.escape()
    assert session.stopped("interrupted").loop.iteration == 1


def test_the_turn_that_a_pause_lets_finish_is_ended_too(project, session):
    gate = project.gate()
    project.script(shell("ls", gate=gate))
    go_in_circles(project)
    session.start("Fix it")
    project.request(1)
    session.control("pause")
    gate.set()
    assert session.stopped("paused").loop.iteration == 0


def test_in_a_plan_the_task_is_set_aside_and_the_next_is_done(project, session):
    (project.folder / "PLAN.md").write_text("- [ ] Lexer\n- [ ] Parser\n")
    git(project.folder, "add", "PLAN.md")
    git(project.folder, "commit", "-qm", "Begin")
    go_in_circles(project)
    circle = project.model.otherwise

    def answer(request):
        if "The rules are as before" in request.messages[-1]:
            project.script(DONE)
            return shell("echo 1 > parser")
        return circle(request)

    project.model.otherwise = answer
    session.start("--plan PLAN.md --commit off --debounce 0")
    session.stopped("set-aside")
    assert (project.folder / "PLAN.md").read_text() == "- [ ] Lexer\n- [x] Parser\n"


def test_a_repeated_command_that_changes_a_file_is_left_alone(project, session):
    project.script(*[shell("echo line >> log")] * 45, DONE)
    session.start("Fix it")
    assert session.stopped("done").loop.iteration == 0
