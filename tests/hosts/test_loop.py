"""The loop from start to stop."""

import json

import pytest

from autoloop.demo.model import Reply
from tests.hosts.world import ASK, FINISH, QUESTION, WORK, shell
from tests.support import DONE, git

LISTS = "## Completed\n- [x] models\n- [x] routes\n\n## Next Steps\n- [ ] login\n- [ ] docs"


def test_runs_until_the_promise_with_one_continuation_a_turn(project, session):
    gate = project.gate()
    project.script(LISTS, Reply("Still going.", gate=gate), *FINISH)
    session.start('"Build a REST API with authentication"')

    assert "Build a REST API with authentication" in project.request(1).messages[-1]
    continuation = project.request(2).messages[-1]
    assert "Iteration 1/25" in continuation
    assert "- [ ] login\n- [ ] docs" in continuation
    assert project.file.read_text() == (
        f"---\nactive: true\niteration: 1\nmaxIterations: 25\nsessionId: {session.id}\n"
        f"revision: 3\n---\n\nBuild a REST API with authentication\n\n{LISTS}\n"
    )
    assert "auto-loop" not in git(project.folder, "status", "--porcelain", "-uall")

    gate.set()
    session.stopped("done")
    assert not project.file.exists()
    assert len(project.requests) == 4
    assert [line.split(" (")[0].split(".")[0] for line in session.lines()] == [
        'autoloop: Started "Build a REST API with authentication"',
        "autoloop: Iteration 1/25",
        "autoloop: Iteration 2/25",
        "autoloop: Done at iteration 2/25",
    ]
    for earlier, later in zip(project.requests, project.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages


def test_a_promise_in_the_first_reply_counts(project, session):
    project.script(*FINISH)
    session.start("Fix it")
    assert session.stopped("done").loop.iteration == 0
    assert len(project.requests) == 2


def test_only_the_agents_own_last_word_is_a_promise(project, session):
    project.script(
        Reply("Thinking.", reasoning=DONE),
        shell(f"echo '{DONE}'"),
        "That was tool output.",
        shell("echo more", text=DONE),
        "A tool call came after it.",
        f"~~~\n{DONE}\n~~~",
        f"All tests pass. {DONE}",
    )
    session.start(f"--debounce 0 Finish, then print\n\n{DONE}")
    assert session.stopped("done").loop.iteration == 4
    assert "on a line of its own, outside code" in project.requests[-1].messages[-1]


def test_a_turn_shorter_than_the_debounce_is_delayed_and_not_dropped(project, session):
    project.script("One.", "Two.", *FINISH)
    session.start("Fix it --debounce 2000")
    assert session.stopped("done").loop.iteration == 2


def test_the_limit_keeps_the_file_and_resume_allows_as_many_again(project, session):
    project.script(*"abcde")
    session.start("--stall off Fix it --max 2 --debounce 0")
    session.stopped("max-iterations")
    assert len(project.requests) == 3
    assert "active: false" in project.file.read_text()
    assert "reason: max-iterations" in project.file.read_text()

    session.start("resume")
    session.line("Paused at iteration 4/4")
    assert len(project.requests) == 5
    assert "The person has resumed the loop" in project.requests[3].messages[-1]


def test_ralph_uses_every_iteration(project, session):
    project.script(*FINISH, *FINISH)
    session.start("--ralph --max 1 Fix it")
    session.stopped("max-iterations")
    assert len(project.requests) == 4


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


def test_continuations_follow_a_switch_of_model(project, session):
    project.script(Reply("One.", gate=(gate := project.gate())), "Switched.", *FINISH)
    session.start("Fix it")
    project.request(1)
    session.say("Use the other model", model="other")
    project.until(lambda: session.has_queued("Use the other model"))
    gate.set()
    session.stopped("done")
    assert [request.body["model"] for request in project.requests] == ["main", *["other"] * 3]


def test_switching_to_plan_mode_pauses(project, session):
    project.script("One.", "Here is a plan.")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.say("Stop and plan first", agent="plan")
    assert session.stopped("plan-mode").loop.iteration == 0


@pytest.mark.parametrize("turn", [1, 2], ids=["first-turn", "later-turn"])
def test_esc_pauses_and_resume_goes_on(project, session, turn):
    project.script(*[LISTS] * (turn - 1), Reply("Never seen.", gate=project.gate()), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(turn)
    session.escape()
    session.stopped("interrupted")
    assert len(project.requests) == turn
    assert "reason: interrupted" in project.file.read_text()

    session.start("resume")
    session.stopped("done")


def test_esc_in_a_tool_saves_the_progress_so_far(project, session):
    project.script(shell("touch started; sleep 600", text=LISTS))
    session.start("Fix it --debounce 0")
    project.until((project.folder / "started").exists)
    session.escape()
    assert session.stopped("interrupted").loop.completed == ("models", "routes")


def test_esc_while_the_host_waits_to_retry_pauses(project, session):
    project.model.otherwise = Reply("Slow down", status=429)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.escape()
    assert session.stopped("interrupted").loop.iteration == 0


@pytest.mark.parametrize("turn", [1, 2], ids=["first-turn", "later-turn"])
def test_a_rejected_permission_pauses(project, session, turn):
    project.script(*["One."] * (turn - 1), shell(ASK))
    session.start("Fix it --debounce 0")
    session.answer_permission("reject")
    assert ASK in session.stopped("interrupted").detail
    assert len(project.requests) == turn


def test_a_dismissed_question_pauses(project, session):
    project.script(QUESTION)
    session.start("Fix it --debounce 0")
    session.dismiss_question()
    session.stopped("interrupted")
    assert len(project.requests) == 1


def test_a_provider_error_pauses_with_its_message(project, session):
    project.script("One.", Reply("No such thing", status=400), *FINISH)
    session.start("Fix it --debounce 0")
    assert "No such thing (HTTP 400)" in session.stopped("error").detail
    assert len(project.requests) == 2

    session.start("resume")
    session.stopped("done")


def test_a_message_from_the_person_steers_and_costs_no_iteration(project, session):
    project.script("One.", WORK, f"Used tabs.\n\n{DONE}")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.say("Use tabs")
    assert session.stopped("done").loop.iteration == 0
    assert project.requests[1].messages[-1] == "Use tabs"


def test_a_message_from_the_person_voids_an_earlier_promise(project, session):
    gate = project.gate()
    project.script(WORK, Reply(DONE, gate=gate), "On it.", *FINISH)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.say("Wait, also add docs")
    project.until(lambda: session.has_queued("also add docs"))
    gate.set()
    assert session.stopped("done").loop.iteration == 1


def test_a_question_does_not_revive_a_paused_loop_and_brings_one_reminder(project, session):
    project.script("One.", f"Paris.\n\n{LISTS}\n\n{DONE}", "Rome.")
    session.start("Fix it --max 0")
    session.stopped("max-iterations")
    session.say("What is the capital of France?")
    project.notice("still paused")
    session.say("And of Italy?")
    project.request(3)
    project.until(lambda: not session.is_busy())
    session.control("status")

    session.line("Completed: 0")
    assert sum("still paused" in notice for notice in project.notices()) == 1
    assert len(project.requests) == 3


@pytest.mark.parametrize("busy", [True, False], ids=["busy", "idle"])
def test_deleting_the_session_deletes_the_file(project, session, busy):
    project.script(Reply("One.", gate=project.gate() if busy else None))
    session.start("Fix it --max 0")
    project.request(1) if busy else session.stopped("max-iterations")
    session.delete()
    project.until(lambda: session.entry.ended)
    assert session.entry.loop.reason == "session-deleted"
    assert not project.file.exists()


def test_undo_between_turns_pauses_and_takes_back_only_the_loops_work(project, session):
    limit = "You've hit your limit · try again in 3 hours"  # a wait that leaves both hosts idle
    project.script(shell("touch before"), "Did.", shell("touch during"), limit)
    session.say("Something else")
    project.until(lambda: len(project.requests) == 2 and not session.is_busy())
    session.start("Fix it")
    session.line("for a rate limit")
    session.undo()
    project.file.touch()
    project.until(lambda: "You undid a turn" in session.entry.detail)
    assert project.api.get(session.path)["revert"]
    assert ((project.folder / "before").exists(), (project.folder / "during").exists()) == (
        True,
        False,
    )

    project.script(*FINISH)
    session.start("resume")
    session.stopped("done")
