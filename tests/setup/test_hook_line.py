"""The line that starts the hook, and the shell that gets it."""

import json
import os
import pwd
import sys
from types import SimpleNamespace

import pytest

from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.claude import install as claude
from autoloop.hosts.codex import install
from autoloop.hosts.codex import install as codex
from autoloop.hosts.hooks import plugin
from tests.setup.conftest import write
from tests.support import REPOSITORY


def stop_hook(files):
    return json.loads(files[plugin.HOOKS])["hooks"]["Stop"][0]["hooks"][0]


def program(path, text=""):
    write(path, f"#!{sys.executable}\n{text}").chmod(0o755)
    return str(path)


def test_the_posix_line_stays_as_codex_has_trusted_it(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my python")
    monkeypatch.setattr(plugin.hook, "__file__", "/site/autoloop/hook/__init__.py")
    assert stop_hook(codex.files())["command"] == (
        "exec '/my python' -I -S -c 'import sys; sys.path.append(sys.argv.pop(1)); "
        "import autoloop.hook.main as m; m.main()' /site codex hook"
    )
    assert "shell" not in stop_hook(claude.files(portable=True))


def test_on_windows_the_line_is_powershells(monkeypatch):
    for module in (plugin, claude):
        monkeypatch.setattr(module, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(sys, "executable", r"C:\Jo's (x86) $A & `é’\python.exe")
    portable = stop_hook(claude.files(portable=True))
    assert portable["shell"] == "powershell"
    for hook in (portable, stop_hook(codex.files())):
        before, _, after = hook["command"].partition(" '-I' '-c' ")
        assert before == r"$LASTEXITCODE = 1; & 'C:\Jo''s (x86) $A & `é’’\python.exe'"
        assert after.endswith(" 'hook'; exit $LASTEXITCODE")


@pytest.mark.parametrize(
    ("own", "used", "flags"),
    [
        ("zsh", "zsh", ["-c"]),
        ("pwsh", "pwsh", ["-NoProfile", "-Command"]),
        ("fish", "bash", ["-c"]),
    ],
)
def test_codex_uses_the_accounts_shell_if_it_knows_it(tmp_path, monkeypatch, own, used, flags):
    account = SimpleNamespace(pw_shell=program(tmp_path / own))
    program(tmp_path / "bash")
    monkeypatch.setattr(pwd, "getpwuid", lambda _: account)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert install.hook_shell() == [str(tmp_path / used), *flags]


def test_on_windows_codex_prefers_pwsh_then_powershell_then_cmd(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "a"), str(tmp_path / "b")]))
    assert install.hook_shell() == ["cmd.exe", "/c"]
    for name in ("a/powershell.exe", "b/pwsh.exe"):
        wanted = [program(tmp_path / name), "-NoProfile", "-Command"]
        assert install.hook_shell() == wanted


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "it prints nothing."),
        ("raise SystemExit('ParserError')", "it exits with 1. ParserError"),
        ("print('Welcome!', input())", 'it prints "Welcome!".'),
        (None, "it can't be started: No such file or directory."),
    ],
)
def test_a_shell_in_which_the_hook_does_not_answer_is_a_problem(tmp_path, text, fault):
    path = str(tmp_path / "shell") if text is None else program(tmp_path / "shell", text)
    finding, fix = plugin.probe_hook(HOSTS["codex"], REPOSITORY, [path, "-c"])
    assert finding.endswith(f"does not answer in {path}, so no loop can run: {fault}")
    assert path in fix


def test_a_hook_that_hangs_is_a_problem(monkeypatch):
    hangs = [sys.executable, "-c", "import signal; signal.pause()"]
    monkeypatch.setattr(plugin, "hook_command", lambda _: hangs)
    monkeypatch.setattr(plugin, "_PROBE_SECONDS", 0.1)
    finding, fix = plugin.probe_hook(HOSTS["claude"], REPOSITORY)
    assert "it said nothing" in finding
    assert "Reinstall" in fix
