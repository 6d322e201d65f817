import logging
from contextlib import closing
from types import SimpleNamespace

import pytest

from autoloop.driver import service
from tests.driver.world import MemoryHome, MemoryProject


@pytest.fixture
def home(scratch_home, monkeypatch):
    # A service sets up its whole process, which here is pytest's.
    monkeypatch.setattr(service, "signal", SimpleNamespace())
    monkeypatch.setattr(logging, "basicConfig", lambda handlers: None)
    monkeypatch.setattr(logging, "raiseExceptions", logging.raiseExceptions)
    monkeypatch.delenv(service.RUN_VARIABLE, raising=False)
    (home := MemoryHome(scratch_home)).state.mkdir(parents=True)
    with closing(logging.FileHandler(home.state / "errors.log")) as log:
        logging.root.addHandler(log)
        yield home
        logging.root.removeHandler(log)


@pytest.fixture
def project(home, tmp_path):
    with MemoryProject(home, tmp_path / "my project") as project:
        yield project.open()


@pytest.fixture
def session(project):
    return project.session()
