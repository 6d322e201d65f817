import shutil

import pytest
from click.testing import CliRunner

from autoloop.cli.main import main
from tests.support import new_repository


@pytest.fixture
def root(tmp_path, monkeypatch):
    subfolder = new_repository(tmp_path / "project") / "src"
    subfolder.mkdir()
    monkeypatch.chdir(subfolder)
    # No host of the machine's own is to be found.
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tools))
    return subfolder.parent


@pytest.fixture
def config(scratch_home, root):
    return scratch_home / ".config" / "opencode"


def autoloop(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def write(path, text="theirs"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
