"""Which host `autoloop run` takes."""

import pytest

from autoloop.cli.run import choose_host
from autoloop.hosts.catalog import split_command
from autoloop.loop.commands import config
from tests.setup.conftest import autoloop, write


@pytest.fixture
def both(root):
    for name in ("claude", "codex"):
        write(root.parent / "bin" / name).chmod(0o755)


def test_with_none_it_says_so(root):
    said = autoloop("run", "Fix it", code=1)
    assert "None of opencode, claude, codex, gemini, copilot, qwen is on PATH" in said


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


def test_an_acp_agent_is_taken_only_if_it_is_named_or_there_is_no_other_host(root):
    def put(name):
        write(root.parent / "bin" / name).chmod(0o755)

    put("acp")
    put("gemini")
    assert choose_host(None).name == "gemini"
    put("qwen")
    assert "several hosts: gemini, qwen." in autoloop("run", "Fix it", code=2)
    put("codex")
    assert [choose_host(name).name for name in (None, "qwen")] == ["codex", "qwen"]
    assert "'acp' is not one of" in autoloop("run", "Fix it", "--host=acp", code=2)


def test_an_acp_agent_needs_no_install_and_fails_none(root, config):
    write(root.parent / "bin" / "copilot").chmod(0o755)
    assert "Copilot CLI needs no install" in autoloop("install")
    assert "Nothing is ever installed" in autoloop("uninstall", "copilot")
    assert not config.exists()
    config.mkdir(parents=True)
    assert "OpenCode: Installed in" in autoloop("install")
    assert "Copilot" not in autoloop("uninstall")


def test_a_broken_acp_agent_is_a_problem_only_if_a_run_would_take_it(root):
    def line():
        return next(line for line in autoloop("doctor", code=1).splitlines() if "qwen" in line)

    write(root.parent / "bin" / "qwen").chmod(0o755)
    assert line().startswith("problem")
    write(root.parent / "bin" / "codex").chmod(0o755)
    assert line().startswith("ok")
    write(config.user_file(), 'host = "qwen"\n')
    assert line().startswith("problem")


def test_the_command_of_acp_is_split_without_a_shell_and_its_program_found(root):
    agent = write(root / "src" / "my agent")
    agent.chmod(0o755)
    assert split_command("'./my agent' --x '$HOME; a' #b") == (
        str(agent),
        ("--x", "$HOME; a", "#b"),
    )
    for command in ("'open", " "):
        assert "--acp takes a command" in autoloop("run", "Fix it", "--acp", command, code=2)
    assert "my agent is not on PATH" in autoloop("run", "Fix it", "--acp='my agent'", code=1)
