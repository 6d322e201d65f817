"""Drives the loops of one host process in one directory.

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
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autoloop.core import budget
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.turn import HostActivity, TranscriptSlice
from autoloop.core.world import Owner
from autoloop.loop.controller import Controller
from autoloop.loop.driver import switching
from autoloop.loop.driver.host import (
    ChangesModel,
    Host,
    HostError,
    KeepsSessions,
    OpensSessions,
    ResumesTurns,
    ShowsActivity,
    TakesAnswers,
    Unloads,
    cause_of,
    is_bug,
    lacks,
)
from autoloop.loop.driver.outbox import Outbox
from autoloop.loop.driver.runner import EffectRunner, in_thread
from autoloop.loop.driver.shells import Shells
from autoloop.loop.effects import Effect
from autoloop.loop.fallbacks import Switch
from autoloop.loop.sending import Later, Renew, Step
from autoloop.loop.state import LoopState, Send
from autoloop.loop.state.phases import Phase
from autoloop.system import alarm, clock
from autoloop.system.masking import masked
from autoloop.system.process import is_alive, process_of
from autoloop.system.stay_awake import StayingAwake

_log = logging.getLogger(__name__)

# Even with no event at all, an active loop is looked at this often.
_SWEEP_SECONDS = 15
_SOON_SECONDS = 3
_SETTLE_SECONDS = 0.25
# How long news such as a request's usage may wait for a write to share.
_FLUSH_SECONDS = 0.25
# How long a host may take to finish writing a turn that it has ended.
_SETTLE_TRIES = 40
# While autoloop is being reinstalled, its modules are missing for a moment.
_REINSTALL_TRIES = 20


class Driver:
    def __init__(
        self, controller: Controller, host: Host, owner: Owner, *, guest: bool, unattended: bool
    ) -> None:
        """A `guest` host is about to exit, so it drives only the loops that were started in it."""
        self.controller = controller
        self.host = host
        self.owner = owner
        self.unattended = unattended
        self.lacks = lacks(host)
        self.outbox = Outbox(controller.loops, host, owner)
        # The sessions whose next message a command is waiting to carry.
        self.reserved: set[str] = set()
        self._loops = controller.loops
        self._loops.owner = owner
        self._loops.host = replace(host.traits, changes_model=isinstance(host, ChangesModel))
        self._awake = StayingAwake()
        self._effects = EffectRunner(controller, host, self.wake)
        self._shells = Shells(host.traits.shell_variable)
        self._guest = guest
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changes: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._unsettled: dict[str, int] = defaultdict(int)
        # Each busy session's latest signature, and since when it has been that.
        self._heard: dict[str, tuple[str, float]] = {}
        self._unflushed: set[str] = set()
        self._unloads = host if isinstance(host, Unloads) else None
        self._import_failures = 0
        self._troubled: set[str] = set()
        self._queued: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    def lock(self, session: str) -> asyncio.Lock:
        return self._locks[session]

    def state(self, session: str) -> LoopState | None:
        """The session's loop, if it is this driver's."""
        state = self._loops.of_session(session)
        return state if state and state.owner.is_same(self.owner) else None

    def boot(self) -> None:
        self._listen()
        # An edit made while no host was running must not start work when one is opened.
        for state in self._loops.recorded():
            self.spawn(self.advance(state.loop.session, booting=True))
        self.wake_all()

    def wake(self, session: str) -> None:
        self._changes[session].set()
        if session not in self._queued:
            self._queued.add(session)
            self.spawn(self.advance(session))

    def wake_all(self) -> None:
        loops = self._loops
        try:
            sessions = {state.loop.session for state in loops.recorded()}
            sessions |= {item.session for item in loops.database.outbox(loops.root)}
        except sqlite3.Error:  # each session meets it again, and deals with it
            sessions = {state.loop.session for state in loops.remembered.values()}
        for session in sessions:
            self.wake(session)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def hold(self, session: str, may_stay: Callable[[], bool]) -> None:
        """Keeps a turn open through the debounce and the checks, so that Esc works meanwhile.

        `may_stay` is asked after each `wake`.
        """
        while await self.advance(session) and may_stay():
            await self._changes[session].wait()
            self._changes[session].clear()
            if not may_stay():
                return

    async def advance(self, session: str, *, booting: bool = False) -> bool:
        """Does whatever is due in the session. True while it awaits evidence or its debounce."""
        async with self.lock(session):
            self._queued.discard(session)
            try:
                later = await self._advance(session, booting)
                self.redraw(session)
                await self.outbox.show_news(session)
                self._troubled.discard(session)
            except Exception as error:
                later = await self._give_up(session, error)
            timer = self._timers.pop(session, None)
            if timer:
                timer.cancel()
            if later:
                seconds = min(later.seconds, _SWEEP_SECONDS)
                events = asyncio.get_running_loop()
                self._timers[session] = events.call_later(seconds, self.wake, session)
            self._awake.want(bool(self._timers))
            if self._unloads:
                self._unloads.keep_loaded(next(iter(self._timers), ""))
            return bool(later and later.keeps_turn)

    async def read_now(self, state: LoopState) -> TranscriptSlice:
        """The turn as far as the host has written it."""
        reading = await self.host.read(state.loop.session, state.delivery.cursor, patient=False)
        return reading or TranscriptSlice(False, None)

    def confirm(self, state: LoopState, send: Send, transcript: str = "") -> None:
        """The host has the message. Reading the turn would show that too."""
        self.controller.sending.sent(state.id, send, transcript)
        self.flush_soon(state.loop.session)

    def flush_soon(self, session: str) -> None:
        def flush() -> None:
            self._unflushed.discard(session)
            with suppress(OSError, sqlite3.Error):  # the next change meets it too, and says so
                self._loops.flush()
                self.redraw(session)

        if session not in self._unflushed:
            self._unflushed.add(session)
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, flush)

    def redraw(self, session: str) -> None:
        if self.outbox.screen:
            self.outbox.screen.refresh(session)

    def mend_record(self) -> bool:
        """After a database error: if the record is lost, starts a new one. True if it was."""
        if not self._loops.database.renew():
            return False
        mine = [e for e in self._loops.forget() if e.owner.is_same(self.owner)]
        self.controller.recovery.restore(state for state in mine if not state.ending.ended)
        self._listen()
        self.wake_all()
        return True

    def _listen(self) -> None:
        if not self._guest:
            self._loops.database.add_listener(process_of(os.getpid()), self.owner)

    async def _advance(self, session: str, booting: bool) -> Later | None:
        self._effects.deliver(session)
        state = await self._own_loop(session, booting)
        step = await self._step(state) if state else None
        self._effects.pursue(session, step if isinstance(step, Effect) else None)
        if not state:
            return None
        if isinstance(step, Effect):
            step = Later(_SWEEP_SECONDS, keeps_turn=True)
        if isinstance(step, Renew):
            return await self._renew(state, step.title)
        if isinstance(step, Switch):
            if await switching.switch(self.controller, self.host, state.id):
                self.wake(session)
            step = Later(_SOON_SECONDS, keeps_turn=not self.unattended)
        if isinstance(step, Send):
            title = self._loops.database.state(state.id).title
            if await self.host.send(session, step, masked(title)):
                self.confirm(state, step)
            step = Later(_SOON_SECONDS)
        return self._look_again(self._loops.database.state(state.id), step)

    async def _renew(self, state: LoopState, title: str) -> Later | None:
        old = state.loop.session
        if not isinstance(self.host, OpensSessions):
            raise HostError(self.lacks["fresh"])
        new = await self.host.renew(old, title)
        if not (new and self.controller.sending.move(state.id, new, self.owner)):
            return Later(_SOON_SECONDS)
        if self.outbox.screen:
            self.outbox.screen.follow(old, new)
        self.wake(new)
        return None

    async def _own_loop(self, session: str, booting: bool) -> LoopState | None:
        """The session's loop with hand edits taken in, if it is this driver's or now becomes so."""
        state = self._loops.of_session(session)
        if not state or state.owner.directory != self.owner.directory:
            return None
        if not state.owner.is_same(self.owner):
            if self._guest or is_alive(state.owner.host):
                return None
            await self._inherit(state, booting)
        state = self._loops.refresh(state.id)
        return None if state.ending.ended or not state.owner.is_same(self.owner) else state

    def _look_again(self, state: LoopState, step: Later | None) -> Later | None:
        if state.ending.ended or state.phase is Phase.STOPPED:
            return None
        now = self._loops.clock()
        moments = (
            step.seconds if step else _SWEEP_SECONDS,
            _SOON_SECONDS if state.phase is Phase.WAITING else 0,
            state.waiting.delay.until - now if state.waiting.delay else 0,
            budget.left(state.loop, state.meter.spent(now)).get("max_duration", 0),
            (state.loop.silence or 0) / 4,
        )
        seconds = min((moment for moment in moments if moment > 0), default=_SETTLE_SECONDS)
        return Later(seconds, bool(step and step.keeps_turn))

    async def _step(self, state: LoopState) -> Step:
        session = state.loop.session
        effect = self.controller.verification.preparation(state)
        if effect:
            return effect
        if state.phase is Phase.ASKED:
            return None if session in self.reserved else self.controller.sending.next(state.id)
        is_resting = state.phase is Phase.STOPPED
        if is_resting and state.ending.reminded:
            return None
        is_busy = await self.host.is_busy(session)
        if is_busy and 0 <= self._loops.clock() - state.delivery.sent_at < _SETTLE_SECONDS:
            return Later(_SETTLE_SECONDS)  # asking now would only hold up the turn's first request
        if state.phase is Phase.WAITING or (is_busy and not is_resting):
            await self._attend(state, is_idle=not is_busy)
        if is_busy:
            self._unsettled.pop(session, None)
            return None
        self._heard.pop(session, None)
        patient = not is_resting and self._unsettled[session] < _SETTLE_TRIES
        reading = await self.host.read(session, state.delivery.cursor, patient=patient)
        if reading is None:
            self._unsettled[session] += 1
            return Later(_SETTLE_SECONDS)
        self._unsettled.pop(session, None)
        reading = self._shells.added_to(reading, state)
        effect = self.controller.verification.checkpoint_after(state, reading)
        if effect:
            began = clock.awake()
            outcome = await in_thread(effect)
            self.controller.verification.submit(effect, outcome, shares_write=True)
            if clock.awake() > began + _SETTLE_SECONDS:
                if await self.host.is_busy(session):
                    return None  # the person has said something meanwhile
                if await self._has_newer_turn(state, reading):  # and has had the answer too
                    return Later(_SETTLE_SECONDS, keeps_turn=True)
        return self.controller.turns.proceed(state.id, reading)

    async def _has_newer_turn(self, state: LoopState, earlier: TranscriptSlice) -> bool:
        latest = (await self.read_now(state)).turn
        return bool(latest and earlier.turn and latest.id != earlier.turn.id)

    async def _attend(self, state: LoopState, *, is_idle: bool) -> None:
        host = self.host
        session = state.loop.session
        now = clock.awake()
        seen = await host.activity(session) if isinstance(host, ShowsActivity) else HostActivity()
        activity = replace(seen, is_idle=is_idle)
        signature, since = self._heard.get(session, (None, now))
        is_waiting = activity.prompts or activity.retry_at > self._loops.clock()
        if signature != activity.signature or is_waiting or not host.traits.breaks_silence:
            since = now
        self._heard[session] = (activity.signature, since)
        answers = self.controller.mid_turn.attend(state.id, activity, now - since, self.unattended)
        for prompt, answer in answers:
            with suppress(HostError):  # answered by the person just now, or along with another
                if isinstance(host, TakesAnswers):
                    await host.answer(prompt, answer)

    async def _inherit(self, state: LoopState, booting: bool) -> None:
        host = self.host
        session = state.loop.session
        cursor = state.delivery.cursor
        if not (isinstance(host, KeepsSessions) and await host.exists(session)):
            self._loops.synced()
        elif booting or state.loop.active:
            went_on = isinstance(host, ResumesTurns) and await host.resumed_by_itself(
                session, cursor
            )
            reading = await self.read_now(state)
            self.controller.recovery.inherit(state.id, self.owner, reading, host_resumed=went_on)
        else:
            self.controller.recovery.take_ownership(state.id, self.owner)

    async def _give_up(self, session: str, error: Exception) -> Later | None:
        """Pauses the loop with the error. If even that fails, says so and tries again later."""
        _log.error("while driving %s: %r", session, error, exc_info=is_bug(error))
        cause = cause_of(error)
        if isinstance(error, ImportError) and self._import_failures < _REINSTALL_TRIES:
            self._import_failures += 1
            importlib.invalidate_caches()
            self._effects.pursue(session, None)
            return Later(_SOON_SECONDS)
        try:
            if isinstance(error, sqlite3.DatabaseError):
                if self.mend_record():
                    return None
                raise error
            state = self.state(session)
            if state:
                self.controller.recovery.failed(state.id, cause)
            self._effects.pursue(session, None)
            self.redraw(session)
            await self.outbox.send(session)
        except Exception:
            await self._report_trouble(session, cause)
            return Later(_SOON_SECONDS)
        return None

    async def _report_trouble(self, session: str, cause: str) -> None:
        text = (
            f"On hold. {self._loops.database.path} can't be written ({one_line(cause, 200)}). "
            "The loop goes on when it can be: is the disk full?"
        )
        if self.unattended:  # its notices go through the record
            alarm.send(text)
        notice = Notice(text, Level.ERROR)
        if session not in self._troubled and await self.outbox.bypass(session, notice):
            self._troubled.add(session)
