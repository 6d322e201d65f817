"""Only what is surely an attempt's is undone, with real git."""

import pytest

from autoloop.core.attempt import Objection
from tests.support import git, new_repository
from tests.workspace.conftest import commit, contents, write
from tests.workspace.working import Desk, text


@pytest.fixture
def desk(store):
    return Desk(store)


@pytest.fixture
def colleague(desk, tmp_path):
    """Returns a function that pushes a commit with these files to the project's remote."""
    git(tmp_path, "clone", "-q", str(desk.root), "theirs")
    theirs = tmp_path / "theirs"
    git(desk.root, "remote", "add", "origin", str(theirs))
    git(desk.root, "fetch", "-q")
    git(desk.root, "branch", "-qu", f"origin/{desk.git('branch --show-current').strip()}")

    def push(files):
        for name, data in files.items():
            write(theirs, name, data)
        git(theirs, "add", "-A")
        git(theirs, "commit", "-qm", "Theirs")

    return push


def subjects(desk):
    return desk.git("log --format=%s").splitlines()


def test_what_the_agent_committed_or_staged_is_taken_back(desk):
    tree = desk.git("rev-parse HEAD^{tree}")
    desk.write({"a": text(l0="mine")})
    desk.agent({"n": "draft", "b": "draft"}, "add n b", "commit -qm draft", {"n": "final"})
    desk.agent({"m": "staged", "a": text(l0="mine", l8="agent")}, "add m")
    assert desk.discard().files == ("a", "b", "m", "n")
    assert subjects(desk) == ['Revert "draft"', "draft", "Work"]
    assert desk.git("rev-parse HEAD^{tree}") == tree
    assert desk.status() == [" M a"]
    assert desk.discard().commit == ""


def test_what_the_agent_committed_of_the_persons_goes_back_to_how_they_had_it(desk):
    desk.write({"a": text(l0="staged"), "notes": "mine"})
    desk.git("add a")
    status = desk.status()
    desk.agent({"n": "new"}, "add -A", "commit -qm all")
    desk.discard()
    assert desk.status() == status


def test_a_hook_that_wants_another_message_does_not_keep_work_from_being_taken_back(desk):
    desk.agent({"a": "agent"}, "commit -qam draft")
    desk.hook("commit-msg", "exit 1")
    assert desk.discard().commit


def test_an_amend_is_taken_back_and_the_commit_that_it_amended_stands(desk):
    desk.agent({"a": "agent"}, "commit -qa --amend --no-edit")
    desk.discard()
    assert desk.shown("HEAD:a") == text()
    assert desk.status() == []


@pytest.mark.parametrize("pull", ["pull -q --ff-only", "pull -q --rebase", "pull -q --no-rebase"])
@pytest.mark.parametrize("crlf", [False, True], ids=["lf", "crlf"])
def test_a_pulled_commit_stands(desk, colleague, pull, crlf):
    def on_disk(**lines):
        return text(**lines).replace("\n", "\r\n" if crlf else "\n")

    if crlf:
        desk.git("config core.autocrlf true")
        desk.write({"a": None, "b": None})
        desk.git("checkout a b")
    if "ff-only" not in pull:
        desk.write({"local": "mine\r\n" if crlf else "mine\n"})
        commit(desk.root)
    colleague({"a": text(l1="theirs"), "new": "theirs"})
    desk.agent(pull, {"a": on_disk(l1="theirs", l8="agent"), "n": "agent"})
    head = desk.git("rev-parse HEAD")
    assert desk.discard().files == ("a", "n")
    assert desk.git("rev-parse HEAD") == head
    assert (desk.root / "a").read_bytes() == on_disk(l1="theirs").encode()
    assert desk.git("diff HEAD") == ""


def test_of_a_pull_and_a_commit_in_one_turn_only_the_commit_is_taken_back(desk, colleague):
    colleague({"b": "theirs"})
    desk.agent({"a": "agent"}, "commit -qam draft", "pull -q --rebase")
    desk.discard()
    assert desk.shown("HEAD:a") == text()
    assert desk.shown("HEAD:b") == "theirs"
    assert desk.status() == []


def test_a_task_that_pulled_commits_only_its_own_lines_and_can_be_dropped_alone(desk, colleague):
    colleague({"a": text(l1="theirs"), "b": "theirs"})
    desk.agent("pull -q", {"a": text(l1="theirs", l8="agent")})
    closed = desk.keep()
    assert closed.files == ("a",)
    [(before, _)] = closed.spans
    assert desk.store.git("cat-file", "blob", f"{desk.store.point(before).tree}:b") == b"theirs"


@pytest.mark.parametrize("when", ["in the turn", "after it"])
def test_nothing_is_touched_once_someone_else_has_committed_some_of_the_work(desk, when):
    def persons_commit():
        desk.git("commit -qam Mine")

    work = {"a": "agent", "n": "agent"}
    if when == "in the turn":
        desk.agent(work, persons_commit)
    else:
        desk.agent(work)
        persons_commit()
    before = contents(desk.root)
    assert desk.discard().unclear == ("a",)
    assert contents(desk.root) == before
    assert subjects(desk) == ["Mine", "Work"]


def test_a_commit_of_the_persons_beside_the_work_stands_and_the_work_goes(desk):
    desk.agent({"n": "agent"})
    desk.write({"a": text(l1="mine")})
    desk.git("commit -qam Mine")
    desk.agent({"a": text(l1="mine", l8="agent")})
    assert desk.discard().files == ("a", "n")
    assert subjects(desk) == ["Mine", "Work"]
    assert desk.status() == []


def test_nothing_is_touched_if_the_person_has_gone_on_from_the_agents_lines(desk):
    desk.agent({"a": text(l3="agent"), "n": "agent"})
    desk.write({"a": text(l3="agent, and mine")})
    before = contents(desk.root)
    assert desk.discard().unclear == ("a",)
    assert contents(desk.root) == before


@pytest.mark.parametrize("verb", ["merge", "rebase", "stash"])
def test_nothing_is_touched_in_the_middle_of_a_conflict(desk, verb):
    def conflict():
        with pytest.raises(Exception, match="exit status"):
            desk.git("stash pop" if verb == "stash" else f"{verb} other")

    desk.git("checkout -qb other")
    desk.write({"a": text(l3="other")})
    desk.git("stash -q" if verb == "stash" else "commit -qam Other")
    desk.git("checkout -q -")
    desk.agent({"a": text(l3="agent")}, "commit -qam draft", conflict)
    before = contents(desk.root)
    assert "git " in desk.discard().error
    assert contents(desk.root) == before


@pytest.fixture
def library(desk, tmp_path):
    """A submodule `lib` at the first of two commits. Returns the second."""
    origin = new_repository(tmp_path / "library")
    for version in ("1", "2"):
        write(origin, "version", version)
        commit(origin)
    git(desk.root, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(origin), "lib")
    desk.git("-C lib checkout -q HEAD~")
    commit(desk.root)
    return git(origin, "rev-parse", "HEAD").strip()


@pytest.mark.parametrize("staging", [(), ("add lib",)], ids=["unstaged", "staged"])
def test_a_bumped_submodule_is_committed(desk, library, staging):
    desk.agent(f"-C lib checkout -q {library}", *staging)
    assert desk.keep().files == ("lib",)
    assert desk.git("rev-parse HEAD:lib").strip() == library
    assert desk.status() == []


@pytest.mark.parametrize("staging", [(), ("add lib",)], ids=["unstaged", "staged"])
def test_a_bumped_submodule_is_put_back_whole(desk, library, staging):
    desk.agent(f"-C lib checkout -q {library}", *staging)
    desk.discard()
    assert (desk.root / "lib/version").read_text() == "1"
    assert desk.status() == []


def test_a_removed_submodule_is_committed(desk, library):
    desk.agent("rm -q lib")
    assert desk.keep().files == (".gitmodules", "lib")
    assert desk.status() == []


def test_an_edit_in_a_submodule_is_committed_once_it_is_committed_there(desk, library):
    desk.agent({"lib/version": "3"})
    assert desk.keep().objection is Objection.LACKING
    desk.agent("-C lib commit -qam three")
    assert desk.keep().files == ("lib",)
    assert desk.status() == []
