"""What outlasts a worktree: files that git ignores, and the ticks of a plan that it ignores."""

import json

import pytest

from autoloop.report import status
from autoloop.workspace import leftovers
from tests.controller.test_plans import dirt, do, read, ticks
from tests.controller.test_shared_repository import do_after_git
from tests.controller.worktrees import Run
from tests.support import DONE, commit_files, edit, git

pytestmark = pytest.mark.slow

PLAN = "- [ ] T1 Cart\n- [ ] T2 Manual\n"
IGNORED = "out/\nnode_modules/\n.model_cache/\n/PLAN.md\n"


@pytest.fixture
def project(chat):
    return commit_files(chat, {"shop.py": "old\n", ".gitignore": IGNORED})


def saved(run):
    folder = status.saved_folder(run.own.state)
    return {path: (folder / path).read_text() for path in leftovers.files_at(folder, "")}


@pytest.mark.parametrize("folder", ["out", "node_modules", ".model_cache"])
def test_what_the_agent_writes_in_a_folder_of_the_setups_is_saved(project, folder):
    def agent(own):
        own.write(f"{folder}/deep/results.csv", "42")
        own.write(f"{folder}/table", "filled in")
        do(own, "shop.py")

    setup = f"mkdir {folder} && touch {folder}/table {folder}/untouched"
    run = Run(project, "Measure it", agent, setup)
    assert not run.own.root.exists()
    assert saved(run) == {f"{folder}/deep/results.csv": "42", f"{folder}/table": "filled in"}
    assert str(status.saved_folder(run.own.state)) in run.said


def test_the_run_the_status_and_the_report_say_where_the_saved_files_are(project, autoloop):
    def agent(own):
        own.write("out/results.csv", "42")
        do(own, "shop.py")

    run = Run(project, "Measure it", agent)
    folder = str(status.saved_folder(run.own.state))
    assert f"out/results.csv. See {folder}" in run.said
    assert folder in autoloop("status")
    needs = {one["kind"]: one for one in json.loads(autoloop("report", "--json"))["needs"]}
    assert needs["saved"]["items"] == ["out/results.csv"]


def test_only_the_large_files_of_a_large_tagged_cache_are_dropped(project, monkeypatch):
    monkeypatch.setattr(leftovers, "MOST_CACHE_BYTES", 150)
    monkeypatch.setattr(leftovers, "SMALL_BYTES", 50)

    def agent(own):
        own.write("out/build/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55")
        own.write("out/build/program", "x" * 200)
        own.write("out/build/timings", "1")
        own.write("out/weights", "x" * 200)
        do(own, "shop.py")

    kept = saved(Run(project, "Build it", agent))
    assert sorted(kept) == ["out/build/CACHEDIR.TAG", "out/build/timings", "out/weights"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [("init -q out/clone", "a repository of its own"), ("worktree lock .", "locked")],
)
def test_a_worktree_that_is_more_than_its_files_is_kept(project, command, cause):
    def agent(own):
        git(own.root, *command.split())
        do(own, "shop.py")

    run = Run(project, "Fix it", agent)
    assert cause in run.said
    assert run.own.root.exists()


def both_tasks(own):
    do(own, "cart.py")
    git(own.root, "add", "-A")
    do(own, "manual.md")


@pytest.mark.parametrize("rule", ["committed", "uncommitted", "behind a link"])
def test_an_ignored_plan_is_never_committed_and_gets_its_ticks(project, rule):
    name = "PLAN.md" if rule == "committed" else "notes/plan.md"
    project.write(name, PLAN)
    project.write("notes/.gitignore", "*\n")
    if rule == "behind a link":
        name = "link.md"
        (project.root / name).symlink_to("notes/plan.md")
    before = dirt(project)
    run = Run(project, f"--plan {name}", both_tasks)
    committed = git(project.root, "log", "--name-only", "--format=", "--branches", "^HEAD")
    assert committed.split() == ["manual.md", "cart.py"]
    assert read(project, name) == PLAN.replace("[ ]", "[x]")
    assert dirt(project) == before
    assert not run.own.root.exists()


def test_a_plan_that_the_person_has_edited_meanwhile_gets_only_the_ticks(project):
    project.write("PLAN.md", PLAN)

    def agent(own):
        edit(project.root / "PLAN.md", "- [ ] T2", "- [ ] T9 Mine\n- [ ] T2")
        both_tasks(own)

    run = Run(project, "--plan PLAN.md", agent)
    assert read(project) == "- [x] T1 Cart\n- [ ] T9 Mine\n- [x] T2 Manual\n"
    assert saved(run) == {"PLAN.md": PLAN.replace("[ ]", "[x]")}


def test_a_run_that_stops_early_hands_its_ticks_back_too(project):
    project.write("PLAN.md", PLAN)

    def agent(own):
        own.reply(DONE)
        own.command("cancel")

    Run(project, "--plan PLAN.md", agent)
    assert ticks(project) == "x "


@pytest.mark.parametrize("goes_back", [True, False])
def test_nothing_is_committed_on_a_branch_that_the_agent_makes_there(project, goes_back):
    def agent(own):
        branch = git(own.root, "branch", "--show-current").strip()
        assert f"git switch {branch}" in do_after_git(own, "checkout -qb x", "cart.py")
        if goes_back:
            git(own.root, "switch", "-q", branch)
        own.reply(DONE, changed_files=False)

    run = Run(project, "Add a cart", agent)
    branch = run.own.state.worktree.branch
    assert "cart.py" not in git(project.root, "ls-tree", "--name-only", "x")
    assert ("cart.py" in git(project.root, "ls-tree", "--name-only", branch)) == goes_back
    if not goes_back:
        assert run.own.loop.reason == "error"
        assert read(run.own, "cart.py") == "work\n"
