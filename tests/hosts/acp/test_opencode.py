"""An agent that autoloop has no entry for, through `--acp`."""

import pytest

from tests.hosts.test_every_host import assert_plan_has_run, write_plan
from tests.hosts.where import V1, on
from tests.hosts.world import Project


@on(V1)
def test_a_plan_runs_on_opencode_acp(home, tmp_path):
    with Project(home, tmp_path / "my project") as project:
        write_plan(project)
        flags = ("--plan=PLAN.md", "--debounce=0", "--cost=5", "--model=scripted/main#high")
        result = project.autoloop("run", "--acp", "opencode acp", *flags, code=4)
        assert_plan_has_run(project)
        assert "deny can't hold it" in " ".join(result.stdout.split())
        assert project.requests[0].body["reasoning_effort"] == "high"
        usage = project.state().meter.usage
        assert usage.cost == pytest.approx(6 * 0.002)
        assert usage.estimated == 3
