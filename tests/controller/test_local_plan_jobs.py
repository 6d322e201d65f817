"""Jobs land and tick a plan that git ignores, and none of them commits it."""

from dataclasses import replace

import pytest

from autoloop.core.arguments import parse
from autoloop.core.world import Worktree
from autoloop.modes.plan.closing import PlanTick
from autoloop.run import worktree
from autoloop.workspace import worktrees
from tests.controller.landing import chat_in
from tests.controller.test_plans import do, subjects, ticks
from tests.support import DONE, commit_files, git


@pytest.fixture
def plan(chat):
    commit_files(chat, {"shop.py": "old\n", ".gitignore": "PLAN.md\n"})
    chat.write("PLAN.md", "- [ ] T1 Cart\n- [ ] T2 Manual\n")
    root, _, _ = worktree.make(
        chat.root, "plan", Worktree(str(chat.root), "", jobs=2), "PLAN.md", ""
    )
    own = chat_in(root, chat.controller.loops.database)
    own.commands.start(own.origin(), parse("--plan PLAN.md --debounce 0 --stall off"))
    return own


def job(plan, task):
    tree = replace(plan.state.worktree, jobs=0, plan_loop=plan.state.id, task=task)
    tree = replace(tree, plan_root=str(plan.root))
    root, _ = worktrees.add(tree, task, git(plan.root, "rev-parse", "HEAD").strip())
    own = chat_in(root, plan.controller.loops.database)
    own.start(f"--plan PLAN.md --only {task}")
    return own


def test_a_task_is_ticked_only_once_it_has_landed(plan):
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "shop.py", text="cart\n")
    assert "conflict with theirs" in do(second, "shop.py", text="manual\n")
    assert ticks(plan) == "x "
    assert ticks(second) == "x "
    do(second, "shop.py", text="both\n")
    assert ticks(plan) == "xx"
    assert subjects(plan) == ["T1: Cart", "T2: Manual"]
    assert git(plan.root, "log", "--all", "--format=%s", "--", "PLAN.md") == ""


def test_a_task_lands_on_a_new_base(plan):
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "cart.py")
    do(second, "manual.md")
    assert ticks(plan) == "xx"
    assert git(plan.root, "ls-files", "PLAN.md", "manual.md") == "manual.md\n"


def test_a_landing_that_is_cut_off_before_its_tick_is_ticked_on_a_resume(plan, monkeypatch):
    def cut_off(*_):
        raise OSError("Cut off")

    own = job(plan, "T1")
    with monkeypatch.context() as patch:
        patch.setattr(PlanTick, "make", cut_off)
        do(own, "cart.py")
    own.resume()
    assert ticks(plan) == "x "
    assert subjects(plan) == ["T1: Cart"]


def test_a_task_that_needs_no_change_is_only_ticked(plan):
    own = job(plan, "T1")
    for _ in range(2):
        own.reply(f"The cart is there already.\n\n{DONE}", changed_files=False)
    assert ticks(plan) == "  "
    own.resume(accept=True)
    assert own.loop.reason == "done"
    assert ticks(plan) == "x "
    assert subjects(plan) == []
