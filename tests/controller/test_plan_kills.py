"""With kills at seeded moments, no task is ticked without its commit, committed twice or lost."""

import os
import random
import re

import pytest

from tests.controller import dying
from tests.support import git

TASKS = ("T1", "T2", "T3", "T4")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_a_plan_outlives_kills(chat, autoloop, seed):
    root = chat.root
    dice = random.Random(seed)
    git(root, "config", "user.name", "test")
    git(root, "config", "user.email", "test@example.invalid")
    plan = chat.write("PLAN.md", "".join(f"- [ ] {name} Step\n" for name in TASKS))
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Begin")
    chat.write("mine", "uncommitted")

    def committed():
        return re.findall(r"^(T\d): Step", git(root, "log", "--format=%s", "--reverse"), re.M)

    kills = 0
    was_in_doubt = False
    code = None
    while code != 0 or chat.loop.reason != "set-aside":
        steps = dice.randrange(150, 500) if kills < 8 else 10**9
        code = dying.exit_code_of(dying.work_through_plan, root, steps)
        assert set(re.findall(r"\[x\] (T\d)", plan.read_text())) <= set(committed())
        assert len(committed()) == len(set(committed()))
        kills += code == dying.KILLED
        if code != dying.KILLED and chat.loop.reason != "set-aside":
            # Nobody saw the end of T2's turn, so the person may have written its file since.
            assert code == 0
            assert was_in_doubt is False
            assert "whose the changes to T2.txt are" in chat.state.ending.detail
            was_in_doubt = True

    assert kills > 1
    assert committed() == re.findall(r"\[x\] (T\d)", plan.read_text()) == ["T1", "T3", "T4"]
    assert git(root, "ls-files").split() == ["PLAN.md", "T1.txt", "T3.txt", "T4.txt"]
    left = ["?? T2.txt", "?? mine"] if was_in_doubt else ["?? mine"]
    assert git(root, "status", "--porcelain").splitlines() == left
    if not was_in_doubt:
        autoloop("restore", "--task", "T2")
    assert (root / "T2.txt").read_text() == "the work of T2\n"
