"""`autoloop run` and `autoloop demo`."""

import json
import re

import psutil
import pytest

from autoloop.demo.reply import Reply
from autoloop.system.process import is_alive
from tests.hosts.screen import terminal
from tests.hosts.where import CLAUDE, OPENCODE, STAND_IN, V1, V2, on
from tests.hosts.world import ASK, FINISH, QUESTION, shell
from tests.support import AWKWARD, is_gone


@pytest.fixture
def project(own_project):
    return own_project


@on(V1, on_demand=OPENCODE)
def test_runs_to_done_with_nothing_installed_and_no_config_changed(project):
    config = (project.home.config / "opencode.json").read_bytes()
    project.script("## Completed\n- [x] [bold]a\x1b[2J[/bold]", *FINISH)
    options = ["--model", "scripted/other#high", "--debounce", "0"]
    output = project.autoloop("run", *options, input=f"{AWKWARD}\n--max 1\n").stdout

    assert f"{AWKWARD}\n--max 1" in project.requests[0].messages[-1]
    assert {(r.body["model"], r.body["reasoning_effort"]) for r in project.requests} == {
        ("other", "high")
    }
    for line in (
        "[x] [bold]a[2J[/bold]",
        "Iteration 1/25",
        "echo working",
        "Done at iteration 1/25",
    ):
        assert line in output
    assert "\x1b" not in output
    assert not is_alive(project.state().owner.host)
    assert not project.file.exists()
    assert (project.home.config / "opencode.json").read_bytes() == config
    assert not list(project.home.config.glob("plugin*"))


@on(V2, on_demand=OPENCODE)
def test_an_installed_plugin_and_the_persons_own_plugins_get_along_with_it(project):
    project.autoloop("install")
    folder = project.home.folder / "their-plugin"
    folder.mkdir()
    (folder / "index.js").write_text(
        'import { writeFileSync } from "node:fs"\n'
        f"writeFileSync({json.dumps(str(folder / 'loaded'))}, '')\n"
        'export default { id: "theirs", server: async () => ({}), setup() {} }\n'
    )
    path = project.home.config / "opencode.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"plugin": [folder.as_uri()]}))
    result = project.autoloop("run", "Plan it", "--agent", "plan", "--max", "1", "--json", code=3)

    report = json.loads(result.stdout)
    assert report["reason"] == "max-iterations"
    assert report["iteration"] == 1
    assert report["exitCode"] == 3
    assert "plan mode" in result.stderr
    assert len(project.requests) == 2
    assert (folder / "loaded").exists()


@on(V2, on_demand=OPENCODE)
def test_prompts_are_refused_with_feedback_and_a_blocked_agent_exits_4(project):
    project.script(
        shell(ASK),
        QUESTION,
        shell("env | grep ^OPENCODE_"),
        "I need a key.\n\n<promise>BLOCKED</promise>",
    )
    output = project.autoloop("run", "Fix it", code=4).stdout
    assert "Nobody is here" in project.requests[1].messages[-1]
    assert "Nobody is here" in project.requests[2].messages[-1]
    assert ASK in output
    assert "I need a key. To go on: autoloop run --resume" in output
    # With the server's password the agent could answer its own prompts.
    assert "OPENCODE_SESSION_ID" in project.requests[3].messages[-1]
    assert "PASSWORD" not in project.requests[3].messages[-1]


@on(CLAUDE, on_demand=OPENCODE)
def test_a_provider_error_exits_1(project):
    project.script(Reply("Bad key", status=401))
    assert "Bad key" in project.autoloop("run", "Fix it", code=1).stdout


@on(V2, on_demand=OPENCODE)
def test_an_unknown_model_or_agent_exits_2(project):
    assert "no model" in project.autoloop("run", "Fix it", "--model", "a/b", code=2).stderr
    assert "build" in project.autoloop("run", "Fix it", "--agent", "bulid", code=2).stderr
    assert project.state() is None


@on(V2, on_demand=OPENCODE)
def test_ctrl_c_pauses_and_resume_goes_on_in_the_same_session(project):
    stuck = Reply("Never seen.", gate=project.gate())
    project.script("## Next Steps\n- [ ] add login", stuck, *FINISH)
    command = [project.home.command, "run", "Fix it", "--model", "scripted/other#high"]
    with terminal(project, *command) as screen:
        for words in ("─ Running ─", "░ 1/25", "• add login"):
            screen.shows(words)
        screen.until(lambda: len(project.requests) == 2)
        screen.process.sendintr()
        screen.shows("To go on: autoloop run --resume")
        screen.until(lambda: not screen.process.isalive())
        assert screen.process.exitstatus == 130
    paused = project.state()
    assert paused.loop.reason == "interrupted"
    assert not is_alive(paused.owner.host)

    project.autoloop("run", "--resume", 'Use "tabs"')
    assert project.state().loop.session == paused.loop.session
    request = project.requests[2]
    assert 'Use "tabs"' in request.text
    assert request.body["model"] == "other"
    assert request.body["reasoning_effort"] == "high"


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_cancel_from_another_terminal_exits_130(project):
    project.script(Reply("Never seen.", gate=project.gate()))
    with project.running("Fix it") as process:
        project.request(1)
        project.autoloop("cancel")
        assert process.wait(60) == 130
        assert "Cancelled in the first turn" in process.stdout.read()


@on(CLAUDE, on_demand=OPENCODE)
def test_a_time_budget_exits_3_and_leaves_no_tool_running(project):
    project.script(shell("echo $$ > pid; exec sleep 600"))
    with project.running("Fix it", "--duration", "1h") as process:
        pid = project.folder / "pid"
        tool = psutil.Process(int(project.until(lambda: pid.exists() and pid.read_text())))
        project.autoloop("set", "--duration", "1s")
        assert process.wait(60) == 3
    assert is_gone(tool)


@on(CLAUDE, on_demand=OPENCODE)
def test_the_host_dying_exits_1(project):
    project.script(Reply("Never seen.", gate=project.gate()))
    with project.running("Fix it") as process:
        project.request(1)
        psutil.Process(project.state().owner.host.pid).kill()
        assert process.wait(60) == 1
    assert "reason: host-restarted" in project.file.read_text()


@on(V2, on_demand=OPENCODE)
def test_the_plan_demo_sets_one_task_aside(home):
    output = home.autoloop("demo", "plan").stdout
    assert """Task 2 "Upload the statistics to the team's server" is set aside""" in output
    assert "After: Ran 3 tests: OK" in output
    tasks = output.partition("\nTasks\n")[2]
    assert re.findall(r"done, (verified|nothing broke)", tasks) == [
        *("verified", "verified", "nothing broke")
    ]
    assert tasks.index("test_words") < tasks.index("Upload") < tasks.index("test_most_common")
    (plan,) = (home.folder / "tmp").glob("autoloop-demo-*/PLAN.md")
    assert re.findall(r"\[(.)\]", plan.read_text()) == ["x", " ", "x", "x"]


@on(STAND_IN, on_demand=OPENCODE)
def test_allow_notify_and_the_no_progress_exit_code(project):
    project.script(shell(ASK), "Asked.")
    options = [
        "--permissions",
        "allow",
        "--notify",
        "sleep 1; cat > 'the facts'",
        "--debounce",
        "0",
    ]
    project.autoloop("run", "Fix it", *options, code=5)
    assert (project.folder / "asked").exists()
    assert json.loads((project.folder / "the facts").read_text())["reason"] == "stalled"


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_a_reader_that_goes_away_pauses_the_loop(project):
    project.script(Reply("Never seen.", gate=project.gate()))
    with project.running("Fix it") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 130
    assert project.state().loop.reason == "interrupted"


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_accepting_a_files_command_takes_a_yes_on_a_terminal(project):
    project.file.parent.mkdir()
    project.file.write_text("---\nnotify: touch ran\n---\nWrite the docs\n")
    assert "confirmation" in project.autoloop("run", "--resume", "--accept", code=1).stderr
    project.script(*FINISH)
    with terminal(project, project.home.command, "run", "--resume", "--accept") as screen:
        screen.shows("asks for: notify touch ran")
        screen.process.sendline("y")
        screen.until(lambda: not screen.process.isalive())
        assert screen.process.exitstatus == 0
    assert (project.folder / "ran").exists()
    assert "Write the docs" in project.requests[0].text
