import asyncio
import math
import os
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.driver import driver
from autoloop.statefile import disk
from autoloop.system import clock, stay_awake
from tests.controller.chat import NOON, Chat
from tests.support import new_repository


@pytest.fixture
def controller(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "SAVE_SECONDS", 0)
    # The driver goes by the test's clock alone, however slow or busy the machine is.
    events_clock = SimpleNamespace(awake=lambda: asyncio.get_running_loop().time())
    monkeypatch.setattr(driver, "clock", events_clock)
    monkeypatch.setattr(clock, "sleeps", list)
    monkeypatch.setattr(stay_awake, "AFTER_SECONDS", math.inf)
    # No test here cuts the power, so none has to wait for the disk.
    monkeypatch.setattr(os, "fsync", lambda _: None)
    database = Database()
    database._db.execute("PRAGMA synchronous = OFF")
    controller = Controller(new_repository(tmp_path / "project"), database)
    controller.loops.clock = lambda: NOON
    yield controller
    database.close()


@pytest.fixture
def chat(controller):
    with closing(Chat(controller, "ses_a")) as chat:
        yield chat


@pytest.fixture
def other(controller):
    with closing(Chat(controller, "ses_b")) as chat:
        yield chat


@pytest.fixture
def autoloop(controller, monkeypatch):
    subfolder = controller.loops.root / "src"
    subfolder.mkdir()
    monkeypatch.chdir(subfolder)

    def invoke(*arguments, code=0, **options):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result.output

    return invoke
