"""What release 0.1.0 stored opens whole. The files in schema_1/ were written by that release."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from autoloop.core.budget import Usage
from autoloop.loop import database
from autoloop.loop.controller import Controller
from autoloop.modes.score.state import ScoreState
from autoloop.record.connection import FILE_NAME
from autoloop.report import history, status
from autoloop.system.folders import state_folder
from tests.controller.chat import NOON, Chat
from tests.support import DONE, new_repository

STORED = Path(__file__).with_name("schema_1")


@pytest.fixture
def controller(tmp_path):
    root = new_repository(tmp_path / "project")
    folder = state_folder()
    shutil.copytree(STORED / "tests", folder / "tests")
    shutil.copytree(STORED, root / ".opencode", ignore=shutil.ignore_patterns("tests", "*.sql"))
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        db.executescript((STORED / "record.sql").read_text().replace("{project}", str(root)))
    controller = Controller(root, database.Database())
    controller.loops.clock = lambda: NOON + 60
    yield controller
    controller.loops.database.close()


@pytest.fixture
def paused(controller):
    chat = Chat(controller, "ses_paused")
    chat.write("test_sum.py", "def test_sum():\n    assert add(1, 2) == 3\n")
    chat.write("verify.sh", "test -f fixed\n")
    chat.write("data/golden.txt", "3\n")
    return chat


def test_the_history_and_the_settings_are_all_there(controller):
    loops = controller.loops
    paused, waiting, done = loops.database.history(loops.root)
    told = history.detail(done, loops.database, NOON)
    for words in ("Write the docs", "No index yet.", "All there.", "1/1 passing", "$0.50"):
        assert words in told
    assert waiting.loop.fresh is True
    assert waiting.owner.kind == "claude"
    assert waiting.terms.run_model == "opus"
    facts = status.as_json(paused, NOON)
    assert facts["permissions"] == "deny"
    assert facts["pinned"] == ("data", "verify.sh")
    assert facts["completed"] == ("Read the code",)
    assert facts["usage"]["cost"] == 1.25
    assert controller.choices.current("ses_next").values["max_iterations"] == 7
    assert loops.unknown_files() == []


def test_what_it_had_no_notion_of_is_empty(controller):
    for state in controller.loops.database.history(controller.loops.root):
        for part in (state.saving, state.work, ScoreState.of(state), state.models):
            assert part == type(part)()


def test_a_paused_loop_goes_on_to_done_and_counts_no_request_again(paused):
    assert "Add a changelog line" in paused.resume()
    paused.write("fixed")
    again = (("r2", Usage(200, 20, cost=1.25, requests=1)),)
    paused.reply(f"## Completed\n- [x] Add a changelog line\n\n{DONE}", usage=again)
    assert paused.loop.reason == "done"
    assert paused.state.meter.usage.cost == 1.25


def test_its_copy_of_the_tests_still_counts(paused):
    """The edit is from before the upgrade, so no checkpoint has the original."""
    paused.write("test_sum.py", "def test_sum():\n    assert add(1, 2) == 4\n")
    paused.set("--check \"grep '== 4' test_sum.py\"")
    paused.resume()
    paused.reply(f"## Completed\n- [x] Add a changelog line\n\n{DONE}")
    assert "tests weakened; test_sum.py:1: test_sum was changed" in paused.notices[-1]


def test_its_pins_still_hold(paused):
    paused.resume()
    paused.write("fixed")
    paused.write("data/golden.txt", "")
    paused.reply(f"## Completed\n- [x] Add a changelog line\n\n{DONE}")
    assert "Pinned files" in paused.notices[-1]
