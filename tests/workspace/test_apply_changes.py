"""Setting work aside and bringing it back, and both that and commits with kills."""

import os
import pickle
import random
import subprocess
import sys
import time

import psutil
import pytest

from autoloop.workspace.checkpoints.apply_changes import apply
from autoloop.workspace.checkpoints.restore import undo
from tests.workspace.conftest import contents
from tests.workspace.working import Desk, text

pytestmark = pytest.mark.slow

# Dies without a word at the nth thing that it does to a file or a process.
KILLED = """
import os, pickle, sys
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints import apply_changes
mine, asked, left, action = pickle.loads(bytes.fromhex(sys.argv[1]))
def count(event, _):
    global left
    if event == "open" or event.startswith(("os.", "subprocess.")):
        left -= 1
    if left < 0:
        os._exit(9)
sys.addaudithook(count)
if action == "commit":
    asked.close(CommandOptions(mine.root, 20, "loop"))
else:
    is_out = action == "out"
    apply_changes.apply(mine, asked.closing.attempt.spans, backwards=is_out, can_undo=not is_out)
"""
SEEDS = range(int(os.environ.get("SEEDS", "4")))


@pytest.fixture
def desk(store):
    return Desk(store)


def start(desk, steps, action):
    asked = desk.closing(ticks=action == "commit")
    given = pickle.dumps((desk.store, asked, steps, action)).hex()
    return subprocess.Popen([sys.executable, "-c", KILLED, given])


def kill(desk, steps, action):
    assert start(desk, steps, action).wait() in (0, 9)


def work_in_turns(desk):
    desk.write({"a": text(l0="mine")})
    desk.git("add a")
    desk.agent({"a": text(l0="mine", l8="draft"), "d/n": "new", "b": None})
    desk.write({"a": text(l0="mine", l4="later", l8="draft")})
    desk.agent({"a": text(l0="mine", l4="later", l8="agent"), "b/c": "new"})


def test_work_is_taken_out_brought_back_and_undone(desk):
    work_in_turns(desk)
    desk.agent({"plan.md": "notes"})
    whole = contents(desk.root)
    out = apply(desk.store, desk.spans, backwards=True, sparing=["plan.md"])
    assert out.changed == ("a", "b", "b/c", "d/n")
    assert out.conflicts == ()
    assert (desk.root / "a").read_text() == text(l0="mine", l4="later")
    assert desk.status() == ["MM a", " M plan.md"]
    assert apply(desk.store, desk.spans, backwards=True, sparing=["plan.md"]) == out
    aside = contents(desk.root)
    apply(desk.store, desk.spans, backwards=False, sparing=["plan.md"], can_undo=True)
    assert contents(desk.root) == whole
    undo(desk.store)
    assert contents(desk.root) == aside


def test_a_file_that_conflicts_is_left_and_named(desk):
    desk.agent({"a": text(l3="agent"), "b": "agent", "d/n": "new", "e": "new", "f": "new"})
    apply(desk.store, desk.spans, backwards=True)
    desk.write({"a": text(l3="mine"), "d": "mine", "e/x": "mine", "f": "mine", ".gitignore": "f"})
    before = contents(desk.root, without=(".git", "b"))
    back = apply(desk.store, desk.spans, backwards=False)
    assert back.changed == ("b",)
    assert back.conflicts == ("a", "d/n", "e", "f")
    assert contents(desk.root, without=(".git", "b")) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_taking_work_out_or_back_is_finished_after_a_kill(desk, seed):
    dice = random.Random(seed)
    work_in_turns(desk)
    whole = contents(desk.root)
    kill(desk, dice.randrange(50, 190), "out")
    assert apply(desk.store, desk.spans, backwards=True).conflicts == ()
    assert (desk.root / "a").read_text() == text(l0="mine", l4="later")
    assert desk.status() == ["MM a"]
    aside = contents(desk.root)
    kill(desk, dice.randrange(50, 190), "in")
    assert apply(desk.store, desk.spans, backwards=False, can_undo=True).conflicts == ()
    assert contents(desk.root) == whole
    undo(desk.store)
    assert contents(desk.root) == aside


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_commit_is_made_once_and_leaves_no_lock(desk, seed):
    dice = random.Random(seed)
    work_in_turns(desk)
    whole = contents(desk.root, without=(".git", "plan.md"))
    for steps in (dice.randrange(150, 300), dice.randrange(60)):
        kill(desk, steps, "commit")
    assert desk.keep(ticks=True).commit
    assert desk.git("log --format=%s").split() == ["One", "Work"]
    assert desk.shown("HEAD:a") == text(l8="agent")
    assert desk.shown(":a") == text(l0="mine", l8="agent")
    assert desk.status() == ["MM a"]
    assert contents(desk.root, without=(".git", "plan.md")) == whole
    assert list(desk.root.glob(".git/*.lock")) == []
    assert list(desk.root.glob(".git/autoloop*")) == []


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
def test_a_commit_that_outlives_its_process_is_ended_before_the_next(desk):
    desk.agent({"a": "agent"})
    desk.hook(
        "pre-commit", "test -e .git/ran && exit; echo $PPID >.git/x; mv .git/x .git/ran; sleep 9"
    )
    with start(desk, 10**6, "commit") as first:
        while first.poll() is None and not (desk.root / ".git/ran").exists():
            time.sleep(0.01)
        orphan = psutil.Process(int((desk.root / ".git/ran").read_text()))
        first.kill()
        assert desk.keep().files == ("a",)
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
    assert desk.git("log --format=%s").split() == ["One", "Work"]


def test_with_all_or_nothing_one_conflict_leaves_every_file_alone(desk):
    desk.agent({"a": text(l3="agent"), "b": "agent"})
    desk.write({"a": text(l3="mine")})
    before = contents(desk.root)
    assert apply(desk.store, desk.spans, backwards=True, all_or_nothing=True).conflicts == ("a",)
    assert contents(desk.root) == before
