"""What a checkpoint holds, what it leaves alone, and what a restore does with it."""

import os
import shutil
import stat
import time
from dataclasses import replace

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.workspace.checkpoints import compare, disk_quota, project_files, take
from autoloop.workspace.checkpoints.restore import to_checkpoint, undo
from autoloop.workspace.checkpoints.take import checkpoint
from tests.support import STATE_FILE, git, new_repository
from tests.workspace.conftest import commit, contents, write


@pytest.fixture(params=["read", "reused"])
def either_way(request, monkeypatch):
    """The first checkpoint reads every file, or reuses the objects of the repository."""
    if request.param == "reused":
        monkeypatch.setattr(take, "LEAST_FILES_TO_REUSE", 0)


def changes(store, old, new):
    return {one.path: one.status for one in compare.between(store, old, new)}


def wipe(root):
    for path in root.iterdir():
        if path.name != ".git":
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


@pytest.mark.usefixtures("either_way")
def test_files_come_back_byte_for_byte_whatever_git_would_convert(root, store):
    write(root, ".gitattributes", "*.txt text eol=crlf\n*.id ident\n*.rot filter=rot\n")
    for way in ("clean", "smudge"):
        git(root, "config", f"filter.rot.{way}", "tr a-z n-za-m")
    git(root, "config", "core.autocrlf", "input")
    for name, data in {
        "dos.txt": b"a\r\nb\r\n",
        "dos.c": b"a\r\n",
        "x.id": b"$Id: 0123 $\n",
        "secret.rot": b"same length\n",
        "empty": b"",
        "deep/er/ünï cöde\n[1]*.bin": bytes(range(256)),
        os.fsdecode(b"latin\xe9"): b"1",
    }.items():
        os.utime(write(root, name, data), (1e9, 1e9))
    write(root, "run.sh", "echo", 0o755)
    write(root, "key", "private", 0o600)
    (root / "link").symlink_to("deep/er")
    commit(root)
    write(root, "untracked/note", "mine", 0o640)
    write(root, "intended", "soon")
    git(root, "add", "-N", "intended")
    git(root, "update-index", "--assume-unchanged", "run.sh")
    write(root, "run.sh", "ECHO")
    before = contents(root)
    start = checkpoint(store)
    wipe(root)
    to_checkpoint(store, start)
    assert contents(root) == before


@pytest.mark.usefixtures("either_way")
def test_the_repository_is_only_read_and_none_of_its_programs_runs(root, store, tmp_path):
    write(root, "a.txt", "one")
    write(root, ".gitattributes", "* filter=spy diff=spy\n")
    commit(root)
    spy = write(tmp_path, "spy", f"#!/bin/sh\ntouch '{tmp_path}/ran'; cat\n", 0o755)
    (tmp_path / "home").mkdir()
    for key in ("filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv", "core.fsmonitor"):
        git(root, "config", key, str(spy))
        git(root, "config", "--global", key, str(spy))
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        shutil.copy(spy, write(root, f".git/hooks/{hook}"))
    before = contents(root / ".git", ())
    start = checkpoint(store)
    write(root, "a.txt", "two")
    compare.patch(store, start, checkpoint(store))
    to_checkpoint(store, start)
    assert contents(root / ".git", ()) == before
    assert not (tmp_path / "ran").exists()
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("is_packed", [False, True])
def test_it_outlives_all_that_the_agent_can_do_to_the_repository(root, store, is_packed):
    write(root, "src/a.py", "committed")
    write(root, "b.py", "committed too")
    commit(root)
    if is_packed:
        git(root, "gc", "-q")
    write(root, "b.py", "uncommitted")
    write(root, "notes", "untracked")
    before = contents(root)
    start = checkpoint(store)
    git(root, "reset", "-q", "--hard")
    git(root, "clean", "-qfdx")
    git(root, "gc", "-q", "--prune=now")
    shutil.rmtree(root / ".git")
    wipe(root)
    to_checkpoint(store, start)
    assert contents(root) == before


def test_nested_repositories_and_submodules_count_with_their_own_rules(root, store, tmp_path):
    library = new_repository(tmp_path / "library")
    write(library, "lib.py", "one")
    write(library, ".gitignore", "*.o\n")
    commit(library)
    git(root, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "sub")
    write(root, ".gitignore", "*.log\n")
    write(new_repository(root / "sub/inner"), "kept.log", "its own rules hold")
    write(new_repository(root / "vendor/other"), "x", "x")
    before = contents(root)
    start = checkpoint(store)
    write(root, "sub/lib.o", "ignored there")
    assert checkpoint(store) == start
    write(root, "sub/lib.py", "two")
    (root / "sub/inner/kept.log").unlink()
    write(root, "vendor/other/y", "y")
    assert changes(store, start, checkpoint(store)) == {
        "sub/inner/kept.log": "deleted",
        "sub/lib.py": "changed",
        "vendor/other/y": "added",
    }
    to_checkpoint(store, start)
    assert contents(root, (".git", "lib.o")) == before


def test_what_git_ignores_is_not_held_unless_it_is_tracked(root, store, tmp_path):
    write(root, ".gitignore", "target/\n*.cfg\n")
    write(root, ".git/info/exclude", "local\n")
    write(tmp_path, "home/.config/git/ignore", "*.swp\n")
    write(root, "forced.cfg", "1")
    git(root, "add", "-f", "forced.cfg", str(write(root, STATE_FILE, "1")))
    start = checkpoint(store)
    for name in ("target/out", "local", "a.swp", "other.cfg", STATE_FILE):
        write(root, name, "2")
    assert checkpoint(store) == start
    write(root, "forced.cfg", "2")
    assert changes(store, start, checkpoint(store)) == {"forced.cfg": "changed"}


def test_it_works_outside_a_repository(root, store):
    shutil.rmtree(root / ".git")
    write(root, ".gitignore", "*.log\n")
    write(root, "a", "1")
    start = checkpoint(store)
    write(root, "x.log")
    write(root, "node_modules/x/index.js")
    write(root, "a", "2")
    assert changes(store, start, checkpoint(store)) == {"a": "changed"}


def test_a_change_that_git_would_not_see_within_the_same_second_is_seen(root, store):
    path = write(root, "a", "one")
    os.utime(path, (1e9, 1e9))
    start = checkpoint(store)
    path.chmod(0o600)
    private = checkpoint(store)
    assert changes(store, start, private) == {"a": "changed"}
    time.sleep(0.02)  # the kernel's clock has to tick
    os.utime(write(root, "a", "two"), (1e9, 1e9))
    assert b"+two" in compare.patch(store, private, checkpoint(store))
    to_checkpoint(store, start)
    assert contents(root) == {"a": ("0o644", b"one")}


def test_changing_what_is_ignored_costs_the_person_no_file(root, store):
    write(root, ".gitignore", ".env\n")
    write(root, ".env", "KEY=1")
    write(root, "notes", "mine")
    start = checkpoint(store)
    write(root, ".gitignore", "notes\n")
    write(root, "notes", "the agent's")
    assert changes(store, start, checkpoint(store))["notes"] == "changed"
    after = contents(root)
    to_checkpoint(store, start)
    assert (root / ".env").read_text() == "KEY=1"
    assert (root / "notes").read_text() == "mine"
    undo(store)
    assert contents(root) == after


def test_an_ignored_file_in_the_way_is_saved_and_a_folder_of_them_is_left(root, store):
    checkpoint(store)
    write(root, "out", "old")
    write(root, "build", "a file")
    old = checkpoint(store)
    (root / "build").unlink()
    write(root, ".git/info/exclude", "out\n*.o\n")
    write(root, "out", "new")
    write(root, "build/a.o", "precious")
    before = contents(root)
    restored = to_checkpoint(store, old)
    assert (root / "out").read_text() == "old"
    assert restored.passed_over == ("build",)
    undo(store)
    assert contents(root) == before


def test_a_restore_never_writes_through_a_link(root, store, tmp_path):
    write(root, "docs/a", "mine")
    start = checkpoint(store)
    outside = write(tmp_path, "elsewhere/a", "not the project's")
    shutil.rmtree(root / "docs")
    (root / "docs").symlink_to(outside.parent)
    to_checkpoint(store, start, ["docs/a"])
    assert contents(root) == {"docs/a": ("0o644", b"mine")}
    assert outside.read_text() == "not the project's"


def test_paths_narrow_a_restore_and_undo_leaves_later_work_alone(root, store):
    for name in ("src/a", "src/b", "srcs", "c"):
        write(root, name, "1")
    start = checkpoint(store)
    for name in ("src/a", "src/new", "srcs", "c"):
        write(root, name, "2")
    with pytest.raises(AutoloopError, match="scr is neither"):
        to_checkpoint(store, start, ["c", "scr"])
    restored = to_checkpoint(store, start, ["src"])
    assert [one.path for one in restored.changed] == ["src/a", "src/new"]
    to_checkpoint(store, start, ["c"])
    write(root, "src/b", "later")
    undo(store)
    undo(store)
    texts = {name: data for name, (_, data) in contents(root).items()}
    assert texts == dict.fromkeys(("src/a", "src/new", "srcs", "c"), b"2") | {"src/b": b"later"}
    with pytest.raises(AutoloopError, match="no restore to undo"):
        undo(store)


def test_a_huge_file_is_named_and_never_touched_but_its_change_is_seen(root, store, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_FILE_BYTES", 10)
    write(root, "data", "x" * 11)
    write(root, "grows", "x")
    start = checkpoint(store)
    assert [*store.point(start).left_out] == ["data"]
    write(root, "data", "y" * 12)
    write(root, "grows", "y" * 12)
    assert changes(store, start, checkpoint(store)) == {"data": "changed", "grows": "changed"}
    before = contents(root)
    assert to_checkpoint(store, start).passed_over == ("data", "grows")
    assert contents(root) == before
    (root / "grows").unlink()
    to_checkpoint(store, start)
    assert (root / "grows").read_text() == "x"


def test_a_loop_that_has_used_its_room_still_holds_small_files(root, store, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_LOOP_BYTES", 100)
    monkeypatch.setattr(project_files, "SMALL_BYTES", 10)
    write(root, "model", "x" * 60)
    start = checkpoint(store)
    assert not store.point(start).left_out
    write(root, "model", "y" * 61)
    write(root, "code", "z")
    now = checkpoint(store)
    assert [*store.point(now).left_out] == ["model"]
    assert changes(store, start, now)["code"] == "added"


def test_a_crowd_of_new_files_is_left_out_by_its_folder(root, store, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_NEW_FILES", 6)
    for number in range(8):
        write(root, f"tracked/{number}")
    commit(root)
    for number in range(8):
        write(root, f"web/dep[s]/{number}/index.js")
    write(root, "web/app.js", "1")
    start = checkpoint(store)
    assert [*store.point(start).left_out] == ["web/dep[s]/"]
    write(root, "web/app.js", "2")
    write(root, "tracked/0", "2")
    assert [*changes(store, start, checkpoint(store))] == ["tracked/0", "web/app.js"]


def test_each_cause_of_having_none_is_named(root, store, tmp_path, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_NEW_FILES", 2)
    shutil.rmtree(root / ".git")
    for number in range(3):
        write(root, f"a/{number}")
    with pytest.raises(OSError, match="no git repository"):
        checkpoint(store)
    with pytest.raises(OSError, match="your home folder"):
        checkpoint(replace(store, root=tmp_path / "home"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OSError, match="git is not on PATH"):
        checkpoint(store)


def test_pruning_takes_the_oldest_ended_loops_first_and_never_a_live_one(tmp_path, monkeypatch):
    ages = {"new": 1, "older": 2, "oldest": 3, "live": 400, "forgotten": 0, "stray": 100}
    for name, days in ages.items():
        write(tmp_path, f"all/{name}/objects/x", "x" * 10)
        then = time.time() - days * 86400
        os.utime(tmp_path / "all" / name, (then, then))
    os.link(write(tmp_path, "the project's", "x" * 1000), tmp_path / "all/live/objects/shared")
    assert disk_quota.size(tmp_path / "all") == 60
    monkeypatch.setattr(disk_quota, "MOST_BYTES", 35)
    disk_quota.prune(tmp_path / "all", ["forgotten"], ["live"], 90)
    assert {path.name for path in (tmp_path / "all").iterdir()} == {"new", "older", "live"}
