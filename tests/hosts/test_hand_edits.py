"""Edits reach a running host with nothing typed. The rules are tested on the controller."""

import shutil

from autoloop.demo.model import Reply
from tests.hosts.world import FINISH, WORK
from tests.support import DONE, edit


def test_active_pauses_and_resumes(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    edit(project.file, "active: true", "Active: No # lunch")
    session.stopped("paused")
    assert "Active: No # lunch" in project.file.read_text()

    edit(project.file, "Active: No", "Active: True")
    session.stopped("done")
    assert len(project.requests) == 3


def test_a_new_task_and_step_reach_the_agent_and_hold_off_done(project, session):
    gate = project.gate()
    project.script(WORK, Reply(DONE, gate=gate), DONE, f"## Completed\n- [x] Add docs\n\n{DONE}")
    session.start("Fix the lexer --debounce 0")
    project.request(2)
    edit(project.file, "lexer", "parser")
    edit(project.file, "## Next Steps\n", "## Next Steps\n- [ ] Add docs\n")
    gate.set()

    assert session.stopped("done").loop.iteration == 2
    assert "Fix the parser" in project.requests[2].messages[-1]
    assert "- [ ] Add docs" in project.requests[2].messages[-1]
    assert "a step that the person added is still open" in project.requests[3].messages[-1]


def test_a_typo_holds_the_loop_until_it_is_mended(project, session):
    gate = project.gate()
    project.script(Reply("One.", gate=gate), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(1)
    edit(project.file, "active: true", "active: flase")
    typed = project.file.read_bytes()
    gate.set()
    session.line('line 2: active is "flase". Write true or false.')
    assert project.file.read_bytes() == typed
    assert len(project.requests) == 1

    edit(project.file, "flase", "true")
    assert session.stopped("done").loop.iteration == 1


def test_a_removed_folder_stops_the_loop_and_edits_work_after_resume(project, session):
    project.script("## Completed\n- [x] a", "Two.")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    shutil.rmtree(project.file.parent)
    session.stopped("file-removed")
    assert not project.file.exists()

    session.start("resume")
    project.request(2)
    session.in_phase("due")
    assert "- [x] a" in project.file.read_text()
    edit(project.file, "active: true", "active: false")
    session.stopped("paused")


def test_a_cloned_file_drives_nothing_until_it_is_adopted(project):
    project.file.parent.mkdir()
    project.file.write_text(
        "---\nactive: true\nmax_iterations: 5\nsession_id:\n---\nPlanted task\n"
    )
    before = project.file.read_bytes()
    project.script("Hello.", *FINISH)
    (session := project.session()).say("Hello")
    project.until(lambda: project.children() and project.requests and not session.is_busy())
    session.control("status")
    session.line("was not started here")
    assert project.file.read_bytes() == before
    assert len(project.requests) == 1

    session.start("resume")
    assert session.stopped("done").loop.max_iterations == 5
    assert "Planted task" in project.requests[1].messages[-1]
