"""A plan that was paused under record schema 2 opens whole.

The release that introduced that schema wrote schema_2/plan.zip: the record, the checkpoints and the
project. T1 is committed and T2 is set aside. T3 has written manual.md and index.md in two turns,
between which the person edited shop.py.
"""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.record.connection import FILE_NAME
from autoloop.system.folders import state_folder
from tests.controller.chat import NOON, Chat
from tests.controller.test_plans import BLOCKED, dirt, do, read, subjects, ticks
from tests.support import DONE, committed


@pytest.fixture
def chat(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("schema_2") / "plan.zip") as archive:
        archive.extractall(tmp_path / "stored")
    root = (tmp_path / "stored/project").rename(tmp_path / "project")
    shutil.copytree(tmp_path / "stored/state", state_folder(), dirs_exist_ok=True)
    record = (tmp_path / "stored/record.sql").read_text()
    with closing(sqlite3.connect(state_folder() / FILE_NAME)) as db:
        db.executescript(record.replace("{project}", str(root)))
    controller = Controller(root, Database())
    controller.loops.clock = lambda: NOON + 60
    with closing(controller.loops.database), closing(Chat(controller, "ses_a")) as chat:
        yield chat


def test_the_task_under_way_is_committed_without_the_persons_edit(chat):
    assert "Write the manual" in chat.resume()
    chat.reply(DONE, changed_files=False)
    assert ticks(chat) == "x x"
    assert subjects(chat) == ["T1: Add the cart", "T3: Write the manual"]
    assert committed(chat) == ["PLAN.md", "index.md", "manual.md"]
    assert dirt(chat) == [" M shop.py"]


def test_the_task_under_way_is_taken_out_without_the_persons_edit(chat):
    chat.resume()
    chat.reply(BLOCKED, changed_files=False)
    assert dirt(chat) == [" M shop.py"]
    assert read(chat, "shop.py") == "the person's\n"


def test_the_work_that_was_set_aside_comes_back_and_is_committed(chat, monkeypatch):
    chat.resume()
    chat.reply(DONE, changed_files=False)
    monkeypatch.chdir(chat.root)
    assert CliRunner().invoke(main, ["restore", "--task", "T2"]).exit_code == 0
    assert read(chat, "checkout.py") == "half a checkout\n"
    chat.resume()
    do(chat, "key.py")
    assert ticks(chat) == "xxx"
    assert committed(chat) == ["PLAN.md", "checkout.py", "key.py"]


def test_its_tasks_can_be_read_answered_and_dropped(chat, monkeypatch):
    monkeypatch.chdir(chat.root)
    assert "+half a checkout" in CliRunner().invoke(main, ["diff", "--task", "T2"]).output
    chat.command('resume --task T2 "In the vault"')
    assert "The person answers:\nIn the vault" in chat.reply(DONE, changed_files=False)
    do(chat, "key.py")
    assert committed(chat) == ["PLAN.md", "checkout.py", "key.py"]
    assert CliRunner().invoke(main, ["restore", "--drop", "T1"]).exit_code == 0
    assert committed(chat) == ["PLAN.md", "cart.py"]
