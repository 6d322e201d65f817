"""With kills at seeded moments, no task is ticked without its commit, committed twice or lost."""

import os
import random
import re

import pytest

from tests.controller import dying
from tests.support import git

TASKS = ("T1", "T2", "T3", "T4")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_a_plan_outlives_kills(chat, autoloop, seed):
    root, dice = chat.root, random.Random(seed)
    git(root, "config", "user.name", "test")
    git(root, "config", "user.email", "test@example.invalid")
    plan = chat.write("PLAN.md", "".join(f"- [ ] {name} Step\n" for name in TASKS))
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Begin")
    chat.write("mine", "uncommitted")

    def committed():
        return re.findall(r"^(T\d): Step", git(root, "log", "--format=%s", "--reverse"), re.M)

    kills = 0
    while True:
        steps = dice.randrange(150, 700) if kills < 12 else 10**9
        code = dying.exit_code_of(dying.work_through_plan, root, steps)
        assert set(re.findall(r"\[x\] (T\d)", plan.read_text())) <= set(committed())
        assert len(committed()) == len(set(committed()))
        if code != dying.KILLED:
            break
        kills += 1

    assert (code, kills > 1, chat.loop.reason) == (0, True, "set-aside")
    assert committed() == re.findall(r"\[x\] (T\d)", plan.read_text()) == ["T1", "T3", "T4"]
    assert git(root, "ls-files").split() == ["PLAN.md", "T1.txt", "T3.txt", "T4.txt"]
    assert git(root, "status", "--porcelain").splitlines() == ["?? mine"]
    autoloop("restore", "--task", "T2")
    assert (root / "T2.txt").read_text() == "the work of T2\n"
