"""Slash commands and their terminal twins."""

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import FINISH


@on(V1, on_demand=OPENCODE)
def test_a_message_that_only_mentions_a_command_is_no_command(project, session):
    session.say('"/auto-loop status" shows nothing, why?')
    assert "why?" in project.request(1).messages[-1]
    assert project.state() is None


@on(MEMORY, *OPENCODE)
@pytest.mark.parametrize(
    "way",
    [pytest.param("slash", marks=on(MEMORY, V1)), pytest.param("terminal", marks=on(MEMORY, V2))],
)
def test_cancel_ends_the_running_turn(project, session, way):
    project.script(Reply("Never seen.", gate=project.gate()))
    session.start("Fix it")
    project.request(1)
    if way == "slash":
        session.control("", name="cancel-auto-loop")
    else:
        project.autoloop("cancel")
    assert not project.file.exists()
    session.stopped("cancelled")
    assert len(project.requests) == 1


@on(*OPENCODE)
def test_starting_while_the_agent_is_busy_ignores_what_it_said_before(project, session):
    gate = project.gate()
    project.script(FINISH[0], Reply(FINISH[1], gate=gate), "On it.", *FINISH)
    session.say("Something else")
    project.request(2)
    session.start("Fix it")
    project.until(lambda: session.has_queued("Rules of the loop"))
    # OpenCode 2 gets the task as a second message, and would answer each alone.
    project.until(lambda: session.is_v1 or session.has_queued('"type": "user"'))
    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 5


@on(MEMORY, on_demand=OPENCODE)
def test_starting_over_a_running_loop_is_refused(project, session):
    project.script(Reply("One.", gate=project.gate()))
    session.start("First task")
    project.request(1)
    session.control("Second task")
    project.notice("already has a running loop")
    assert session.state.loop.task == "First task"


@on(*OPENCODE)
def test_the_commands_and_skills_are_there_on_the_first_start(project, session):
    session.control("status")
    names = {"auto-loop", "cancel-auto-loop", "auto-loop-help"}
    assert names <= {command["name"] for command in project.api.get("/command")}
    assert names <= {skill["name"] for skill in project.api.get("/skill")}


@on(V1, on_demand=OPENCODE)
def test_a_project_with_no_loop_starts_no_python(project, session):
    session.say("Hello")
    project.request(1)
    project.until(lambda: not session.is_busy())
    assert project.children() == []
    session.control("status")
    assert len(project.children()) == 1
