import compileall
import gc
from pathlib import Path

import pytest
from hypothesis import settings

from autoloop.hosts.catalog import HOSTS
from tests.support import REPOSITORY

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every test on the real hosts too")


def pytest_itemcollected(item):
    if "program" in item.fixturenames:
        item.add_marker("real_host")


def pytest_configure(config):
    # Collecting garbage among the imports and the test items was a third of a worker's start.
    gc.set_threshold(50_000)
    if not hasattr(config, "workerinput"):
        # Where PYTHONDONTWRITEBYTECODE is set, every process would compile autoloop again.
        compileall.compile_dir(REPOSITORY / "autoloop", quiet=2)


def pytest_collection_modifyitems(config, items):
    """Of the tests that need a real host, only a short pass runs unless more are asked for."""
    is_named = any("hosts" in Path(path).parts for path in config.args)
    if not (config.getoption("--all") or is_named):
        on_hosts = (item for item in items if "program" in item.fixturenames)
        left_out = {item for item in on_hosts if not item.get_closest_marker("short")}
        if not any(Path(path.partition("::")[0]).is_file() for path in config.args):
            left_out |= {item for item in items if item.get_closest_marker("toolchain")}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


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
