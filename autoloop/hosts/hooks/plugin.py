"""The plugin for Claude Code and Codex: its files, its marketplace, and a probe of its hook.

Both hosts take one layout. They install plugins only from a marketplace, so autoloop keeps a local
one for each.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import frontmatter

from autoloop import bundle, hook
from autoloop.core.errors import AutoloopError
from autoloop.core.text import digest, one_line
from autoloop.hook.main import PROBE
from autoloop.hosts.catalog import HostKind
from autoloop.hosts.setup import Finding
from autoloop.system.folders import state_folder
from autoloop.system.jsonrpc import Json
from autoloop.system.retry import while_refused

NAME = "autoloop"
MARKETPLACE = "autoloop-local"
PLUGIN = f"{NAME}@{MARKETPLACE}"
MANIFEST = ".claude-plugin/plugin.json"
HOOKS = "hooks/hooks.json"
# Marks the folder as autoloop's. No other is ever written to.
_DESCRIPTION = "Keeps the agent working until its task is done. Written by autoloop install."
# For a hook that waits on checks or for news. A longer time overflows Claude Code's timers.
UNTIL_ANSWERED = 23 * 24 * 3600
# Not a script: for one that has gone Python exits 2, which a host takes for an order to go on.
_START = "import sys; sys.path.append(sys.argv.pop(1)); import autoloop.hook.main as m; m.main()"


_PROBE_SECONDS = 30


def hook_command(host: str, kind: str = "hook") -> list[str]:
    """Returns the command that the host runs for a hook. `kind` is hook, start or bell."""
    # -S halves Python's start. On Windows the hook needs psutil, and so the site packages.
    flags = ["-I"] if os.name == "nt" else ["-I", "-S"]
    return [sys.executable, *flags, "-c", _START, str(Path(hook.__file__).parents[2]), host, kind]


def shell_line(command: list[str]) -> str:
    """Returns the command for a host that takes no argument list: for sh, or PowerShell."""
    # With `exec`, the hook is the host's own child. Codex's trust is a hash of the line.
    return powershell_line(command) if os.name == "nt" else f"exec {shlex.join(command)}"


def powershell_line(command: list[str]) -> str:
    # Nothing is special in single quotes but a single quote, and the curly ones count as such.
    words = (re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) for word in command)
    call = " ".join(f"'{word}'" for word in words)
    # PowerShell would turn every failure into 1. The first 1 is for a program that has gone.
    return f"$LASTEXITCODE = 1; & {call}; exit $LASTEXITCODE"


def render(hooks: Json, server: Json) -> dict[str, str]:
    """Returns the text of each of the plugin's files, by its path in the folder."""
    arguments = ["-E", "-P", "-m", "autoloop.hosts.hooks.mcp_server"]
    servers = {NAME: {"command": sys.executable, "args": arguments, **server}}
    files = {
        HOOKS: json.dumps({"hooks": hooks}, indent=2),
        ".mcp.json": json.dumps({"mcpServers": servers}, indent=2),
    }
    # On these hosts a skill is a command too, so one file has to be both.
    for name, command in bundle.slash_commands().items():
        skill = frontmatter.load(bundle.SKILLS / name / "SKILL.md")
        description = f"{command.description}. {skill['description']}"
        both = frontmatter.Post(skill.content, name=name, description=description)
        text = frontmatter.dumps(both, sort_keys=False, width=10_000)
        files[f"skills/{name}/SKILL.md"] = f"{text}\n"
    # A host copies a plugin again only when its version differs.
    stamp = f"{version('opencode-autoloop')}+{digest(json.dumps(files))[:8]}"
    manifest = {"name": NAME, "version": stamp, "description": _DESCRIPTION}
    return {MANIFEST: json.dumps(manifest | {"author": {"name": NAME}}, indent=2), **files}


def version_of(files: Mapping[str, str]) -> str:
    return str(json.loads(files[MANIFEST])["version"])


def write(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """Writes the files into a folder that is empty or ours, and returns those that changed."""
    if folder.is_dir() and any(folder.iterdir()) and not is_ours(folder):
        raise AutoloopError(f"{folder} has other files in it. Choose an empty folder.")
    changed = []
    for name, text in files.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != text.encode():
            path.parent.mkdir(parents=True, exist_ok=True)
            while_refused(path.write_bytes, text.encode())
            changed.append(path)
    return changed


def is_ours(folder: Path) -> bool:
    manifest = folder / MANIFEST
    return manifest.is_file() and _DESCRIPTION.encode() in manifest.read_bytes()


def marketplace_folder(host: str) -> Path:
    return state_folder().absolute() / "plugins" / host


def write_marketplace(host: str, files: Mapping[str, str]) -> Path:
    """Writes the host's local marketplace with this plugin in it, and returns its folder."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    listing = {
        "name": MARKETPLACE,
        "owner": {"name": NAME},
        "plugins": [{"name": NAME, "source": "./"}],
    }
    ours = {**files, ".claude-plugin/marketplace.json": json.dumps(listing, indent=2)}
    write(marketplace_folder(host), ours)
    return marketplace_folder(host)


def remove_marketplace(host: str) -> None:
    if is_ours(marketplace_folder(host)):
        shutil.rmtree(marketplace_folder(host))


def probe_hook(kind: HostKind, root: Path, shell: list[str] | None = None) -> Finding:
    """Runs the hook as its host would, for `autoloop doctor`. A host says little of a fault.

    `shell` is what the host puts before the hook's line, if it uses a shell.
    """
    command = hook_command(kind.name)
    hook = f"The hook for {kind.title}"
    # By itself first, to tell a fault of autoloop's from one of the shell's.
    fault = _fault(command, root)
    if fault:
        fix = f"Reinstall autoloop for {sys.executable}, then run: autoloop install {kind.name}"
        return f"{hook} does not answer, so no loop can run: {fault}", fix
    if not shell:
        return f"{hook} answers.", ""
    fault = _fault([*shell, shell_line(command)], root)
    if fault:
        fix = (
            "Install PowerShell 7, so that pwsh is on PATH and runs."
            if sys.platform == "win32"
            else f"Mend that shell's start-up files: {' '.join(shell)} true must print nothing."
        )
        return f"{hook} does not answer in {shell[0]}, so no loop can run: {fault}", fix
    return f"{hook} answers in {shell[0]}.", ""


def _fault(command: list[str], root: Path) -> str:
    """Sends the probe to a command, and returns what is wrong with its answer, or ""."""
    try:
        result = subprocess.run(
            command, cwd=root, input=PROBE, capture_output=True, timeout=_PROBE_SECONDS
        )
    except OSError as error:
        return f"it can't be started: {error.strerror}."
    except subprocess.TimeoutExpired:
        return f"it said nothing for {_PROBE_SECONDS} seconds."
    if result.returncode:
        last = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"it exits with {result.returncode}. {one_line(last, 300)}".rstrip()
    if result.stdout.strip() == PROBE:
        return ""
    # A host drops an answer that has other text around it.
    noise = one_line(result.stdout.replace(PROBE, b"").decode(errors="replace"), 300)
    return f'it prints "{noise}".' if noise else "it prints nothing."
