"""Each command says what is gone of a worktree and its branch, and how to get it back."""

import json
import re
import shutil

import pytest

from tests.controller.test_plans import BLOCKED, dirt, do, read, subjects, ticks
from tests.controller.worktrees import Run
from tests.report.terminal import on_terminal
from tests.support import commit_files, git

pytestmark = pytest.mark.slow

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n"
BRANCH = "autoloop/plan"


@pytest.fixture
def project(chat):
    return commit_files(chat, {"PLAN.md": PLAN, ".gitignore": "made\n"})


@pytest.fixture
def paused(project):
    """With one task committed, and the next begun."""

    def agent(own):
        do(own, "cart.py")
        own.write("manual.md", "half")
        own.command("pause")
        own.finish("Working.")

    return Run(project, "--plan PLAN.md", agent, setup="touch made").own


@pytest.fixture
def done(project):
    def agent(own):
        do(own, "cart.py")
        do(own, "manual.md")

    return Run(project, "--plan PLAN.md", agent).own


def follow(said, project, autoloop):
    """Runs each command that is to get something back."""
    commands = re.findall(r"^To get the \w+ back: (.*)", said, re.M)
    assert commands, said
    for command in commands:
        program, *words = command.split()
        if program == "git":
            git(project.root, *words)
        else:
            autoloop(*words)


@pytest.mark.parametrize("gone", ["folder", "branch", "worktree and branch"])
def test_a_paused_loop_goes_on_after_the_printed_commands(project, paused, autoloop, gone):
    if gone == "folder":
        shutil.rmtree(paused.root)
    if "worktree" in gone:
        git(project.root, "worktree", "remove", "--force", paused.root)
    if "branch" in gone:
        git(project.root, "update-ref", "-d", f"refs/heads/{BRANCH}")
    said = autoloop("resume", code=1)
    for line in said.splitlines()[1:]:
        assert line in autoloop("status")
    assert "is gone" in autoloop("diff")
    need = json.loads(autoloop("report", "--json"))["needs"][0]
    assert all(offer["command"] in said for offer in need["commands"])

    follow(said, project, autoloop)
    assert read(paused, "manual.md") == "half"
    assert (paused.root / "made").exists()
    assert "To get the" not in autoloop("status")
    paused.resume()
    do(paused, "manual.md")
    assert subjects(paused) == ["T1: Cart", "T2: Manual"]
    assert dirt(paused) == []


def test_a_task_that_was_set_aside_is_still_tried_again_by_a_resume(project, autoloop):
    def agent(own):
        do(own, "cart.py")
        do(own, "manual.md", BLOCKED)

    own = Run(project, "--plan PLAN.md", agent).own
    shutil.rmtree(own.root)
    follow(autoloop("status"), project, autoloop)
    assert "T2 Manual" in own.resume()


def test_a_cancel_says_what_can_still_be_had(project, paused, autoloop):
    shutil.rmtree(paused.root)
    follow(autoloop("cancel"), project, autoloop)
    assert read(paused, "manual.md") == "half"


def test_a_newer_commit_on_the_branch_is_not_undone_by_getting_the_worktree_back(
    project, paused, autoloop
):
    paused.write("cart.py", "mine")
    git(paused.root, "commit", "-qm", "Mine", "cart.py")
    shutil.rmtree(paused.root)
    follow(autoloop("status"), project, autoloop)
    assert read(paused, "cart.py") == "mine"


def test_the_deleted_branch_of_a_finished_loop_comes_back(project, done, autoloop):
    git(project.root, "branch", "-D", BRANCH)
    said = autoloop("status")
    assert "git merge" not in said + on_terminal(autoloop)
    follow(said, project, autoloop)
    git(project.root, "merge", BRANCH)
    assert ticks(project) == "xx"


def test_a_branch_that_was_merged_and_then_deleted_is_not_missed(project, done, autoloop):
    git(project.root, "merge", BRANCH)
    git(project.root, "branch", "-d", BRANCH)
    assert "is gone" not in on_terminal(autoloop)


def test_a_patch_is_offered_once_git_has_dropped_the_commits(project, done, autoloop):
    git(project.root, "branch", "-D", BRANCH)
    git(project.root, "prune")
    words = re.search(r"as a patch: autoloop (.*)", autoloop("status"))[1].split()
    assert "+++ b/manual.md" in autoloop(*words)


def test_a_restore_makes_the_removed_worktree_of_a_finished_loop_again(project, done, autoloop):
    assert str(done.root) in autoloop("restore", "0")
    assert ticks(done) == "x "
    assert ticks(project) == "  "


def test_a_drop_after_the_merge_names_its_branch_and_how_to_get_it(project, done, autoloop):
    merge = f"git merge {BRANCH}"
    git(project.root, *merge.split()[1:])
    said = autoloop("restore", "--drop", "T1")
    assert f"is dropped on the branch {BRANCH}." in said
    assert f"Your own checkout has not changed. To bring this to it: {merge}\n" in said
    shown = on_terminal(autoloop)
    assert f"taken out of the branch {BRANCH}." in shown
    assert f"Bring the drop to your branch: {merge}\n" in shown

    git(project.root, *merge.split()[1:])
    assert not (project.root / "cart.py").exists()
    assert merge not in on_terminal(autoloop)
