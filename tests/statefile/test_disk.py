import queue
import shutil
import stat

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.loop.database import Database
from autoloop.record.connection import SCHEMA_VERSION
from autoloop.statefile import disk, watcher
from autoloop.workspace import project
from tests.support import STATE_FILE, git, new_repository


@pytest.fixture
def path(tmp_path):
    (tmp_path / ".opencode").mkdir()
    (tmp_path / STATE_FILE).write_bytes(b"old")
    return tmp_path / STATE_FILE


def test_replace_keeps_the_mode_and_leaves_no_spare_file(path):
    path.chmod(0o640)
    assert disk.replace(path, b"old", b"new")
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(path.parent.iterdir()) == [path]


def test_a_save_that_came_first_is_neither_replaced_nor_removed(path):
    assert not disk.replace(path, b"older", b"new")
    assert not disk.replace(path, None, b"new")
    assert not disk.remove(path, b"older")
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("way", "can_exchange"), [("in place", True), ("by renaming", True), ("in place", False)]
)
def test_a_save_in_the_last_instant_survives(path, monkeypatch, way, can_exchange):
    exchange = disk._exchange

    def save_then_exchange(*paths):
        saved = path if way == "in place" else path.with_name("4913")
        saved.write_bytes(b"typed")
        saved.replace(path)
        return can_exchange and exchange(*paths)

    monkeypatch.setattr(disk, "_exchange", save_then_exchange)
    assert not disk.replace(path, b"old", b"new")
    assert path.read_bytes() == b"typed"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("interlude", [b"", None], ids=["empty", "absent"])
def test_a_file_that_is_being_saved_is_waited_for(path, monkeypatch, interlude):
    path.unlink() if interlude is None else path.write_bytes(interlude)
    monkeypatch.setattr(disk.time, "sleep", lambda _: path.write_bytes(b"saved"))
    assert disk.read_patiently(path) == b"saved"


@pytest.mark.parametrize("way", ["events", "polling"])
def test_the_watcher_sees_every_kind_of_save(path, monkeypatch, way):
    if way == "events":
        monkeypatch.setattr(watcher, "_POLL_SECONDS", 600)
    else:
        monkeypatch.setattr(watcher, "_POLL_SECONDS", 0.02)
        monkeypatch.setattr(watcher.Watcher, "on_any_event", lambda *_: None)
    seen = queue.Queue()
    watching = watcher.Watcher(path.parent.parent, lambda: seen.put(disk.read(path)))
    watching.start()

    def expect(content):
        while seen.get(timeout=30) != content:
            pass

    try:
        path.write_bytes(b"in place")
        expect(b"in place")
        spare = path.with_name("4913")
        spare.write_bytes(b"renamed")
        spare.replace(path)
        expect(b"renamed")
        shutil.rmtree(path.parent)
        expect(None)
        path.parent.mkdir()
        path.write_bytes(b"remade")
        expect(b"remade")
        path.write_bytes(b"and again")
        expect(b"and again")
    finally:
        watching.stop()


def test_state_files_are_hidden_from_git_once_also_in_a_worktree(tmp_path):
    main = new_repository(tmp_path / "main")
    exclude = main / ".git/info/exclude"
    exclude.write_text("theirs")
    git(main, "commit", "--allow-empty", "-m", "First")
    tree = tmp_path / "tree"
    git(main, "worktree", "add", "-q", str(tree))
    (tree / ".opencode").mkdir()
    for name in (STATE_FILE, project.session_file("ses/1"), "theirs"):
        (tree / name).touch()
        project.hide_from_git(tree)
    assert project.root_of(tree / ".opencode") == tree.resolve()
    assert git(tree, "status", "--porcelain") == ""
    assert len(exclude.read_text().splitlines()) == 2


def test_the_record_is_private_and_refuses_a_newer_schema(scratch_home):
    database = Database()
    folder = scratch_home / ".local/state/autoloop"
    assert {stat.S_IMODE(p.stat().st_mode) & 0o077 for p in (folder, *folder.iterdir())} == {0}
    database._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    with pytest.raises(AutoloopError, match="newer autoloop"):
        Database()
