import os

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.proof import pins

FILES = (
    "a.py",
    "[x].sh",
    "t/b.py",
    "t/.hidden",
    "t/d/c.py",
    "t/__pycache__/b.pyc",
    ".venv/bin/e.py",
)


@pytest.fixture
def root(tmp_path):
    for name in FILES:
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / "project"


def pinned(root, *globs, checks=()):
    return sorted(path for files in pins.take(root, globs, checks, {}).values() for path in files)


@pytest.mark.parametrize(
    ("glob", "files"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "t/b.py", "t/d/c.py"]),
        ("./t/", ["t/.hidden", "t/b.py", "t/d/c.py"]),
        ("t/**", ["t/.hidden", "t/b.py", "t/d/c.py"]),
        ("[x].sh", ["[x].sh"]),
        (".venv/bin/*", [".venv/bin/e.py"]),
    ],
)
def test_what_a_pin_covers(root, glob, files):
    assert pinned(root, glob) == files


def test_a_script_is_pinned_unless_it_is_installed_compiled_or_not_there_yet(root):
    (root / "app").write_bytes(b"\x7fELF\0")
    line = "python a.py; ./app; .venv/bin/e.py; /bin/true; python later.py"
    assert pinned(root, checks=[Check(line)]) == ["a.py"]


def test_caches_are_no_change_and_a_new_link_target_is(root):
    (root / "t/link").symlink_to("b.py")
    (root / "t/ring").symlink_to(".")
    os.mkfifo(root / "t/pipe")
    taken = pins.take(root, ["t"], [], {})
    for litter in ("t/__pycache__/new.pyc", "t/.b.py.swp", "t/.DS_Store"):
        (root / litter).touch()
    assert pins.changes(root, ["t"], taken) == ""
    (root / "t/link").unlink()
    (root / "t/link").symlink_to("d/c.py")
    assert "changed: t/link (now" in pins.changes(root, ["t"], taken)


def test_a_link_out_of_the_project_is_refused(root, tmp_path):
    (root / "t/out").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="t/out leads outside"):
        pinned(root, "t")


def test_too_many_files_are_refused_and_never_count_as_unchanged(root, monkeypatch):
    monkeypatch.setattr(pins, "MOST_FILES", 3)
    taken = pins.take(root, ["t"], [], {})
    (root / "t/more").touch()
    assert "Narrow it" in pins.changes(root, ["t"], taken)
    with pytest.raises(UsageError, match="Narrow it"):
        pinned(root, "t")
