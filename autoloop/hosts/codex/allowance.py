"""Reads Codex's allowance: from the session's transcript, or else by asking Codex."""

from __future__ import annotations

import asyncio
import os
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from autoloop.core.allowance import Allowance, window_of
from autoloop.core.errors import AutoloopError
from autoloop.hosts.hooks.transcript import Tail

_PLACES = ("primary", "secondary")
# The subscription's own limit. Others are for single models.
_MAIN_LIMIT = "codex"


class SessionAllowance:
    """Follows the allowance of one session."""

    def __init__(self, tail: Tail) -> None:
        self._tail = tail
        self._searched = 0
        self._written: Allowance | None = None
        self._asked: Allowance | None = None

    async def newest(self, program: str, *, may_ask: bool) -> Allowance | None:
        end = self._tail.end()
        self._written = _last_written(self._tail, self._searched) or self._written
        self._searched = end
        written = self._written
        if not written or written.windows:
            return written
        if may_ask and not (self._asked and self._asked.at >= written.at):
            answer = await asyncio.to_thread(_ask, program)
            self._asked = answer or written
        return self._asked


def _last_written(tail: Tail, start: int) -> Allowance | None:
    """Returns the last reading from an offset on. One with no windows is of another limit.

    Of a response that tells of several limits, Codex writes down only the last.
    """
    offset = tail.offset_of('"used_percent":', last=True, start=start)
    row = tail.row_at(offset) if offset is not None else {}
    limits = row.get("payload", {}).get("rate_limits")
    if not limits:
        return None
    at = datetime.fromisoformat(row["timestamp"]).timestamp()
    if limits.get("limit_id") not in (None, _MAIN_LIMIT):
        return Allowance(at)
    windows = (
        window_of(told.get("window_minutes"), told["used_percent"], told.get("resets_at"), place)
        for place, told in limits.items()
        if place in _PLACES and told
    )
    return Allowance(at, tuple(windows))


def _ask(program: str) -> Allowance | None:
    """Has Codex ask its provider for the main limit, which is no request to a model."""
    from autoloop.hosts.codex.app_server import AppServer

    with (
        suppress(AutoloopError, OSError),
        tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as folder,
        AppServer.started(program, Path(folder), os.environ) as server,
    ):
        limits = server.call("account/rateLimits/read")["rateLimits"]
        windows = (
            window_of(told["windowDurationMins"], told["usedPercent"], told["resetsAt"], place)
            for place, told in limits.items()
            if place in _PLACES and told
        )
        return Allowance(time.time(), tuple(windows))
    return None
