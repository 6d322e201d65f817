"""`autoloop watch`, on a terminal and in a pipe, and the view that it shares with the panel."""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from autoloop.cli.watch import Board
from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.turn import TurnEnding
from autoloop.report import view
from autoloop.system.process import process_of
from tests.hosts.screen import terminal
from tests.support import DONE, git, ruling

WATCH = (sys.executable, "-m", "autoloop", "watch")
LISTS = "## Completed\n- [x] Lexer\n## Next Steps\n- [ ] [red]Grammar[/red] \x1b[2J :smile:"


@pytest.fixture(autouse=True)
def real_clock(controller):
    controller.loops.clock = time.time


def watching(chat, *flags, size, **variables):
    environment = {"HOME": os.environ["HOME"], "LANG": "C.UTF-8", "TERM": "xterm", **variables}
    project = SimpleNamespace(folder=chat.root, home=SimpleNamespace(environment=environment))
    return terminal(project, *WATCH, *flags, size=size)


def rows(chat):
    seen = view.of(chat.state, chat.now)
    return [f"{row.label} {row.text}".strip() for row in (*seen.head, *seen.figures, *seen.lists)]


@pytest.mark.parametrize("size", [(24, 80), (40, 160), (30, 40)], ids=str)
def test_a_loop_through_its_states_with_the_keys(chat, size):
    chat.controller.loops.database.add_listener(process_of(os.getpid()), chat.owner)
    with watching(chat, size=size) as screen:
        screen.shows("No loop in")
        chat.start("--debounce 0 --max 4 --cost 5 --check 'test -f ok' Fix the parser")
        chat.reply(LISTS, usage=(("a", Usage(12_000, 300, cost=1.5)),))
        for words in (
            "Running",
            "███░░░░░░░░░ 1/4",
            "12.3k",
            "$1.50 of $5.00",
            "not run since the last",
        ):
            screen.shows(words)
        screen.shows("[red]Grammar[/red] [2J :smile:")

        chat.finish(ending=TurnEnding.FAILED, failure=Failure("Slow down", 429, "600"))
        screen.shows("Waiting for a rate limit")
        screen.shows("then it retries")
        screen.process.send("p")
        screen.shows("To go on: autoloop resume")
        screen.process.send("r")
        screen.hides("Paused")
        screen.process.send("cn")
        chat.send()
        chat.write("ok")
        chat.finish(DONE)
        screen.shows("2 files changed")
        screen.process.send("q")
        screen.until(lambda: not screen.process.isalive())
        for words in ("Done", "✓ Lexer", "1/1 passing", "$1.50"):
            screen.shows(words)
    assert chat.loop.reason == "done"


def test_keys_reach_the_selected_loop_and_no_color_is_respected(chat, other):
    chat.start("Fix the lexer")
    other.start("Fix the parser")
    with watching(chat, "--all", size=(12, 80), NO_COLOR="1") as screen:
        screen.shows("loop 2 in project: Fix the parser · Running 0/25")
        screen.process.send("\x1b[Bc")
        screen.shows("Cancel loop 2 in project and delete its state file? y/n")
        screen.process.send("y")
        screen.shows("Cancelled")
        assert screen.colors() == {"default"}
    assert chat.loop.active is True
    assert other.loop.reason == "cancelled"


def test_an_agents_shell_gets_no_keys(chat):
    chat.start()
    with watching(chat, size=(24, 80), OPENCODE_SESSION_ID="ses_a") as screen:
        screen.shows("Ctrl-C quits")
        assert screen.colors() != {"default"}


def test_a_pipe_gets_plain_lines_until_no_loop_is_at_work(chat):
    chat.start()
    with subprocess.Popen(WATCH, cwd=chat.root, stdout=subprocess.PIPE, encoding="utf-8") as watch:
        assert watch.stdout.readline() == "Running  loop 1\n"
        chat.reply(LISTS)
        chat.finish(DONE)
        rest = watch.stdout.read()
    assert watch.returncode == 0
    assert "\x1b" not in rest
    assert "Done  loop 1\n  Fix the parser\n  The agent promised DONE." in rest


def test_guards_and_the_judge_show_once_there_is_something_to_say(chat):
    chat.rulings += [ruling("continue", "No docs yet.")] * 2
    chat.start("--judge --debounce 0 Fix it")
    assert [row for row in rows(chat) if row.startswith(("Guards", "Judge"))] == []
    for _ in range(2):
        chat.reply("Thinking.", tool=False)
    assert "Guards no tool used 2/3, same reply 2/3" in rows(chat)
    assert "Judge continue: No docs yet." in rows(chat)


def test_the_files_changed_are_those_since_the_start_committed_or_not(chat):
    def commit():
        git(chat.root, "add", "--all", "--", ":!untracked before", ":!src")
        git(chat.root, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "x")

    for name in ("kept", "edited", "gone before", "gone", "untracked before", "moved", "same"):
        chat.write(name, "old")
    commit()
    chat.write("kept", "changed before")
    (chat.root / "gone before").unlink()
    chat.start()
    for name in ("edited", "src/né w.py"):
        chat.write(name, "new")
    (chat.root / "gone").unlink()
    (chat.root / "moved").rename(chat.root / "here")
    commit()
    chat.write("same", "old")
    chat.finish(DONE)
    assert chat.state.ending.changes.names == ("edited", "gone", "here", "moved", "src/né w.py")


def test_a_loop_that_is_pruned_leaves_the_board(chat):
    chat.start()
    chat.commands.pause(chat.state.id)
    board = Board(chat.controller.loops, everywhere=True)
    chat.file.unlink()
    chat.controller.loops.database.prune(chat.root, chat.now + 100 * 86400)
    board.look()
    assert board.states == {}
