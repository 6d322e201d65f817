"""A commit holds the agent's work and none of the person's, with real git."""

import os

import pytest

from autoloop.core.attempt import Objection
from autoloop.workspace import project
from autoloop.workspace.attempts import position
from autoloop.workspace.commits import history, indexes
from autoloop.workspace.commits.readiness import Readiness, readiness
from tests.support import new_repository
from tests.workspace.conftest import commit, contents, write
from tests.workspace.working import PLAN, Desk, text

posix = pytest.mark.skipif(os.name == "nt", reason="needs modes, links or sh")
TICKED = PLAN.replace("[ ] T1", "[x] T1")


@pytest.fixture
def desk(store):
    return Desk(store)


def test_the_persons_work_stays_staged_or_unstaged_and_out_of_the_commit(desk):
    desk.write({"a": text(l0="staged"), "b": "staged", "plan.md": f"{PLAN}\nmine\n"})
    desk.git("add .")
    desk.write({"a": text(l0="staged", l4="mine"), "notes": "mine"})
    desk.agent({"a": text(l0="staged", l4="mine", l8="agent"), "d/é *": "new"})
    desk.write({"a": text(l0="staged", l4="mine", l8="agent", l6="later")})
    desk.agent({"a": text(l0="staged", l4="mine", l8="again", l6="later")})
    before = contents(desk.root, without=(".git", "plan.md"))
    made = desk.keep(ticks=True, message="# $(touch x) `y`\n\nBody")
    assert made.files == ("a", "d/é *", "plan.md")
    assert desk.shown("HEAD:a") == text(l8="again")
    assert desk.shown(":a") == text(l0="staged", l8="again")
    assert desk.shown("HEAD:plan.md") == TICKED
    assert desk.shown(":plan.md") == f"{TICKED}\nmine\n"
    assert desk.shown(":b") == "staged"
    assert contents(desk.root, without=(".git", "plan.md")) == before
    message = desk.git("log -1 --format=%B").strip()
    assert message == "# $(touch x) `y`\n\nBody\n\nAutoloop-Task: loop 1"
    assert history.find(desk.root, "loop 1") == made.commit
    assert history.find(desk.root, "loop") == ""
    assert desk.keep(ticks=True) == made


@pytest.mark.parametrize(
    ("mine", "agents", "file"),
    [
        ({"a": text(l3="mine")}, {"a": text(l3="agent")}, "a"),
        ({"a": text(l3="mine")}, {"a": None}, "a"),
        ({"a": text(l3="\0")}, {"a": text(l3="\0", l9="agent")}, "a"),
        ({"n": text()}, {"n": text(l9="agent")}, "n"),
        ({"n": "mine"}, {"n": None, "m": "mine"}, "m"),
    ],
)
def test_what_cannot_be_told_apart_is_not_committed_or_ticked(desk, mine, agents, file):
    desk.write(mine)
    desk.agent(agents | {"b": "agent"})
    head = project.head(desk.root)
    status = desk.status()
    assert f"uncommitted ones in {file}." in desk.keep(ticks=True).error
    assert project.head(desk.root) == head
    assert desk.status() == status

    desk.git("add -A")
    desk.git("commit -qm Mine")
    assert desk.keep(ticks=True).files == ("plan.md",)


def test_work_that_is_only_in_the_index_is_not_lost(desk):
    desk.write({"a": text(l3="staged")})
    desk.git("add a")
    desk.write({"a": text()})
    desk.agent({"a": text(l3="agent")})
    assert "uncommitted ones in a" in desk.keep().error


@pytest.mark.parametrize("verb", ["add a n", "commit -qm draft a n"])
def test_the_agents_drafts_are_kept_or_replaced(desk, verb):
    draft = {"a": text(l1="debug", l8="draft"), "n": "draft"}
    desk.agent(draft, "add -N n", verb, {"a": text(l8="final"), "n": "final"})
    assert desk.keep().commit
    assert desk.status() == []
    assert desk.git("diff-files") == ""
    assert ("draft" in desk.git("log --format=%s")) == verb.startswith("commit")


def test_what_the_agent_committed_is_not_committed_twice(desk):
    desk.agent({"a": text(l1="agent")}, "commit -qam mine")
    assert desk.keep().commit == ""
    assert desk.keep(ticks=True).files == ("plan.md",)


def test_a_file_that_the_agent_committed_and_then_removed_goes(desk):
    desk.agent({"scratch": "x", "a": "x"}, "add .", "commit -qm x", {"scratch": None, "a": text()})
    desk.agent({"b": "agent"})
    assert desk.keep().files == ("a", "b", "scratch")
    assert desk.status() == []


def test_a_commit_of_the_persons_meanwhile_is_kept(desk):
    desk.agent({"a": text(l8="agent")})
    desk.write({"a": text(l1="mine"), "b": "mine"})
    desk.git("commit -qam mine")
    desk.write({"a": text(l1="mine", l8="agent")})
    assert desk.keep().files == ("a",)
    assert desk.status() == []


@pytest.mark.parametrize("undoing", ["checkout a", "stash -u"])
def test_what_the_person_has_taken_out_of_the_files_again_is_not_committed(desk, undoing):
    desk.agent({"a": text(l1="unwanted")})
    desk.git(undoing)
    desk.agent({"a": text(l8="wanted")})
    desk.keep()
    assert desk.shown("HEAD:a") == text(l8="wanted")
    assert desk.status() == []


@pytest.mark.parametrize("flag", ["skip-worktree", "assume-unchanged"])
def test_a_flag_in_the_index_stays_and_so_do_the_lines_that_it_hides(desk, flag):
    desk.git(f"update-index --{flag} a")
    desk.write({"a": text(l0="password")})
    flags = desk.git("ls-files -v")
    desk.agent({"a": text(l0="password", l8="agent")})
    desk.keep()
    assert desk.shown("HEAD:a") == text(l8="agent")
    assert desk.git("ls-files -v") == flags
    assert desk.git("diff") == ""


@posix
def test_line_ends_filters_modes_and_links_are_as_git_add_has_them(desk):
    def add_link_and_script():
        (desk.root / "link").symlink_to("a")
        write(desk.root, "run", "x", 0o755)

    desk.write({"old.txt": "1\r\n"})
    commit(desk.root)
    write(desk.root, "upper", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    desk.git("config filter.up.clean ./upper")
    desk.write({".gitattributes": "* text=auto\n*.up filter=up\n", "f.up": text()})
    commit(desk.root)
    desk.write({"a": text(l0="mine").replace("\n", "\r\n")})
    desk.agent({"a": text(l0="mine", l8="agent").replace("\n", "\r\n"), "old.txt": "2\r\n"})
    desk.agent({"f.up": text(l1="agent"), "b": None}, {"b/c": "1\r\n"}, add_link_and_script)
    assert desk.keep().commit
    assert desk.shown("HEAD:a") == text(l8="agent")
    desk.git("add -A")
    assert desk.status() == ["M  a"]


def test_a_first_commit_leaves_an_untracked_plan_out(store):
    desk = Desk(store, is_born=False)
    assert readiness(desk.root).branch.endswith("(no commits yet)")
    assert history.find(desk.root, "loop 1") == ""
    desk.write({"plan.md": PLAN})
    desk.agent({"a": "agent"})
    assert desk.keep(ticks=True).files == ("a",)
    assert desk.status() == ["?? plan.md"]


def test_a_secret_that_git_ceases_to_ignore_stays_out_and_is_named(desk):
    desk.write({".gitignore": ".env\n", ".env": "secret"})
    commit(desk.root)
    desk.agent({"a": "agent", ".gitignore": ""})
    made = desk.keep()
    assert made.files == (".gitignore", "a")
    assert ".env" in made.remark


def test_work_in_a_nested_repository_is_named_to_the_agent(desk):
    write(new_repository(desk.root / "inner"), "x", "1")
    commit(desk.root / "inner")
    commit(desk.root)
    desk.agent({"inner/x": "2", "a": "agent"})
    closed = desk.keep()
    assert closed.objection is Objection.LACKING
    assert "inner/x" in closed.refusal


@posix
def test_a_hook_may_refuse_hang_or_ask(desk):
    desk.agent({"a": "agent"})
    desk.hook("pre-commit", "git diff --cached --name-only; read x </dev/tty; echo no >&2; exit 1")
    refused = desk.keep(ticks=True)
    assert refused.objection is Objection.TO_FILES
    assert refused.refusal.startswith("a\n")
    assert refused.refusal.endswith("no")
    desk.hook("pre-commit", "sleep 30")
    with pytest.raises(OSError, match=r"ended after 0\.2 seconds"):
        desk.keep(ticks=True, seconds=0.2)
    assert desk.status() == [" M a"]
    assert list((desk.root / ".git").glob("autoloop*")) == []


@posix
@pytest.mark.parametrize("hook", ["commit-msg", "prepare-commit-msg"])
def test_a_hook_for_the_message_objects_to_that(desk, hook):
    desk.agent({"a": "agent"})
    desk.hook("pre-commit", "git -c core.hooksPath=/nowhere no-such-command; true")
    desk.hook(hook, "exit 1")
    assert desk.keep().objection is Objection.TO_MESSAGE


@posix
def test_a_hook_that_reformats_leaves_a_consistent_index(desk):
    desk.agent({"a": "agent", "b": "agent"})
    desk.hook("pre-commit", "echo neat >a; echo 1 >v; git show HEAD:b >b; git add a b v")
    assert desk.keep().files == ("a", "v")
    assert desk.shown("HEAD:a") == "neat\n"
    assert desk.status() == []


@posix
@pytest.mark.parametrize(
    "script",
    [
        "git diff --cached --name-only | xargs git add",
        "git add -A",
        "sed -i.old s/agent/neat/ a; rm a.old",
        "grep -q agent a || exit 0; sed -i.old s/agent/neat/ a; rm a.old; exit 1",
    ],
    ids=["stages again", "stages all", "formats", "mends and refuses"],
)
@pytest.mark.parametrize("mine", [{}, {"l0": "mine"}], ids=["alone", "shared"])
def test_whatever_a_hook_does_there_is_one_whole_commit_with_nothing_of_the_persons(
    desk, script, mine
):
    desk.write({"a": text(**mine), "b": "mine", "notes": "mine"})
    desk.agent({"a": text(**mine, l8="agent")})
    desk.hook("pre-commit", script)
    word = "neat" if "neat" in script else "agent"
    assert desk.keep(ticks=True).files == ("a", "plan.md")
    assert desk.git("log --format=%s").split() == ["One", "Work"]
    assert desk.shown("HEAD:a") == text(l8=word)
    assert desk.shown("HEAD:plan.md") == TICKED
    assert (desk.root / "a").read_text() == text(**mine, l8=word)
    persons = [" M a", " M b", "?? notes"] if mine else [" M b", "?? notes"]
    assert desk.status() == persons


@posix
@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("echo broken >> a", " M a"),
        ("echo broken >> a; git add a", " M a"),
        ("git rm -qf a", " D a"),
        ("echo broken > b; git add b", " M b"),
    ],
)
def test_what_changes_while_a_hook_runs_stays_out_if_it_fails_the_checks(desk, script, left):
    desk.agent({"a": "agent\n", "c": "agent\n"})
    desk.hook("pre-commit", script)
    made = desk.keep(check="test -f a && ! grep broken a b")
    assert made.files == ("a", "c")
    assert desk.shown("HEAD:a") == "agent\n"
    assert desk.status() == [left]
    assert f"What changed in {left[-1]} while the hooks ran is not committed" in made.remark


@posix
def test_a_commit_that_a_switch_during_the_hook_puts_on_another_branch_is_taken_off_it(desk):
    desk.agent({"a": "agent"})
    desk.hook("pre-commit", "git branch other; git symbolic-ref HEAD refs/heads/other")
    with pytest.raises(OSError, match="switched to another branch"):
        desk.keep(ticks=True)
    assert desk.git("log --all --format=%s").split() == ["Work"]
    assert desk.status() == [" M a"]


def test_someone_elses_lock_is_left_and_the_index_is_finished_later(desk, monkeypatch):
    monkeypatch.setattr(indexes, "LOCK_SECONDS", 0)
    desk.agent({"a": "agent"})
    lock = write(desk.root, ".git/index.lock", "theirs")
    with pytest.raises(OSError, match="stays locked"):
        desk.keep()
    lock.unlink()
    assert desk.keep().commit
    assert desk.status() == []


def test_the_start_finds_what_would_stop_a_commit(desk, monkeypatch):
    desk.git("checkout -qb work")
    assert readiness(desk.root) == Readiness("work", "")
    desk.git("checkout -q --detach")
    assert readiness(desk.root).branch.startswith("detached HEAD at ")
    merging = write(desk.root, ".git/MERGE_HEAD", project.head(desk.root))
    assert "git merge --abort" in readiness(desk.root).obstacle
    assert "git merge --abort" in desk.keep(ticks=True).error
    merging.unlink()
    desk.git("config commit.gpgsign true")
    desk.git("config gpg.program no-such-signer")
    assert "signed" in readiness(desk.root).obstacle
    monkeypatch.setenv("GIT_AUTHOR_NAME", "")
    assert "user.name" in readiness(desk.root).obstacle


@pytest.mark.parametrize(
    ("in_merge", "command", "expected"),
    [
        ({}, "rebase -q theirs", ""),
        ({}, "reset -q --hard HEAD~1", 'HEAD no longer has the commit "Theirs"'),
        (
            {"b": text(l5="only in the merge")},
            "rebase -q theirs",
            'HEAD no longer has the commit "Merge"',
        ),
    ],
)
def test_a_dropped_merge_is_a_loss_only_if_something_goes_with_it(
    desk, in_merge, command, expected
):
    desk.git("checkout -qb theirs")
    desk.write({"a": text(l1="theirs")})
    desk.git("commit -qam Theirs")
    desk.git("checkout -qb mine HEAD~1")
    desk.write({"a": text(l3="mine")})
    desk.git("commit -qam Mine")
    desk.git("merge -q --no-commit theirs")
    desk.write(in_merge)
    desk.git("commit -qam Merge")
    course = position.read(desk.root)
    desk.git(command)
    said = position.off_course(desk.root, course, position.read(desk.root))
    assert said.partition(". To go")[0] == expected
