"""`--sandbox` with each real ACP agent."""

import pytest

from autoloop.loop.commands import config
from tests.hosts.test_sandbox import PROBE, assert_was_confined, furnish
from tests.hosts.world import shell
from tests.support import DONE_WITH_NO_TEST

pytestmark = pytest.mark.on_demand


@pytest.fixture
def project(project):
    """The project is moved into the scratch home, where each write that has to fail is aimed."""
    project.folder = project.folder.rename(project.home.folder / "my project")
    return project


@pytest.mark.parametrize("host", ["gemini", "copilot", "qwen", "kimi"])
def test_an_agent_works_in_the_project_and_can_remove_nothing(project):
    home = project.home
    furnish(home)
    # The tests keep these outside the home folder.
    del home.environment["NODE_COMPILE_CACHE"], home.environment["COPILOT_PKG_CACHE_HOME"]
    if project.host == "kimi":  # autoloop knows nothing of its folder
        refused = project.autoloop("run", "--sandbox", project.flag, "Fix it", code=1)
        assert config.SANDBOX_PATHS in refused.stderr
        (home.folder / ".config/autoloop").mkdir()
        (home.folder / ".config/autoloop/config.toml").write_text('sandbox-paths = "~/.kimi-code"')
    (project.folder / "probe.sh").write_text(PROBE)
    project.script(shell("sh probe.sh agent; touch made"), DONE_WITH_NO_TEST)
    project.autoloop("run", "--sandbox", "--permissions=allow", project.flag, "Fix it")
    assert (project.folder / "made").exists()
    assert_was_confined(project, "agent")
