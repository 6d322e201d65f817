"""How the tasks of jobs land on their plan's branch. The worktrees, checks and hooks are real."""

import json
import os
import random

import pytest

from autoloop.core.attempt import TaskName
from autoloop.core.failures import Failure
from autoloop.core.turn import Call, TurnEnding
from autoloop.loop.attempts import CloseAttempt
from autoloop.modes.plan import reading as plans
from autoloop.modes.plan.scheduling import Schedule
from autoloop.modes.plan.state import PlanState
from autoloop.report import status
from autoloop.run import worktree
from autoloop.workspace import plan_branch
from tests.controller import dying
from tests.controller.landing import job, plan_loop
from tests.controller.test_plans import dirt, do, read, subjects, ticks
from tests.support import DONE, commit_files, done_as, edit, git

pytestmark = pytest.mark.slow

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n- [ ] T3 Login\n"


@pytest.fixture
def project(chat):
    return commit_files(chat, {"PLAN.md": PLAN, "shop.py": "old\n", ".gitignore": ".env\n"})


def tidy(chat):
    return worktree.tidy(chat.state, chat.controller.loops.database)


def branches(chat):
    return git(chat.root, "branch", "--format=%(refname:short)", "--list", "autoloop/*").split()


def test_tasks_land_one_at_a_time_and_the_persons_checkout_is_left_alone(project):
    plan = plan_loop(project, "--check true")
    first = job(plan, "T1")
    second = job(plan, "T2")
    (
        project.write("mine", "1"),
        git(project.root, "add", "-A"),
        git(project.root, "commit", "-qm", "Mine"),
    )
    second.write(".env", "made by the agent")
    assert do(second, "manual.md") is None
    assert do(first, "cart.py") is None
    assert subjects(plan) == ["T2: Manual", "T1: Cart"]
    assert ticks(plan) == "xx "
    assert dirt(plan) == []
    assert subjects(project) == ["Mine"]
    assert ticks(project) == "   "
    assert dirt(project) == []
    assert tidy(first) == ""
    assert "saved from the worktree: .env" in tidy(second)
    assert branches(project) == ["autoloop/plan"]
    assert not second.root.exists()
    saved = status.saved_folder(second.state)
    assert (saved / ".env").read_text() == "made by the agent"


def test_the_report_knows_of_a_task_that_landed_just_as_its_job_was_stopped(project, autoloop):
    plan = plan_loop(project)
    Schedule(plan.controller.loops).ready(plan.state.id)
    first = job(plan, "T1")
    _ = job(plan, "T2")
    first.write("cart.py")
    with first.holding(CloseAttempt):
        first.finish(DONE)
        first.command("pause")
    tasks = json.loads(autoloop("report", str(plan.state.id), "--json"))["tasks"]
    assert [(task["outcome"], task["commit"]) for task in tasks] == [
        ("committed", git(plan.root, "rev-parse", "HEAD").strip()),
        ("begun", None),
        ("open", None),
    ]


def test_a_conflict_goes_back_to_the_agent_on_the_new_base_and_markers_never_land(project):
    plan = plan_loop(project)
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "shop.py", text="cart\n")
    assert "conflict with theirs in: shop.py" in do(second, "shop.py", text="manual\n")
    assert "<<<<<<<" in read(second, "shop.py")
    assert ticks(second) == "x  "
    assert ticks(plan) == "x  "
    assert "markers are left in: shop.py" in second.reply(DONE, changed_files=False)
    assert do(second, "shop.py", text="cart\nmanual\n") is None
    assert read(plan, "shop.py") == "cart\nmanual\n"
    assert ticks(plan) == "xx "
    assert len(subjects(plan)) == 2


def test_a_failure_that_shows_only_after_the_merge_sets_the_task_aside_and_keeps_it(
    project, autoloop
):
    plan = plan_loop(project, '--check "test ! -f cart.py -o ! -f manual.md"')
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "cart.py")
    assert "With their changes a check fails" in do(second, "manual.md")
    while second.reply(DONE, changed_files=False):
        pass
    assert second.loop.reason == "set-aside"
    assert ticks(plan) == "x  "
    assert tidy(second) == ""
    assert git(project.root, "show", f"{second.state.worktree.branch}:manual.md") == "work\n"
    autoloop("restore", "--task", "T2", "--loop", str(second.state.id))
    assert read(second, "manual.md") == "work\n"


def test_a_check_that_another_task_has_mended_is_held_against_the_next(project):
    plan = plan_loop(project, '--check "test -f cart.py -a ! -f manual.md"')
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "cart.py")
    assert "With their changes a check fails" in do(second, "manual.md")


def test_the_persons_edits_in_the_plans_worktree_are_never_written_over(project):
    plan = plan_loop(project)
    own = job(plan, "T1")
    edit(plan.root / "PLAN.md", "Login", "Logout"), plan.write("shop.py", "mine\n")
    assert do(own, "shop.py") is None
    assert "uncommitted edits of shop.py" in own.state.ending.detail
    assert ticks(plan) == "   "
    git(plan.root, "checkout", "shop.py")
    own.resume()
    assert ticks(plan) == "x  "
    assert "Logout" in read(plan)
    assert dirt(plan) == []


@pytest.mark.parametrize("change", ["none", "commit", "check"])
def test_a_plan_goes_by_its_last_jobs_checks_only_if_nothing_has_changed_since(project, change):
    plan = plan_loop(project, "--check true")
    jobs = Schedule(plan.controller.loops)
    for task in ("T1", "T2", "T3"):
        own = job(plan, task)
        do(own, task)
        jobs.take_in(plan.state.id, own.state, TaskName(task, task, ""), was_told_to_stop=False)
    if change == "commit":
        git(plan.root, "commit", "-qm", "Mine", "--allow-empty")
    elif change == "check":
        plan.set('--check "test -f never"')
    jobs.finish(plan.state.id)
    assert done_as(plan.state) == ("nothing-broke" if change == "none" else None)
    assert plan.state.needs_baseline == (change != "none")


def test_a_job_follows_its_task_in_the_plan_and_lands_nothing_once_that_is_gone(project):
    plan = plan_loop(project)
    jobs = Schedule(plan.controller.loops)
    first = job(plan, "T1")
    second = job(plan, "T2")
    plan.write("PLAN.md", "- [ ] T1 Cart, with a wish list\n- [ ] T3 Login\n")
    jobs.ready(plan.state.id)
    assert [jobs.reword(one.state.id, plan.state.id) for one in (first, second)] == [True, False]
    assert "wish list" in do(first, "cart.py")
    assert "deleted or reworded" in do(second, "manual.md")
    assert subjects(plan) == ["Edit the plan"]
    plan.commands.cancel(plan.state.id)
    assert first.loop.reason == "cancelled"
    assert (second.root / "manual.md").exists()


def test_nothing_lands_until_an_edit_of_the_plan_that_a_hook_refuses_is_committed(project):
    plan = plan_loop(project)
    own = job(plan, "T1")
    project.write(".git/hooks/commit-msg", '#!/bin/sh\ngrep -q T1 "$1"\n').chmod(0o755)
    plan.write("PLAN.md", (plan.root / "PLAN.md").read_text() + "- [ ] T9 More\n")
    do(own, "cart.py")
    assert f"Commit {plan.root / 'PLAN.md'} yourself" in own.state.ending.detail
    assert subjects(plan) == []
    git(plan.root, "commit", "-qam", "Plan more after T1")
    own.resume()
    assert len(subjects(plan)) == 2


def test_what_a_jobs_agent_adds_to_the_plan_is_listed_and_not_kept(project):
    plan = plan_loop(project)
    own = job(plan, "T1")
    own.mid_turn.before_call(own.state.id, Call("edit", '{"path": "PLAN.md"}'))
    own.write("PLAN.md", f"{PLAN}- [ ] T4 Follow-up\n")
    do(own, "cart.py")
    Schedule(plan.controller.loops).take_in(
        plan.state.id, own.state, TaskName("", "", ""), was_told_to_stop=False
    )
    assert ticks(plan) == "x  "
    assert PlanState.of(plan.state).additions == ("Task T4 Follow-up (not kept)",)
    assert tidy(own) == ""


def test_a_worktree_that_the_persons_environment_imports_from_is_kept(project):
    own = job(plan_loop(project), "T1")
    project.write(".venv/lib/python3/site-packages/shop.pth", str(own.root))
    do(own, "cart.py")
    assert "now imports from it" in tidy(own)


def test_a_job_that_is_cut_off_just_after_it_has_landed_still_gives_its_account(
    project, monkeypatch
):
    def cut_off(*given, advance=plan_branch.advance):
        advance(*given)
        raise OSError("Cut off")

    plan = plan_loop(project)
    own = job(plan, "T1")
    jobs = Schedule(plan.controller.loops)
    loop = plan.state.id
    monkeypatch.setattr(plan_branch, "advance", cut_off)
    do(own, "cart.py")
    assert ticks(plan) == "x  "
    assert [task.id for task in jobs.ready(loop)] == ["T1", "T2", "T3"]
    own.resume()
    jobs.take_in(loop, own.state, TaskName("T1", "T1", "Cart"), was_told_to_stop=False)
    assert [task.id for task in jobs.ready(loop)] == ["T2", "T3"]
    assert PlanState.of(plan.state).unproved == ()
    assert subjects(plan) == ["T1: Cart"]


def test_a_limit_that_one_job_meets_holds_back_the_others(project):
    plan = plan_loop(project)
    first = job(plan, "T1")
    second = job(plan, "T2")
    jobs = Schedule(plan.controller.loops)
    first.finish(ending=TurnEnding.FAILED, failure=Failure("Slow down", 429, retry_after="900"))
    jobs.add_up(plan.state.id, [first.state], [])
    jobs.share(second.state.id, plan.state)
    assert jobs.ready(plan.state.id) is None
    assert second.reply("Working.") is None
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
    plan = plan_loop(project, "--check true")
    dice = random.Random(seed)
    jobs = {task: job(plan, task) for task in ("T1", "T2", "T3")}
    failures = 0
    for own in jobs.values():
        own.commands.pause(own.state.id)
        own.finish("Looked.", changed_files=False)
    while waiting := [own for own in jobs.values() if not own.state.ending.ended]:
        own = dice.choice(waiting)
        steps = dice.randrange(250, 900) if failures < 8 else 10**9
        dying.exit_code_of(dying.land_job, own.root, steps, dice.choice(("kill", "full")))
        failures += not own.state.ending.ended
        assert steps < 10**9 or own.state.ending.ended, own.state.ending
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
    assert failures > 1
    assert ticks(plan) == "xxx"
    assert dirt(plan) == []
    assert dirt(project) == []
