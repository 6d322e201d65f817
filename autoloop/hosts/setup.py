"""What the hosts' installers have in common.

Each has `install(root, project=...)` and `uninstall`, which give a Report, `findings(root)` for
the doctor, and `NEXT_STEP`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

# What was found, and its fix if it needs one.
Finding = tuple[str, str]


@dataclass
class Report:
    # Where the host has it.
    folder: Path
    changed: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def version_finding(title: str, program: str, version: str, tested: str, fix: str) -> Finding:
    if [*map(int, version.split("."))] < [*map(int, tested.split("."))]:
        return f"{title} {version} is older than {tested}, the oldest tested.", fix
    note = "" if version == tested else f", newer than the tested {tested}"
    return f"{title} {version} at {program}{note}.", ""
