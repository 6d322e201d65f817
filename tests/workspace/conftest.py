import os
import stat

import pytest

from autoloop.workspace.checkpoints.store import Store
from tests.support import git, new_repository


def write(root, name, data=b"", mode=None):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    if mode:
        path.chmod(mode)
    return path


def contents(root, without=(".git",)):
    """Every file and link, with its mode and bytes."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in without]
        for path in (root / folder / name for name in (*names, *folders) if name not in without):
            if path.is_symlink():
                found[path.relative_to(root).as_posix()] = os.readlink(path)  # noqa: PTH115
            elif path.is_file():
                mode = stat.S_IMODE(path.stat().st_mode)
                found[path.relative_to(root).as_posix()] = (oct(mode), path.read_bytes())
    return found


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Work", "--allow-empty")


@pytest.fixture
def root(tmp_path):
    return new_repository(tmp_path / "my project")


@pytest.fixture
def store(root, tmp_path):
    (tmp_path / "state").mkdir()
    return Store(tmp_path / "state" / "checkpoints" / "token", root)
