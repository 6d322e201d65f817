"""Which host `autoloop run` takes."""

import pytest

from autoloop.cli.launching import choose_host
from autoloop.store import config
from tests.setup.conftest import autoloop, write


@pytest.fixture
def both(root):
    for name in ("claude", "codex"):
        write(root.parent / "bin" / name).chmod(0o755)


def test_with_none_it_says_so(root):
    assert "None of opencode, claude, codex is on PATH" in autoloop("run", "Fix it", code=1)


def test_of_several_it_takes_the_named_one_or_else_the_configured_one(both):
    assert "several hosts: claude, codex" in autoloop("run", "Fix it", code=2)
    write(config.user_file(), 'host = "codex"\n')
    assert [choose_host(name).name for name in (None, "claude")] == ["codex", "claude"]
    write(config.user_file(), 'host = "kodex"\n')
    assert 'host is "kodex"' in autoloop("run", "Fix it", code=1)


def test_what_a_host_cannot_take_is_refused_before_it_starts(root, both):
    write(root.parent / "bin" / "opencode").chmod(0o755)
    assert "provider/model" in autoloop("run", "Fix it", "--host=opencode", "--model=gpt", code=2)
    assert "no --agent" in autoloop("run", "Fix it", "--host=codex", "--agent=plan", code=2)


def test_a_projects_file_cannot_choose(root, both):
    write(root / config.PROJECT_FILE, 'host = "codex"\n')
    assert "host is not a setting" in autoloop("run", "Fix it", code=1)
