"""`autoloop report` in a pipe, where it is a pull request's description."""

import re
import shlex
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autoloop.cli import report
from autoloop.report.morning import description, escaping
from tests.controller import test_plans as plans
from tests.report.conftest import HOSTILE
from tests.report.test_report import facts_of
from tests.support import DONE, commit_files, git

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SUMMARY = "**Added** it:\n- the model\n- its view\n\n## Assumptions\n- Prices are whole"


@pytest.fixture
def three_tasks(chat):
    plans.begin(chat, "--check true")
    for file in ("cart.py", "checkout.py", "manual.md"):
        plans.do(chat, file, f"{SUMMARY}\n\nNo test can show this, as it is new.\n\n{DONE}")
    assert chat.loop.reason == "done"
    return chat


def test_three_tasks_fit_a_screen_with_what_changed_and_why(three_tasks, autoloop):
    text = autoloop("report")
    commit = git(three_tasks.root, "rev-parse", "HEAD~2")[:7]
    assert len(text.splitlines()) < 40
    assert text.startswith("Prices are in cents.")
    assert f"- **T1 Add the cart** ({commit}): It holds lines, zebra-striped.\n" in text
    assert "  - Added it: the model. its view" in text
    assert "  - Files: `cart.py`\n" in text
    assert "read it first: T3 Write the manual" in text
    assert not re.search(r"(?i)autoloop (diff|restore|run|resume|history)|iteration|loop 1", text)


@pytest.mark.parametrize(("branch", "pushed"), [("main", "autoloop/shop-1"), ("cart", "cart")])
def test_the_printed_push_gives_the_work_a_branch_of_its_own(chat, autoloop, branch, pushed):
    remote = chat.root.parent / "remote"
    git(chat.root, "init", "-q", "--bare", str(remote))
    git(chat.root, "remote", "add", "origin", str(remote))
    git(chat.root, "checkout", "-qB", branch)
    plans.begin(chat, plan="# Shop\n- [ ] T1 Cart\n- [ ] T2 Manual\n")
    plans.do(chat, "cart.py")
    assert facts_of(autoloop)["pullRequest"] == []
    plans.do(chat, "manual.md")

    push, create = (one["command"] for one in facts_of(autoloop)["pullRequest"])
    git(chat.root, *shlex.split(push)[1:])
    assert git(remote, "for-each-ref", "--format=%(refname:short) %(subject)") == (
        f"{pushed} T2: Manual\n"
    )
    head = "" if branch == pushed else f" --head {pushed}"
    assert create == f"autoloop report 1 | gh pr create{head} --title Shop --body-file -"


@pytest.mark.parametrize(
    ("top", "purpose"),
    [
        ("# Shop\n## Overview\nPeople can't pay.\n\nMore.\n## Tasks", "People can't pay. "),
        ("# Shop\n\nUrgent\n\n<!-- Fill this in. -->\n\n```\nmake it.\n\nRun.\n```", ""),
    ],
)
def test_it_opens_with_the_plans_own_reason_if_that_has_one(chat, autoloop, top, purpose):
    plans.begin(chat, plan=f"{top}\n\n- [ ] T1 Cart\n- [ ] T2 Pay\n- [ ] T3 Ship\n")
    text = autoloop("report")
    assert text.startswith(f"{purpose}The tasks are from `PLAN.md`.")
    assert "- Not begun: T2, T3\n" in text


def test_unfinished_work_says_so_with_the_question(night, autoloop):
    text = autoloop("report")
    assert "**This work is not finished.**" in text
    assert "- The agent asks: Which zone is meant?" in text


def test_a_pipe_has_nothing_of_this_machine_and_the_agents_text_stays_text(night, autoloop):
    text = autoloop("report", "1")
    for private in (str(night.root), "ses_a", "\x1b"):
        assert private not in text
    html = re.sub(r"(?s)<code>.*?</code>", "", PARSER.render(text))
    assert not re.search(r"<(?:a|img|script|table)\b|@octocat|#1|GH-7|www\.", html)
    assert "<h1>" not in html


@given(st.lists(st.sampled_from([*HOSTILE.split(), *"`\\ \n-+=#>_~1.)&(*:'", "```", "1. "])))
def test_no_text_becomes_markup(parts):
    tokens = PARSER.parse(f"- {escaping.text(''.join(parts), 200)}")
    assert len(tokens) in (4, 7)
    for token in tokens:
        for child in token.children or ():
            if child.type != "code_inline":
                assert child.type == "text"
                assert not re.search("[@#]", child.content)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Calls (`a.b()`), `c`'s and `d`/`e`.", "Calls (`a.b()`), `c`'s and `d`/`e`."),
        ("Closes #4 (thanks, @ann).", "Closes `#4` (thanks, `@ann`)."),
        ("Fixes https://example.invalid/issues/4.", "Fixes `https://example.invalid/issues/4`."),
        ("`a`#1", "`a#1`"),
        ("snake_case, _x_ and <b>", r"snake_case, \_x\_ and \<b>"),
    ],
)
def test_code_stays_code_beside_punctuation_and_nothing_else_acts(written, shown):
    assert escaping.text(written, 200) == shown


@pytest.mark.parametrize("item", ["A step", "@字 " * 400], ids=["plain", "wide"])
def test_a_long_plan_fits_a_pull_request(three_tasks, item):
    gathered = report.read(three_tasks.controller.loops, three_tasks.state)
    long = {"title": item, "asked": item, "summary": item * 3, "assumptions": [f"{item}."] * 40}
    tasks = [gathered.facts["tasks"][0] | long] * 200
    gathered = replace(gathered, facts=gathered.facts | {"tasks": tasks})
    text = description.text(gathered, escaping.Anonymous("/project", []))
    assert len(text) < 65_536
    assert re.search(r"- and 1\d\d more", text)


def test_it_cites_only_commits_that_the_branch_has_now(three_tasks, autoloop):
    root = three_tasks.root
    branch = git(root, "branch", "--show-current").strip()
    git(root, "checkout", "-q", "--detach", "HEAD~3")
    git(root, "commit", "-q", "--allow-empty", "-m", "A colleague's")
    git(root, "rebase", "-q", "HEAD", branch)
    git(root, "reset", "-q", "--soft", "HEAD~2")
    git(root, "commit", "-q", "-m", "The rest, squashed")
    cart = git(root, "rev-parse", "HEAD~").strip()
    text = autoloop("report")
    assert f"**T1 Add the cart** ({cart[:7]}):" in text
    assert "**T3 Write the manual**\n" in text
    assert facts_of(autoloop)["tasks"][0]["commit"] == cart


def test_it_does_not_cite_a_plan_that_is_not_committed(chat, autoloop):
    commit_files(chat, {"shop.py": ""})
    chat.write("PLAN.md", "- [ ] T1 Cart\n- [ ] T2 Manual\n")
    chat.start("--plan PLAN.md --debounce 0")
    plans.do(chat, "cart.py")
    assert "PLAN.md" not in autoloop("report")
    assert "PLAN.md" not in facts_of(autoloop)["title"]
