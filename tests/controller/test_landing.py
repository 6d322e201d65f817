"""How the tasks of jobs land on their plan's branch. The worktrees, checks and hooks are real."""

import os
import random
import subprocess
import sys

import pytest

from autoloop.core import plan as plans
from autoloop.core.failures import Failure
from autoloop.core.turn import Ending
from autoloop.run import worktree
from tests.controller.landing import job, plan_loop
from tests.controller.test_plans import dirt, do, read, subjects, ticks
from tests.support import DONE, REPOSITORY, edit, git

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n- [ ] T3 Login\n"


@pytest.fixture
def project(chat):
    git(chat.root, "config", "user.name", "test")
    git(chat.root, "config", "user.email", "test@example.invalid")
    chat.write("PLAN.md", PLAN), chat.write("shop.py", "old\n"), chat.write(".gitignore", ".env\n")
    git(chat.root, "add", "-A")
    git(chat.root, "commit", "-qm", "Begin")
    return chat


def tidy(chat):
    return worktree.tidy(chat.state, chat.controller.loops.database)


def branches(chat):
    return git(chat.root, "branch", "--format=%(refname:short)", "--list", "autoloop/*").split()


def test_tasks_land_one_at_a_time_and_the_persons_checkout_is_left_alone(project, autoloop):
    plan = plan_loop(project, "--check true")
    first, second = job(plan, "T1"), job(plan, "T2")
    (
        project.write("mine", "1"),
        git(project.root, "add", "-A"),
        git(project.root, "commit", "-qm", "Mine"),
    )
    second.write(".env", "made by the agent")
    assert (do(second, "manual.md"), do(first, "cart.py")) == (None, None)
    assert (subjects(plan), ticks(plan), dirt(plan)) == (["T2: Manual", "T1: Cart"], "xx ", [])
    assert (subjects(project), ticks(project), dirt(project)) == (["Mine"], "   ", [])
    assert (tidy(first), tidy(second), branches(project)) == ("", "", ["autoloop/plan"])
    assert not second.root.exists()
    kept = second.controller.loops.database.spans(second.state.id)[-1].after
    assert kept in autoloop("history", str(second.state.id))
    store = second.controller.loops.database.store(second.state)
    assert store.git("cat-file", "blob", f"{store.point(kept).tree}:.env") == b"made by the agent"


def test_a_conflict_goes_back_to_the_agent_on_the_new_base_and_markers_never_land(project):
    plan = plan_loop(project)
    first, second = job(plan, "T1"), job(plan, "T2")
    do(first, "shop.py", text="cart\n")
    assert "conflict with theirs in: shop.py" in do(second, "shop.py", text="manual\n")
    assert ("<<<<<<<" in read(second, "shop.py"), ticks(second), ticks(plan)) == (
        True,
        "x  ",
        "x  ",
    )
    assert "markers are left in: shop.py" in second.reply(DONE, changed_files=False)
    assert do(second, "shop.py", text="cart\nmanual\n") is None
    assert (read(plan, "shop.py"), ticks(plan), len(subjects(plan))) == ("cart\nmanual\n", "xx ", 2)


def test_a_failure_that_shows_only_after_the_merge_sets_the_task_aside_and_keeps_it(
    project, autoloop
):
    plan = plan_loop(project, '--check "test ! -f cart.py -o ! -f manual.md"')
    first, second = job(plan, "T1"), job(plan, "T2")
    do(first, "cart.py")
    assert "With their changes a check fails" in do(second, "manual.md")
    while second.reply(DONE, changed_files=False):
        pass
    assert (second.loop.reason, ticks(plan), tidy(second)) == ("set-aside", "x  ", "")
    assert git(project.root, "show", f"{second.state.worktree.branch}:manual.md") == "work\n"
    autoloop("restore", "--task", "T2", "--loop", str(second.state.id))
    assert read(second, "manual.md") == "work\n"


def test_a_check_that_another_task_has_mended_is_held_against_the_next(project):
    plan = plan_loop(project, '--check "test -f cart.py -a ! -f manual.md"')
    first, second = job(plan, "T1"), job(plan, "T2")
    do(first, "cart.py")
    assert "With their changes a check fails" in do(second, "manual.md")


def test_the_persons_edits_in_the_plans_worktree_are_never_written_over(project):
    plan = plan_loop(project)
    own = job(plan, "T1")
    edit(plan.root / "PLAN.md", "Login", "Logout"), plan.write("shop.py", "mine\n")
    assert do(own, "shop.py") is None
    assert ("uncommitted edits of shop.py" in own.state.ending.detail, ticks(plan)) == (True, "   ")
    git(plan.root, "checkout", "shop.py")
    own.resume()
    assert (ticks(plan), "Logout" in read(plan), dirt(plan)) == ("x  ", True, [])


def test_a_limit_that_one_job_meets_holds_back_the_others(project):
    plan = plan_loop(project)
    first, second, jobs = job(plan, "T1"), job(plan, "T2"), plan.controller.jobs
    first.finish(ending=Ending.FAILED, failure=Failure("Slow down", 429, retry_after="900"))
    jobs.look(plan.state.id, [first.state], [])
    jobs.share(second.state.id, plan.state)
    assert (jobs.ready(plan.state.id), second.reply("Working.")) == (None, None)
    second.wait(900)
    assert second.send()


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (PLAN, ["T1", "T2", "T3"]),
        (PLAN.replace("Manual", "Manual (depends on T1)"), ["T1", "T3"]),
        (
            "- [ ] T001 [P] One\n- [ ] T002 [P] Two\n- [ ] T003 Three\n- [ ] T004 [P] Four\n",
            ["T001", "T002"],
        ),
        ("- [ ] T001 One\n- [ ] T002 [P] Two\n", ["T001"]),
    ],
)
def test_marks_and_dependencies_say_what_runs_side_by_side(text, ids):
    assert [task.id for task in plans.read(text).side_by_side(())] == ids


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_kills_and_a_full_disk_land_nothing_twice_or_by_half_and_lose_nothing(project, seed):
    plan, dice = plan_loop(project, "--check true"), random.Random(seed)
    jobs, failures = {task: job(plan, task) for task in ("T1", "T2", "T3")}, 0
    for own in jobs.values():
        own.commands.pause(own.state.id)
        own.finish("Looked.", changed_files=False)
    while waiting := [own for own in jobs.values() if not own.state.ending.ended]:
        own, steps = dice.choice(waiting), dice.randrange(250, 900) if failures < 8 else 10**9
        command = [sys.executable, "-m", "tests.controller.landing", own.root, str(steps)]
        ran = subprocess.run(
            [*command, dice.choice(("kill", "full"))], cwd=REPOSITORY, capture_output=True
        )
        failures += not own.state.ending.ended
        assert steps < 10**9 or own.state.ending.ended, (ran.stderr, own.state.ending)
        landed = [subject[:2] for subject in subjects(plan)]
        ticked = [
            task.id
            for task in plans.read(git(plan.root, "show", "HEAD:PLAN.md")).tasks
            if task.done
        ]
        assert sorted(landed) == ticked
        assert git(
            plan.root, "ls-tree", "--name-only", "HEAD", "--", *map("{}.txt".format, jobs)
        ).count(".txt") == len(ticked)
        git(project.root, "commit", "-qm", "Mine", "--allow-empty")
    assert (failures > 1, ticks(plan), dirt(plan), dirt(project)) == (True, "xxx", [], [])
