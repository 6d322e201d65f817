"""What the hosts' installers have in common.

Each has `install(root, project=...)` and `uninstall`, which give a Report, `findings(root)` for
the doctor, of which the first is on the host's version, and `NEXT_STEP`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from autoloop.hosts.catalog import HostKind

# What was found, and its fix if it needs one.
Finding = tuple[str, str]


@dataclass
class Report:
    # Where the host has it.
    folder: Path
    changed: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def version_finding(kind: HostKind, program: str, version: str, fix: str) -> Finding:
    if warning := kind.if_old(version):
        return warning, fix
    tested = kind.tested_like(version)
    note = "" if version == tested else f", newer than the tested {tested}"
    return f"{kind.title} {version} at {program}{note}.", ""
