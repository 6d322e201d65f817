"""Subagents, background work, other sessions and other projects."""

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import AUTOLOOP, FINISH, WORK, by_session, shell, subagent
from tests.support import DONE, STATE_FILE


@on(*OPENCODE)
def test_a_subagent_neither_ends_nor_cancels_the_loop(project, session):
    project.script(
        subagent("/cancel-auto-loop"),
        shell(f"'{AUTOLOOP}' cancel"),
        DONE,
        "The subagent is back.",
        *FINISH,
    )
    session.start("Fix it --debounce 0")
    assert session.stopped("done").loop.iteration == 1
    assert "reaches only that session's own loop" in project.requests[2].messages[-1]
    assert len(project.requests) == 6


@on(*OPENCODE)
def test_it_waits_for_a_background_subagent(project, session):
    gate = project.gate()
    own = [subagent("Dig", background=True), f"Started it.\n\n{DONE}", f"It's back.\n\n{DONE}"]
    by_session(project, session, own, [Reply("Found it.", gate=gate)])
    session.start("Fix it --debounce 0")
    session.in_phase("waiting")
    assert "Side job" in session.waits_for("background").detail
    # The subagent may end at any moment, and a line that came with its result would be answered.
    earlier_lines = session.lines()
    session.control("set --max 7")
    project.until(lambda: session.state.loop.max_iterations == 7)
    assert session.lines() == earlier_lines

    gate.set()
    assert session.stopped("done").loop.iteration == 0
    assert len(project.requests) == 4
    assert not any("for background work" in line for line in session.lines())


@on(V2, on_demand=OPENCODE)
def test_two_projects_on_one_server_keep_apart(project, session, new_project):
    gate = project.gate()
    elsewhere = new_project(project.home, "elsewhere")
    project.script(Reply("One.", gate=gate), *FINISH)
    elsewhere.script("One.", Reply("Never seen.", gate=elsewhere.gate()))
    session.start("Fix this")
    other = elsewhere.session()
    other.start("Fix that")
    elsewhere.request(2)
    other.control("cancel")
    other.stopped("cancelled")

    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3
    assert len(elsewhere.requests) == 2


@on(V1, on_demand=OPENCODE)
def test_a_session_in_a_subfolder_keeps_its_file_at_the_root(project, session):
    session.control("status")  # so that the root has a child of its own too
    subfolder = project.folder / "src"
    subfolder.mkdir()
    inner = project.session(subfolder)
    project.script("One.", "Two.")
    inner.start("Fix it --max 1")
    inner.stopped("max-iterations")
    assert (project.folder / STATE_FILE).exists()
    assert len(project.requests) == 2


@on(MEMORY, on_demand=OPENCODE)
def test_resume_in_another_session_takes_a_stopped_loop_over(project, session):
    project.script("## Next Steps\n- [ ] docs", WORK, DONE)
    session.start("Fix the parser --max 0")
    session.stopped("max-iterations")
    other = project.session()
    other.start("resume")
    other.stopped("done")
    assert "Fix the parser" in project.requests[1].text
    assert "- [ ] docs" in project.requests[1].text
