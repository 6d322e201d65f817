"""Has a host show the notices, and make the interrupts, that the record holds for it."""

from __future__ import annotations

import logging
from typing import NamedTuple

from autoloop.core.notice import STOP, Notice
from autoloop.core.world import Owner
from autoloop.loop.driver.host import HasToasts, Host, HostError, Screen
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import LoopStore
from autoloop.record.tables import OutboxItem, OutboxKind
from autoloop.system.process import is_alive

_log = logging.getLogger(__name__)
_FOR_THE_HOST: tuple[OutboxKind, ...] = ("interrupt", "toast", "tick", "line")


class _Wait(NamedTuple):
    """Tells one wait of a loop from the next."""

    # Empty while the loop only waits to send its next message.
    kind: str
    cursor: str


class Outbox:
    """The part of the record's outbox that is for one running host."""

    def __init__(self, loops: LoopStore, host: Host, owner: Owner) -> None:
        self._loops = loops
        self._host = host
        self._owner = owner
        self._toasts = host if isinstance(host, HasToasts) else None
        self.screen: Screen | None = None
        # The wait that each session's latest toast is about.
        self._toasted_waits: dict[str, _Wait] = {}

    async def send(self, session: str, kinds: tuple[OutboxKind, ...] = _FOR_THE_HOST) -> bool:
        """Has the host carry out a session's items, and returns whether it showed a toast."""
        database = self._loops.database
        shown: list[Notice] = []
        for item in database.outbox(self._loops.root):
            if item.session != session or item.kind not in kinds:
                continue
            state = database.state(item.loop)
            if not state.owner.is_same(self._owner):
                if state.ending.ended and not is_alive(state.owner.host):
                    database.take_item(item)  # no host will ever come for it
                continue
            try:
                if await self._is_ready_for(item) and database.take_item(item):
                    await self._carry_out(item, state, shown)
            except HostError as error:  # as when the session has been deleted
                database.take_item(item)
                _log.warning("no %s in %s: %s", item.kind, session, error)
        return bool(shown)

    async def _is_ready_for(self, item: OutboxItem) -> bool:
        if item.kind == "line" and self._toasts:
            return await self._toasts.can_write_line(item.session)
        return True

    async def _carry_out(self, item: OutboxItem, state: LoopState, shown: list[Notice]) -> None:
        """Carries out one item. A notice that it shows is added to `shown`."""
        # Where there are no toasts, all that is shown stays in sight, and needs no line as well.
        is_in_sight = item.kind == "line" and item.notice in shown
        if item.kind == "interrupt":
            await self._host.interrupt(item.session)
        elif item.kind == "line" and self._toasts:
            await self._toasts.write_line(item.session, item.notice)
        elif item.kind == "toast" and self._is_stop_on_screen(item, state):
            await self.clear_toast(item.session)  # an earlier one would now mislead
        elif not (is_in_sight or self._is_on_screen(item, state)):
            await self._host.show(item.session, item.notice)
            shown.append(item.notice)

    def _is_on_screen(self, item: OutboxItem, state: LoopState) -> bool:
        """Whether the item is about the usual course of an iteration, and the screen shows that."""
        return bool(item.kind == "tick" and self.screen and self.screen.replaces_notices(state))

    def _is_stop_on_screen(self, item: OutboxItem, state: LoopState) -> bool:
        """The screen shows a stop at once, and its line in the transcript says why."""
        return bool(item.notice.kind == STOP and self.screen and self.screen.shows(state))

    async def show_news(self, session: str) -> None:
        """Sends a session's items, and takes a toast about a wait down when the wait is over."""
        has_toasted = await self.send(session)
        toasted_wait = self._toasted_waits.pop(session, None)
        if not (has_toasted or toasted_wait):
            return
        wait = _wait_of(self._loops.of_session(session))
        if not has_toasted and wait != toasted_wait:
            await self.clear_toast(session)
        elif wait:
            self._toasted_waits[session] = wait

    async def clear_toast(self, session: str) -> None:
        if self._toasts:
            await self._toasts.clear_toast(session)

    async def bypass(self, session: str, notice: Notice) -> bool:
        """Shows a notice that the record can't take, and returns whether it will stay in sight."""
        try:
            await self._host.show(session, notice)
            if self._toasts:
                if not await self._toasts.can_write_line(session):
                    return False
                await self._toasts.write_line(session, notice)
        except HostError:
            return False
        return True


def _wait_of(state: LoopState | None) -> _Wait | None:
    if not (state and state.loop.active):
        return None
    if state.waiting.delay:
        return _Wait(state.waiting.delay.kind, state.delivery.cursor)
    if state.phase is Phase.DUE:
        return _Wait("", state.delivery.cursor)
    return None
