"""Follows the calls of each turn that is under way, and ends one that goes round in circles."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from dataclasses import field

from autoloop.core.lazy import dataclass
from autoloop.core.turn import Call
from autoloop.loop.driver.driver import Driver
from autoloop.loop.rules.guards import Repeats
from autoloop.loop.state import LoopState
from autoloop.workspace.checkpoints import take


@dataclass
class _Turn:
    # The id of the message after which it began.
    cursor: str
    # By subagent, and under no name for the session's own agent.
    repeats: dict[str, Repeats] = field(default_factory=lambda: defaultdict(Repeats))
    is_looking_at_files: bool = False


class CircleWatch:
    """Its counts are only in memory, so a service that is restarted counts anew."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._turns: dict[int, _Turn] = {}

    def call_ended(self, state: LoopState, call: Call, seconds: float, subagent: str = "") -> None:
        """Takes in a tool call that has returned or failed, and how long it ran."""
        if not state.phase.is_going:
            self._turns.pop(state.id, None)
            return
        turn = self._turns.get(state.id)
        if turn is None or turn.cursor != state.delivery.cursor:
            turn = self._turns[state.id] = _Turn(state.delivery.cursor)
        repeats = turn.repeats[subagent]
        repeats.add(call, seconds)
        if repeats.needs_look_at_files and not turn.is_looking_at_files:
            turn.is_looking_at_files = True
            self._driver.spawn(self._look_at_files(state, turn, repeats, call))

    async def _look_at_files(
        self, state: LoopState, turn: _Turn, repeats: Repeats, call: Call
    ) -> None:
        """With no checkpoints the files have no name, and so count as unchanged."""
        try:
            files = ""
            if not state.saving.is_off:
                store = self._driver.controller.loops.database.store(state)
                files = (await asyncio.to_thread(take.try_checkpoint, store)).name
            if repeats.is_circle(files):
                await self._interrupt(state, turn, call)
        finally:
            turn.is_looking_at_files = False

    async def _interrupt(self, state: LoopState, turn: _Turn, last_call: Call) -> None:
        """The session's lock keeps the next turn from beginning before the interrupt is made."""
        driver = self._driver
        session = state.loop.session
        async with driver.lock(session):
            named = f"{last_call.tool} {last_call.given}"
            break_circle = driver.controller.mid_turn.break_circle
            await driver.change(session, break_circle, state.id, turn.cursor, named)
            await driver.outbox.send(session, ("interrupt",))
        driver.wake(session)
