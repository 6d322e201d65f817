"""Has a host show the notices, and make the interrupts, that the record holds for it."""

from __future__ import annotations

import logging
from contextlib import suppress

from autoloop.core.notice import Notice
from autoloop.core.world import Owner
from autoloop.loop.driver.host import HasToasts, Host, HostError, Screen
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import LoopStore
from autoloop.record.tables import OutboxKind
from autoloop.system.process import is_alive

_log = logging.getLogger(__name__)
_FOR_THE_HOST: tuple[OutboxKind, ...] = ("interrupt", "toast", "tick", "line")


class Outbox:
    def __init__(self, loops: LoopStore, host: Host, owner: Owner) -> None:
        self._loops = loops
        self._host = host
        self._owner = owner
        self._toasts = host if isinstance(host, HasToasts) else None
        self.screen: Screen | None = None
        # The wait that each session's latest toast is about.
        self._toasted_waits: dict[str, object] = {}

    async def send(self, session: str, kinds: tuple[OutboxKind, ...] = _FOR_THE_HOST) -> bool:
        """True if a toast was shown."""
        database = self._loops.database
        toasts = self._toasts
        shown: list[str] = []
        for item in database.outbox(self._loops.root):
            if item.session != session or item.kind not in kinds:
                continue
            state = database.state(item.loop)
            if not state.owner.is_same(self._owner):
                if state.ending.ended and not is_alive(state.owner.host):
                    database.take_item(item)  # no host will ever come for it
                continue
            try:
                if item.kind == "line" and toasts and not await toasts.can_write_line(session):
                    continue
                if not database.take_item(item):
                    continue
                if item.kind == "interrupt":
                    await self._host.interrupt(session)
                elif item.kind == "line" and toasts:
                    await toasts.write_line(session, item.notice)
                elif item.kind == "line" and item.notice.text in shown:
                    continue  # all that this host shows stays in sight
                elif item.kind != "tick" or not self._is_on_screen(state):
                    await self._host.show(session, item.notice)
                    shown.append(item.notice.text)
            except HostError as error:  # as when the session has been deleted
                database.take_item(item)
                _log.warning("no %s in %s: %s", item.kind, session, error)
        return bool(shown)

    async def show_news(self, session: str) -> None:
        """Also takes a toast about a wait down when the wait is over."""
        has_toasted = await self.send(session)
        if not (has_toasted or session in self._toasted_waits):
            return
        wait = _wait_of(self._loops.of_session(session))
        if self._toasted_waits.pop(session, wait) != wait and not has_toasted:
            await self.clear_toast(session)
        elif wait:
            self._toasted_waits[session] = wait

    async def clear_toast(self, session: str) -> None:
        if self._toasts:
            await self._toasts.clear_toast(session)

    async def bypass(self, session: str, notice: Notice) -> bool:
        """For when the record can't be written. True if the notice will stay in sight."""
        with suppress(HostError):
            await self._host.show(session, notice)
            if self._toasts and not await self._toasts.can_write_line(session):
                return False
            if self._toasts:
                await self._toasts.write_line(session, notice)
            return True
        return False

    def _is_on_screen(self, state: LoopState) -> bool:
        return bool(self.screen and self.screen.replaces_notices(state))


def _wait_of(state: LoopState | None) -> object:
    if not (state and state.loop.active and (state.waiting.delay or state.phase is Phase.DUE)):
        return None
    return state.waiting.delay and state.waiting.delay.kind, state.delivery.cursor
