"""What the person writes between turns is named in the report if a later turn destroys it."""

import json
import shlex

import pytest

from autoloop.core.turn import TurnMark
from autoloop.loop.attempts import CloseAttempt
from tests.controller.test_plan_authors import PLAN, needs
from tests.controller.test_plans import begin, do, read
from tests.controller.test_shared_repository import hook, posix
from tests.support import git, until

pytestmark = pytest.mark.slow


def begin_with_notes(chat):
    begin(chat, plan=PLAN, **{".gitignore": ".env*\n", "notes": "old\n"})


def in_a_pause(chat, files):
    """The person pauses, writes these files, and resumes."""
    chat.command("pause")
    chat.finish("Stopped.", changed_files=False)
    for name, text in files.items():
        chat.write(name, text)
    chat.resume()


def run_what_the_report_offers(autoloop):
    for need in json.loads(autoloop("report", "--json"))["needs"]:
        for offer in need["commands"]:
            if offer["label"].startswith("Restore"):
                autoloop(*shlex.split(offer["command"])[1:])


def test_it_is_named_and_comes_back_as_the_person_left_it(chat, autoloop):
    chat.write(".env", "KEY=old\n")
    begin_with_notes(chat)
    written = {"notes": "old\nmine\n", "idea": "mine\n", ".env": "KEY=new\n", ".env.local": "B=1\n"}
    in_a_pause(chat, written)
    git(chat.root, "clean", "-qfdx", "--exclude=.opencode")
    git(chat.root, "checkout", "notes")
    do(chat, "cart.py")
    assert needs(autoloop) == {
        "deleted": ["idea"],
        "ignored-deleted": [".env", ".env.local"],
        "overwritten": ["notes"],
    }

    chat.command("pause")
    chat.finish("Stopped.", changed_files=False)
    run_what_the_report_offers(autoloop)
    assert {name: read(chat, name) for name in written} == written
    assert needs(autoloop).keys() == {"stopped"}


def test_nothing_is_named_that_the_person_has_rewritten_or_committed(chat, autoloop):
    chat.write(".env", "KEY=old\n")
    begin_with_notes(chat)
    in_a_pause(chat, {"notes": "first\n", "idea": "mine\n", ".env": "KEY=new\n"})
    chat.command("pause")
    chat.finish("Stopped.", changed_files=False)
    chat.write("notes", "second\n")
    git(chat.root, "add", "idea")
    git(chat.root, "commit", "-qm", "An idea")
    chat.resume()
    do(chat, "idea", text="the agent's\n")
    assert needs(autoloop) == {}


def test_an_ignored_file_that_a_turn_has_written_over_keeps_its_first_copy(chat, autoloop):
    chat.write(".env", "KEY=old\n")
    begin_with_notes(chat)
    chat.write(".env", "KEY=other\n")
    in_a_pause(chat, {".env": "KEY=other\nMORE=1\n"})
    assert needs(autoloop) == {"ignored-overwritten": [".env"]}


def test_an_ignored_file_that_the_agent_rewrites_in_a_pause_keeps_its_first_copy(chat, autoloop):
    chat.write(".env", "KEY=old\n")
    begin_with_notes(chat)
    chat.command("pause")
    chat.finish("Stopped.", changed_files=False)
    chat.write(".env", "KEY=other\n")
    chat.finish(TurnMark.INPUT, "I have rewritten it.")
    chat.resume()
    assert needs(autoloop) == {"ignored-overwritten": [".env"]}


def test_the_agents_work_is_not_the_persons_for_having_been_in_their_stash(chat, autoloop):
    begin_with_notes(chat)
    chat.write("notes", "old\ndraft\n")
    for command in ("push", "pop"):
        chat.command("pause")
        chat.finish("Stopped.", changed_files=False)
        git(chat.root, "stash", command)
        chat.resume()
    do(chat, "notes", "More to do.", "old\nfinal\n")
    assert needs(autoloop) == {}


@posix
def test_lines_that_a_stopped_hook_has_not_put_back_are_named(chat, autoloop):
    begin_with_notes(chat)
    in_a_pause(chat, {"notes": "old\nmine\n"})
    hook(chat, "pre-commit", "echo old > notes; sleep 60")
    with chat.holding(CloseAttempt, lambda command, _: "commit" in command):
        do(chat, "cart.py")
        until(lambda: read(chat, "notes") == "old\n")
        chat.command("pause")
    chat.send()
    assert needs(autoloop)["overwritten"] == ["notes"]
    run_what_the_report_offers(autoloop)
    assert read(chat, "notes") == "old\nmine\n"
