"""Slash commands and their terminal twins."""

import json

import pytest

from autoloop.demo.model import Reply
from tests.hosts.world import FINISH
from tests.support import AWKWARD


def test_the_task_stays_text(project, session):
    project.script("## Completed\n- [x] a\n\n## Next Steps\n- [ ] b")
    session.start(f'"{AWKWARD}" --max 0')
    entry = session.stopped("max-iterations")

    assert AWKWARD in project.requests[0].text
    assert "made-up" not in project.requests[0].text
    assert not (project.folder / "ran").exists()
    assert entry.loop.task == AWKWARD
    assert project.file.read_text().endswith(
        f"{AWKWARD}\n\n## Completed\n- [x] a\n\n## Next Steps\n- [ ] b\n"
    )


def test_a_message_that_only_mentions_a_command_is_no_command(project, session):
    session.say('"/auto-loop status" shows nothing, why?')
    assert "why?" in project.request(1).messages[-1]
    assert project.entry() is None


def test_status_help_and_mistakes_call_no_model(project, session):
    session.control("", name="auto-loop-help")
    session.control("")
    session.line("No loop in this session")
    session.control("Fix it --mx 3")
    session.line("Did you mean --max?")
    session.control("", name="cancel-auto-loop")
    session.line("no loop to cancel")
    assert project.model.requests == []
    assert not project.file.exists()


@pytest.mark.parametrize("way", ["slash", "terminal"])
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


@pytest.mark.parametrize("way", ["slash", "terminal"])
def test_pause_lets_the_turn_finish_and_resume_carries_a_note(project, session, way):
    gate = project.gate()
    project.script(Reply("## Completed\n- [x] a", gate=gate), *FINISH)
    (subfolder := project.folder / "src" / "deep").mkdir(parents=True)
    session.start("Fix it --debounce 0")
    project.request(1)
    session.control("status")
    session.control("pause") if way == "slash" else project.autoloop("pause", cwd=subfolder)
    assert "active: false" in project.file.read_text()
    assert session.is_busy()

    gate.set()
    session.stopped("paused")
    assert len(project.requests) == 1
    (loop,) = json.loads(project.autoloop("status", "--json", cwd=subfolder).stdout)["loops"]
    assert (loop["state"], loop["completed"]) == ("paused", ["a"])

    if way == "slash":
        session.start('resume "Use tabs"')
    else:
        project.autoloop("resume", "Use tabs", cwd=subfolder)
    session.stopped("done")
    assert "Use tabs" in project.requests[1].messages[-1]


def test_pause_during_the_debounce_sends_nothing(project, session):
    project.script("One.")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.control("pause")
    assert session.stopped("paused").loop.iteration == 0
    assert len(project.requests) == 1


def test_starting_while_the_agent_is_busy_ignores_what_it_said_before(project, session):
    gate = project.gate()
    project.script(FINISH[0], Reply(FINISH[1], gate=gate), "On it.", *FINISH)
    session.say("Something else")
    project.request(2)
    session.start("Fix it")
    project.until(lambda: session.has_queued("Rules of the loop"))
    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 5


def test_starting_over_a_running_loop_is_refused(project, session):
    project.script(Reply("One.", gate=project.gate()))
    session.start("First task")
    project.request(1)
    session.control("Second task")
    project.notice("already has a running loop")
    assert session.entry.loop.task == "First task"


def test_the_commands_and_skills_are_there_on_the_first_start(project, session):
    session.control("status")
    names = {"auto-loop", "cancel-auto-loop", "auto-loop-help"}
    assert names <= {command["name"] for command in project.api.get("/command")}
    assert names <= {skill["name"] for skill in project.api.get("/skill")}


def test_a_project_with_no_loop_starts_no_python(project, session):
    session.say("Hello")
    project.request(1)
    project.until(lambda: not session.is_busy())
    assert project.children() == []
    session.control("status")
    assert len(project.children()) == 1
