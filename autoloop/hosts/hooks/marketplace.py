"""A host installs plugins only from a marketplace, so autoloop keeps a local one for each."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.hosts import setup
from autoloop.hosts.catalog import HostKind
from autoloop.hosts.hooks import plugin_files
from autoloop.hosts.setup import Finding
from autoloop.system.folders import state_folder

NAME = "autoloop-local"
PLUGIN = f"{plugin_files.NAME}@{NAME}"


def folder_of(host: str) -> Path:
    return state_folder().absolute() / "plugins" / host


def write(host: str, files: Mapping[str, str]) -> Path:
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    listing = {
        "name": NAME,
        "owner": {"name": plugin_files.NAME},
        "plugins": [{"name": plugin_files.NAME, "source": "./"}],
    }
    ours = {**files, ".claude-plugin/marketplace.json": json.dumps(listing, indent=2)}
    plugin_files.write(folder_of(host), ours)
    return folder_of(host)


def remove(host: str) -> None:
    if plugin_files.is_ours(folder_of(host)):
        shutil.rmtree(folder_of(host))


def version_finding(kind: HostKind, program: str, root: Path) -> Finding:
    found = re.search(r"\d+\.\d+\.\d+", call(program, root, "--version"))
    if not found:
        return f"{program} does not say its version.", kind.get_it
    return setup.version_finding(kind, program, found[0], kind.get_it)


def call(program: str, root: Path, *arguments: str) -> str:
    """Runs one of the host's own commands, which are what edits the person's settings."""
    line = " ".join([Path(program).stem, *arguments])
    result = setup.run(line, [program, *arguments], cwd=root)
    if result.returncode:
        raise AutoloopError(f"{line} failed: {one_line(result.stderr + result.stdout, 600)}")
    return result.stdout
