"""A loop that was paused by a release which took every box for a task."""

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.modes.plan import plan_edits, reading
from autoloop.modes.plan.reading import boxes, markdown
from tests.controller.test_plans import BLOCKED, begin, do, read, subjects
from tests.support import DONE

PLAN = """\
## Success criteria
- [ ] 1. It opens
- [ ] 2. A word is found
- [ ] 3. It is quick

## Phase 1: Index
Build it.
## Phase 2: Query
Parse it.
## Phase 3: Screen
Show it.
"""
RIVAL = "## Step 1: Buy\nA disk.\n## Step 2: Fit\nIt.\n## Step 3: Sell\nIt.\n"


def every_box(text):
    lines = markdown.scan(text)
    return markdown._of_boxes(text, lines, boxes.box_blocks(lines, set()))


def pause_under_the_old_reading(chat, plan):
    """The first box is done, the second is set aside, and the third is under way."""
    reading.read.cache_clear()
    reading.ticked.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(markdown, "read", every_box)
        patch.setattr(plan_edits, "READING_VERSION", 0)
        begin(chat, plan=plan)
        do(chat, "one.py")
        do(chat, "two.py", BLOCKED)
        chat.command("pause")
        do(chat, "three.py", "Still at it.")
    reading.read.cache_clear()
    reading.ticked.cache_clear()


def test_the_change_is_told_no_work_is_lost_and_no_phase_gets_the_tick_of_a_box(chat, monkeypatch):
    pause_under_the_old_reading(chat, PLAN)
    chat.resume()
    told = "\n".join(chat.notices)
    assert "reads the plan differently" in told
    assert 'Task 2 "A word is found" is no task now' in told
    assert "Build it." in chat.reply(DONE, changed_files=False)
    assert "It is quick" in subjects(chat)[-1]
    assert "(done)" not in read(chat)
    assert "Parse it." in do(chat, "index.py")
    chat.command("pause")
    chat.reply("Reading.")
    monkeypatch.chdir(chat.root)
    CliRunner().invoke(main, ["restore", "--task", "2"])
    assert read(chat, "two.py") == "work\n"


def test_it_waits_for_a_plan_that_now_has_two_readings_to_be_rewritten(chat):
    pause_under_the_old_reading(chat, PLAN + RIVAL)
    chat.resume()
    assert not chat.state.loop.active
    assert "the tasks could be" in chat.notices[-1]
    chat.write("PLAN.md", "- [ ] T1 Index\n- [ ] T2 Query\n")
    chat.resume()
    assert "Index" in chat.reply(DONE, changed_files=False)
    assert "It is quick" in subjects(chat)[-1]
