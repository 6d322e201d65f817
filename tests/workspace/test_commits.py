"""A commit holds the agent's work and none of the person's, with real git."""

import os

import pytest

from autoloop.workspace import commits, ignored_files, project
from autoloop.workspace.commits import indexes
from tests.support import new_repository
from tests.workspace.conftest import commit, contents, write
from tests.workspace.working import PLAN, Desk, text

posix = pytest.mark.skipif(os.name == "nt", reason="needs modes, links or sh")


@pytest.fixture
def desk(store):
    return Desk(store)


def test_the_persons_work_stays_staged_or_unstaged_and_out_of_the_commit(desk):
    desk.write({"a": text(l0="staged"), "b": "staged", "plan.md": "- [ ] one\n\nmine\n"})
    desk.git("add .")
    desk.write({"a": text(l0="staged", l4="mine"), "notes": "mine"})
    desk.agent({"a": text(l0="staged", l4="mine", l8="agent"), "d/é *": "new"})
    desk.write({"a": text(l0="staged", l4="mine", l8="agent", l6="later")})
    desk.agent({"a": text(l0="staged", l4="mine", l8="again", l6="later"), "plan.md": "x"})
    before = contents(desk.root)
    made = desk.commit(PLAN, message="# $(touch x) `y`\n\nBody")
    assert (made.outcome, made.files) == ("made", ("a", "d/é *", "plan.md"))
    assert (desk.shown("HEAD:a"), desk.shown(":a")) == (
        text(l8="again"),
        text(l0="staged", l8="again"),
    )
    assert desk.shown("HEAD:plan.md") == "- [x] one\n\n- [ ] two\n"
    assert (desk.shown(":plan.md"), desk.shown(":b")) == ("- [x] one\n\nmine\n", "staged")
    assert contents(desk.root) == before
    assert (
        desk.git("log -1 --format=%B").strip()
        == "# $(touch x) `y`\n\nBody\n\nAutoloop-Task: loop 1"
    )
    assert (commits.find(desk.root, "loop 1"), commits.find(desk.root, "loop")) == (made.id, "")
    assert desk.commit(PLAN) == made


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
def test_what_cannot_be_told_apart_is_not_committed(desk, mine, agents, file):
    desk.write(mine)
    desk.agent(agents | {"b": "agent"})
    head, status = project.head(desk.root), desk.status()
    tangled = desk.commit(PLAN)
    assert (tangled.outcome, tangled.files) == ("tangled", (file,))
    assert desk.commit(back=True).outcome == "nothing"
    assert (project.head(desk.root), desk.status()) == (head, status)


def test_work_that_is_only_in_the_index_is_not_lost(desk):
    desk.write({"a": text(l3="staged")})
    desk.git("add a")
    desk.write({"a": text()})
    desk.agent({"a": text(l3="agent")})
    assert desk.commit().outcome == "tangled"


@pytest.mark.parametrize("is_told", [True, False])
@pytest.mark.parametrize("verb", ["add a n", "commit -qm draft a n"])
def test_the_agents_drafts_are_kept_or_replaced(desk, verb, is_told):
    since = {"since": project.head(desk.root), "backwards": False} if is_told else {}
    draft = {"a": text(l1="debug", l8="draft"), "n": "draft"}
    desk.agent(draft, "add -N n", verb, {"a": text(l8="final"), "n": "final"})
    assert desk.commit(**since).outcome == "made"
    assert desk.status() == []
    assert desk.git("diff-files") == ""
    assert ("draft" in desk.git("log --format=%s")) == verb.startswith("commit")


def test_what_the_agent_committed_is_not_committed_twice(desk):
    desk.agent({"a": text(l1="agent")}, "commit -qam mine")
    assert desk.commit().outcome == "nothing"
    assert desk.commit(PLAN).files == ("plan.md",)


def test_a_file_that_the_agent_committed_and_then_removed_goes(desk):
    since = project.head(desk.root)
    desk.agent({"scratch": "x", "a": "x"}, "add .", "commit -qm x", {"scratch": None, "a": text()})
    desk.agent({"b": "agent"})
    assert desk.commit(since=since).files == ("a", "b", "scratch")
    assert desk.status() == []


def test_a_commit_of_the_persons_meanwhile_is_kept(desk):
    desk.agent({"a": text(l8="agent")})
    desk.write({"a": text(l1="mine"), "b": "mine"})
    desk.git("commit -qam mine")
    desk.write({"a": text(l1="mine", l8="agent")})
    assert desk.commit().files == ("a",)
    assert desk.status() == []


def test_backwards_takes_back_what_the_agent_committed_or_staged(desk):
    tree = desk.git("rev-parse HEAD^{tree}")
    desk.write({"a": text(l0="mine")})
    desk.agent({"n": "draft", "b": "draft"}, "add n b", "commit -qm draft", {"n": "final"})
    desk.agent({"m": "staged", "a": text(l0="mine", l8="agent")}, "add m")
    assert desk.commit(back=True).files == ("b", "n")
    assert desk.git("rev-parse HEAD^{tree}") == tree
    assert desk.git("diff --cached") == ""


@posix
def test_line_ends_filters_modes_and_links_are_as_git_add_has_them(desk):
    desk.write({"old.txt": "1\r\n"})
    commit(desk.root)
    write(desk.root, "upper", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    desk.git("config filter.up.clean ./upper")
    desk.write({".gitattributes": "* text=auto\n*.up filter=up\n", "f.up": text()})
    commit(desk.root)
    desk.write({"a": text(l0="mine").replace("\n", "\r\n")})
    (desk.root / "upper").chmod(0o755)
    desk.agent({"a": text(l0="mine", l8="agent").replace("\n", "\r\n"), "old.txt": "2\r\n"})
    desk.agent({"f.up": text(l1="agent"), "b": None}, {"b/c": "1\r\n"})
    (desk.root / "link").symlink_to("a")
    write(desk.root, "run", "x", 0o755)
    before = desk.spans[-1][1]
    desk.agent()
    desk.spans[-1] = (before, desk.spans[-1][1])
    assert desk.commit().outcome == "made"
    assert desk.shown("HEAD:a") == text(l8="agent")
    desk.git("add -A")
    assert desk.status() == ["M  a"]


def test_a_first_commit_leaves_an_untracked_plan_out(store):
    desk = Desk(store, is_born=False)
    assert commits.readiness(desk.root).branch.endswith("(no commits yet)")
    assert commits.find(desk.root, "loop 1") == ""
    desk.write({"plan.md": "- [ ] one"})
    desk.agent({"a": "agent"})
    assert desk.commit(PLAN).files == ("a",)
    assert desk.status() == ["?? plan.md"]


def test_nested_repositories_and_revealed_secrets_stay_out(desk):
    write(new_repository(desk.root / "inner"), "x", "1")
    commit(desk.root / "inner")
    desk.write({".gitignore": ".env\n", ".env": "secret"})
    commit(desk.root)
    desk.agent({"inner/x": "2", "a": "agent", ".gitignore": ""})
    made = desk.commit()
    assert made.files == (".gitignore", "a")
    assert "inner/x" in made.said
    assert ignored_files.exposed(desk.store) == {".env": ".env"}


@posix
def test_a_hook_may_refuse_hang_or_ask(desk):
    desk.agent({"a": "agent"})
    desk.hook("pre-commit", "git diff --cached --name-only; read x </dev/tty; echo no >&2; exit 1")
    refused = desk.commit()
    assert (refused.outcome, refused.said[:2], refused.said[-2:]) == ("refused", "a\n", "no")
    desk.hook("pre-commit", "sleep 30")
    assert "ended after 0.2 seconds" in desk.commit(seconds=0.2).said
    assert desk.status() == [" M a"]
    assert list((desk.root / ".git").glob("autoloop*")) == []


@posix
def test_a_hook_that_reformats_leaves_a_consistent_index(desk):
    desk.agent({"a": "agent", "b": "agent"})
    desk.hook("pre-commit", "echo neat >a; echo 1 >v; git show HEAD:b >b; git add a b v")
    assert desk.commit().files == ("a", "v")
    assert (desk.shown("HEAD:a"), desk.status()) == ("neat\n", [])


@posix
@pytest.mark.parametrize("file", ["a", "b"])
def test_a_hook_cannot_sweep_the_persons_lines_in(desk, file):
    desk.write({"a": text(l0="mine"), "b": "mine"})
    desk.agent({"a": text(l0="mine", l8="agent")})
    desk.hook("pre-commit", f"git add {file}")
    head = project.head(desk.root)
    assert desk.commit().outcome == "tangled"
    assert (project.head(desk.root), desk.status()) == (head, [" M a", " M b"])


def test_someone_elses_lock_is_left_and_the_index_is_finished_later(desk, monkeypatch):
    monkeypatch.setattr(indexes, "LOCK_SECONDS", 0)
    desk.agent({"a": "agent"})
    lock = write(desk.root, ".git/index.lock", "theirs")
    with pytest.raises(OSError, match="stays locked"):
        desk.commit()
    lock.unlink()
    assert (desk.commit().outcome, desk.status()) == ("made", [])


def test_the_start_finds_what_would_stop_a_commit(desk, monkeypatch):
    desk.git("checkout -qb work")
    assert commits.readiness(desk.root) == commits.Readiness("work", "")
    desk.git("checkout -q --detach")
    assert commits.readiness(desk.root).branch.startswith("detached HEAD at ")
    merging = write(desk.root, ".git/MERGE_HEAD", project.head(desk.root))
    assert "git merge --abort" in commits.readiness(desk.root).obstacle
    assert desk.commit(PLAN).outcome == "refused"
    merging.unlink()
    desk.git("config commit.gpgsign true")
    desk.git("config gpg.program no-such-signer")
    assert "signed" in commits.readiness(desk.root).obstacle
    monkeypatch.setenv("GIT_AUTHOR_NAME", "")
    assert "user.name" in commits.readiness(desk.root).obstacle
