"""Follows Claude Code's own figure for what it has spent, which no hook is told."""

from __future__ import annotations

import re
from contextlib import suppress

from autoloop.core.errors import AutoloopError
from autoloop.system.jsonrpc import Json
from autoloop.system.piped import Piped

_REQUEST_PREFIX = "cost-"
# This request is answered with a number.
_EXACT: Json = {"subtype": "get_usage", "skip_behaviors": True, "detached": True}
# This one is answered with a report for people, which rounds all but small sums to cents.
_ROUNDED: Json = {"subtype": "get_session_cost"}
_TOTAL_IN_REPORT = re.compile(r"cost: +\$([0-9,.]+)")
_ANSWER_SECONDS = 10


class ReportedCost:
    """The host is asked as it works, since a whole loop may be one turn with one result."""

    def __init__(self, host: Piped) -> None:
        self._host = host
        self._request = _EXACT
        # While the host clears a session, an answer may be about the old one or the new.
        self.is_clearing = False
        # What a resumed session had cost before this host started.
        self._at_start: float | None = None
        self._this_session = 0.0
        self._earlier_sessions = 0.0
        self._requests = 0
        self._answers = 0
        self._has_news = False

    @property
    def so_far(self) -> float:
        """Dollars since the host started, by its latest answer."""
        with self._host.lock:
            return self._earlier_sessions + self._this_session - (self._at_start or 0)

    def settled(self) -> float:
        """Dollars since the host started, with every model request that has ended by now."""
        with self._host.lock:
            self._ask()
            awaited = self._requests
        with suppress(AutoloopError):  # the host has gone, and its last figure stands
            self._host.wait_until(lambda: self._answers >= awaited, _ANSWER_SECONDS)
        return self.so_far

    def spare_the_network(self) -> None:
        """On a subscription the exact request also fetches the plan's limits from the provider."""
        self._request = _ROUNDED

    def receive(self, message: Json) -> None:
        """Takes each message from the host."""
        is_response = message["type"] == "control_response"
        if is_response and message["response"]["request_id"].startswith(_REQUEST_PREFIX):
            self._take_answer(message["response"])
        elif message["type"] == "result":
            self.is_clearing = False
            self._this_session = max(self._this_session, message.get("total_cost_usd") or 0)
        elif message["type"] == "conversation_reset":  # the host counts each session from 0
            self._earlier_sessions += self._this_session
            self._this_session = 0
        elif not is_response:
            self._has_news = True
        is_asking = self._answers < self._requests
        if self._has_news and self._at_start is not None and not (is_asking or self.is_clearing):
            self._ask()

    def _ask(self) -> None:
        self._has_news = False
        self._requests += 1
        self._send(f"{_REQUEST_PREFIX}{self._requests}")

    def _send(self, request_id: str) -> None:
        request = {"request_id": request_id, "request": self._request}
        self._host.put({"type": "control_request", **request})

    def _take_answer(self, answer: Json) -> None:
        total = _total_in(answer.get("response") or {})
        if total is None and self._request is _EXACT:
            self._request = _ROUNDED
            self._send(answer["request_id"])
            return
        if total is not None and not self.is_clearing:
            self._this_session = max(self._this_session, total)
        if self._at_start is None:
            self._at_start = self._this_session
        self._answers += 1


def _total_in(response: Json) -> float | None:
    if "session" in response:
        total: float | None = response["session"].get("total_cost_usd")
        return total
    found = _TOTAL_IN_REPORT.search(response.get("text", ""))
    return float(found[1].replace(",", "")) if found else None
