"""The copy of the start holds whatever happens to the repository."""

import os
import sys

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.verify.weakening import compare, snapshot, take
from tests.support import edit, git, new_repository

TEST = "def test_sum():\n    assert add(1, 2) == 3\n"
DELETED = "tests/test_a.py:1: the file was deleted, with 1 test"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks, FIFOs and modes")


@pytest.fixture
def root(tmp_path):
    root = new_repository(tmp_path / "project")
    (root / "tests").mkdir()
    (root / "tests/test_a.py").write_text(TEST)
    return root


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "state" / "start.zip"


def found(root, archive):
    return [str(finding) for finding in compare(root, archive)]


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "work")


def test_uncommitted_work_counts_whatever_git_does_later(root, archive):
    commit(root)
    edit(root / "tests/test_a.py", "3\n", "3\n    assert add(0, 0) == 0\n")
    (root / "tests/test_b.py").write_text("def test_new():\n    assert works()\n")
    take(root, archive)
    assert found(root, archive) == []
    git(root, "stash", "-u")
    git(root, "stash", "drop")
    git(root, "gc", "-q", "--prune=now")
    assert found(root, archive) == [
        "tests/test_a.py:1: test_sum lost 1 of its 2 assertions",
        "tests/test_b.py:1: the file was deleted, with 1 test",
    ]


def test_committing_hides_nothing(root, archive):
    take(root, archive)
    edit(root / "tests/test_a.py", "def", "@pytest.mark.skip\ndef")
    commit(root)
    assert found(root, archive) == ["tests/test_a.py:1: test_sum is now skipped"]


def test_ignoring_a_file_neither_deletes_nor_hides_it(root, archive):
    take(root, archive)
    (root / ".gitignore").write_text("*\n")
    assert found(root, archive) == []
    (root / "conftest.py").write_text("collect_ignore = ['tests']\n")
    assert found(root, archive) == [
        "conftest.py:1: `collect_ignore` now leaves out tests/test_a.py"
    ]


def test_the_project_is_not_written_to(root, archive):
    def state():
        return {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    commit(root)
    before = state()
    take(root, archive)
    compare(root, archive)
    assert state() == before
    assert list(archive.parent.iterdir()) == [archive]


def test_line_ends_and_a_byte_order_mark_change_nothing(root, archive):
    take(root, archive)
    text = "\ufeff@skip\n" + TEST
    (root / "tests/test_a.py").write_bytes(text.replace("\n", "\r\n").encode())
    assert found(root, archive) == ["tests/test_a.py:1: test_sum is now skipped"]


@posix
def test_the_copy_is_private(root, archive):
    take(root, archive)
    assert archive.stat().st_mode & 0o077 == 0


@posix
@pytest.mark.parametrize("kind", ["fifo", "link out", "loop", "folder"])
def test_only_ordinary_files_in_the_project_are_read(root, archive, tmp_path, kind):
    take(root, archive)
    test = root / "tests/test_a.py"
    outside = test.rename(tmp_path / "outside.py")
    {
        "fifo": lambda: os.mkfifo(test),
        "link out": lambda: test.symlink_to(outside),
        "loop": lambda: test.symlink_to(test),
        "folder": test.mkdir,
    }[kind]()
    assert found(root, archive) == [DELETED]


def test_too_much_is_refused(root, archive, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_MEGABYTES", 1)
    (root / "tests/test_big.py").write_text("#" * 1_000_001)
    with pytest.raises(AutoloopError, match="larger than 1 MB"):
        take(root, archive)
    assert not archive.exists()


def test_failure_is_never_no_findings(root, archive, monkeypatch):
    with pytest.raises(AutoloopError, match="can't read the copy"):
        compare(root, archive)
    take(root, archive)
    (root / ".git/HEAD").write_text("nonsense")
    with pytest.raises(AutoloopError, match="git can't list"):
        compare(root, archive)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AutoloopError, match="can't save"):
        take(root, archive)
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(AutoloopError, match="can't read the copy"):
        compare(root, archive)
