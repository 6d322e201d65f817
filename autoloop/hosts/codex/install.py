"""Adds the plugin to Codex and takes it out, with the host's own commands.

Codex installs a plugin for the user only. For one project, it is switched off in the user's config
and on in the project's.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.hosts import setup
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.codex.app_server import AppServer
from autoloop.hosts.hooks import plugin
from autoloop.hosts.hooks.plugin import PLUGIN
from autoloop.hosts.setup import Finding, InstallReport, host_command
from autoloop.system.jsonrpc import Json

_TRUST = 'Start codex and, at "Hooks need review", trust the hooks of autoloop'
NEXT_STEP = f'{_TRUST}: it runs none until you have. Then type: $auto-loop "your task"'
_HOST = "codex"
_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "Stop",
    "PreCompact",
    "SubagentStart",
    "SubagentStop",
    "PreToolUse",
    "PermissionRequest",
)
# The hooks that Codex allows only so many seconds.
_HURRIED = {"Interrupt": 3, "SessionEnd": 3}
_BLOCK = f"""
# Written by autoloop install, and removed by autoloop uninstall.
[plugins."{PLUGIN}"]
enabled = true
""".encode()


_POWERSHELLS = ("pwsh", "powershell")
_KNOWN_SHELLS = ("bash", "zsh", "sh", *_POWERSHELLS)


def user_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def files() -> dict[str, str]:
    seconds = dict.fromkeys(_EVENTS, plugin.UNTIL_ANSWERED) | _HURRIED
    hooks = {
        event: [{"hooks": [{"type": "command", "command": _hook_line(), "timeout": limit}]}]
        for event, limit in seconds.items()
    }
    # A start waits for the first run of its checks.
    server = {"env_vars": ["XDG_STATE_HOME"], "tool_timeout_sec": 24 * 3600}
    return plugin.render(hooks, server)


def install(root: Path, *, project: bool) -> InstallReport:
    program = HOSTS[_HOST].program()
    wanted = files()
    report = InstallReport(_config(root, project).parent)
    user_folder().mkdir(parents=True, exist_ok=True)
    is_for_user = _is_enabled(_config(root, project=False))
    config = _config(root, project)
    if project and _is_enabled(config) is None:
        config.parent.mkdir(exist_ok=True)
        with config.open("ab") as file:
            file.write(_BLOCK)
        report.changed.append(config)
    folder = plugin.write_marketplace(_HOST, wanted)
    is_current = _version(program, root) == plugin.version_of(wanted)
    if not (is_current and (project or is_for_user)) or _has_altered_hooks(program, root):
        host_command(program, root, "plugin", "marketplace", "add", str(folder))
        host_command(program, root, "plugin", "add", PLUGIN)
        if project and not is_for_user:
            _switch_off(program, root)
        report.changed = [config]
    if project:
        _note_project(root, is_using=True)
    return report


def uninstall(root: Path, *, project: bool) -> InstallReport:
    program = HOSTS[_HOST].program()
    config = _config(root, project)
    report = InstallReport(config.parent)
    is_for_user = _is_enabled(_config(root, project=False))
    data = config.read_bytes() if project and config.is_file() else b""
    if _BLOCK in data:
        config.write_bytes(data.replace(_BLOCK, b""))
        report.changed.append(config)
        with suppress(OSError):  # the folder has other files
            if data == _BLOCK:
                config.unlink()
                config.parent.rmdir()
    places = _note_project(root, is_using=bool(_is_enabled(_config(root, project=True))))
    if project and is_for_user:
        places.append(str(user_folder()))
    if places:
        report.warnings.append(f"It is still installed in {', '.join(places)}.")
        if is_for_user and not project:
            _switch_off(program, root)
            report.changed.append(config)
    elif is_for_user is not None:
        host_command(program, root, "plugin", "remove", PLUGIN)
        host_command(program, root, "plugin", "marketplace", "remove", plugin.MARKETPLACE)
        plugin.remove_marketplace(_HOST)
        report.changed = [config]
    return report


def findings(root: Path) -> Iterator[Finding]:
    program = HOSTS[_HOST].program()
    yield setup.ask_version(HOSTS[_HOST], program, root)
    if not user_folder().is_dir():
        yield "autoloop is not installed in Codex.", "autoloop install codex"
        return
    with AppServer.started(program, root, os.environ) as server:
        yield hooks_finding(server, root)
        hooks = own_hooks(server, root)
    if _are_current(hooks):  # no other line is run, since a project's config can name plugins
        yield plugin.probe_hook(HOSTS[_HOST], root, hook_shell())


def user_config() -> Json:
    """Returns the person's own config."""
    return _table(user_folder() / "config.toml")


def own_hooks(server: AppServer, directory: Path) -> list[Json]:
    (listed,) = server.call("hooks/list", cwds=[str(directory)])["data"]
    return [hook for hook in listed["hooks"] if hook.get("pluginId") == PLUGIN]


def hooks_finding(server: AppServer, directory: Path) -> Finding:
    """Says whether Codex will run autoloop's hooks in this directory, and if not why."""
    hooks = own_hooks(server, directory)
    if not hooks:
        return "autoloop is not installed in Codex.", "autoloop install codex"
    if not _are_current(hooks):
        return "The plugin in Codex is from another copy of autoloop.", "autoloop install codex"
    if any(hook["trustStatus"] not in ("trusted", "managed") for hook in hooks):
        return "Codex does not trust autoloop's hooks yet, so no loop can run.", f"{_TRUST}."
    if not all(hook["enabled"] for hook in hooks):
        return "Some of autoloop's hooks are switched off.", "Switch them on with /hooks in Codex."
    return "autoloop is installed in Codex, and its hooks are trusted.", ""


def _hook_line() -> str:
    return plugin.shell_line(plugin.hook_command(_HOST))


def _are_current(hooks: list[Json]) -> bool:
    return [hook["command"] for hook in hooks] == [_hook_line()] * (len(_EVENTS) + len(_HURRIED))


def _has_altered_hooks(program: str, root: Path) -> bool:
    """Whether Codex's own copy of the plugin differs, as it can at the same version."""
    with AppServer.started(program, root, os.environ) as server:
        hooks = own_hooks(server, root)
    return bool(hooks) and not _are_current(hooks)


def _config(root: Path, project: bool) -> Path:
    return (root / ".codex" if project else user_folder()) / "config.toml"


def _table(config: Path) -> Json:
    try:
        return tomllib.loads(config.read_text(encoding="utf-8-sig")) if config.is_file() else {}
    except ValueError as error:
        raise AutoloopError(f"{config}: {error}") from None


def _is_enabled(config: Path) -> bool | None:
    """Whether the file switches the plugin on or off. None if it does neither."""
    entry = _table(config).get("plugins", {}).get(PLUGIN)
    return None if entry is None else bool(entry.get("enabled", True))


def _version(program: str, root: Path) -> str:
    """Returns the version of the plugin that Codex has installed, or ""."""
    if _is_enabled(_config(root, project=False)) is None:
        return ""
    listed = json.loads(host_command(program, root, "plugin", "list", "--json"))["installed"]
    return next((entry["version"] for entry in listed if entry["pluginId"] == PLUGIN), "")


def _switch_off(program: str, root: Path) -> None:
    with AppServer.started(program, root, os.environ) as server:
        key = f"plugins.{PLUGIN}.enabled"
        server.call("config/value/write", keyPath=key, value=False, mergeStrategy="upsert")


def _note_project(root: Path, *, is_using: bool) -> list[str]:
    """Keeps the list of projects that have the plugin for themselves, and returns it."""
    path = plugin.marketplace_folder(_HOST) / "projects.json"
    known = set(json.loads(path.read_bytes())) if path.is_file() else set()
    known.discard(str(root))
    using = {place for place in known if _is_enabled(_config(Path(place), project=True))}
    if is_using:
        using.add(str(root))
    places = sorted(using)
    if path.parent.is_dir():
        path.write_text(json.dumps(places), encoding="utf-8")
    return places


def hook_shell() -> list[str]:
    """Returns the shell and the arguments that Codex puts before a hook's line.

    The shell is chosen as Codex's `default_user_shell` chooses it.
    """
    for candidate in _shell_candidates():
        program = shutil.which(candidate)
        if program:
            is_powershell = Path(program).stem in _POWERSHELLS
            return [program, "-NoProfile", "-Command"] if is_powershell else [program, "-c"]
    return ["cmd.exe", "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]


def _shell_candidates() -> list[str]:
    if sys.platform == "win32":
        # Whole paths, since for a bare name `which` would look in the project first.
        return [
            *(str(Path(folder, "pwsh.exe")) for folder in os.get_exec_path() if folder),
            r"C:\Program Files\PowerShell\7\pwsh.exe",
            *(str(Path(folder, "powershell.exe")) for folder in os.get_exec_path() if folder),
            r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe",
        ]
    import pwd

    names = ["zsh", "bash"] if sys.platform == "darwin" else ["bash", "zsh"]
    usual = [place for name in names for place in (name, f"/bin/{name}")]
    with suppress(KeyError):  # a container's user may have no account
        own = Path(pwd.getpwuid(os.getuid()).pw_shell)  # Codex does not look at $SHELL
        if own.stem in _KNOWN_SHELLS:
            return [str(own), own.stem, *usual]
    return usual
