import functools
import socket
from contextlib import ExitStack

import pytest

from autoloop.demo import sandbox
from tests.hosts.world import Home, Project
from tests.support import REPOSITORY


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def major(request):
    return request.param


@pytest.fixture
def program(major):
    return sandbox.fetch(major, REPOSITORY / ".cache")


@pytest.fixture(scope="session")
def dead_proxy():
    """A port of our own that refuses every connection. All outside traffic is sent there."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture(scope="session")
def shared_homes(tmp_path_factory, dead_proxy):
    """One running server for each version, started when a test first needs it."""

    @functools.cache
    def shared_home(major, program):
        home = Home(tmp_path_factory.mktemp("home"), major, program, dead_proxy)
        home.autoloop("install")
        servers.enter_context(home.serving())
        return home

    with ExitStack() as servers:
        yield shared_home


@pytest.fixture
def home(tmp_path, major, program, dead_proxy):
    """A home of its own, with nothing installed and no host running."""
    return Home(tmp_path / "own home", major, program, dead_proxy)


@pytest.fixture
def new_project(tmp_path):
    with ExitStack() as stack:
        yield lambda home, name="my project": stack.enter_context(Project(home, tmp_path / name))


@pytest.fixture
def project(shared_homes, major, program, new_project):
    return new_project(shared_homes(major, program))


@pytest.fixture
def session(project):
    return project.session()


@pytest.fixture
def own_project(home, new_project):
    return new_project(home)
