"""Drives the loops of one seat.

An event only says that something may have happened. What did happen is read from the session and
the record each time, so an event that is late, repeated or lost changes nothing.
"""

from __future__ import annotations

import asyncio
import importlib
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autoloop.controller import Controller
from autoloop.controller.inquiry import Inquiry
from autoloop.controller.sending import Later, Renew, Step
from autoloop.core import budget
from autoloop.core.notices import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.turn import Reading
from autoloop.hosts import Host, HostError, Screen, alarm, cause_of, is_bug, shells
from autoloop.hosts.drafting import Drafting
from autoloop.hosts.errands import run_errands
from autoloop.hosts.verifier import Verifier
from autoloop.store import clock
from autoloop.store.entry import Entry, Phase, Seat, Send
from autoloop.store.masking import masked
from autoloop.store.process import Process

_log = logging.getLogger(__name__)

# Even with no event at all, an active loop is looked at this often.
_SWEEP_SECONDS = 15
_SOON_SECONDS = 3
_SETTLE_SECONDS = 0.25
# How long a host may take to finish writing a turn that it has ended.
_SETTLE_TRIES = 40
# While autoloop is being reinstalled, its modules are missing for a moment.
_REINSTALL_TRIES = 20


class Driver:
    def __init__(
        self, controller: Controller, host: Host, seat: Seat, *, guest: bool, unattended: bool
    ) -> None:
        """A `guest` host is about to exit, so it drives only the loops that were started in it."""
        self.controller = controller
        self.host = host
        self.seat = seat
        self.unattended = unattended
        self.screen: Screen | None = None
        # The sessions in which an agent is drafting a goal file's checks.
        self.drafting: dict[str, Drafting] = {}
        # The sessions whose next message a command is waiting to carry.
        self.reserved: set[str] = set()
        self._loops = controller.loops
        self._verifier = Verifier(controller, host, self.wake)
        self._guest = guest
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changes: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._unsettled: dict[str, int] = defaultdict(int)
        # Each busy session's latest pulse signature, and since when it has been that.
        self._heard: dict[str, tuple[str, float]] = {}
        # The wait that each session's latest toast is about.
        self._toasted_waits: dict[str, object] = {}
        self._import_failures = 0
        self._troubled: set[str] = set()
        self._queued: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    def lock(self, session: str) -> asyncio.Lock:
        return self._locks[session]

    def entry(self, session: str) -> Entry | None:
        """The session's loop, if it is this seat's to drive."""
        entry = self._loops.of_session(session)
        return entry if entry and entry.seat.is_same(self.seat) else None

    def boot(self) -> None:
        self._listen()
        # An edit made while no host was running must not start work when one is opened.
        for entry in self._loops.recorded():
            self.spawn(self.advance(entry.loop.session, booting=True))
        self.wake_all()

    def wake(self, session: str) -> None:
        self._changes[session].set()
        if session not in self._queued:
            self._queued.add(session)
            self.spawn(self.advance(session))

    def wake_all(self) -> None:
        loops = self._loops
        try:
            sessions = {entry.loop.session for entry in loops.recorded()}
            sessions |= {errand.session for errand in loops.record.errands(loops.root)}
        except sqlite3.Error:  # each session meets it again, and deals with it
            sessions = {entry.loop.session for entry in loops.remembered.values()}
        for session in sessions:
            self.wake(session)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def next_change(self, session: str) -> None:
        await self._changes[session].wait()
        self._changes[session].clear()

    async def advance(self, session: str, *, booting: bool = False) -> bool:
        """Does whatever is due in the session. True while it awaits evidence or its debounce."""
        async with self.lock(session):
            self._queued.discard(session)
            try:
                later = await self._advance(session, booting)
                self.redraw(session)
                await self._show_news(session)
                self._troubled.discard(session)
            except Exception as error:
                later = await self._give_up(session, error)
            if timer := self._timers.pop(session, None):
                timer.cancel()
            if later:
                seconds = min(later.seconds, _SWEEP_SECONDS)
                events = asyncio.get_running_loop()
                self._timers[session] = events.call_later(seconds, self.wake, session)
            self.host.keep_loaded(next(iter(self._timers), ""))
            return bool(later and later.keeps_turn)

    def confirm_soon(self, loop: int, send: Send) -> None:
        """After a hook's answer, which need not wait for the disk. Reading the turn does it too."""

        def confirm() -> None:
            with suppress(OSError, sqlite3.Error):
                self.controller.sending.sent(loop, send)

        asyncio.get_running_loop().call_soon(confirm)

    def redraw(self, session: str) -> None:
        if self.screen:
            self.screen.refresh(session)

    async def before_request(self, session: str, job: str) -> None:
        """Ends the loop's work, or a job's that it left running, if a limit has been passed."""
        entry = self.entry(session)
        if entry and (job or budget.left(entry.loop, entry.spent(0))):
            self.controller.oversight.enforce_limits(entry.id, job)
            await self._interrupt_if_due(session)

    async def compacting(self, session: str) -> str:
        """What a summary of the session has to keep."""
        if drafting := self.drafting.get(session):
            drafting.was_compacted = True
            return drafting.instructions
        if not (entry := self.entry(session)):
            return ""
        reading = await self.host.read(session, entry.cursor, patient=False)
        recap = self.controller.oversight.compacting(entry.id, reading or Reading(False, None))
        await self._interrupt_if_due(session)
        return recap

    def recap(self, session: str) -> str:
        """What the model request that is about to go out has to carry."""
        if drafting := self.drafting.get(session):
            drafting.has_begun = True
            return drafting.instructions if drafting.was_compacted else ""
        entry = self.entry(session)
        return entry.recap if entry and entry.phase is not Phase.STOPPED else ""

    def session_deleted(self, session: str) -> None:
        self.drafting.pop(session, None)
        if entry := self._loops.of_session(session):
            self.controller.recovery.session_deleted(entry.id)
            self.wake(session)

    def mend_record(self) -> bool:
        """After a database error: if the record is lost, starts a new one. True if it was."""
        if not self._loops.record.renew():
            return False
        mine = [e for e in self._loops.remembered.values() if e.seat.is_same(self.seat)]
        self._loops.remembered.clear()
        self.controller.recovery.restore(entry for entry in mine if not entry.ended)
        self._listen()
        self.wake_all()
        return True

    async def _show_news(self, session: str) -> None:
        """A toast about a wait is taken down when the wait is over."""
        has_toasted = await run_errands(
            self._loops, self.host, self.seat, session, screen=self.screen
        )
        if not (has_toasted or session in self._toasted_waits):
            return
        entry = self.entry(session)
        is_waiting = entry and entry.loop.active and (entry.delay or entry.phase is Phase.DUE)
        wait = (entry.delay and entry.delay.kind, entry.cursor) if entry and is_waiting else None
        if self._toasted_waits.pop(session, wait) != wait and not has_toasted:
            await self.host.clear_toast(session)
        elif wait:
            self._toasted_waits[session] = wait

    async def _interrupt_if_due(self, session: str) -> None:
        interrupt = run_errands(self._loops, self.host, self.seat, session, ("interrupt",))
        # The host is waiting for this hook, and its interrupt might wait for the host.
        await asyncio.wait([self.spawn(interrupt)], timeout=_SOON_SECONDS)

    def _listen(self) -> None:
        if not self._guest:
            self._loops.record.add_listener(Process.of(os.getpid()), self.seat)

    async def _advance(self, session: str, booting: bool) -> Later | None:
        if drafting := self.drafting.get(session):
            if not await drafting.look(self.controller, self.host, session, self.unattended):
                return Later(_SOON_SECONDS)
            self.drafting.pop(session, None)
        self._verifier.deliver(session)
        entry = await self._own_loop(session, booting)
        step = await self._step(entry) if entry else None
        self._verifier.pursue(session, step if isinstance(step, Inquiry) else None)
        if not entry:
            return None
        if isinstance(step, Inquiry):
            step = Later(_SWEEP_SECONDS, keeps_turn=True)
        if isinstance(step, Renew):
            return await self._renew(entry, step.title)
        if isinstance(step, Send):
            if await self.host.send(session, step, masked(entry.loop.task)):
                self.confirm_soon(entry.id, step)
            step = Later(_SOON_SECONDS)
        return self._look_again(self._loops.record.entry(entry.id), step)

    async def _renew(self, entry: Entry, title: str) -> Later | None:
        old = entry.loop.session
        new = await self.host.renew(old, title)
        if not (new and self.controller.sending.move(entry.id, new, self.seat)):
            return Later(_SOON_SECONDS)
        if self.screen:
            self.screen.follow(old, new)
        self.wake(new)
        return None

    async def _own_loop(self, session: str, booting: bool) -> Entry | None:
        """The session's loop with hand edits taken in, if it is this seat's or now becomes so."""
        entry = self._loops.of_session(session)
        if not entry or entry.seat.directory != self.seat.directory:
            return None
        if not entry.seat.is_same(self.seat):
            if self._guest or entry.seat.host.is_alive():
                return None
            await self._inherit(entry, booting)
        entry = self._loops.refresh(entry.id)
        return None if entry.ended or not entry.seat.is_same(self.seat) else entry

    def _look_again(self, entry: Entry, step: Later | None) -> Later | None:
        if entry.ended or entry.phase is Phase.STOPPED:
            return None
        now = self._loops.clock()
        moments = (
            step.seconds if step else _SWEEP_SECONDS,
            _SOON_SECONDS if entry.phase is Phase.WAITING else 0,
            entry.delay.until - now if entry.delay else 0,
            budget.left(entry.loop, entry.spent(now)).get("max_duration", 0),
            (entry.loop.silence or 0) / 4,
        )
        seconds = min((moment for moment in moments if moment > 0), default=_SETTLE_SECONDS)
        return Later(seconds, bool(step and step.keeps_turn))

    async def _step(self, entry: Entry) -> Step | Inquiry:
        session, sending = entry.loop.session, self.controller.sending
        if inquiry := self.controller.verification.baseline(entry):
            return inquiry
        if entry.phase is Phase.ASKED:
            is_reserved = session in self.reserved
            return None if is_reserved else sending.next(entry.id, self.host.message_id)
        is_resting = entry.phase is Phase.STOPPED
        if is_resting and entry.reminded:
            return None
        is_busy = await self.host.is_busy(session)
        if is_busy and 0 <= self._loops.clock() - entry.sent_at < _SETTLE_SECONDS:
            return Later(_SETTLE_SECONDS)  # asking now would only hold up the turn's first request
        if entry.phase is Phase.WAITING or (is_busy and not is_resting):
            await self._attend(entry, is_idle=not is_busy)
        if is_busy:
            self._unsettled.pop(session, None)
            return None
        self._heard.pop(session, None)
        patient = not is_resting and self._unsettled[session] < _SETTLE_TRIES
        reading = await self.host.read(session, entry.cursor, patient=patient)
        if reading is None:
            self._unsettled[session] += 1
            return Later(_SETTLE_SECONDS)
        self._unsettled.pop(session, None)
        reading = shells.with_jobs(reading, entry, self.host.shell_variable)
        return self.controller.turns.proceed(entry.id, reading, self.host.message_id)

    async def _attend(self, entry: Entry, *, is_idle: bool) -> None:
        session, now = entry.loop.session, clock.awake()
        pulse = replace(await self.host.pulse(session), is_idle=is_idle)
        signature, since = self._heard.get(session, (None, now))
        if signature != pulse.signature or pulse.prompts or pulse.retry_at > self._loops.clock():
            since = now
        self._heard[session] = (pulse.signature, since)
        oversight = self.controller.oversight
        for prompt, answer in oversight.attend(entry.id, pulse, now - since, self.unattended):
            with suppress(HostError):  # answered by the person just now, or along with another
                await self.host.answer(prompt, answer)

    async def _inherit(self, entry: Entry, booting: bool) -> None:
        session, recovery = entry.loop.session, self.controller.recovery
        if not await self.host.exists(session):
            self._loops.fresh()
        elif booting or entry.loop.active:
            resumed = await self.host.resumed_by_itself(session, entry.cursor)
            reading = await self.host.read(session, entry.cursor, patient=False)
            reading = reading or Reading(False, None)
            recovery.inherit(entry.id, self.seat, reading, host_resumed=resumed)
        else:
            recovery.take_seat(entry.id, self.seat)

    async def _give_up(self, session: str, error: Exception) -> Later | None:
        """Pauses the loop with the error. If even that fails, says so and tries again later."""
        _log.error("while driving %s: %r", session, error, exc_info=is_bug(error))
        cause = cause_of(error)
        if isinstance(error, ImportError) and self._import_failures < _REINSTALL_TRIES:
            self._import_failures += 1
            importlib.invalidate_caches()
            self._verifier.pursue(session, None)
            return Later(_SOON_SECONDS)
        try:
            if isinstance(error, sqlite3.DatabaseError):
                if self.mend_record():
                    return None
                raise error
            if entry := self.entry(session):
                self.controller.recovery.failed(entry.id, cause)
            self._verifier.pursue(session, None)
            self.redraw(session)
            await run_errands(self._loops, self.host, self.seat, session)
        except Exception:
            await self._report_trouble(session, cause)
            return Later(_SOON_SECONDS)
        return None

    async def _report_trouble(self, session: str, cause: str) -> None:
        text = (
            f"On hold. {self._loops.record.path} can't be written ({one_line(cause, 200)}). "
            "The loop goes on when it can be: is the disk full?"
        )
        if self.unattended:  # its notices go through the record
            alarm.send(text)
        with suppress(HostError):
            if session not in self._troubled:
                await self.host.toast(session, Notice(text, Level.ERROR))
                if await self.host.can_write_line(session):
                    await self.host.write_line(session, Notice(text, Level.ERROR))
                    self._troubled.add(session)
