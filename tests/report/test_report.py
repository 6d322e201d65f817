"""`autoloop report` as markdown and as JSON."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autoloop.cli import report
from autoloop.core.budget import Usage
from autoloop.report.mode import report_of
from autoloop.report.morning import escaping, markdown
from tests.controller import test_doubts as doubts
from tests.report.conftest import HOSTILE, HOSTILE_NAME, lists
from tests.support import DONE

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def facts_of(autoloop):
    return json.loads(autoloop("report", "--json"))


def test_it_leads_with_what_needs_the_person(night, autoloop):
    text = autoloop("report")
    titles = ["Needs you", "Outcome", "Assumptions", "Iterations", "Review or undo"]
    assert re.findall("^## (.*)", text, re.M) == titles
    for words in ("Which zone", 'autoloop run --resume "note"', "may have changed", "$0.48"):
        assert words in text
    kinds = [need["kind"] for need in facts_of(autoloop)["needs"]]
    assert kinds == ["stopped", "checks", "deleted"]


def test_the_commands_work_as_printed_after_another_loop(night, autoloop):
    night.commands.cancel(night.state.id)
    night.start("Another task")
    night.finish(DONE)
    deleted, *rest = re.findall("^autoloop (.*)", autoloop("report", "1"), re.M)
    autoloop(*shlex.split(deleted))
    assert (night.root / HOSTILE_NAME).exists()
    assert "Deleted" not in autoloop("report", "1")
    assert len(rest) == 7
    for command in rest:
        autoloop(*shlex.split(command))


def test_a_pipe_has_nothing_of_this_machine_and_the_agents_text_stays_text(night, other, autoloop):
    other.start("A second loop, so that a resume needs a session")
    text = autoloop("report", "1")
    for private in (str(night.root), "ses_a", "\x1b"):
        assert private not in text
    html = re.sub(r"(?s)<code>.*?</code>", "", PARSER.render(text))
    assert not re.search(r"<(?:a|img|script|table)\b|@octocat|#1|GH-7|www\.", html)
    assert html.count("<h1>") == 1


@given(st.lists(st.sampled_from([*HOSTILE.split(), *"`\\ \n-+=#>_~1.)&", "```", "1. "])))
def test_no_text_becomes_markup(parts):
    tokens = PARSER.parse(f"- {escaping.text(''.join(parts), 200)}")
    assert len(tokens) in (4, 7)
    for token in tokens:
        for child in token.children or ():
            if child.type != "code_inline":
                assert child.type == "text"
                assert not re.search("[@#<]", child.content)


@pytest.mark.parametrize(
    ("flags", "words"),
    [("", "On the agent's word: there is no check"), ("--check true", "are current")],
)
def test_a_done_says_what_it_rests_on_and_no_cost_that_is_unknown(chat, autoloop, flags, words):
    chat.start(f"{flags} Fix it")
    assert "still going" in autoloop("report")
    chat.finish(DONE)
    text = autoloop("report")
    assert words in text
    assert "Nothing needs you." in text
    assert "$0" not in text
    assert facts_of(autoloop)["outcome"]["cost"] is None


@pytest.mark.parametrize(("cost", "words"), [(0.028, " $0.03"), (0.004, "under $0.01")])
def test_a_cost_is_shown_no_finer_than_it_is_rounded(chat, autoloop, cost, words):
    chat.start("Fix it")
    chat.finish(DONE, usage=(("r1", Usage(10, 10, cost=cost, requests=1)),))
    assert f"{words}\n" in autoloop("report")


def test_what_is_to_be_accepted_comes_with_its_command(chat, autoloop):
    chat.write("golden", "1")
    chat.start("--pin golden Fix it")
    chat.write("golden", "2")
    chat.finish(DONE)
    assert "autoloop run --resume --accept" in autoloop("report")


@pytest.mark.parametrize("later_turns", [0, 1])
def test_a_bent_test_is_named_when_a_limit_stops_the_loop(chat, autoloop, later_turns):
    doubts.start(chat, f"--max {later_turns} {doubts.UNITTEST}")
    chat.write("test_shapes.py", doubts.EDITED)
    for text in [DONE, "Thinking about it."][: later_turns + 1]:
        chat.reply(text)
    assert chat.loop.reason == "max-iterations"
    for command in ("report", "status", "watch"):
        assert "test_square was changed" in autoloop(command).replace("`", "")

    assert "undo it, or say why" in chat.resume()
    chat.write("test_shapes.py", doubts.TESTS)
    chat.write("shapes.py", doubts.RIGHT)
    chat.finish(DONE)
    assert chat.loop.reason == "done"
    assert facts_of(autoloop)["needs"] == []


def test_with_pruned_checkpoints_it_offers_no_restore(night, autoloop):
    shutil.rmtree(night.controller.loops.database.checkpoint_folder)
    text = autoloop("report")
    assert "pruned" in text
    assert "notes.txt" in text
    assert "restore" not in text
    autoloop("report", "--html", "page.html")


def test_with_no_checkpoints_it_says_why(chat, autoloop, monkeypatch):
    monkeypatch.setenv("PATH", "")
    chat.start()
    chat.finish(DONE)
    assert "nothing can be restored: git is not on PATH" in autoloop("report")


def test_secrets_are_masked_in_every_form(chat, autoloop, monkeypatch):
    chat.start()
    secret = "sk-9f8e7d6c5b4a39281706"
    chat.write(secret, f"key = {secret}\n")
    chat.reply(lists(f"Used {secret}"))
    monkeypatch.setenv("MY_API_KEY", secret)
    assert secret not in autoloop("report")
    assert secret not in autoloop("report", "--json", "--html", "page.html")
    assert secret not in (chat.root / "src/page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("item", ["A step", "@字 " * 400])
def test_a_long_loop_fits_a_pull_request(night, autoloop, item):
    facts = facts_of(autoloop)
    one = facts["iterations"][2] | {"completed": [item] * 40}
    facts["iterations"] = [one | {"iteration": number} for number in range(2000)]
    facts["assumptions"] = [item] * 2000
    facts["outcome"]["completed"] = [item] * 2000
    text = "\n\n".join(markdown.blocks(facts, report_of(night.state)))
    assert len(text) < 65_536
    assert re.search(r"(?s)Iterations 3 to 19\d\d are left out.*Iteration 1999.*restore", text)


def test_a_terminal_gets_no_markup_and_no_broken_command(night, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    loops = night.controller.loops
    facts, _ = report.read(loops, night.state)
    report.show(facts, loops, night.state)
    text = capsys.readouterr().out
    assert "autoloop restore start --loop 1" in text
    assert "## " not in text


def test_a_pipe_loads_no_library_for_drawing():
    code = "import sys, autoloop.cli.main; print({'jinja2', 'pygments', 'rich'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
