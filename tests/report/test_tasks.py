"""The report of a plan, task by task, and that of a score, try by try."""

import html
import re

import pytest

from autoloop.modes.score import report_plot
from tests.controller import test_endings as shop
from tests.controller import test_plans as plans
from tests.controller import test_scores as scores
from tests.controller.test_task_commands import command
from tests.report.terminal import on_terminal
from tests.report.test_report import facts_of
from tests.support import DONE

PLAN = """\
- [ ] T1 Add tax
- [ ] T2 Charge cards
- [ ] T3 Email a receipt (after T2)
- [ ] T4 Explain `total`
- [ ] T5 Count in cents
"""
QUESTION = "Which provider?\n1. Stripe\n2. A sandbox"


def page_of(autoloop, chat):
    autoloop("report", "--html", str(chat.root.parent / "page.html"))
    return (chat.root.parent / "page.html").read_text(encoding="utf-8")


def cards_of(page):
    """Returns each card of work as its text, without the tags."""
    cards = re.findall(r'(?s)<section class="card work".*?</section>', page)
    return [html.unescape(re.sub("<.*?>", "", card)) for card in cards]


def test_a_morning_has_one_block_for_each_task_and_the_question_once(chat, autoloop):
    shop.begin(chat, f"--plan PLAN.md {shop.CHECK}", **{"PLAN.md": PLAN})
    chat.write("shop.py", shop.WITH_TAX)
    chat.write("empty.py")
    chat.reply("## Assumptions\n- The rate is 8%")
    chat.write("test_shop.py", shop.TESTS + shop.TEST_OF_TAX)
    chat.reply(f"Tax is added.\n\n{DONE}")
    plans.do(chat, "pay.py", f"{QUESTION}\n\n<promise>BLOCKED</promise>")
    plans.do(chat, "README.md", f"{shop.NO_TEST}\n\n{DONE}")
    chat.write("shop.py", shop.WITH_TAX.replace("+ tax", "+ tax * 100"))
    plans.do(chat, "test_shop.py", text=shop.TESTS + shop.TEST_OF_TAX.replace("3", "201"))

    facts = facts_of(autoloop)
    tax = facts["tasks"][0]
    assert [task["id"] for task in facts["tasks"]] == ["T1", "T2", "T3", "T4", "T5"]
    assert tax["iterations"] == [0, 1]
    assert tax["assumptions"] == ["The rate is 8%"]
    assert [file["path"] for file in tax["changes"]["files"]] == [
        "empty.py",
        "shop.py",
        "test_shop.py",
    ]
    assert [need["kind"] for need in facts["needs"]] == ["set-aside", "not-verified", "review"]
    assert facts["needs"][1]["items"] == ["T4 Explain `total`"]

    text = on_terminal(autoloop)
    assert text.count("Which provider?") == 1
    assert re.search(r"│ 1. Stripe\n  │ 2. A sandbox\n  Answer it: autoloop .* --task T2 ", text)
    assert "waits for T2" in text
    assert "(edit " not in text
    assert "-        self.assertEqual" in autoloop(
        *re.search("Read T5: autoloop (.*)", text)[1].split()
    )

    page = page_of(autoloop, chat)
    cards = cards_of(page)
    assert len(cards) == 5
    above_iterations, fold, _ = cards[0].partition("2 iterations")
    assert fold
    for words in ("+def total(prices, tax=0)", "+    def test_tax", "An empty file."):
        assert words in above_iterations
    assert "T4 Explain <code>total</code>" in page
    assert re.findall(r'<rect class="(\w+)"', page) == ["plain", "good", "warn", "good", "good"]
    # T1 has changed that file too.
    target = re.search(r'href="#([\w-]+)">test_shop.py:', page)[1]
    assert page.index(f'id="{target}" open>') > page.index("<h3>T5")


def test_a_task_that_took_several_attempts_is_listed_once_as_it_stands(chat, autoloop):
    plans.begin(chat, plan="- [ ] T1 Cart\n")
    for _ in range(2):
        plans.do(chat, "cart.py", plans.BLOCKED, text=f"{chat.loop.iteration}\n")
        chat.resume("Try again")
    plans.do(chat, "cart.py")
    (task,) = facts_of(autoloop)["tasks"]
    assert task["outcome"] == "done"
    assert task["iterations"] == [0, 2]
    assert "bank's key" not in on_terminal(autoloop) + autoloop("report")


def test_what_a_dropped_task_left_out_or_changed_in_tests_needs_nobody(chat, autoloop):
    shop.begin(chat, f"--plan PLAN.md {shop.CHECK}", **{"PLAN.md": "- [ ] T1 Count in cents\n"})
    chat.write("shop.py", shop.SHOP.replace("sum(", "100 * sum("))
    words = f"## Left Out\n- Refunds\n\n{DONE}"
    plans.do(chat, "test_shop.py", words, text=shop.TESTS.replace("3", "300"))
    facts = facts_of(autoloop)
    assert [need["kind"] for need in facts["needs"]] == ["not-verified", "review", "left-out"]

    autoloop(*facts["tasks"][0]["command"]["command"].split()[1:])
    assert facts_of(autoloop)["needs"] == []
    assert "## What changed" not in autoloop("report")
    assert "- T1 Count in cents: dropped" in autoloop("report")


def test_a_score_marks_each_try_and_offers_only_what_was_kept(chat, autoloop):
    scores.begin(chat, f'{scores.SCORE} --check "test ! -f broken" --target 10 --max 3')
    scores.attempt(chat, "Cut it <down>", 50)
    scores.attempt(chat, "Minify", 40)
    scores.attempt(chat, "Cheat", 0, broken="")
    scores.attempt(chat, "Add a font", 45)

    page = page_of(autoloop, chat)
    marks = re.findall(r'</b> <span class="tag \w+">(.*?)<', page)
    assert marks == ["kept", "kept", "taken back", "taken back"]
    assert "Cut it &lt;down&gt;: 61 to 50" in page
    assert "start 61, best 40, target 10" in page
    assert re.findall(r'value="autoloop restore (\w+)', page) == ["0", "start"]
    autoloop("restore", "0", "--loop", "1")
    assert plans.read(chat, "size") == "50\n"
    assert "- Kept:\n  - Cut it" in autoloop("report")


@pytest.mark.parametrize(("outlier", "shape"), [(9000, "▲"), (-9000, "▼"), (None, "?"), (55, "✕")])
def test_a_try_that_was_taken_back_does_not_set_the_scale(outlier, shape):
    tries = [
        {"iteration": 0, "idea": "", "score": 40, "kept": True},
        {"iteration": 1, "idea": "", "score": outlier, "kept": False},
    ]
    score = {"first": 60, "best": 40, "target": None, "direction": "minimize", "tries": tries}
    plot = report_plot.of(score)
    start, best = plot.levels
    assert best.y - start.y > 60
    assert plot.marks[1].shape == shape
    assert 0 <= plot.marks[1].y <= 100


def test_a_task_that_was_sent_back_keeps_what_showed_its_first_go(chat, autoloop):
    shop.begin(chat, f"--plan PLAN.md {shop.CHECK}", **{"PLAN.md": "- [ ] T1 Add tax\n"})
    chat.write("shop.py", shop.WITH_TAX)
    chat.reply("Working.")
    shown = on_terminal(autoloop)
    assert "0 of 1 task is done" in shown
    assert "These results are from before the agent began." in shown
    shop.add_tax(chat)
    command(chat, "resume --task T1 Document it")
    plans.do(chat, "README.md")
    (task,) = facts_of(autoloop)["tasks"]
    assert not task["verified"]
    assert "done, nothing broke (verified before it was sent back)" in on_terminal(autoloop)
    assert re.search(r"- Before it was sent back: Verified: .*test_tax", autoloop("report"))
