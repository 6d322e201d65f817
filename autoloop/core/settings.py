"""Each value of a loop that has a key in the state file or a flag, defined once."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

UNLIMITED = "unlimited"


def _switch(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "y"):
        return True
    if text.lower() in ("false", "no", "off", "n"):
        return False
    raise ValueError("true or false")


def _whole(text: str, expected: str = "a whole number, 0 or more") -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(expected)
    return int(text)


def _limit(text: str) -> int | None:
    if text.lower() in (UNLIMITED, "inf"):
        return None
    return _whole(text, f"a whole number or {UNLIMITED}")


def _milliseconds(text: str) -> int:
    return _whole(text, "a whole number of milliseconds")


def _identifier(text: str) -> str:
    return "" if text.lower() in ("null", "~") else text


@dataclass(frozen=True)
class Setting:
    field: str
    key: str
    # Raises ValueError with what it expected.
    parse: Callable[[str], Any]
    # Other keys are written only when they differ from the default.
    always_written: bool = False
    flags: tuple[str, ...] = ()
    # Empty for a flag that takes no value.
    metavar: str = ""
    help: str = ""


SETTINGS = (
    Setting("active", "active", _switch, always_written=True),
    Setting("iteration", "iteration", _whole, always_written=True),
    Setting(
        "max_iterations",
        "maxIterations",
        _limit,
        always_written=True,
        flags=("--max", "--max-iterations"),
        metavar="N",
        help="Continuations allowed, or unlimited.",
    ),
    Setting("session", "sessionId", _identifier, always_written=True),
    Setting(
        "debounce_ms",
        "debounceMs",
        _milliseconds,
        flags=("--debounce",),
        metavar="MS",
        help="Least time between two continuations.",
    ),
    Setting(
        "ralph",
        "forceLoop",
        _switch,
        flags=("--ralph",),
        help="Ignore the agent's promises and use every iteration.",
    ),
    Setting("reason", "reason", str),
)
REVISION = Setting("revision", "revision", _whole, always_written=True)
FLAGS = {flag: setting for setting in SETTINGS for flag in setting.flags}


def spell(value: object) -> str:
    """A value as it is typed after its flag or key."""
    if value is None:
        return UNLIMITED
    return str(value).lower() if isinstance(value, bool) else str(value)
