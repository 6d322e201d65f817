"""A plan with no TUI, each task in a session of its own."""

import json

from tests.hosts.hooks.world import on_every_host
from tests.hosts.test_every_host import assert_plan_has_run, write_plan


@on_every_host
def test_run_takes_a_plan_through_fresh_sessions(project):
    write_plan(project)
    ran = project.autoloop("run", "--plan", "PLAN.md", "--fresh", "--json", code=4)
    assert_plan_has_run(project)
    progress = json.loads(ran.stdout)["planProgress"]
    assert (progress["done"], [task["title"] for task in progress["waiting"]]) == (2, ["Upload"])
    assert "echo 1 > lexer" not in project.requests[-1].text
    assert "autoloop restore --task 2 --loop " in ran.stderr
