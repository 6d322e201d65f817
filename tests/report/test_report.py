"""`autoloop report` in a terminal and as JSON."""

import json
import re
import shlex
import shutil

import pytest

from autoloop.core.budget import Usage
from tests.controller import test_doubts as doubts
from tests.report.conftest import HOSTILE_NAME, lists
from tests.report.terminal import on_terminal
from tests.support import DONE


def facts_of(autoloop):
    return json.loads(autoloop("report", "--json"))


def test_it_leads_with_what_needs_the_person(night, autoloop):
    text = on_terminal(autoloop)
    titles = ["Needs you", "The work", "Read or undo"]
    assert [line for line in text.splitlines() if line in titles] == titles
    assert '│ Which zone is meant?\n  Answer it: autoloop run --resume "your answer"' in text
    for words in ("Which zone", "may have changed", "test -f fixed", "$1.09"):
        assert text.count(words) == 1
    assert "\x1b" not in text
    kinds = [need["kind"] for need in facts_of(autoloop)["needs"]]
    assert kinds == ["stopped", "checks", "deleted"]


def test_the_commands_work_as_printed_after_another_loop(night, autoloop):
    night.commands.cancel(night.state.id)
    night.start("Another task")
    night.finish(DONE)
    deleted, *rest = re.findall("[ :] autoloop (.*)", on_terminal(autoloop, "1"))
    autoloop(*shlex.split(deleted))
    assert (night.root / HOSTILE_NAME).exists()
    assert "Deleted" not in on_terminal(autoloop, "1")
    assert len(rest) == 7
    for command in rest:
        autoloop(*shlex.split(command))


@pytest.mark.parametrize(
    ("flags", "words"),
    [("", "On the agent's word: there is no check"), ("--check true", "Passed: true")],
)
def test_a_done_says_what_it_rests_on_and_no_cost_that_is_unknown(chat, autoloop, flags, words):
    chat.start(f"{flags} Fix it")
    assert "still going" in on_terminal(autoloop)
    chat.finish(DONE)
    text = on_terminal(autoloop)
    assert words in text
    assert "Nothing needs you." in text
    assert "$0" not in text
    assert facts_of(autoloop)["outcome"]["cost"] is None


@pytest.mark.parametrize(("cost", "words"), [(0.028, " $0.03"), (0.004, "under $0.01")])
def test_a_cost_is_shown_no_finer_than_it_is_rounded(chat, autoloop, cost, words):
    chat.start("Fix it")
    chat.finish(DONE, usage=(("r1", Usage(10, 10, cost=cost, requests=1)),))
    assert f"{words}\n" in on_terminal(autoloop)


def test_what_is_to_be_accepted_comes_with_its_command(chat, autoloop):
    chat.write("golden", "1")
    chat.start("--pin golden Fix it")
    chat.write("golden", "2")
    chat.finish(DONE)
    assert "autoloop run --resume --accept" in on_terminal(autoloop)


@pytest.mark.parametrize("later_turns", [0, 1])
def test_a_bent_test_is_named_when_a_limit_stops_the_loop(chat, autoloop, later_turns):
    doubts.start(chat, f"--max {later_turns} {doubts.UNITTEST}")
    chat.write("test_shapes.py", doubts.EDITED)
    for text in [DONE, "Thinking about it."][: later_turns + 1]:
        chat.reply(text)
    assert chat.loop.reason == "max-iterations"
    for shown in (on_terminal(autoloop), *map(autoloop, ("report", "status", "watch"))):
        assert "test_square was changed" in shown

    assert "undo it, or say why" in chat.resume()
    chat.write("test_shapes.py", doubts.TESTS)
    chat.write("shapes.py", doubts.RIGHT)
    chat.finish(DONE)
    assert chat.loop.reason == "done"
    assert facts_of(autoloop)["needs"] == []


def test_with_pruned_checkpoints_it_offers_no_restore(night, autoloop):
    shutil.rmtree(night.controller.loops.database.checkpoint_folder)
    text = on_terminal(autoloop)
    assert "pruned" in text
    assert "notes.txt" in text
    assert "restore" not in text
    autoloop("report", "--html", "page.html")


def test_with_no_checkpoints_it_says_why(chat, autoloop, monkeypatch):
    monkeypatch.setenv("PATH", "")
    chat.start()
    chat.finish(DONE)
    assert "nothing can be restored: git is not on PATH" in on_terminal(autoloop)


def test_secrets_are_masked_in_every_form(chat, autoloop, monkeypatch):
    chat.start()
    secret = "sk-9f8e7d6c5b4a39281706"
    chat.write(secret, f"key = {secret}\n")
    chat.reply(lists(f"Used {secret}"))
    monkeypatch.setenv("MY_API_KEY", secret)
    assert secret not in on_terminal(autoloop)
    assert secret not in autoloop("report")
    assert secret not in autoloop("report", "--json", "--html", "page.html")
    assert secret not in (chat.root / "src/page.html").read_text(encoding="utf-8")


def test_a_narrow_terminal_breaks_no_command(night, autoloop):
    assert "    autoloop restore start --loop 1\n" in on_terminal(autoloop, columns=30)


def test_iterations_are_counted_as_the_limit_counts_them(chat, autoloop):
    chat.start("--max 2 --debounce 0 Fix it")
    for _ in range(3):
        chat.reply("Working.")
    autoloop("report", "--html", "page.html")
    assert "The first turn and 2 iterations" in (chat.root / "src/page.html").read_text("utf-8")
