"""A score and a plan with jobs that were under way in record schema 2 open whole, and go on.

The release that introduced that schema wrote the archives in schema_2/: the record, the
checkpoints, the project with its worktrees, and what `status --json` said of each loop. `{base}`
stands for the folder that held them all.

- score.zip: of 61, one try was kept at 45 and one taken back. A third has written 30, and waits
  for a subagent.
- jobs.zip: T1 has landed, T2 is set aside, and the job for T3 has written login.py.
"""

import json
import sqlite3
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from autoloop.cli import report
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.modes.plan.scheduling import Schedule
from autoloop.modes.score.state import ScoreState
from autoloop.record.connection import FILE_NAME
from autoloop.report import status
from autoloop.report.morning import page
from autoloop.system.folders import state_folder
from tests.controller.chat import NOON, Chat
from tests.controller.test_plans import dirt, read, subjects, ticks
from tests.support import DONE, git

STORED = Path(__file__).with_name("schema_2")


class Stored:
    def __init__(self, name, base, stack):
        self._stack = stack
        with zipfile.ZipFile(STORED / f"{name}.zip") as archive:
            for member in archive.infolist():
                path = Path(archive.extract(member, base))
                if path.is_file():
                    path.write_bytes(path.read_bytes().replace(b"{base}", bytes(base)))
        with closing(sqlite3.connect(state_folder() / FILE_NAME)) as db:
            db.executescript((base / "record.sql").read_text())
        self.said = json.loads((base / "status.json").read_text())
        self.database = stack.enter_context(closing(Database()))

    def chat(self, loop):
        state = self.database.state(loop)
        controller = Controller(Path(state.root), self.database)
        controller.loops.clock = lambda: NOON + 60
        return self._stack.enter_context(closing(Chat(controller, state.loop.session)))


@pytest.fixture
def stored(tmp_path):
    with ExitStack() as stack:
        yield lambda name: Stored(name, tmp_path, stack)


@pytest.mark.parametrize(("name", "count"), [("score", 1), ("jobs", 4)])
def test_each_loop_is_described_as_that_release_described_it(stored, name, count):
    record = stored(name)
    assert len(record.said) == count
    for said in record.said:
        facts = status.as_json(record.database.state(said["id"]), NOON + 60)
        facts = json.loads(json.dumps(facts))
        # Keys have been added since, and passing checks alone no longer count as verified.
        if said["worktree"]:
            facts["worktree"] = {key: facts["worktree"][key] for key in said["worktree"]}
        assert (facts["ending"] == "nothing-broke") is said["verified"]
        assert {key: facts[key] for key in said} == said | {"verified": False}


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("score", ["start 61, best 45", ">kept<", ">taken back<"]),
        ("jobs", ["T1 Cart", "cart.py", "T2 ", "the agent asks", "login.py", "First turn"]),
    ],
)
def test_its_page_is_whole(stored, name, parts):
    chat = stored(name).chat(1)
    loops = chat.controller.loops
    text = page.render(report.read(loops, chat.state), loops.database)
    for part in parts:
        assert part in text


def test_the_try_under_way_is_measured_against_the_best_and_kept(stored):
    chat = stored("score").chat(1)
    assert [work.id for work in chat.state.waiting.background] == ["b1"]
    chat.controller.loops.synced()
    assert chat.loop.reason == "host-restarted"
    assert "Add a font" in chat.resume()
    assert "30, kept: 45 to 30" in chat.reply("## Completed\n- [x] Pack it", changed_files=False)
    assert [one.is_kept for one in ScoreState.of(chat.state).tries] == [True, False, True]
    assert git(chat.root, "show", "HEAD:size") == "30\n"
    assert dirt(chat) == []


def test_the_job_under_way_lands_and_the_task_set_aside_still_waits(stored):
    record = stored("jobs")
    plan = record.chat(1)
    job = record.chat(4)
    assert [task.id for task in Schedule(plan.controller.loops).ready(1)] == ["T3"]
    job.resume()
    job.reply(DONE, changed_files=False)
    assert ticks(plan) == "x x"
    assert subjects(plan) == ["T1: Cart", "T3: Login"]
    assert read(plan, "login.py") == "work\n"
    waiting = status.as_json(plan.state, NOON)["planProgress"]["waiting"]
    assert [task["id"] for task in waiting] == ["T2"]


def test_a_process_of_that_release_cannot_store_a_loop_over_its_modes_part(stored):
    record = stored("score")
    with closing(sqlite3.connect(record.database.path, isolation_level=None)) as old_process:
        row = old_process.execute("SELECT * FROM loops").fetchone()
        old_process.execute("INSERT OR REPLACE INTO loops VALUES (?, ?, ?, ?)", row)
        record.chat(1).resume()
        with pytest.raises(sqlite3.IntegrityError, match="Restart the host"):
            old_process.execute("INSERT OR REPLACE INTO loops VALUES (?, ?, ?, ?)", row)
