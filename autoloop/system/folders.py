"""The XDG base folders, which OpenCode uses on every system, and so autoloop does too."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

_DEFAULTS = {
    "CONFIG": ".config",
    "STATE": ".local/state",
    "CACHE": ".cache",
    "DATA": ".local/share",
}


def base(kind: Literal["CONFIG", "STATE", "CACHE", "DATA"]) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / _DEFAULTS[kind])


def state_folder() -> Path:
    return base("STATE") / "autoloop"
