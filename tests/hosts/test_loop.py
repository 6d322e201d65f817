"""The loop from start to stop."""

import json

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import FINISH, QUESTION, shell

LISTS = "## Completed\n- [x] models\n- [x] routes\n\n## Next Steps\n- [ ] login\n- [ ] docs"


@on(MEMORY, on_demand=OPENCODE)
def test_a_promise_in_the_first_reply_counts(project, session):
    project.script(*FINISH)
    session.start("Fix it")
    assert session.stopped("done").loop.iteration == 0
    assert len(project.requests) == 2


@on(MEMORY, on_demand=OPENCODE)
def test_a_turn_shorter_than_the_debounce_is_delayed_and_not_dropped(project, session):
    project.script("One.", "Two.", *FINISH)
    session.start("Fix it --debounce 2000")
    assert session.stopped("done").loop.iteration == 2


@on(MEMORY, on_demand=OPENCODE)
def test_ralph_uses_every_iteration(project, session):
    project.script(*FINISH, *FINISH)
    session.start("--ralph --max 1 Fix it")
    session.stopped("max-iterations")
    assert len(project.requests) == 4


@on(*OPENCODE)
def test_continuations_keep_the_agent_model_and_variant(project, session):
    project.script("Planning.", "Still planning.")
    choice = {"agent": "plan", "provider": "scripted", "model": "other", "variant": "high"}
    session.start("Plan it --max 1", **choice)
    session.stopped("max-iterations")

    assert "In plan mode the agent can't edit" in project.notices()[0]
    sent = [(r.body["model"], r.body.get("reasoning_effort")) for r in project.requests]
    assert sent == [("other", "high")] * 2
    assert project.api.get(session.path)["agent"] == "plan"
    assert '"build"' not in json.dumps(project.api.get(f"{session.path}/message"))


@on(V1, on_demand=OPENCODE)
def test_continuations_follow_a_switch_of_model(project, session):
    project.script(Reply("One.", gate=(gate := project.gate())), "Switched.", *FINISH)
    session.start("Fix it")
    project.request(1)
    session.say("Use the other model", model="other")
    project.until(lambda: session.has_queued("Use the other model"))
    gate.set()
    session.stopped("done")
    assert [request.body["model"] for request in project.requests] == ["main", *["other"] * 3]


@on(V1, on_demand=OPENCODE)
def test_esc_while_the_host_waits_to_retry_pauses(project, session):
    project.model.otherwise = Reply("Slow down", status=429)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.escape()
    assert session.stopped("interrupted").loop.iteration == 0


@on(V2, on_demand=OPENCODE)
def test_a_dismissed_question_pauses(project, session):
    project.script(QUESTION)
    session.start("Fix it --debounce 0")
    session.dismiss_question()
    session.stopped("interrupted")
    assert len(project.requests) == 1


@on(MEMORY, *OPENCODE)
@pytest.mark.parametrize(
    "busy",
    [pytest.param(True, marks=on(MEMORY, V1)), pytest.param(False, marks=on(MEMORY, V2))],
    ids=["busy", "idle"],
)
def test_deleting_the_session_deletes_the_file(project, session, busy):
    project.script(Reply("One.", gate=project.gate() if busy else None))
    session.start("Fix it --max 0")
    project.request(1) if busy else session.stopped("max-iterations")
    session.delete()
    project.until(lambda: session.state.ending.ended)
    assert session.state.loop.reason == "session-deleted"
    assert not project.file.exists()


@on(*OPENCODE)
def test_undo_between_turns_pauses_and_takes_back_only_the_loops_work(project):
    project.configure(snapshot=True)
    session = project.session()
    limit = "You've hit your limit · try again in 3 hours"  # a wait that leaves both hosts idle
    project.script(shell("touch before"), "Did.", shell("touch during"), limit)
    session.say("Something else")
    project.until(lambda: len(project.requests) == 2 and not session.is_busy())
    session.start("Fix it")
    session.line("for a rate limit")
    session.undo()
    project.file.touch()
    project.until(lambda: "You undid a turn" in session.state.ending.detail)
    assert project.api.get(session.path)["revert"]
    assert (project.folder / "before").exists()
    assert not (project.folder / "during").exists()

    project.script(*FINISH)
    session.start("resume")
    session.stopped("done")
