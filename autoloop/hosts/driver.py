"""Drives the loops of one seat.

An event only says that something may have happened. What did happen is read from the session and
the record each time, so an event that is late, repeated or lost changes nothing.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from autoloop.controller import Controller
from autoloop.controller.turns import Later
from autoloop.core.notices import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.turn import Ending, Reading
from autoloop.hosts import Host, HostError
from autoloop.store.entry import Entry, Phase, Seat, Send

_log = logging.getLogger(__name__)

# Even with no event at all, an active loop is looked at this often.
_SWEEP_SECONDS = 15
_JOB_POLL_SECONDS = 3
_SETTLE_SECONDS = 0.25
# How long a host may take to finish writing a turn that it has ended.
_SETTLE_TRIES = 40


class Driver:
    def __init__(
        self, controller: Controller, host: Host, seat: Seat, *, guest: bool, unattended: bool
    ) -> None:
        """A `guest` host is about to exit, so it drives only the loops that were started in it."""
        self.controller = controller
        self.host = host
        self.seat = seat
        self.unattended = unattended
        self._guest = guest
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changes: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._unsettled: dict[str, int] = defaultdict(int)
        self._queued: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    def lock(self, session: str) -> asyncio.Lock:
        return self._locks[session]

    def entry(self, session: str) -> Entry | None:
        """The session's loop, if it is this seat's to drive."""
        entry = self.controller.loops.of_session(session)
        return entry if entry and entry.seat.is_same(self.seat) else None

    def wake(self, session: str) -> None:
        self._changes[session].set()
        if session not in self._queued:
            self._queued.add(session)
            self.spawn(self.advance(session))

    def wake_all(self) -> None:
        loops = self.controller.loops
        sessions = {entry.loop.session for entry in loops.recorded()}
        for session in sessions | {errand.session for errand in loops.record.errands(loops.root)}:
            self.wake(session)

    def boot(self) -> None:
        # An edit made while no host was running must not start work when one is opened.
        for entry in self.controller.loops.recorded():
            self.spawn(self.advance(entry.loop.session, booting=True))
        self.wake_all()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def next_change(self, session: str) -> None:
        await self._changes[session].wait()
        self._changes[session].clear()

    async def advance(self, session: str, *, booting: bool = False) -> bool:
        """Does whatever is due in the session. True if a continuation awaits its debounce."""
        async with self.lock(session):
            self._queued.discard(session)
            try:
                later = await self._advance(session, booting)
                await self.run_errands(session)
            except Exception as error:
                _log.exception("while driving %s", session)
                later = await self._give_up(session, error)
            if timer := self._timers.pop(session, None):
                timer.cancel()
            if later:
                seconds = min(later.seconds, _SWEEP_SECONDS)
                clock = asyncio.get_running_loop()
                self._timers[session] = clock.call_later(seconds, self.wake, session)
            return bool(later and later.is_debounce)

    async def run_errands(self, session: str) -> None:
        record = self.controller.loops.record
        for errand in record.errands(self.controller.loops.root):
            if errand.session != session:
                continue
            if not (entry := record.entry(errand.loop)).seat.is_same(self.seat):
                if entry.ended and not entry.seat.host.is_alive():
                    record.take_errand(errand)  # no host will ever come for it
                continue
            try:
                if errand.kind == "line" and not await self.host.can_write_line(session):
                    continue
                if not record.take_errand(errand):
                    continue
                if errand.kind == "interrupt":
                    await self.host.interrupt(session)
                elif errand.kind == "toast":
                    await self.host.toast(session, errand.notice)
                else:
                    await self.host.write_line(session, errand.notice)
            except HostError as error:  # as when the session has been deleted
                record.take_errand(errand)
                _log.warning("no %s in %s: %s", errand.kind, session, error)

    async def compacting(self, session: str) -> str:
        """What a summary of the session has to keep."""
        if not (entry := self.entry(session)):
            return ""
        reading = await self.host.read(session, entry.cursor, patient=False)
        return self.controller.turns.compacting(entry.id, reading or Reading(False, None))

    def recap(self, session: str) -> str:
        entry = self.entry(session)
        return entry.recap if entry and entry.phase is not Phase.STOPPED else ""

    def session_deleted(self, session: str) -> None:
        if entry := self.controller.loops.of_session(session):
            self.controller.turns.session_deleted(entry.id)
            self.wake(session)

    async def _advance(self, session: str, booting: bool) -> Later | None:
        loops = self.controller.loops
        entry = loops.of_session(session)
        if not entry or entry.seat.directory != self.seat.directory:
            return None
        if not entry.seat.is_same(self.seat):
            if self._guest or entry.seat.host.is_alive():
                return None
            await self._inherit(entry, booting)
        entry = loops.refresh(entry.id)
        if entry.ended or not entry.seat.is_same(self.seat):
            return None
        step = await self._step(entry)
        if isinstance(step, Send):
            await self._send(entry, step)
            return Later(_JOB_POLL_SECONDS)
        entry = loops.record.entry(entry.id)
        if step and entry.phase is Phase.WAITING:
            return Later(min(step.seconds, _JOB_POLL_SECONDS))
        return step or (Later(_SWEEP_SECONDS) if entry.loop.active else None)

    async def _step(self, entry: Entry) -> Send | Later | None:
        session, turns = entry.loop.session, self.controller.turns
        if entry.phase is Phase.ASKED:
            return turns.next_send(entry.id, self.host.message_id, idle=False)
        is_resting = entry.phase is Phase.STOPPED
        if (is_resting and entry.reminded) or await self.host.is_busy(session):
            self._unsettled.pop(session, None)
            return None
        patient = not is_resting and self._unsettled[session] < _SETTLE_TRIES
        reading = await self.host.read(session, entry.cursor, patient=patient)
        if reading is None:
            self._unsettled[session] += 1
            return Later(_SETTLE_SECONDS)
        self._unsettled.pop(session, None)
        if self.unattended and reading.turn and reading.turn.ending is Ending.REJECTED:
            # Refusing one request makes the host reject the others that were pending with it.
            reading = replace(reading, turn=replace(reading.turn, ending=Ending.FINISHED))
        turns.observe(entry.id, reading)
        return turns.next_send(entry.id, self.host.message_id, idle=True)

    async def _send(self, entry: Entry, send: Send) -> None:
        if await self.host.send(entry.loop.session, send, one_line(entry.loop.task, 60)):
            self.controller.turns.sent(entry.id, send)

    async def _inherit(self, entry: Entry, booting: bool) -> None:
        session, turns = entry.loop.session, self.controller.turns
        if not await self.host.exists(session):
            self.controller.loops.fresh()
            return
        if not (booting or entry.loop.active):
            turns.take_seat(entry.id, self.seat)
            return
        resumed = await self.host.resumed_by_itself(session, entry.cursor)
        reading = await self.host.read(session, entry.cursor, patient=False)
        turns.inherit(entry.id, self.seat, reading or Reading(False, None), host_resumed=resumed)

    async def _give_up(self, session: str, error: Exception) -> Later | None:
        """Pauses the loop with the error. If even that fails, says so and tries again later."""
        cause = str(error) if isinstance(error, HostError) else f"autoloop failed: {error!r}"
        try:
            if entry := self.entry(session):
                self.controller.turns.failed(entry.id, cause)
            await self.run_errands(session)
        except Exception:
            _log.exception("while pausing %s", session)
            notice = Notice(f"The loop can't go on. {one_line(cause, 300)}", Level.ERROR)
            await self.host.toast(session, notice)
            return Later(_SWEEP_SECONDS)
        return None
