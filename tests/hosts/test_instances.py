"""With a port, OpenCode 1 sets the plugin up for two instances, and calls only one of them.

It does so in either order, and at a moment of its own. Here a neighbour picks the moment.
"""

import json

import pytest

from tests.hosts.conftest import fetched, new_home
from tests.hosts.where import V1
from tests.hosts.world import FINISH, shell
from tests.support import edit

pytestmark = pytest.mark.real_host

NEIGHBOUR = """
import plugin from %s
export const server = async (input) => {
  const client = { _client: input.client._client }
  const setUp = async () => {
    const hooks = await plugin.server({ ...input, client })
    await hooks.config({})
    return hooks
  }
  %s
}
"""
THE_PROJECTS_NEIGHBOUR = """
export const server = async (input) => {
  const neighbour = await import(`${input.directory}/neighbour.js`)
  return neighbour.server(input)
}
"""
MOMENTS = {
    "before the host's own": "await setUp(); return {}",
    "before the command": 'return { "command.execute.before": async () => void (await setUp()) }',
    "during the command": """
      let timer
      return { "chat.message": async () => void (timer ??= setTimeout(setUp, 10)) }""",
}
FIRST_UNTIL_A_DELETION = """
  const hooks = await setUp()
  return { event: async ({ event }) => event.type === "session.deleted" && hooks.dispose() }"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, dead_proxy):
    """One running server, with a plugin of the user's that is each project's neighbour."""
    home = new_home(tmp_path_factory.mktemp("home"), V1, fetched(V1), dead_proxy)
    (home.config / "plugins").mkdir()
    (home.config / "plugins" / "neighbour.js").write_text(THE_PROJECTS_NEIGHBOUR)
    with home.serving():
        yield home


def install_beside(project, neighbour):
    """The user's plugins are set up and called before the project's."""
    project.autoloop("install", "--project")
    ours = (project.folder / ".opencode" / "plugins" / "autoloop.js").as_uri()
    (project.folder / "neighbour.js").write_text(NEIGHBOUR % (json.dumps(ours), neighbour))


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_loop_starts_and_its_budget_holds_beside_an_idle_instance(own_project, moment):
    project = own_project
    install_beside(project, MOMENTS[moment])
    project.script(*[shell(f"echo {number}") for number in range(20)])
    session = project.session()
    session.start("Fix it --tokens 500")
    session.stopped("max-tokens")
    # Five requests of 110 tokens pass the budget.
    assert len(project.requests) in (5, 6)
    assert len(project.children()) == 1


def test_the_other_instance_takes_over_from_one_that_is_disposed(own_project):
    project = own_project
    install_beside(project, FIRST_UNTIL_A_DELETION)
    project.script("One.", *FINISH)
    session = project.session()
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    (child,) = project.children()
    project.api.http.delete(f"/session/{project.session().id}").raise_for_status()
    project.until(lambda: {*project.children()} - {child})
    edit(project.file, "600000", "0")
    assert session.stopped("done").loop.iteration == 1
