"""What the hosts' installers have in common.

Each has `install(root, project=...)` and `uninstall`, which give an InstallReport.
Each also has `NEXT_STEP`, and `findings(root)` for the doctor, with the host's version first.
"""

from __future__ import annotations

import re
import subprocess
from dataclasses import field
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.hosts.catalog import HostKind

# What was found, and its fix if it needs one.
Finding = tuple[str, str]
_COMMAND_SECONDS = 120


@dataclass
class InstallReport:
    """What an install or an uninstall has done."""

    # Where the host has the plugin.
    folder: Path
    changed: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def version_finding(kind: HostKind, program: str, version: str, fix: str) -> Finding:
    """Says how the host's version compares with the tested one."""
    warning = kind.if_old(version)
    if warning:
        return warning, fix
    tested = kind.tested_like(version)
    note = "" if version == tested else f", newer than the tested {tested}"
    return f"{kind.title} {version} at {program}{note}.", ""


def run(name: str, command: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs one of a host's own commands, which an error calls by `name`."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_COMMAND_SECONDS,
            **options,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AutoloopError(f"{name} does not run: {error}") from None


def ask_version(kind: HostKind, program: str, root: Path) -> Finding:
    """Asks the program for its version, and says how that compares with the tested one."""
    found = re.search(r"\d+\.\d+\.\d+", host_command(program, root, "--version"))
    if not found:
        return f"{program} does not say its version.", kind.get_it
    return version_finding(kind, program, found[0], kind.get_it)


def host_command(program: str, root: Path, *arguments: str) -> str:
    """Runs one of a host's own commands, and returns its output. Raises if it fails."""
    line = " ".join([Path(program).stem, *arguments])
    result = run(line, [program, *arguments], cwd=root)
    if result.returncode:
        raise AutoloopError(f"{line} failed: {one_line(result.stderr + result.stdout, 600)}")
    return result.stdout
