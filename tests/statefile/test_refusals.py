"""File operations that are refused for a moment, as under a virus scanner on Windows."""

import errno
import io
import os
import time
from types import SimpleNamespace

import pytest

from autoloop.statefile import disk
from autoloop.system import retry
from tests.support import STATE_FILE

OPERATIONS = [(os, "replace"), (os, "rename"), (os, "unlink"), (io, "open")]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_exchange", lambda *_: False)  # Windows has none
    (tmp_path / ".opencode").mkdir()
    (tmp_path / STATE_FILE).write_bytes(b"old")
    return tmp_path / STATE_FILE


def refuse(monkeypatch, module, name, when):
    real = getattr(module, name)

    def operation(*arguments, **options):
        if when(*arguments):
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, operation)


def refuse_twice(monkeypatch, module, name):
    """Of every three calls with the same arguments. Returns the calls."""
    calls = []

    def when(*arguments):
        calls.append(arguments)
        return calls.count(arguments) % 3

    refuse(monkeypatch, module, name, when)
    return calls


def between_tries(monkeypatch, act):
    """Not through `time.sleep` itself, which other threads call too."""
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: act())
    monkeypatch.setattr(retry, "time", clock)


def contents(path):
    return sorted(file.read_bytes() for file in path.parent.iterdir())


def save(path, way, data=b"typed"):
    saved = path if way == "in place" else path.with_name("4913")
    saved.write_bytes(data)
    os.rename(saved, path)  # noqa: PTH104 - os.replace is the one that is refused


@pytest.mark.parametrize(("module", "name"), OPERATIONS, ids=[name for _, name in OPERATIONS])
def test_each_operation_is_tried_again(path, monkeypatch, module, name):
    with monkeypatch.context() as patch:
        calls = refuse_twice(patch, module, name)
        assert disk.replace(path, b"old", b"new")
        assert not disk.remove(path, b"old")
        assert disk.read_patiently(path) == b"new"
        assert disk.remove(path, b"new")
        assert disk.replace(path, None, b"again")
    assert calls
    assert contents(path) == [b"again"]


@pytest.mark.parametrize("way", ["in place", "by renaming"])
def test_a_save_between_two_tries_survives(path, monkeypatch, way):
    refuse_twice(monkeypatch, os, "replace")
    between_tries(monkeypatch, lambda: save(path, way))
    assert not disk.replace(path, b"old", b"new")
    assert contents(path) == [b"typed"]


def test_a_save_in_the_last_instant_of_a_later_try_survives(path, monkeypatch):
    """The first save makes a new file with the same text, so the first try's link is stale."""
    saves = [("by renaming", b"old"), ("in place", b"typed")]
    monkeypatch.setattr(disk, "_exchange", lambda *_: save(path, *saves.pop(0)))
    refuse(monkeypatch, os, "replace", lambda *_: saves)
    assert not disk.replace(path, b"old", b"new")
    assert contents(path) == [b"typed"]


def test_a_save_that_is_put_back_late_does_not_overwrite_a_later_one(path, monkeypatch):
    monkeypatch.setattr(disk, "_exchange", lambda *_: save(path, "in place"))
    refuse(monkeypatch, os, "replace", lambda *_: path.read_bytes() == b"new")
    between_tries(monkeypatch, lambda: save(path, "by renaming", b"later"))
    assert not disk.replace(path, b"old", b"new")
    assert contents(path) == [b"later"]


def test_a_lasting_refusal_is_raised_and_changes_nothing(path, monkeypatch):
    refuse(monkeypatch, os, "replace", lambda *_: True)
    with pytest.raises(PermissionError):
        disk.replace(path, b"old", b"new")
    assert contents(path) == [b"old"]


def test_a_save_that_cannot_be_put_back_is_not_deleted(path, monkeypatch):
    refuse(monkeypatch, os, "replace", lambda *_: True)
    with pytest.raises(PermissionError):
        disk.remove(path, b"older")
    assert contents(path) == [b"old"]


def test_a_file_that_cannot_be_compared_is_put_back(path, monkeypatch):
    refuse(monkeypatch, io, "open", lambda file, *_: str(file).endswith(".tmp"))
    with pytest.raises(PermissionError):
        disk.remove(path, b"old")
    assert list(path.parent.iterdir()) == [path]


def test_a_spare_file_that_cannot_be_deleted_does_not_fail_the_write(path, monkeypatch):
    refuse(monkeypatch, os, "unlink", os.path.exists)
    assert disk.replace(path, b"old", b"new")
    assert path.read_bytes() == b"new"


def test_on_windows_a_read_only_file_is_refused_before_any_spare_is_made(path, monkeypatch):
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # a mode would not stop root
    with pytest.raises(PermissionError, match="read-only"):
        disk.replace(path, b"old", b"new")
    assert contents(path) == [b"old"]
