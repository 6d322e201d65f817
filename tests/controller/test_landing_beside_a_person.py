"""A landing harms nothing of a person who is at work in the plan's worktree, or in a job's."""

import subprocess

import pytest

from autoloop.loop.attempts import CloseAttempt
from autoloop.workspace import leftovers, plan_branch, worktrees
from tests.controller.landing import job, plan_loop
from tests.controller.test_plans import do, read, ticks
from tests.support import DONE, commit_files, git, until

pytestmark = pytest.mark.slow

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n"


@pytest.fixture
def plan(chat, monkeypatch):
    monkeypatch.setattr(plan_branch, "LOCK_SECONDS", 0)
    files = {"PLAN.md": PLAN, "shop.py": "old\n", "notes.md": "old\n", ".gitignore": "key\n"}
    return plan_loop(commit_files(chat, files))


def test_edits_in_a_jobs_worktree_stay_or_are_saved_when_it_takes_a_new_base(plan):
    first = job(plan, "T1")
    second = job(plan, "T2")
    do(first, "shop.py", text="cart\n")
    second.write("manual.md", "work\n")
    with second.holding(CloseAttempt, "start"):
        second.finish(DONE)
        second.write("notes.md", "mine\n")
        second.write("shop.py", "mine too\n")
    second.send()
    assert ticks(plan) == "xx"
    assert read(plan, "notes.md") == "old\n"
    assert read(second, "notes.md") == "mine\n"
    saved = leftovers.folder_of(second.root, second.state.worktree)
    assert (saved / "shop.py").read_text() == "mine too\n"


@pytest.mark.parametrize("kind", ["ignored", "skip-worktree", "in the place of a folder"])
def test_a_file_that_git_status_does_not_list_at_that_path_is_not_written_over(plan, kind):
    own = job(plan, "T1")
    name = {"ignored": "key", "skip-worktree": "shop.py"}.get(kind, "docs")
    if kind == "skip-worktree":
        git(plan.root, "update-index", "--skip-worktree", name)
    plan.write(name, "mine")
    own.write(".gitignore", "")
    do(own, "docs/index.md" if name == "docs" else name)
    assert f"uncommitted edits of {name}" in own.state.ending.detail
    assert read(plan, name) == "mine"


def test_the_lock_of_a_persons_git_stays_and_that_of_a_killed_one_goes(plan):
    own = job(plan, "T1")
    lock = worktrees.git_folder(plan.root) / "index.lock"
    old = git(plan.root, "rev-parse", "HEAD").strip()
    git(own.root, "commit", "-qm", "Work", "--allow-empty")
    new = git(own.root, "rev-parse", "HEAD").strip()
    with subprocess.Popen(
        ["git", "update-index", "--stdin"], cwd=plan.root, stdin=subprocess.PIPE
    ) as persons:
        until(lock.exists)
        with pytest.raises(OSError, match="Another git command"):
            plan_branch.advance(plan.root, old, new)
        assert lock.exists()
        persons.kill()
    plan_branch.advance(plan.root, old, new)
    assert git(plan.root, "rev-parse", "HEAD").strip() == new


def test_an_edit_made_after_a_landing_was_cut_off_is_not_written_over(plan, monkeypatch):
    def cut_off(*_):
        raise OSError("Cut off")

    own = job(plan, "T1")
    with monkeypatch.context() as patch:
        patch.setattr(plan_branch, "_move", cut_off)
        do(own, "shop.py")
    plan.write("shop.py", "mine\n")
    own.resume()
    assert read(plan, "shop.py") == "mine\n"
    plan.write("shop.py", "wo")  # as a full disk leaves it
    own.resume()
    assert read(plan, "shop.py") == "work\n"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("switch -qc mine", "no longer on the plan's branch"),
        ("update-ref -d refs/heads/autoloop/plan", "autoloop/plan, is gone"),
        ("update-ref MERGE_HEAD HEAD", "A git merge is in progress"),
    ],
)
def test_nothing_is_committed_while_the_plans_worktree_is_off_its_branch(plan, command, words):
    own = job(plan, "T1")
    git(plan.root, *command.split())
    plan.write("PLAN.md", f"{PLAN}- [ ] T3 Mine\n")
    do(own, "cart.py")
    assert words in own.state.ending.detail
    assert git(plan.root, "log", "--branches", "--format=%s", "--grep=Edit the plan") == ""
