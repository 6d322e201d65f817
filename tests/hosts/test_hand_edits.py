"""Edits reach a running host with nothing typed. The rules are tested on the controller."""

import shutil

from autoloop.demo.reply import Reply
from tests.hosts.world import FINISH
from tests.support import edit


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
