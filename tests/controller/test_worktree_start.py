"""What a new worktree lacks of the person's checkout: hooks, and the files that git ignores."""

import pytest

from autoloop.core.errors import UsageError
from tests.controller.landing import chat_in
from tests.controller.test_plans import dirt
from tests.controller.worktrees import Run
from tests.support import DONE, commit_files, git, new_repository

pytestmark = pytest.mark.slow


@pytest.fixture
def project(chat):
    return commit_files(chat, {"shop.py": "old\n", ".gitignore": "secrets/\n"})


def add_hook(project, path, script):
    project.write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_a_check_that_fails_for_want_of_an_ignored_file_refuses_the_start(project):
    key = project.write("secrets/key", "1")
    check = "--check 'echo used >> secrets/key && touch left-behind'"
    with pytest.raises(UsageError, match=r"secrets/\. Add --setup"):
        Run(project, f"{check} Fix it")
    assert key.read_text() == "1"
    assert dirt(project) == []
    assert git(project.root, "branch", "--list", "autoloop/*") == ""
    assert Run(project, f"{check} Fix it", setup="mkdir secrets").own.loop.reason == "done"


@pytest.mark.parametrize(
    "check",
    ["test -f work", "test -f work -o -f untracked", "test -f work || grep new shop.py"],
    ids=["in both", "without an untracked file", "without an uncommitted edit"],
)
def test_a_check_that_fails_for_another_reason_starts(project, check):
    project.write("secrets/key", "1")
    project.write("untracked")
    project.write("shop.py", "new\n")
    assert Run(project, f"--check '{check}' Fix it").own.loop.reason == "done"


def test_what_the_first_look_at_a_check_writes_is_not_committed(project):
    project.write("secrets/key", "1")
    run = Run(project, "--check 'echo ran >> log' Fix it")
    assert git(project.root, "show", "--name-only", "--format=", "autoloop/fix-it") == "work\n"
    assert not run.own.root.exists()


def test_a_new_plan_is_committed_in_the_logs_style_through_hooks_that_need_the_setup(project):
    git(project.root, "commit", "--amend", "-qm", "feat(shop): begin")
    project.write("PLAN.md", "- [ ] T1 Cart  \n")
    add_hook(project, ".git/hooks/commit-msg", "test -d secrets")
    mend = "grep -q ' $' PLAN.md || exit 0; echo '- [ ] T1 Cart' > PLAN.md; exit 1"
    add_hook(project, ".git/hooks/pre-commit", mend)
    Run(project, "--plan PLAN.md", setup="mkdir secrets")
    first = git(project.root, "show", "--format=%s", "autoloop/plan~1")
    assert first.startswith("docs: add the plan\n")
    assert first.endswith("+- [ ] T1 Cart\n")


def test_a_hook_that_refuses_a_new_plan_refuses_the_start(project):
    project.write("PLAN.md", "- [ ] T1 Cart\n")
    add_hook(project, ".git/hooks/commit-msg", "echo Name a ticket; exit 1")
    with pytest.raises(UsageError, match=r"Commit PLAN\.md yourself first.* Name a ticket"):
        Run(project, "--plan PLAN.md")
    assert git(project.root, "branch", "--list", "autoloop/*") == ""


def test_hooks_in_an_ignored_folder_run_in_the_worktree(project):
    add_hook(project, ".hooks/_/commit-msg", 'sh "$(dirname "$0")/../sign" "$1"')
    project.write(".hooks/sign", 'echo "Seen-by: hook" >> "$1"\n')
    project.write(".hooks/.gitignore", "*\n")
    git(project.root, "config", "core.hooksPath", ".hooks/_")
    run = Run(project, "Fix it")
    shown = git(project.root, "show", "--name-only", "autoloop/fix-it")
    assert "Seen-by: hook" in shown
    assert ".hooks" not in shown
    assert "saved" not in run.said


def test_the_start_names_the_hooks_that_will_not_run(project):
    add_hook(project, ".git/hooks/pre-commit", "true")
    git(project.root, "config", "core.hooksPath", ".git/hooks")
    assert "will not run in the worktree: pre-commit" in Run(project, "Fix it").said


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg"])
def test_a_hook_that_needs_an_ignored_program_refuses_the_start(project, hook):
    add_hook(project, "secrets/lint", "true")
    add_hook(project, f".git/hooks/{hook}", "secrets/lint")
    with pytest.raises(UsageError, match=f"Your {hook} hook fails in a new worktree"):
        Run(project, "Fix it")
    run = Run(project, "--commit off Fix it", lambda own: own.reply(DONE))
    assert run.own.loop.reason == "done"


def test_a_hook_that_a_space_in_the_projects_path_would_break_refuses_the_start(chat, tmp_path):
    spaced = chat_in(new_repository(tmp_path / "my shop"), chat.controller.loops.database)
    commit_files(spaced, {"shop.py": "old\n"})
    add_hook(spaced, ".git/hooks/commit-msg", "grep -q . $1")
    with pytest.raises(UsageError, match="with the quotes"):
        Run(spaced, "Fix it")
    add_hook(spaced, ".git/hooks/commit-msg", 'grep -q . "$1"')
    assert Run(spaced, "Fix it").own.loop.reason == "done"
