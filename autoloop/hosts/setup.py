"""What `install`, `uninstall` and `doctor` need from each host."""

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
