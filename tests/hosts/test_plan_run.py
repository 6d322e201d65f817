"""A plan with no TUI, each task in a session of its own."""

import json

from autoloop.demo.reply import Reply
from autoloop.session.tool_specs import START
from tests.hosts.hooks.world import change_json
from tests.hosts.test_every_host import assert_plan_has_run, write_plan
from tests.hosts.where import CLAUDE, EVERY_HOST, HOOK_HOSTS, on
from tests.hosts.world import FINISH, WORK, shell
from tests.support import DONE, git


@on(CLAUDE, on_demand=EVERY_HOST)
def test_run_takes_a_plan_through_fresh_sessions(project):
    write_plan(project)
    ran = project.autoloop("run", "--plan", "PLAN.md", "--fresh", "--json", code=4)
    assert_plan_has_run(project)
    progress = json.loads(ran.stdout)["planProgress"]
    assert progress["done"] == 2
    assert [task["title"] for task in progress["waiting"]] == ["Upload"]
    assert "echo 1 > lexer" not in project.requests[-1].text
    assert 'autoloop run --resume --task 2 "your answer"' in ran.stderr


@on(CLAUDE)
def test_a_slow_stop_hook_of_the_persons_does_not_pause_the_run(own_project):
    hook = {"type": "command", "command": "test -f slept || { touch slept; sleep 600; }"}
    change_json(own_project.home.settings, hooks={"Stop": [{"hooks": [hook]}]})
    own_project.script(WORK, "One.", *FINISH)
    ran = own_project.autoloop("run", "--host=claude", "--fresh", "--json", "Fix it")
    assert json.loads(ran.stdout)["iteration"] == 1
    assert len(own_project.requests) == 4


def prompts(project, session):
    """Returns the host's open permission prompts."""
    if project.host in HOOK_HOSTS:
        return session.asked
    return project.api.get("/permission" if session.is_v1 else f"{session.path}/permission")


@on(CLAUDE, on_demand=EVERY_HOST)
def test_the_agent_writes_a_plan_and_starts_it_with_approval(project):
    session = project.session(tools=True) if project.host in HOOK_HOSTS else project.session()
    git(project.folder, "config", "user.name", "test")
    git(project.folder, "config", "user.email", "test@example.invalid")
    project.script(
        shell("printf '## Step 1: Lex\\n## Step 2: Parse\\n' > PLAN.md"),
        Reply(tool=START, arguments={"task": "", "check": "", "limits": "--plan PLAN.md"}),
    )
    project.script(shell("touch lexer"), DONE, shell("touch parser"), DONE)
    session.say("Plan this and run it")
    asked = json.dumps(project.until(lambda: prompts(project, session)))
    assert "PLAN.md" in asked
    assert session.state is None
    session.answer_permission("once")
    session.stopped("done")
    assert git(project.folder, "log", "-2", "--format=%s").splitlines() == ["2: Parse", "1: Lex"]
    assert (project.folder / "PLAN.md").read_text().count("(done)") == 2
