"""A suite that fails before the work begins, and where a failed check's output is kept."""

import sys

import pytest

from tests.controller.landing import job, plan_loop
from tests.controller.test_plans import BLOCKED, begin, dirt, do, ticks
from tests.support import DONE, git

pytestmark = pytest.mark.slow

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n"
CHECK = f'--check "{sys.executable} -B -S -m unittest" --test-guard off'
SUITE = """\
import os, unittest

class Shop(unittest.TestCase):
    def test_old(self):
        self.assertTrue(os.path.exists("mended"), "stale")

    def test_fine(self):
        self.assertFalse(os.path.exists("left") and os.path.exists("right"), "both sides")
"""


def begin_red(chat, **files):
    return begin(chat, CHECK, PLAN, **{"test_shop.py": SUITE}, **files)


def logs(folder):
    return sorted(folder.glob(".opencode/*.log"))


def test_a_task_that_breaks_another_test_is_refused_and_told_only_of_that(chat):
    begin_red(chat, left="")
    assert "proves nothing" not in chat.notices[0]
    told = do(chat, "right")
    assert "It had other failures before" in told
    assert "FAILED test_shop.Shop.test_fine - AssertionError" in told
    assert "line 8, in test_fine" in told
    assert "test_old" not in told
    assert ticks(chat) == "  "

    (chat.root / "right").unlink()
    do(chat, "cart.py")
    assert ticks(chat) == "x "


def test_a_test_that_one_task_has_mended_is_held_against_the_next(chat):
    begin_red(chat, left="", right="")
    do(chat, "mended")
    (chat.root / "mended").unlink()
    assert "FAILED test_shop.Shop.test_old" in do(chat, "manual.md")


def test_a_task_that_deletes_the_test_that_it_broke_is_refused(chat):
    begin(chat, CHECK.removesuffix(" --test-guard off"), PLAN, **{"test_shop.py": SUITE}, left="")
    chat.write("right", "")
    told = do(chat, "test_shop.py", text=SUITE.partition("    def test_fine")[0])
    assert "test_fine" in told
    assert ticks(chat) == "  "


def test_a_task_that_ends_the_suite_early_is_refused(chat):
    begin_red(chat)
    assert "A check failed" in do(chat, "test_exit.py", text="import os\nos._exit(1)\n")


def test_a_test_that_passes_on_a_second_claim_is_called_flaky(chat):
    begin_red(chat, left="", **{".gitignore": "right\n"})
    chat.write("right", "")
    do(chat, "cart.py")
    (chat.root / "right").unlink()
    chat.reply(DONE, changed_files=False)
    assert ticks(chat) == "x "
    assert len(chat.state.proof.flaky) == 1


def test_a_hooks_edit_that_breaks_another_test_is_not_committed(chat):
    begin_red(chat, left="")
    hook = chat.root / ".git/hooks/pre-commit"
    hook.write_text('#!/bin/sh\necho \'open("right", "w")\' > test_cart.py\ngit add test_cart.py\n')
    hook.chmod(0o755)
    do(chat, "test_cart.py", text="\n")
    assert git(chat.root, "show", "HEAD:test_cart.py") == "\n"


def test_a_job_that_breaks_another_test_only_after_the_merge_does_not_land(chat):
    begin_red(chat)
    chat.command("cancel")
    plan = plan_loop(chat, CHECK)
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "left")
    told = do(second, "right")
    assert "FAILED test_shop.Shop.test_fine" in told
    assert "test_old" not in told
    assert ticks(plan) == "x "


def test_a_plan_says_at_the_start_that_an_unreadable_failure_proves_nothing(chat):
    begin(chat, '--check "test -f manual.md"', PLAN)
    assert "proves nothing until it passes" in "\n".join(chat.notices)


def test_a_later_baseline_says_so_too(chat):
    begin(chat, '--check "test ! -f installed"', PLAN, **{".gitignore": "installed\n"})
    assert "proves nothing" not in "\n".join(chat.notices)
    do(chat, "installed", BLOCKED)
    assert "proves nothing until it passes" in "\n".join(chat.notices)


def test_the_full_output_is_masked_hidden_and_gone_at_the_end(chat, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "k3y-9f8e7d6c5b4a")
    chat.start('"Fix it" --check "echo $SHOP_TOKEN; seq 5000; test -f cart.py" --debounce 0')
    told = do(chat, "manual.md")
    (log,) = logs(chat.root)
    assert f"Full output: {log}" in told
    assert log.read_text().split() == ["[$SHOP_TOKEN]", *map(str, range(1, 5001))]
    assert dirt(chat) == ["?? manual.md"]
    chat.command("cancel")
    assert logs(chat.root) == []


def test_a_check_that_searches_the_project_does_not_find_its_own_output(chat):
    chat.write("cart.py", "# FIXME\n")
    chat.start("""'Fix it' --check "! grep -r --exclude-dir=.git 'FIX[M]E' ." --debounce 0""")
    assert logs(chat.root)
    assert do(chat, "cart.py") is None


def test_the_full_output_is_below_the_folder_in_which_the_agent_works(chat):
    folder = chat.root / "web"
    folder.mkdir()
    chat.open(directory=str(folder))
    chat.start('"Fix it" --check "echo no; test -f cart.py" --debounce 0')
    assert logs(folder)
    assert dirt(chat) == []
    chat.command("cancel")
    assert list(folder.iterdir()) == []
