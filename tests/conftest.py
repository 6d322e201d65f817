import compileall
import gc
import logging
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from autoloop.hosts.catalog import HOSTS
from autoloop.session import service
from autoloop.session.run_variables import RUN_VARIABLE
from tests.driver.world import MemoryHome
from tests.hosts import where
from tests.support import REPOSITORY

HOSTS_FOLDER = REPOSITORY.resolve() / "tests" / "hosts"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")

# A hook or `git bisect run` sets these, which would point the tests' git at this repository.
for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"):
    os.environ.pop(name, None)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the tests on real hosts too")


def pytest_configure(config):
    # A git hook and `git bisect run` set these, and every test would then act on that repository.
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]
    # Collecting garbage among the imports and the test items was a third of a worker's start.
    gc.set_threshold(50_000)
    # pytest then keeps the test files as it has rewritten them, which is most of its collecting.
    sys.dont_write_bytecode = False
    if not hasattr(config, "workerinput"):
        # Where PYTHONDONTWRITEBYTECODE is set, every process would compile autoloop again.
        compileall.compile_dir(REPOSITORY / "autoloop", quiet=2)


def pytest_itemcollected(item):
    if "program" in item.fixturenames and where.host_of(item) not in where.MADE_UP:
        item.add_marker("real_host")
    if where.is_on_demand(item):
        item.add_marker("on_demand")


def pytest_collection_modifyitems(config, items):
    named = [Path(argument.partition("::")[0]).resolve() for argument in config.args]
    wants_all = config.getoption("--all")
    wants_hosts = wants_all or any(path.is_relative_to(HOSTS_FOLDER) for path in named)

    def is_wanted(item):
        if not where.is_meant_for_its_host(item):
            return False
        if item.path in named:
            return True
        if item.get_closest_marker("on_demand"):
            return False
        if item.get_closest_marker("real_host") or where.host_of(item) == where.STAND_IN:
            return wants_hosts or bool(item.get_closest_marker("short"))
        return wants_all or not any(map(item.get_closest_marker, ("slow", "toolchain")))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    items.sort(key=place_in_the_run)


def pytest_collection_finish():
    gc.freeze()  # the modules and the test items stay to the end, so no collection need visit them


def place_in_the_run(item):
    """Each worker is given a stretch of this order.

    One sits out the long waits at the start, while the others have the cores. The cases of a host
    follow each other, so that few workers have to start a server for it. Those that share that
    server come first, since a worker that has run out takes cases from the end of a stretch.
    """
    host = where.host_of(item) if item.get_closest_marker("real_host") else None
    has_own_host = bool(host) and "shared_homes" not in item.fixturenames
    return not item.get_closest_marker("long_wait"), str(host or ""), has_own_host


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test sees the real home folder, or the agent's session that may be running it."""
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENCODE_CONFIG_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    for kind in HOSTS.values():
        monkeypatch.delenv(kind.session_variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder for temporary files, with only this test's in it."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def memory_home(scratch_home, monkeypatch):
    """The home of the host in memory, whose service runs in this process."""
    # A service sets up its whole process, which here is pytest's.
    monkeypatch.setattr(service, "signal", SimpleNamespace())
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(logging, "basicConfig", lambda handlers: None)
    monkeypatch.setattr(logging, "raiseExceptions", logging.raiseExceptions)
    monkeypatch.delenv(RUN_VARIABLE, raising=False)
    home = MemoryHome(scratch_home)
    home.state.mkdir(parents=True)
    with closing(logging.FileHandler(home.state / "errors.log")) as log:
        logging.root.addHandler(log)
        yield home
        logging.root.removeHandler(log)
