"""Tries a file operation again when it is refused.

On Windows a file can't be renamed, replaced or deleted, and sometimes not read, while another
program has it open. Virus scanners and indexers open each new file for a moment.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

REFUSAL_SECONDS = 1.0


def while_refused(operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `operation`, and raises its PermissionError only if that lasts."""
    deadline = time.monotonic() + REFUSAL_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation(*args, **kwargs)
        time.sleep(0.01)
    return operation(*args, **kwargs)
