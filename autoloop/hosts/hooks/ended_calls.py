"""Pairs the tool calls in a transcript with their results, as these come in."""

from __future__ import annotations

import time
from dataclasses import dataclass

from autoloop.core.turn import Call
from autoloop.hosts.hooks.transcript import Called, Item, Returned
from autoloop.session.tool_use import call_of


@dataclass(frozen=True)
class EndedCall:
    call: Call
    began_at: float
    ended_at: float
    # The transcript of the subagent that made it, if one did.
    subagent: str


class EndedCalls:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str], tuple[Called, float]] = {}
        self._admitted_at: dict[str, float] = {}
        self._ended: list[EndedCall] = []

    def hear(self, item: Item, subagent: str = "") -> None:
        fact = item.fact
        if isinstance(fact, Called):
            self._open[subagent, fact.id] = (fact, item.at)
        elif isinstance(fact, Returned) and (subagent, fact.id) in self._open:
            called, began_at = self._open.pop((subagent, fact.id))
            began_at = self._admitted_at.pop(fact.id, began_at)
            call = call_of(called.tool, called.given, fact.result)
            self._ended.append(EndedCall(call, began_at, item.at, subagent))

    def admit(self, call: str) -> None:
        """Notes that the hook before a call has ended, as the hook's time is not the tool's."""
        self._admitted_at[call] = time.time()

    def take(self) -> list[EndedCall]:
        """Returns those that have ended since it was last asked."""
        ended = self._ended
        self._ended = []
        return ended
