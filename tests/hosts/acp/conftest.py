import fcntl
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from autoloop.demo import sandbox
from tests.hosts.acp.scripted import ScriptedProject
from tests.hosts.acp.world import AGENTS, NODE, AgentHome, AgentProject
from tests.hosts.conftest import fetched
from tests.support import REPOSITORY


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The agents are large downloads, so none of the shared scenarios is `short` on them."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.own_markers = [mark for mark in item.own_markers if mark.name != "short"]


def node():
    (cache := REPOSITORY / ".cache").mkdir(exist_ok=True)
    with (cache / "node.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return sandbox.install(*NODE, cache / f"node-{NODE[1]}") / "bin" / "node"


@pytest.fixture(scope="session")
def agent_homes(tmp_path_factory, dead_proxy):
    """One for each agent, since Copilot takes seconds to unpack itself into a new one."""
    with ThreadPoolExecutor(4) as downloads:
        programs = {name: downloads.submit(fetched, name) for name in AGENTS}
        runtime = node()

    @functools.cache
    def home(host):
        on_path = {host: programs[host].result(), "node": runtime}
        return AgentHome(tmp_path_factory.mktemp(host), host, dead_proxy, on_path)

    return home


@pytest.fixture
def project(agent_homes, host, program, tmp_path):
    with AgentProject(agent_homes(host), tmp_path / "my project") as project:
        yield project


@pytest.fixture
def scripted(tmp_path, dead_proxy):
    """A project whose agent is `scripted_agent.py`."""
    home = AgentHome(tmp_path / "own home", "acp", dead_proxy, {})
    with ScriptedProject(home, tmp_path / "my project") as project:
        yield project
    project.check_against_schema()
