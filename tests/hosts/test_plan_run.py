"""A plan with no TUI, each task in a session of its own."""

import json

from tests.hosts.hooks.world import change_json
from tests.hosts.test_every_host import assert_plan_has_run, write_plan
from tests.hosts.where import CLAUDE, EVERY_HOST, on
from tests.hosts.world import FINISH, WORK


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
