import json

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import ASK, FORBIDDEN, QUESTION, by_session, shell, subagent
from tests.support import DONE


def notified(project):
    log = project.folder / "notified"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


@on(V2, on_demand=OPENCODE)
def test_ask_shows_the_wait_notifies_and_pauses_when_nobody_comes(project, new_project):
    cases = {
        project: ([shell(ASK)], "Waiting for permission"),
        new_project(project.home, "sub"): ([subagent("Dig"), shell(ASK)], "Waiting for permission"),
        new_project(project.home, "question"): ([QUESTION], "Waiting for your answer"),
    }
    sessions = {one: one.session() for one in cases}
    for one, (steps, _) in cases.items():  # side by side, so that the waits overlap
        one.script(*steps)
        sessions[one].start('"Fix it" --ask-timeout 3s --notify "cat >> notified"')
    for one, (_, words) in cases.items():
        sessions[one].stopped("needs-permission")
        one.until(lambda one=one: len(notified(one)) == 2)
        waiting, stopped = notified(one)
        assert waiting["message"].startswith(words)
        assert stopped["reason"] == "needs-permission"
        assert not (one.folder / "asked").exists()


@on(*OPENCODE)
def test_deny_refuses_with_feedback_and_declines_questions(project, session):
    project.script(shell(ASK), QUESTION, DONE)
    session.start("Fix it --permissions deny")
    assert session.stopped("done").loop.iteration == 0
    assert "Find another way" in project.requests[1].messages[-1]
    assert "reversible assumption" in project.requests[2].messages[-1]
    assert not (project.folder / "asked").exists()


@on(MEMORY, on_demand=OPENCODE)
def test_a_command_that_is_refused_on_every_turn_stops_the_loop_and_is_named(project, session):
    for number in range(3):
        project.script(shell(ASK), f"Try {number} failed.")
    session.start("Fix it --permissions deny --debounce 0")
    assert ASK in session.stopped("needs-permission").ending.detail


@on(*OPENCODE)
def test_allow_approves_for_a_subagent_but_not_over_a_deny_rule_or_outside(project, session):
    outside = project.home.folder / "outside.txt"
    inside = project.folder / "inside.txt"
    hook = project.folder / ".git" / "hooks" / "x"
    project.configure(permission={"external_directory": "ask", "edit": "ask"})
    project.script(subagent("Dig"), shell(ASK), "Dug.", shell(FORBIDDEN))
    for path in (inside, hook, outside):
        project.script(Reply(tool="write", arguments={"path": str(path), "content": "x"}))
    project.script(DONE)
    project.unload()
    session.start("--permissions allow Fix it")
    session.stopped("done")
    assert (project.folder / "asked").exists()
    assert not (project.folder / "forbidden").exists()
    assert inside.exists()
    assert not hook.exists()
    assert not outside.exists()
    assert "Find another way" in project.requests[-1].messages[-1]


@on(V1, on_demand=OPENCODE)
def test_allow_approves_nothing_in_plan_mode(project, session):
    project.script(shell(ASK))
    session.start("--permissions allow --max 0 Plan it", agent="plan")
    session.stopped("max-iterations")
    assert any(notice.startswith("Refused") for notice in project.notices())
    assert not (project.folder / "asked").exists()


@on(V2, on_demand=OPENCODE)
def test_allow_approves_nothing_for_another_session(project, session):
    other = project.session()
    gate = project.gate()
    by_session(project, session, [Reply("", gate=gate), shell("true"), DONE], [shell(ASK)])
    session.start("--permissions allow Fix it")
    other.say("Hello")
    pending = "/permission" if other.is_v1 else f"{other.path}/permission"
    project.until(lambda: project.api.get(pending))
    gate.set()
    session.stopped("done")
    other.answer_permission("reject")
    assert not (project.folder / "asked").exists()


@on(MEMORY, on_demand=OPENCODE)
def test_set_allow_settles_a_prompt_that_is_waiting(project, session):
    project.script(shell(ASK), DONE)
    session.start("Fix it")
    session.waits_for("permission")
    session.control("set --permissions allow")
    session.stopped("done")
    assert (project.folder / "asked").exists()


@on(V2, on_demand=OPENCODE)
def test_allow_approves_nothing_for_a_planning_sessions_background_subagent(project, session):
    project.configure(agent={"explore": {"permission": {"bash": {ASK: "ask"}}}})
    project.unload()
    own = [subagent("Dig", agent="explore", background=True), "Started.", "Back."]
    by_session(project, session, own, [shell(ASK, gate=(gate := project.gate())), "Dug."])
    session.start("--permissions allow --max 0 Plan it", agent="plan")
    session.waits_for("background")
    gate.set()
    session.stopped("max-iterations")
    assert any(notice.startswith("Refused") for notice in project.notices())
    assert not (project.folder / "asked").exists()
