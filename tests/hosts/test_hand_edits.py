"""Edits reach a running host with nothing typed. The rules are tested on the controller."""

import shutil

from tests.hosts.where import MEMORY, OPENCODE, on
from tests.support import edit


@on(MEMORY, on_demand=OPENCODE)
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
