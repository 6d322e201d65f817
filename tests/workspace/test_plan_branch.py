"""A job's changes are put on a new base without touching the plan."""

import pytest

from autoloop.workspace import plan_branch
from tests.support import git, new_repository

PLAN = "- [ ] T1 One\n- [ ] T2 Two\n"


def commit(root, files):
    for name, text in files.items():
        (root / name).write_text(text)
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Change")
    return git(root, "rev-parse", "HEAD").strip()


@pytest.mark.parametrize("work_files", [{"one.txt": "work\n"}, {}], ids=["with work", "tick only"])
def test_the_plan_has_no_conflict_at_any_moment_at_which_a_kill_could_come(
    tmp_path, monkeypatch, work_files
):
    root = new_repository(tmp_path / "job")
    git(root, "config", "user.name", "test")
    git(root, "config", "user.email", "test@example.invalid")
    since = commit(root, {"PLAN.md": PLAN})
    work = commit(root, {"PLAN.md": PLAN.replace("[ ] T1", "[x] T1"), **work_files})
    git(root, "checkout", "-q", "--detach", since)
    landed_plan = PLAN.replace("[ ] T2", "[x] T2")
    commit(root, {"PLAN.md": landed_plan})
    plans_seen = set()
    run = plan_branch.run_without_hooks

    def look_and_run(*arguments, **options):
        plans_seen.add((root / "PLAN.md").read_text())
        return run(*arguments, **options)

    monkeypatch.setattr(plan_branch, "run_without_hooks", look_and_run)
    assert plan_branch.apply(root, since, work, "PLAN.md") == []
    assert plans_seen == {landed_plan}
    assert git(root, "diff", "--cached", "--name-only").split() == list(work_files)
