"""What a loop has to do differently where hooks are all that it has."""

import json
import sys
from pathlib import Path

import pytest

from autoloop.demo.reply import Reply
from autoloop.system.process import tree_of
from tests.hosts.hooks.world import delegate
from tests.hosts.where import CLAUDE, CODEX, HOOK_HOSTS, on
from tests.hosts.world import ASK, FINISH, FORBIDDEN, WORK, shell
from tests.support import DONE, STATE_FILE, edit, is_gone, ruling, until

LISTS = "## Completed\n- [x] lexer\n\n## Next Steps\n- [ ] grammar"
SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("asking_server.py"))]}


def tool(name, **arguments):
    return Reply(tool=f"autoloop_{name}", arguments=arguments)


@on(*HOOK_HOSTS)
@pytest.mark.parametrize(
    "way", [pytest.param("typed", marks=on(*HOOK_HOSTS)), pytest.param("terminal", marks=on(CODEX))]
)
def test_cancel_lets_no_further_tool_run(project, session, way):
    gate = project.gate()
    project.script(shell("echo a", gate=gate), shell("touch late"), "Stopping.")
    session.start("Fix it")
    project.request(1)
    if way == "typed":
        session.control("", name="cancel-auto-loop")
        project.until(lambda: session.has_queued("cancel-auto-loop"))
    else:
        project.autoloop("cancel")
    gate.set()
    session.stopped("cancelled")
    assert not (project.folder / "late").exists()
    assert not any("no loop to cancel" in line for line in session.lines())

    project.model.steps.clear()
    project.script(shell("touch own"), "Did.")
    session.say("Something else")
    project.until((project.folder / "own").exists)


@on(CODEX, on_demand=HOOK_HOSTS)
def test_status_typed_during_a_turn_is_answered_and_the_loop_goes_on(project, session):
    gate = project.gate()
    project.script(Reply(LISTS, gate=gate), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(1)
    session.control("status")
    project.until(lambda: session.has_queued("status"))
    gate.set()
    session.stopped("done")
    assert session.line("Running in the first turn")
    assert len(project.requests) == 3


@on(*HOOK_HOSTS)
def test_an_outage_is_waited_out_and_the_idle_host_is_woken(project, session):
    project.script(*project.failing("Down", 503), *FINISH)
    project.sessions.clear()  # so that nothing but autoloop wakes it
    session.start("Fix it --backoff 1s")
    project.request(2)
    assert session.stopped("done").loop.iteration == 0
    assert "cut off by a failure" in project.requests[1].messages[-1]
    assert session.line("to try again")


@on(*HOOK_HOSTS)
def test_a_budget_stops_the_tools_and_each_request_counts_once(project, session):
    detailed = {"prompt_tokens": 200, "cached_tokens": 40, "reasoning": "Hm.", "text": "Next."}

    def once_reported(_):  # Claude Code writes a request's usage a moment after its tool starts
        until(lambda: project.host == "codex" or "echo over" in json.dumps(session.transcript()))
        return shell("touch late")

    project.script(shell("echo a", **detailed), "One.", shell("echo over"), once_reported)
    project.script(shell("touch late"), "Stopping.")
    session.start("Fix it --tokens 400 --debounce 0")
    usage = session.stopped("max-tokens").meter.usage
    assert not (project.folder / "late").exists()
    assert usage.cache_read == 40
    assert usage.input == 160 + 100 * (usage.requests - 1)


@on(*HOOK_HOSTS)
def test_a_long_task_and_the_rules_survive_a_compaction(project, session):
    project.model.summary = f"Carry on.\n\n## Completed\n- [x] from summary\n\n{DONE}"
    project.script(LISTS, *FINISH)
    session.start(f"--max 0 Port the zebra parser{' и ещё 🦓' * 2000}")
    session.stopped("max-iterations")
    assert "Rules of the loop" in project.requests[0].messages[-1]
    assert "truncated" not in project.requests[0].messages[-1]
    assert f"Read the rest in {STATE_FILE}" in project.requests[0].messages[-1]

    project.model.steps.appendleft(shell("echo full", prompt_tokens=990_000))
    session.start("resume")
    assert session.stopped("done").loop.completed == ("lexer",)
    assert "summary" in [request.kind for request in project.model.requests]
    recap = project.requests[-1].text.partition("the conversation was compacted")[2]
    for words in ("zebra", "Rules of the loop", "- [ ] grammar"):
        assert words in recap


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_the_agents_shell_can_pause_its_loop_and_cannot_loosen_it(project, session):
    if project.host == "codex":  # its sandbox keeps a command from writing the record at all
        session.host.call(
            "thread/settings/update",
            threadId=session.id,
            sandboxPolicy={"type": "dangerFullAccess"},
        )
    autoloop = project.home.command
    project.script(shell(f"mkdir deep; cd deep; {autoloop} cancel --as done"), "One.")
    project.script(shell(f"{autoloop} pause"), "Two.")
    session.start("Fix it --debounce 0")
    assert session.stopped("paused").loop.iteration == 1
    assert "Only a person can do that" in project.requests[1].messages[-1]


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_host_that_is_killed_leaves_the_loop_paused_for_the_next(project, session):
    project.script(LISTS, Reply("Never seen.", gate=project.gate()), f"Paris.\n\n{DONE}", *FINISH)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.kill()
    project.until(lambda: "reason: host-restarted" in project.file.read_text())

    again = project.session(resume=session.id)
    again.say("What is the capital of France?")
    again.line("The host stopped")
    project.notice("still paused")
    again.start("resume")
    assert again.stopped("done").loop.completed == ("lexer",)


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_fork_has_no_loop_until_it_takes_the_stopped_one_over(project, session):
    project.script(LISTS, f"Paris.\n\n{DONE}", *FINISH)
    session.start("Fix it --max 0")
    before = session.stopped("max-iterations")
    fork = project.session(resume=session.id, fork=True)
    fork.say("What is the capital of France?")
    assert "- [x] lexer" in project.request(2).text
    project.until(lambda: not fork.is_busy())
    assert fork.state is None
    assert session.state.loop == before.loop

    fork.start("resume")
    assert fork.stopped("done").loop.completed == ("lexer",)


@on(CODEX, on_demand=HOOK_HOSTS)
def test_the_judge_is_the_hosts_headless_mode_with_no_tools(project, session):
    if project.host == "codex":
        project.home.run("codex", "mcp", "add", "theirs", "--", SERVER["command"], *SERVER["args"])
    project.script(shell("echo marzipan"), DONE, DONE)
    project.model.rulings += project.failing("Down", 503)
    project.model.rulings += [ruling("continue", "Docs are missing."), ruling("done", "All there.")]
    session.start("--judge --debounce 0 --backoff 1s Fix it")
    state = session.stopped("done")
    if project.host == "codex":
        project.home.run("codex", "mcp", "remove", "theirs")
    assert state.loop.iteration == 1
    assert state.meter.usage.requests == 5
    assert "Docs are missing." in project.requests[2].messages[-1]
    asked = next(request for request in project.model.requests if request.kind == "judge")
    assert "marzipan" in asked.text
    assert asked.body["model"] == project.requests[0].body["model"]
    assert [tool.get("name") for tool in asked.body.get("tools", ())] == []


@on(*HOOK_HOSTS)
def test_the_agents_tools_start_a_loop_only_with_approval_and_report(project):
    session = project.session(tools=True)
    start = tool("start", task="Write out.txt", check="test -f out.txt", limits="--max 2")
    report = tool("report", status="done", evidence="I wrote it.")
    project.script(start, tool("status"), report, "Finished.")
    project.script(shell("touch out.txt"), report, "Finished.")
    session.say("Keep going until it is written")
    assert "test -f out.txt" in json.dumps(project.until(lambda: session.asked))
    assert session.state is None
    session.answer_permission("once")
    loop = session.stopped("done").loop
    assert loop.task == "Write out.txt"
    assert loop.max_iterations == 2
    assert loop.iteration == 1
    assert "[autoloop] Work on" in project.requests[1].messages[-1]
    assert "Running in the first turn" in project.requests[2].messages[-1]


@on(*HOOK_HOSTS)
def test_allow_overrides_no_rule_and_opens_no_sandbox(project, session):
    outside = project.home.folder / "outside.txt"
    if project.host == "claude":
        paths = (outside, project.folder / ".claude/settings.json", project.folder / "inside.txt")
        risky = [
            Reply(tool="Write", arguments={"file_path": str(p), "content": "{}"}) for p in paths
        ]
    else:
        escalated = {"sandbox_permissions": "require_escalated", "justification": "Please"}
        risky = [Reply(tool="shell", arguments={"command": f"touch '{outside}'", **escalated})]
        risky.append(shell("touch inside.txt"))
    project.script(shell(ASK), shell(FORBIDDEN), *risky, DONE)
    session.start("--permissions allow Fix it")
    session.stopped("done")
    made = {path.name for path in project.folder.iterdir()} - {".git", ".opencode"}
    assert made == {"inside.txt"}
    assert not outside.exists()
    assert session.asked == []
    assert "Find another way" in project.requests[1].messages[-1]
    assert any("acts as deny" in line for line in session.lines()) == (project.host == "codex")


@on(CLAUDE)
def test_status_leaves_a_check_running_and_a_background_shell_delays_no_promise(project, session):
    check = "echo >> runs; test -f hang && until test -f go; do sleep 0.05; done"
    server = {"command": "touch hang; sleep 600", "run_in_background": True}
    project.script(Reply(tool="Bash", arguments=server), "It is starting.", DONE)
    session.start(f'"Fix it" --check "{check}"')
    assert "sleep 600" in session.waits_for("background").detail
    project.until((project.folder / "hang").exists)
    session.say("It's up")
    project.until(lambda: (project.folder / "runs").read_text() == "\n" * 2)
    session.control("status")
    assert "Running the checks" in session.line("Task: Fix it")
    (project.folder / "go").touch()
    assert session.stopped("done").loop.iteration == 0
    assert (project.folder / "runs").read_text() == "\n" * 2


@on(CLAUDE)
def test_clearing_the_session_pauses_the_loop(project, session):
    project.script("You've hit your limit · try again in 3 hours")
    session.start("Fix it")
    session.line("for a rate limit")
    session.say("/clear")
    project.notice("You cleared its session", session.id)
    project.until(lambda: "active: false" in project.file.read_text())


@on(CLAUDE)
def test_the_cap_on_continuations_without_a_tool_does_not_end_the_loop(project, session):
    project.script(*(f"Thought {number}." for number in range(18)))
    project.model.steps.insert(12, Reply("Meanwhile.", gate=(gate := project.gate())))
    session.start("--stall off --debounce 0 --max 18 Think")
    project.request(13)
    project.children()[0].kill()  # and with it the count of continuations in a row
    gate.set()
    session.stopped("max-iterations")
    assert len(project.requests) == 19


@on(CLAUDE)
def test_in_plain_print_mode_the_cap_is_named(project):
    project.script(*(f"Thought {number}." for number in range(12)))
    line = "/auto-loop --stall off --debounce 0 Think"
    project.home.run(project.home.program, "--strict-mcp-config", "-p", line, cwd=project.folder)
    assert "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP=0" in project.state().ending.detail
    assert len(project.requests) == 9


@on(*HOOK_HOSTS)
def test_a_background_subagent_is_waited_for_and_its_promise_is_not_the_loops(project, session):
    theirs = Reply(DONE, gate=(gate := project.gate()), prompt_tokens=5000)
    own = delegate(project, theirs, WORK, f"Mine.\n\n{DONE}")
    session.start("Fix it --debounce 0")
    session.waits_for("background")
    gate.set()
    project.request(4)
    state = session.stopped("done")
    assert own == []
    assert state.meter.usage.input == 5400


@on(CLAUDE)
def test_questions_forms_and_plan_mode_are_declined_when_nobody_is_to_answer(project):
    session = project.session(servers={"theirs": SERVER})
    options = [{"label": name, "description": name} for name in "ab"]
    question = {"question": "Which?", "header": "Pick", "multiSelect": False, "options": options}
    project.script(Reply(tool="AskUserQuestion", arguments={"questions": [question]}))
    project.script(Reply(tool="greet"), Reply(tool="EnterPlanMode"), DONE)
    session.start("--permissions allow Fix it")
    session.stopped("done")
    assert "reversible assumption" in project.requests[1].messages[-1]
    assert "The answer was: decline" in project.requests[2].text
    assert "reversible assumption" in project.requests[3].messages[-1]


@on(CODEX)
def test_the_tag_is_taught_unescaped_and_counts_as_the_agent_saw_it(project, session):
    escaped = DONE.replace("<", "&lt;").replace(">", "&gt;")
    project.script("One.", WORK, escaped)
    session.start("Fix it --debounce 0")
    session.stopped("done")
    assert DONE in project.requests[0].messages[-1]
    assert escaped in project.requests[1].messages[-1]
    assert "real angle brackets" in project.requests[1].messages[-1]


@on(CODEX)
def test_a_pause_typed_during_the_checks_is_taken_when_they_end(project, session):
    check = "test -f hang && until test -f go; do sleep 0.05; done; false"
    project.script(shell("touch hang"), DONE, "Stopping.")
    session.start(f'"Fix it" --check "{check}" --debounce 0')
    session.waits_for("checks")
    session.control("pause")
    (project.folder / "go").touch()
    session.stopped("paused")
    assert "end your turn" in project.requests[-1].messages[-1]
    assert len(project.requests) == 3


@on(CODEX)
def test_an_engine_that_dies_while_it_holds_the_turn_open_is_replaced(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 9000")
    session.in_phase("due")
    (service,) = project.children()
    service.suspend()
    edit(project.file, "9000", "0")
    service.kill()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3


@on(CODEX)
def test_after_esc_a_resume_from_outside_says_that_it_cannot_work(project, session):
    project.script(Reply("Never seen.", gate=project.gate()))
    session.start("Fix it")
    project.request(1)
    session.escape()
    session.stopped("interrupted")
    project.autoloop("resume")
    project.notice("until you type something there")


@on(CLAUDE)
def test_construct_takes_one_turn_and_starts_no_loop(project, session):
    (project.folder / "goal.md").write_text("Write out.txt\n")
    (project.folder / "draft").write_text("---\nchecks:\n  - file: out.txt\n---\nWrite out.txt\n")
    project.script(shell("cp draft goal.md"), "Drafted.")
    session.control("construct")
    assert "out.txt" in session.line("Nothing has been started")
    assert session.state is None
    assert len(project.requests) == 2
    # The host would wait half a minute for a wake-up hook that was still being held.
    session.host.process.stdin.close()
    project.until(lambda: session.host.process.poll() is not None)


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_a_hook_that_is_killed_as_by_an_upgrade_is_not_taken_for_esc(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 9000")
    session.in_phase("due")
    hooks = [one for one in tree_of(session.host.process.pid) if not is_gone(one)]
    (hook,) = (one for one in hooks if "hook" in one.cmdline()[-1].split()[-1:])
    hook.kill()
    edit(project.file, "9000", "0")
    assert session.stopped("done").loop.iteration == 1


@on(CLAUDE)
def test_the_session_can_still_be_woken_after_many_services_were_killed(project, session):
    project.script(Reply("One.", gate=(gate := project.gate())), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(1)
    for _ in range(4):
        (service,) = project.children()
        service.kill()
        project.until(lambda killed=service: {*project.children()} - {killed})
    gate.set()
    assert session.stopped("done").loop.iteration == 1


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_reply_that_has_been_decided_is_not_decided_again_by_the_next_service(project, session):
    (project.folder / "PLAN.md").write_text("- [ ] Upload\n- [ ] Parser\n")
    project.script("I need a token.\n\n<promise>BLOCKED</promise>", shell("echo 1 > parser"), DONE)
    session.start("--plan PLAN.md --commit off --debounce 9000")
    project.notice("is set aside")
    (service,) = project.children()
    service.suspend()
    edit(project.file, "9000", "0")
    service.kill()
    session.stopped("set-aside")
    assert (project.folder / "PLAN.md").read_text() == "- [ ] Upload\n- [x] Parser\n"
