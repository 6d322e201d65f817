"""What a host gets for each thing that it can do, and what it is refused without."""

import os
import signal
from dataclasses import replace

import pytest

from autoloop.core.turn import Todo
from autoloop.demo.reply import Reply
from autoloop.loop.driver import host as hosts
from autoloop.session.agent_tools import ToolCall
from autoloop.session.tool_specs import REPORT, START, STATUS
from tests.driver.memory import SESSION_VARIABLE, BareHost, MemoryHost
from tests.driver.world import MemorySession
from tests.hosts.world import ASK, FINISH, WORK, shell
from tests.support import DONE, git, ruling

CAPABILITIES = (
    hosts.ShowsActivity,
    hosts.TakesAnswers,
    hosts.Judges,
    hosts.Reviews,
    hosts.OpensSessions,
    hosts.KeepsSessions,
    hosts.ResumesTurns,
    hosts.Unloads,
    hosts.Vets,
    hosts.HasToasts,
)
on_both_hosts = pytest.mark.parametrize("kind", [BareHost, MemoryHost])


class Screen:
    def __init__(self):
        self.refreshed = []
        self.moves = []

    def refresh(self, session):
        self.refreshed.append(session)

    def follow(self, old, new):
        self.moves.append((old, new))

    def shows(self, state):
        return True

    def replaces_notices(self, state):
        return True


def test_a_host_with_only_the_required_members_runs_a_loop_to_done(project, session):
    assert all(isinstance(project.adapter, capability) for capability in CAPABILITIES)
    project.open(BareHost)
    assert not any(isinstance(project.adapter, capability) for capability in CAPABILITIES)
    project.script("One.", shell("touch fixed"), DONE)
    session.start('"Fix it" --debounce 0 --check "test -f fixed"')
    assert session.stopped("done").loop.iteration == 1
    assert sum("Done at" in line for line in session.lines()) == 1


@pytest.mark.parametrize(
    ("flag", "field"),
    [
        ("--judge", "judge"),
        ("--review", "review"),
        ("--fresh", "fresh"),
        ("--silence 7m", "silence"),
        ("--images 1", "images"),
    ],
)
def test_an_option_that_the_host_lacks_is_refused(project, session, flag, field):
    cause = hosts.lacks(project.open(BareHost).adapter)[field]
    assert cause.startswith("Bare ")
    assert f"--{field}" in cause
    for command in ("Fix it", "set"):
        assert session.answer_to(f"{command} {flag}") == f"autoloop: {cause}"
    assert session.state is None
    assert project.requests == []


def test_the_judge_refuses_and_then_agrees_outside_the_transcript(project, session):
    project.model.rulings += [ruling("continue", "No docs yet."), ruling("done")]
    project.script(*FINISH, *FINISH)
    session.start("Fix it --debounce 0 --judge")
    state = session.stopped("done")
    assert state.loop.iteration == 1
    assert state.meter.usage.requests == 6
    assert "No docs yet." in project.requests[2].messages[-1]
    assert "You judge" not in project.requests[-1].text


@pytest.mark.parametrize("cause", ["Bad key", "no answer in 1s"])
def test_a_judge_that_fails_is_no_agreement(project, session, cause):
    silent = Reply(ruling("done"), gate=project.gate())
    project.model.rulings.append(Reply(cause, status=401) if cause == "Bad key" else silent)
    project.script(*FINISH)
    session.start("Fix it --debounce 600000 --judge --check-timeout 1s")
    project.until(lambda: cause in str(session.state))
    assert session.state.loop.reason != "done"


def test_a_fresh_loop_moves_to_a_new_session_and_commands_follow_it(project, session):
    project.port.attach(screen := Screen())
    project.script("## Completed\n- [x] lexer\n\nBy the way.", Reply("Two.", gate=project.gate()))
    session.start("Fix it --debounce 0 --fresh")
    (opening,) = project.request(2).messages
    assert "lexer" in opening
    assert "By the way." not in opening
    new = MemorySession(project, project.state().loop.session)
    assert screen.moves == [(session.id, new.id)]
    assert new.id in screen.refreshed

    session.control("cancel")
    assert new.stopped("cancelled").loop.iteration == 1


@pytest.mark.parametrize("has_screen", [False, True])
def test_a_screen_takes_the_place_of_the_usual_toasts(project, session, has_screen):
    if has_screen:
        project.port.attach(Screen())
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.looked_at()
    assert len(list(filter(None, session.chat.toasts))) == (1 if has_screen else 2)


def test_the_toast_of_a_wait_goes_and_the_project_may_unload_once_it_is_over(project, session):
    project.script(shell(ASK), Reply(DONE, gate=(gate := project.gate())))
    session.start("Fix it")
    session.toast("Waiting for permission")
    assert project.call(lambda: project.adapter.loaded_for) == session.id
    session.answer_permission("once")
    project.until(lambda: session.chat.toasts[-1] == "")
    gate.set()
    session.stopped("done")
    project.until(lambda: not project.adapter.loaded_for)


@on_both_hosts
@pytest.mark.parametrize("mode", ["allow", "deny"])
def test_the_loop_answers_prompts_if_told_to(project, session, kind, mode):
    project.open(kind).script(shell(ASK), DONE)
    session.start(f'"Fix it" --permissions {mode}')
    assert ("it is refused" in project.request(2).messages[-1]) == (mode == "deny")
    assert (project.folder / "asked").exists() == (mode == "allow")


def test_the_hosts_warning_comes_with_the_start(project, session):
    project.script(Reply(gate=project.gate()))
    project.adapter.warning = "The model has no prices."
    session.start("Fix it --cost 2")
    assert "The model has no prices." in session.toast("Started")


def test_a_budget_ends_the_turn_before_the_next_request(project, session):
    project.script(shell("echo big", prompt_tokens=9000), WORK)
    session.start("Fix it --tokens 5000")
    assert session.stopped("max-tokens").ending.is_cut_short
    assert len(project.requests) == 1


def test_new_figures_count_only_for_the_loops_own_requests(project, session):
    session.start("Fix it --debounce 600000")
    state = session.in_phase("due")
    (entry,) = (entry for entry in session.chat.entries if entry.usage)
    priced = replace(entry.usage, cost=2)
    project.call(project.port.repriced, state, [(entry.id, priced), ("another", priced)])
    assert session.state.meter.usage == priced


def test_the_task_and_the_progress_outlive_a_compaction(project, session):
    assert session.compact() == ""
    gate = project.gate()
    project.script(shell("true", text="## Completed\n- [x] lexer"), replace(WORK, gate=gate), DONE)
    session.start("Fix the parser")
    project.request(2)
    recap = session.compact()
    assert "Fix the parser" in recap
    assert session.state.loop.completed == ("lexer",)
    gate.set()
    assert project.request(3).messages[:2] == [recap, "A summary."]
    session.stopped("done")


@pytest.mark.parametrize("before", [(), ("Thinking.", "Still thinking.")])
def test_an_agent_that_marks_time_waits_for_a_shell_that_the_host_does_not_list(
    project, session, before
):
    class Host(MemoryHost):
        traits = replace(MemoryHost.traits, shell_variable=SESSION_VARIABLE)

    begin = shell("sleep 600 >/dev/null 2>&1 & echo $!")
    project.open(Host).script(*before, begin, "Begun.", "Not yet.")
    session.start("Fix it --debounce 0")
    pid = int(project.request(len(before) + 2).messages[-1])
    try:
        assert session.waits_for("background").detail == "sleep 600"
    finally:
        os.kill(pid, signal.SIGKILL)


def test_the_agent_starts_reads_and_ends_a_loop_with_its_own_tools(project, session):
    todos = {"todos": [{"content": "lexer", "status": "completed"}]}
    project.script(
        Reply(tool=START, arguments={"task": "Fix it", "check": "test -f fixed", "limits": ""}),
        Reply(tool="todowrite", arguments=todos),
        shell("touch fixed; cat .opencode/auto-loop.local.md"),
        Reply(tool=STATUS),
        Reply(tool=REPORT, arguments={"status": "done", "evidence": "It is there."}),
        "That is all.",
    )
    session.say("Loop on it")
    assert "test -f fixed" in session.toast("The agent asks to start a loop.")
    assert session.state is None
    session.answer_permission("once")

    state = session.stopped("done")
    assert state.loop.iteration == 0
    assert state.progress.todos == (Todo("lexer", "completed"),)
    for said in ("The loop has started.", "Task (data):", "Noted."):
        assert said in project.requests[-1].text


def test_the_person_sees_how_the_agents_plan_was_read_before_it_starts(project, session):
    def start(text):
        (project.folder / "PLAN.md").write_text(text)
        call = ToolCall(session.id, START, {"task": "", "limits": "--plan PLAN.md"})
        return project.call(project.port.own_tool, call)

    git(project.folder, "config", "user.name", "test")
    git(project.folder, "config", "user.email", "test@example.invalid")
    assert "Refused. PLAN.md, line 2: this is one task" in start("Done when:\n- [ ] It works\n")
    lines = start("## Step 1: Lex\n## Step 2: Parse\n").lines
    assert lines[2:5] == ["The plan has 2 tasks, 2 open.", "  1 Lex", "  2 Parse"]
    assert session.state is None


def test_the_agents_tools_refuse_what_is_not_theirs_to_do(project, session):
    def call(name, given, **more):
        return project.call(project.port.own_tool, ToolCall(session.id, name, given, **more))

    task = {"task": "Fix it"}
    assert call(STATUS, {}) == "This session has no loop."
    assert "A subagent has no loop" in call(STATUS, {}, is_subagent=True)
    assert "No loop is running" in call(REPORT, {"status": "done", "evidence": "So."})
    assert call(START, task, unfit="Not here.") == "Refused. Not here."
    assert "limits takes only" in call(START, task | {"limits": "--permissions allow"})
    assert "each one text" in call(START, {"task": 1})
    assert "did not start" in call(START, task | {"check": "no-such-program"}, is_approved=True)

    session.start("Fix it --debounce 600000")
    assert "only the person" in call(START, task, is_approved=True)
    assert "Give status as done or blocked" in call(REPORT, {"status": "done"})


def test_a_judged_loop_that_comes_to_a_host_with_no_judge_is_not_done(project, session):
    project.script(Reply(gate=project.gate()), *FINISH)
    session.start("Fix it --debounce 600000 --judge")
    project.request(1)
    session.escape()
    session.stopped("interrupted")
    project.open(BareHost)
    session.start("resume")
    project.until(lambda: "Bare can't ask a judge." in str(session.state))
    assert session.state.loop.reason != "done"
