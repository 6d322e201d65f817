"""Adds the plugin to Claude Code and takes it out, with the host's own commands."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from autoloop.hosts import setup
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.hooks import plugin
from autoloop.hosts.hooks.plugin import PLUGIN
from autoloop.hosts.setup import Finding, InstallReport, host_command
from autoloop.system.jsonrpc import Json

# The hooks that `autoloop run` answers itself, in place of a process for each.
CALLBACK_EVENTS = ("UserPromptSubmit", "Stop")


NEXT_STEP = 'Restart Claude Code, then type: /auto-loop "your task"'
# The settings that keep the plugin's hooks from running.
HOOK_SWITCHES = ("disableAllHooks", "allowManagedHooksOnly")
_HOST = "claude"
_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "Stop",
    "PreCompact",
    "SubagentStop",
    "PreToolUse",
    "PermissionRequest",
    "Elicitation",
)


def user_folder(environment: Mapping[str, str] = os.environ) -> Path:
    home = environment.get("HOME") or Path.home()
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path(home, ".claude"))


def files(*, portable: bool = False, for_run: bool = False) -> dict[str, str]:
    """Returns the plugin's files. `portable` is for derivatives that take no argument list."""

    def hook(kind: str, **more: object) -> Json:
        command = plugin.hook_command(_HOST, kind)
        line = {"command": plugin.shell_line(command)}
        if os.name == "nt":  # or it would get Git Bash on some machines, and PowerShell on others
            line["shell"] = "powershell"
        form = line if portable else {"command": command[0], "args": command[1:]}
        return {"type": "command", **form, "timeout": plugin.UNTIL_ANSWERED, **more}

    bell = hook("bell", asyncRewake=True, rewakeMessage="autoloop:", rewakeSummary="autoloop")
    bell["async"] = True  # so that a host without asyncRewake does not wait for it
    hooks: Json = {event: [{"hooks": [hook("hook")]}] for event in _EVENTS}
    hooks["Stop"] = [{"hooks": [hook("hook", statusMessage="autoloop")]}]
    hooks["SessionEnd"] = [{"hooks": [hook("hook", timeout=5)]}]
    hooks["SessionStart"].append({"matcher": "resume", "hooks": [bell]})
    hooks["UserPromptSubmit"].append({"hooks": [bell]})
    hooks["PostToolUse"] = [{"matcher": "mcp__.*autoloop_start", "hooks": [bell]}]
    if for_run:  # each process between two sessions would hold up the second
        hooks["SessionStart"][0] = {"matcher": "startup|resume|compact", "hooks": [hook("start")]}
        for event in ("SessionEnd", *CALLBACK_EVENTS):
            del hooks[event]
        # The host writes out its transcript for a command, and otherwise up to 100 ms later.
        hooks["Stop"] = [{"hooks": [{"type": "command", "command": "exit", "async": True}]}]
    return plugin.render(hooks, {})


def install(root: Path, *, project: bool) -> InstallReport:
    program = HOSTS[_HOST].program()
    wanted = files()
    scope = f"--scope={_scope(project)}"
    report = InstallReport(_settings(root, project).parent)
    found = _installed(program, root, project)
    folder = plugin.write_marketplace(_HOST, wanted)
    if found and _is_current(found) and found["enabled"]:
        return report
    host_command(program, root, "plugin", "marketplace", "add", str(folder), scope)
    if found:
        host_command(program, root, "plugin", "uninstall", PLUGIN, scope)
    host_command(program, root, "plugin", "install", PLUGIN, scope)
    report.changed.append(_settings(root, project))
    return report


def uninstall(root: Path, *, project: bool) -> InstallReport:
    program = HOSTS[_HOST].program()
    report = InstallReport(_settings(root, project).parent)
    scope = f"--scope={_scope(project)}"
    if _installed(program, root, project):
        host_command(program, root, "plugin", "uninstall", PLUGIN, scope)
        report.changed.append(_settings(root, project))
    others = _installs(program, root)
    if others:
        places = ", ".join(entry.get("projectPath", str(user_folder())) for entry in others)
        report.warnings.append(f"It is still installed in {places}.")
    elif report.changed:
        host_command(program, root, "plugin", "marketplace", "remove", plugin.MARKETPLACE)
        plugin.remove_marketplace(_HOST)
    return report


def findings(root: Path) -> Iterator[Finding]:
    program = HOSTS[_HOST].program()
    yield setup.ask_version(HOSTS[_HOST], program, root)
    here = _installs_here(program, root)
    for found in here:
        project = found["scope"] != "user"
        place = _settings(root, project)
        fix = "autoloop install claude --project" if project else "autoloop install claude"
        if not _is_current(found):
            yield f"The plugin in {place} is from another copy of autoloop.", fix
        elif not found["enabled"]:
            yield f"The plugin is switched off in {place}.", fix
        else:
            yield f"autoloop is installed in {place}.", ""
    if any(map(_is_current, here)):  # no other command is run, since a project can name plugins
        yield plugin.probe_hook(HOSTS[_HOST], root)
    if not here:
        yield "autoloop is not installed in Claude Code.", "autoloop install claude"
    file = _disables_hooks(root)
    if file:
        yield f"{file} turns off all hooks, so no loop can run.", "Remove disableAllHooks there."


def _is_current(found: Json) -> bool:
    """Whether the host's copy of the plugin has this autoloop's version and hooks."""
    wanted = files()
    try:
        hooks = Path(found["installPath"], plugin.HOOKS).read_bytes()
    except OSError:
        return False
    is_same_version: bool = found["version"] == plugin.version_of(wanted)
    return is_same_version and hooks == wanted[plugin.HOOKS].encode()


def _disables_hooks(root: Path) -> Path | None:
    """Returns the settings file that turns all hooks off, if one does.

    It reads the files, as a host that was started to ask would run the project's hooks.
    """
    shared = root / ".claude/settings.json"
    for path in (_settings(root, project=True), shared, _settings(root, project=False)):
        with suppress(OSError, ValueError, KeyError, TypeError):
            return path if json.loads(path.read_bytes())["disableAllHooks"] else None
    return None


def _installs(program: str, root: Path) -> list[Json]:
    """Returns the host's entry for each place where the plugin is installed."""
    listed = json.loads(host_command(program, root, "plugin", "list", "--json"))
    return [entry for entry in listed if entry["id"] == PLUGIN]


def _installed(program: str, root: Path, project: bool) -> Json | None:
    here = _installs_here(program, root)
    return next((entry for entry in here if entry["scope"] == _scope(project)), None)


def _installs_here(program: str, root: Path) -> list[Json]:
    """Returns the installs that hold in this project: the user's and the project's own."""
    installs = _installs(program, root)
    return [entry for entry in installs if Path(entry.get("projectPath", root)).resolve() == root]


def _scope(project: bool) -> str:
    # Not the shared project scope: the plugin names paths of this machine.
    return "local" if project else "user"


def _settings(root: Path, project: bool) -> Path:
    return root / ".claude/settings.local.json" if project else user_folder() / "settings.json"
