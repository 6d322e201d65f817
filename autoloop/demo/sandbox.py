"""A real host that sees no account, none of the person's settings, and no network."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.opencode.launch import TESTED
from autoloop.system import folders

_SWITCHED_OFF = (
    "AUTOUPDATE",
    "CLAUDE_CODE",
    "DEFAULT_PLUGINS",
    "EXTERNAL_SKILLS",
    "FREE_MODELS",
    "LSP_DOWNLOAD",
    "MODELS_FETCH",
)
_PROGRAMS = {
    "opencode": "bin/opencode.exe",
    "claude": "bin/claude.exe",
    "codex": "bin/codex.js",
    "gemini": "bundle/gemini.js",
    "copilot": "npm-loader.js",
    "qwen": "cli-entry.js",
}
# Programs don't start on Windows without these.
_KEPT = ("SYSTEMROOT", "COMSPEC", "PATHEXT")


def cache_folder() -> Path:
    return folders.base("CACHE") / "autoloop"


def fetch(host: int | str, cache: Path, version: str = "") -> Path:
    """A pinned host's program, which npm installs into `cache` the first time.

    A number is a major version of OpenCode. With no `version`, it is the tested one.
    """
    name = "opencode" if isinstance(host, int) else host
    package, tested = TESTED[host] if isinstance(host, int) else HOSTS[host].tested
    version = version or tested
    # npm would download up to three builds of OpenCode. Its install script gets the one that fits.
    flags = ["--omit=optional"] if name == "opencode" else []
    return install(package, version, cache / f"{name}-{version}", *flags) / _PROGRAMS[name]


def install(package: str, version: str, folder: Path, *flags: str) -> Path:
    """Has npm make `folder` with just this package, unless it is there. Returns the package's."""
    installed = folder / "node_modules" / package
    cache = folder.parent
    if installed.exists():
        return installed
    npm = shutil.which("npm")
    if not npm:
        raise AutoloopError("Neither opencode nor npm is on PATH. Install one of them.")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        # The package's install script is what puts the program in place.
        manifest = {"dependencies": {package: version}, "allowScripts": {package: True}}
        (draft / "package.json").write_text(json.dumps(manifest), encoding="utf-8")
        result = subprocess.run(
            [npm, "install", "--no-audit", "--no-fund", "--ignore-scripts=false", *flags],
            cwd=draft,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            said = one_line(result.stderr, 600)
            raise AutoloopError(f"npm could not install {package}@{version}: {said}")
        with suppress(OSError):  # another process was quicker
            draft.rename(folder)
    return installed


def seal(home: Path, config: Mapping[str, Any]) -> dict[str, str]:
    """Sets up a scratch HOME, and returns the whole environment for a host that lives in it."""
    folder = home / ".config" / "opencode"
    folder.mkdir(parents=True, exist_ok=True)
    quiet = {"autoupdate": False, "share": "disabled", "lsp": False, "formatter": False}
    # OpenCode 1 rewrites a config that names no schema.
    whole = {"$schema": "https://opencode.ai/config.json", **quiet, **config}
    (folder / "opencode.json").write_text(json.dumps(whole), encoding="utf-8")
    (home / "tmp").mkdir(exist_ok=True)
    return {
        **{name: os.environ[name] for name in _KEPT if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP"), str(home / "tmp")),
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF},
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "LANG": "C.UTF-8",
        "XDG_STATE_HOME": str(home / ".local" / "state"),
        # OpenCode 1 installs a package at each start, and waits for it when there is a plugin.
        "npm_config_offline": "true",
        "npm_config_fetch_retries": "0",
    }
