import fcntl
import functools
import socket
from contextlib import ExitStack

import pytest

from autoloop.demo import sandbox
from tests.driver.world import MemoryHome, MemoryProject
from tests.hosts import where
from tests.hosts.hooks.world import HookHome, HookProject, change_json
from tests.hosts.stand_in import StandInHome, StandInProject
from tests.hosts.world import Home, Project
from tests.support import REPOSITORY

_PROJECTS = {
    Home: Project,
    HookHome: HookProject,
    MemoryHome: MemoryProject,
    StandInHome: StandInProject,
}
# A quarter of OpenCode's time goes on optimizing code for a long life, which it has in no test.
SHORT_LIFE = {
    "BUN_JSC_useFTLJIT": "0",
    "BUN_JSC_thresholdForJITAfterWarmUp": "3000",
    "BUN_JSC_thresholdForOptimizeSoon": "20000",
    "BUN_JSC_thresholdForOptimizeAfterWarmUp": "20000",
    "BUN_JSC_thresholdForOptimizeAfterLongWarmUp": "20000",
    "BUN_JSC_numberOfGCMarkers": "1",
}
# Its index of a project's files serves a search tool that no test calls.
NO_FILE_INDEX = {"OPENCODE_DISABLE_FFF": "1"}


def pytest_generate_tests(metafunc):
    if "host" in metafunc.fixturenames:
        where.parametrize_by_host(metafunc)


def new_home(folder, host, program, proxy):
    if host == where.STAND_IN:
        return StandInHome(folder, proxy)
    if not isinstance(host, int):
        return HookHome(folder, host, program, proxy)
    home = Home(folder, host, program, proxy)
    # Reading its list of public models is over a third of OpenCode's start, and none is used.
    models = folder / "models.json"
    models.write_text("{}")
    home.environment["OPENCODE_MODELS_PATH"] = str(models)
    home.environment |= SHORT_LIFE | NO_FILE_INDEX
    # For its undo OpenCode runs git a dozen times in each step. The test of undo turns that on.
    change_json(home.config / "opencode.json", snapshot=False)
    return home


def fetched(host, version=""):
    cache = REPOSITORY / ".cache"
    cache.mkdir(exist_ok=True)
    with (cache / f"{host}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or else each worker would download it
        return sandbox.fetch(host, cache, version)


@pytest.fixture
def program(host):
    return None if host in where.MADE_UP else fetched(host)


@pytest.fixture(scope="session")
def dead_proxy():
    """A port of our own that refuses every connection. All outside traffic is sent there."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture(scope="session")
def shared_server():
    """Holds the OpenCode that a stretch of tests shares. It is ended after them, as it is never
    quite idle.
    """
    with ExitStack() as server:
        yield server


@pytest.fixture(scope="session")
def shared_homes(tmp_path_factory, dead_proxy, shared_server):
    """One home for each host, with autoloop installed, and for OpenCode a server running."""

    @functools.cache
    def installed_home(host, program):
        return new_home(tmp_path_factory.mktemp("home"), host, program, dead_proxy).installed()

    def shared_home(host, program):
        home = installed_home(host, program)
        if not home.server:
            shared_server.close()
            if host in where.OPENCODE:
                shared_server.enter_context(home.serving())
        return home

    return shared_home


@pytest.fixture
def home(request, tmp_path, host, program, dead_proxy, shared_server):
    """A home of its own, with nothing installed and no host running."""
    if "shared_homes" not in request.fixturenames:
        shared_server.close()
    if host == where.MEMORY:
        return request.getfixturevalue("memory_home")
    return new_home(tmp_path / "own home", host, program, dead_proxy)


@pytest.fixture
def new_project(tmp_path):
    def new_project(home, name="my project"):
        kind = _PROJECTS[type(home)]
        return stack.enter_context(kind(home, tmp_path / name))

    with ExitStack() as stack:
        yield new_project


@pytest.fixture
def project(request, shared_homes, host, program, new_project):
    if host == where.MEMORY:
        return new_project(request.getfixturevalue("memory_home")).open()
    return new_project(shared_homes(host, program))


@pytest.fixture
def session(project):
    return project.session()


@pytest.fixture
def own_project(home, new_project):
    return new_project(home)
