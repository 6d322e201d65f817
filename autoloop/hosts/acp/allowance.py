"""Follows the allowance of an agent that has the capability `quota`, as codex-acp does."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from autoloop.core import values
from autoloop.core.allowance import Allowance, Window, window_of
from autoloop.hosts.acp import json_fields
from autoloop.hosts.acp.connection import AgentConnection
from autoloop.loop.driver.host import HostError
from autoloop.system.jsonrpc import Json

_ANSWER_SECONDS = 20


class AgentAllowance:
    """The agent tells of *pools*: first the subscription's own, then any for single models."""

    def __init__(self, connection: AgentConnection) -> None:
        self._connection = connection
        connection.on_quota = self._take
        self._newest: Allowance | None = None
        # With several pools, an update may have brought news of only one.
        self._may_be_partial = False

    async def newest(self, *, may_ask: bool) -> Allowance | None:
        if may_ask and self._may_be_partial:
            with suppress(HostError):
                self._take(await self._connection.call("quota/status", {}, _ANSWER_SECONDS))
            self._may_be_partial = False
        return self._newest

    def _take(self, status: Json) -> None:
        pools = json_fields.parts(status, "pools")
        own = _windows(pools[0], "") if pools else []
        others = []
        for pool in pools[1:]:
            others += _windows(pool, json_fields.text(pool, "label") or str(pool.get("poolId")))
        self._may_be_partial = bool(others)
        if own:
            self._newest = Allowance(time.time(), (*own, *others))


def _windows(pool: Json, label: str) -> list[Window]:
    """Reads those of a pool's meters that are percentages."""
    windows = []
    for meter in json_fields.parts(pool, "meters"):
        if "usedPercent" not in meter:
            continue
        percent = json_fields.number(meter, "usedPercent")
        window = window_of(_minutes(meter), percent, _reset(meter), str(meter.get("meterId")))
        windows.append(replace(window, name=f"{label} {window.name}".strip()))
    return windows


def _minutes(meter: Json) -> int | None:
    """Reads a window's length, such as P7D or PT5H."""
    days, _, rest = json_fields.text(meter, "window").removeprefix("P").partition("T")
    with suppress(ValueError):
        if not days.endswith("M"):  # which is months there
            return values.seconds(days + rest) // 60
    return None


def _reset(meter: Json) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(json_fields.text(meter, "resetsAt")).timestamp()
    return None
