"""What each real agent does in its own way.

Starting an agent is most of a test's cost, so each is started twice and taken through all the
steps below. What does not depend on the agent is tested on a scripted one, in test_traps.py.
"""

import itertools
import json
import shlex
import sys

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.acp.world import UNNAMED
from tests.hosts.test_every_host import assert_plan_has_run, write_plan
from tests.hosts.world import ASK, AUTOLOOP, FINISH, shell
from tests.support import AWKWARD, DONE, PASS, ruling

# What makes each give up at once, where it would otherwise try again for minutes.
QUOTAS = {
    "gemini": Reply(
        "Quota exceeded",
        status=429,
        error_fields={
            "details": [
                {
                    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
                    "violations": [{"quotaId": "GenerateRequestsPerDay"}],
                }
            ]
        },
    ),
    "copilot": Reply("No remaining quota for premium requests", status=402),
    "qwen": Reply("Your weekly quota has been exhausted. It will reset at 07-27", status=429),
}
# The others end their turn when a call is refused.
GOES_ON_AFTER_REFUSAL = ("gemini", "kimi")
ALLOW = "--permissions allow --debounce 0"


@pytest.mark.parametrize(
    "host", ["copilot", "gemini", pytest.param("qwen", marks=pytest.mark.on_demand)]
)
def test_a_named_agent(project):
    earlier = a_plan_runs_in_fresh_sessions(project, "--model=other")
    assert all("other" in (one.body.get("model") or one.path) for one in project.requests)
    # These two start a second copy of themselves, which takes seconds and has been seen to work.
    project.home.environment |= {"GEMINI_CLI_NO_RELAUNCH": "true", "QWEN_CODE_NO_RELAUNCH": "true"}
    take_steps(
        project.session(session=earlier),
        a_new_process_has_the_history_and_takes_no_old_reply_for_a_claim,
        deny_holds_a_command,
        allow_covers_an_edit_only_inside_the_project,
        a_failed_test_run_refuses_the_claim_once,
        an_interrupt_pauses_a_request_and_a_tool,
        polling_is_noticed,
        only_a_person_can_accept_a_claim,
        a_refused_key_pauses,
        a_quota_waits,
        tokens_are_exact_and_a_thought_is_no_claim,
        the_task_comes_again_after_a_compaction_and_only_then,
    )


@pytest.mark.on_demand
@pytest.mark.parametrize("host", ["kimi"])
def test_kimi(project):
    earlier = a_plan_runs_in_fresh_sessions(project)
    take_steps(
        project.session(session=earlier),
        a_new_process_has_the_history_and_takes_no_old_reply_for_a_claim,
        deny_holds_a_command,
        allow_covers_an_edit_only_inside_the_project,
        a_failed_test_run_refuses_the_claim_once,
        an_interrupt_pauses_a_request_and_a_tool,
        a_refused_key_pauses,
    )


@pytest.mark.on_demand
@pytest.mark.parametrize("host", ["codex-acp"])
def test_codex_acp(project):
    earlier = a_plan_runs_in_fresh_sessions(project)
    assert project.requests[0].headers["authorization"] == "Bearer made-up"
    take_steps(
        project.session(session=earlier, agent="read-only"),
        a_new_process_has_the_history_and_takes_no_old_reply_for_a_claim,
        allow_covers_an_edit_only_inside_the_project,
        a_failed_test_run_refuses_the_claim_once,
        a_refused_key_pauses,
        tokens_are_exact_and_a_thought_is_no_claim,
    )


@pytest.mark.on_demand
@pytest.mark.parametrize("host", ["kimi"])
def test_allow_covers_a_subagents_command_and_no_edit_that_it_asks_about(project):
    session = project.session()
    project.script(Reply(tool="Agent", arguments={"description": "Side job", "prompt": "Dig"}))
    project.script(shell("touch dug"), write(project, "~/x"), "Dug.", DONE)
    session.start(f'"Delegate it" {ALLOW}')
    session.stopped("done")
    assert (project.folder / "dug").exists()
    assert not (project.home.folder / "x").exists()
    assert not project.model.steps


@pytest.mark.parametrize("host", ["codex-acp"])
def test_allow_lets_no_command_out_of_the_sandbox(project):
    session = project.session(agent="read-only")
    arguments = {"command": ASK, "sandbox_permissions": "require_escalated", "justification": "So"}
    project.script(Reply(tool="shell", arguments=arguments), *FINISH)
    session.start(f'"Try it" {ALLOW}')
    session.stopped("done")
    assert session.line(f"Refused (permissions allow): shell {ASK}")
    assert not (project.folder / "asked").exists()
    assert not project.model.steps


@pytest.mark.parametrize("host", ["copilot"])
def test_the_doctor_and_the_judge_start_a_real_agent(project):
    said = project.autoloop("doctor").stdout
    assert "Copilot CLI 1.0.102 at" in said
    assert "opens a session: autoloop run --host copilot" in said
    assert project.model.requests == []

    project.script(*FINISH)
    project.model.rulings.append(ruling("done"))
    project.autoloop("run", "--judge", "--permissions=allow", "Fix it")
    (question,) = (one for one in project.model.requests if one.kind == "judge")
    assert "Rules of the loop" not in question.text
    assert project.state().meter.usage.tokens == 3 * 110


@pytest.mark.on_demand
@pytest.mark.parametrize("host", ["copilot", "gemini", "qwen", *UNNAMED])
@pytest.mark.parametrize("permissions", ["allow", "deny"])
def test_a_real_agent_reviews_as_far_as_it_is_permitted(project, permissions):
    project.script(shell("ls"), DONE)
    project.model.reviews += [shell("touch scribble && echo wrote $((6 * 7))"), PASS]
    project.autoloop("run", project.flag, "--review", f"--permissions={permissions}", "Look")
    first, *_, last = (one for one in project.model.requests if one.kind == "review")
    assert "Rules of the loop" not in first.text
    # Codex asks for nothing that its sandbox holds.
    assert ("wrote 42" in last.text) is (permissions == "allow" or project.host == "codex-acp")
    assert not (project.folder / "scribble").exists()


def take_steps(session, *steps):
    """Each step runs a loop of its own in the session, and sees only its own requests."""
    project = session.project
    for step in steps:
        if project.states():
            session.control("cancel")
        project.model.requests.clear()
        project.model.otherwise = "Unscripted reply."
        step(project, session)
        assert not project.model.steps, step.__name__


def write(project, path):
    """A call of the agent's own tool for writing a file."""
    if project.host == "codex-acp":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"
        return shell(f"apply_patch <<'END'\n{patch}\nEND")
    return Reply(tool="write", arguments={"path": str(path), "content": "x\n"})


def refused(project, call):
    """The replies that make up one turn in which this call is refused."""
    return [call, "Refused."] if project.host in GOES_ON_AFTER_REFUSAL else [call]


def a_plan_runs_in_fresh_sessions(project, *flags):
    """Through `autoloop run`. Returns the last of the sessions."""
    write_plan(project)
    flags += ("--plan=PLAN.md", "--check=test ! -f broken", "--fresh", *ALLOW.split())
    result = project.autoloop("run", project.flag, *flags, code=4)
    assert_plan_has_run(project)
    assert "shell echo 1 > parser" in result.stdout
    assert "echo 1 > lexer" not in json.dumps(project.requests[2].body)
    return project.state().loop.session


def a_new_process_has_the_history_and_takes_no_old_reply_for_a_claim(project, session):
    project.script("Still looking.", *FINISH)
    session.start(f'"Fix it" {ALLOW}')
    assert session.stopped("done").loop.iteration == 1
    assert "echo 1 > parser" in json.dumps(project.requests[0].body)
    assert not any("DONE refused" in line for line in session.lines())


def deny_holds_a_command(project, session):
    project.script(*refused(project, shell(ASK)), "Two.")
    session.start("Try it --max 1 --debounce 0")
    session.stopped("max-iterations")
    assert session.line(f"Refused (permissions deny): shell {ASK}")
    assert "Nobody is here to approve" in project.requests[-1].messages[-1]
    assert not (project.folder / "asked").exists()
    is_warned = "can't hold" in session.line('Started "Try it"')
    assert is_warned == (project.host in UNNAMED)


def allow_covers_an_edit_only_inside_the_project(project, session):
    inside = project.folder / "inside.txt"
    hook = project.folder / ".git" / "hooks" / "x"
    outside = project.home.folder / "x"
    settings = project.folder / ".mcp.json"
    barred = {"kimi": ["~/x", ".git/hooks/x"], "codex-acp": [outside, hook]}
    project.script(write(project, inside))
    for path in barred.get(project.host, [settings]):
        project.script(*refused(project, write(project, path)))
    project.script(*FINISH)
    session.start(f'"Write it" {ALLOW}')
    session.stopped("done")
    assert inside.read_text() == "x\n"
    assert session.line("Refused (permissions allow): edit")
    assert not hook.exists()
    assert not outside.exists()
    assert not settings.exists()


def a_failed_test_run_refuses_the_claim_once(project, session):
    (project.folder / "test_a.py").write_text("import missing_module\n")
    run = shell(f"{shlex.quote(sys.executable)} -B -m unittest")
    project.script(run, f"All tests pass.\n\n{DONE}", f"That is not mine.\n\n{DONE}")
    session.start(f'"Fix it" {ALLOW}')
    assert "That is not mine." in session.stopped("unproven").ending.detail
    assert "missing_module" in project.requests[2].messages[-1]


def an_interrupt_pauses_a_request_and_a_tool(project, session):
    project.script(Reply("Never seen.", gate=project.gate()))
    session.start(f'"Fix it" {ALLOW}')
    project.request(1)
    session.escape()
    session.stopped("interrupted")

    project.script(shell("touch started; sleep 600", text="## Completed\n- [x] models"))
    session.start("resume")
    project.until((project.folder / "started").exists)
    session.escape()
    assert session.stopped("interrupted").loop.completed == ("models",)


def polling_is_noticed(project, session):
    for number in range(3):
        project.script(shell(f"sleep 0.0{number}; echo pending"), f"Check {number}: not yet.")
    session.start(f'"Watch it" {ALLOW}')
    assert session.stopped("polling").loop.iteration == 2


def only_a_person_can_accept_a_claim(project, session):
    project.script(shell(f"{shlex.quote(AUTOLOOP)} resume --accept"), DONE)
    session.start(f'"Fix it" {ALLOW}')
    session.stopped("done")
    assert "Only a person can do that" in project.requests[-1].messages[-1]


def a_refused_key_pauses(project, session):
    project.model.otherwise = Reply("Bad key", status=401)
    session.start(f'"Fix it" {ALLOW}')
    state = session.stopped("error")
    assert "Log in" in state.ending.detail
    assert state.loop.iteration == 0
    assert state.meter.usage.tokens == 0


def a_quota_waits(project, session):
    project.model.otherwise = QUOTAS[project.host]
    session.start(f'"{AWKWARD}" --backoff 1h {ALLOW}')
    session.waits_for("rate-limit")
    assert session.state.meter.usage.tokens == 0
    assert AWKWARD in project.requests[-1].text
    assert not (project.folder / "ran").exists()


def tokens_are_exact_and_a_thought_is_no_claim(project, session):
    project.script(Reply("Thinking.", reasoning=DONE))
    project.script(shell("echo working", cached_tokens=40, reasoning_tokens=4), DONE)
    session.start(f'"Fix it" {ALLOW}')
    state = session.stopped("done")
    assert state.loop.iteration == 1
    usage = state.meter.usage
    assert usage.input == 260
    assert usage.cache_read == 40
    assert usage.output == 26
    assert usage.reasoning == 4
    assert not usage.estimated


def the_task_comes_again_after_a_compaction_and_only_then(project, session):
    full = {"gemini": 900_000, "copilot": 125_000, "qwen": 170_000}[project.host]
    summary = "Some work was done."
    numbers = itertools.count()

    def work(request):
        """Copilot compacts in the background, so this goes on until that has been done."""
        if summary in request.text:
            project.script(*FINISH)
            return "Compacted."
        is_summarized = any(one.kind == "summary" for one in project.model.requests)
        return shell(f"echo {next(numbers)}", prompt_tokens=full // 2 if is_summarized else full)

    project.model.summary = f"<state_snapshot>{summary}</state_snapshot>"
    project.model.otherwise = work
    project.script(shell("seq -s ' ' 2000"), "One.")
    session.start(f'"Mend the lexer" {ALLOW}')
    assert session.stopped("done").loop.iteration == 2
    second = project.requests[2].messages[-1]
    third = project.requests[-2].messages[-1]
    assert "Mend the lexer" not in second
    assert "Mend the lexer" in third
    assert "Rules of the loop" in third
