"""The three endings, and the question that comes before them. The tests and git are real."""

import json
import sys

import pytest

from autoloop.core.grounds import DoneAs
from tests.controller.test_plans import subjects, ticks
from tests.report.terminal import on_terminal
from tests.support import DONE, commit_files

CHECK = f'--check "{sys.executable} -S -B -m unittest"'
SHOP = "def total(prices):\n    return sum(prices)\n"
TESTS = """\
import unittest

import shop


class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total([1, 2]), 3)
"""
WITH_TAX = "def total(prices, tax=0):\n    return sum(prices) + tax\n"
TEST_OF_TAX = "\n    def test_tax(self):\n        self.assertEqual(shop.total([1], 2), 3)\n"
NO_TEST = "No test can show this, because no result changes."


def begin(chat, arguments=f'"Add tax" {CHECK}', **files):
    plan = "- [ ] T1 Add tax\n- [ ] T2 Explain it\n"
    commit_files(chat, {"shop.py": SHOP, "test_shop.py": TESTS, "PLAN.md": plan, **files})
    return chat.start(f"{arguments} --debounce 0")


def add_tax(chat, words=DONE):
    chat.write("shop.py", WITH_TAX)
    chat.write("test_shop.py", TESTS + TEST_OF_TAX)
    return chat.reply(words)


def add_comment(chat, words=DONE):
    chat.write("shop.py", f"{SHOP}# TODO: tax\n")
    return chat.reply(words)


def facts_of(autoloop):
    return json.loads(autoloop("report", "--json"))


def test_work_that_a_new_test_shows_is_verified_at_once_and_the_test_is_named(chat, autoloop):
    assert "Add a test that fails without your change" in begin(chat)
    assert add_tax(chat, f"`total` takes a tax now.\n\n{DONE}") is None
    assert "Verified: " in chat.notices[-1]
    assert "test_tax" in chat.notices[-1]
    facts = facts_of(autoloop)
    assert facts["proof"]["verified"] is True
    assert facts["proof"]["summary"] == "`total` takes a tax now."
    assert facts["needs"] == []


def test_a_comment_is_questioned_once_and_is_then_done_but_not_verified(chat, autoloop):
    begin(chat)
    assert "Nothing in the checks shows your change" in add_comment(chat, f"Added tax.\n\n{DONE}")
    assert chat.reply(f"It is there.\n\n{DONE}", changed_files=False) is None
    assert chat.loop.reason == "done"
    facts = facts_of(autoloop)
    assert facts["proof"]["ending"] == "nothing-broke"
    assert facts["proof"]["verified"] is False
    assert facts["proof"]["summary"] == "Added tax.\nIt is there."
    assert [need["kind"] for need in facts["needs"]] == ["not-verified"]


def test_a_test_that_is_added_after_the_question_verifies_the_work(chat):
    begin(chat)
    add_comment(chat)
    assert add_tax(chat) is None
    assert chat.state.ending.grounds.done_as is DoneAs.VERIFIED


@pytest.mark.parametrize("is_said_earlier", [False, True])
def test_an_agent_that_says_why_no_test_can_show_it_is_not_sent_back(
    chat, autoloop, is_said_earlier
):
    begin(chat)
    if is_said_earlier:
        add_comment(chat, NO_TEST)
    assert add_comment(chat, DONE if is_said_earlier else f"{NO_TEST}\n\n{DONE}") is None
    assert "Nothing broke: 1 check passed." in chat.notices[-1]
    facts = facts_of(autoloop)
    assert facts["proof"]["summary"] == NO_TEST
    assert facts["needs"] == []


def questioned(chat):
    """Makes a claim that is questioned. Returns the file in which the check notes its runs."""
    runs = chat.root.parent / "runs"
    begin(chat, f'"Add tax" {CHECK} --check "echo ran >> {runs}"')
    assert add_comment(chat)
    runs.write_text("")
    return runs


def test_an_answer_in_words_alone_runs_no_check_again(chat):
    runs = questioned(chat)
    assert chat.reply(f"{NO_TEST}\n\n{DONE}", tool=False) is None
    assert chat.state.ending.grounds.done_as is DoneAs.NOTHING_BROKE
    assert runs.read_text() == ""


def test_an_answer_with_a_call_that_can_write_runs_the_checks_again(chat):
    runs = questioned(chat)
    assert chat.reply(f"{NO_TEST}\n\n{DONE}", changed_files=False) is None
    assert runs.read_text() == "ran\n"


def test_an_answer_in_words_after_an_hour_runs_the_checks_again(chat):
    runs = questioned(chat)
    chat.wait(3600)
    assert chat.reply(f"{NO_TEST}\n\n{DONE}", tool=False) is None
    assert runs.read_text() == "ran\n"


def test_a_persons_edit_during_an_answer_in_words_is_checked(chat):
    questioned(chat)
    (chat.root / "shop.py").write_text("def total(prices):\n    return 0\n")
    assert "test_total" in chat.reply(f"{NO_TEST}\n\n{DONE}", tool=False)


def test_a_check_that_is_added_during_an_answer_in_words_is_run(chat):
    questioned(chat)
    chat.set('--check "test -f absent"')
    assert "test -f absent" in chat.reply(f"{NO_TEST}\n\n{DONE}", tool=False)


def test_a_change_to_the_docs_is_not_questioned(chat):
    begin(chat)
    chat.write("README.md", "Tax is not included.\n")
    assert chat.reply(DONE) is None
    assert chat.state.ending.grounds.done_as is DoneAs.NOTHING_BROKE


def test_nobody_is_asked_for_a_test_that_the_check_could_not_run(chat):
    check = f'--check "{sys.executable} -S -B -m unittest --failfast"'
    begin(chat, f"--plan PLAN.md {check}", **{"test_a.py": "import missing\n"})
    assert "Explain it" in add_tax(chat)
    assert any("On the agent's word" in notice for notice in chat.notices)


def test_a_claim_on_green_checks_with_no_change_is_questioned_once(chat):
    begin(chat)
    assert "No file has changed" in chat.reply(DONE, changed_files=False)
    assert chat.reply(DONE, changed_files=False) is None
    assert "It is not verified: no file changed." in chat.notices[-1]


def test_nobody_is_questioned_in_the_last_iteration(chat):
    begin(chat, f'"Add tax" {CHECK} --max 0')
    assert add_comment(chat) is None
    assert chat.loop.reason == "done"


def test_work_with_something_left_out_is_not_verified(chat, autoloop):
    begin(chat)
    assert add_tax(chat, f"## Left Out\n- The second option\n\n{DONE}") is None
    assert "It is not verified: the agent left something out." in chat.notices[-1]
    assert "Nothing needs you" not in on_terminal(autoloop)
    assert facts_of(autoloop)["proof"]["shownBy"] == []


def test_with_no_check_no_test_is_asked_for_and_it_is_on_the_agents_word(chat, autoloop):
    assert "test" not in begin(chat, '"Add tax"')
    assert add_comment(chat) is None
    assert "On the agent's word: there is no check." in chat.notices[-1]
    assert facts_of(autoloop)["proof"]["ending"] == "agents-word"


def test_each_task_of_a_plan_has_its_own_ending_and_summary(chat, autoloop):
    begin(chat, f"--plan PLAN.md {CHECK}")
    message = "## Commit Message\nAdd tax\n\n- It is added last."
    assert "Explain it" in add_tax(chat, f"Tax is added.\n\n{message}\n\n{DONE}")
    chat.write("README.md", "Tax is added last.\n")
    assert chat.reply(f"## Completed\n- [x] The README\n\n{DONE}") is None
    assert ticks(chat) == "xx"
    assert subjects(chat) == ["Add tax", "T2: Explain it"]
    assert "Verified: 1 task. Nothing broke: 1 task." in chat.notices[-1]

    facts = facts_of(autoloop)
    first, second = facts["tasks"]
    assert facts["proof"]["ending"] == "nothing-broke"
    assert first["ending"] == "verified"
    assert "test_tax" in first["shownBy"][0]
    assert first["summary"] == "Tax is added."
    assert second["ending"] == "nothing-broke"
    assert second["summary"] == "- The README"
    text = on_terminal(autoloop)
    assert text.index("T1 Add tax") < text.index("test_tax") < text.rindex("T2 Explain it")


def test_what_one_task_leaves_out_or_says_counts_for_no_other(chat, autoloop):
    begin(chat, f"--plan PLAN.md {CHECK}")
    add_comment(chat, f"{NO_TEST}\n\n## Left Out\n- The rates\n\n{DONE}")
    chat.write("shop.py", f"{SHOP}# Tax comes last.\n")
    assert "Nothing in the checks shows your change" in chat.reply(DONE)
    add_tax(chat)
    assert [task["ending"] for task in facts_of(autoloop)["tasks"]] == ["nothing-broke", "verified"]
