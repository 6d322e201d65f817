import fcntl

import pytest

from autoloop.demo import sandbox
from tests.hosts.acp.scripted import ScriptedProject
from tests.hosts.acp.world import NODE, UNNAMED, AgentHome, AgentProject
from tests.hosts.conftest import fetched
from tests.support import REPOSITORY


def installed(name, package, version):
    cache = REPOSITORY / ".cache"
    cache.mkdir(exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or else each worker would download it
        return sandbox.install(package, version, cache / f"{name}-{version}")


@pytest.fixture
def program(host):
    if host not in UNNAMED:
        return fetched(host)
    package, version, path = UNNAMED[host]
    return installed(host, package, version) / path


@pytest.fixture
def project(host, program, tmp_path, dead_proxy):
    on_path = {host: program, "node": installed("node", *NODE) / "bin" / "node"}
    home = AgentHome(tmp_path / "own home", host, dead_proxy, on_path)
    with AgentProject(home, tmp_path / "my project") as project:
        yield project


@pytest.fixture
def scripted(tmp_path, dead_proxy):
    """A project whose agent is `scripted_agent.py`."""
    home = AgentHome(tmp_path / "own home", "acp", dead_proxy, {})
    with ScriptedProject(home, tmp_path / "my project") as project:
        yield project
    project.check_against_schema()
