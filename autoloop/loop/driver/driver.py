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
from functools import partial
from typing import Any, ParamSpec, TypeVar

from autoloop.core import budget
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.core.turn import HostActivity, TranscriptSlice, TurnMark
from autoloop.core.world import Owner
from autoloop.loop import quota, sending
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.controller import Controller
from autoloop.loop.driver.background_shells import BackgroundShells
from autoloop.loop.driver.host import (
    ChangesModel,
    Host,
    HostError,
    KeepsSessions,
    OpensSessions,
    ReportsAllowance,
    ResumesTurns,
    ShowsActivity,
    TakesAnswers,
    Unloads,
    cause_of,
    is_bug,
    lacks,
)
from autoloop.loop.driver.outbox import Outbox
from autoloop.loop.driver.runner import EffectRunner, Lanes, in_thread
from autoloop.loop.effects import Effect, Later, Renew, Step, Switch
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.state.usage import host_and_model
from autoloop.loop.store import News
from autoloop.proof import kept_copies
from autoloop.system import alarm, clock
from autoloop.system.masking import masked
from autoloop.system.process import is_alive, process_of
from autoloop.system.stay_awake import StayingAwake

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)

# Even with no event at all, an active loop is looked at this often.
_SWEEP_SECONDS = 15
_SOON_SECONDS = 3
_SETTLE_SECONDS = 0.25
# How long news such as a request's usage may wait for a write to share.
_FLUSH_SECONDS = 0.25
# How many times a host is given `_SETTLE_SECONDS` to finish writing a turn that it has ended.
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
        self._guest = guest
        self._unloads = host if isinstance(host, Unloads) else None
        self._awake = StayingAwake()
        self._lanes = Lanes()
        self._effects = EffectRunner(host, self.wake, self._defer)
        self._shells = BackgroundShells(host.traits.shell_variable)
        self._loops = controller.loops
        self._loops.owner = owner
        self._loops.host = replace(host.traits, changes_model=isinstance(host, ChangesModel))
        self._loops.end_effect = self._effects.end_thread
        self._tasks: set[asyncio.Task[Any]] = set()
        self._import_failures = 0
        # The tokens of the loops whose scratch copies are kept.
        self._keeping: set[str] = set()

        # All of the following are by session.
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # It is set by each `wake`.
        self._woken: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        # An `advance` is waiting for its turn, or a timer will bring one.
        self._queued: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        # How often in a row the host was still writing the turn.
        self._unsettled: dict[str, int] = defaultdict(int)
        # A busy session's latest signature, and since when it has been that.
        self._last_activity: dict[str, tuple[str, float]] = {}
        # A flush is on its way.
        self._unflushed: set[str] = set()
        # The person has been told that the record can't be written.
        self._told_of_trouble: set[str] = set()

    # For the port and the commands.

    def lock(self, session: str) -> asyncio.Lock:
        """Returns the lock that keeps the session from being advanced."""
        return self._locks[session]

    def state(self, session: str) -> LoopState | None:
        """Returns the session's loop, if it is this driver's."""
        state = self._loops.of_session(session)
        return state if state and state.owner.is_same(self.owner) else None

    async def change(
        self, session: str, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Calls a method of the controller off the event loop, as any change may have to run git.

        The call runs to its end even if the caller is cancelled.
        """
        work = partial(method, *args, **kwargs)
        return await asyncio.shield(self.spawn(self._lanes.run(session, work)))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def boot(self) -> None:
        self._listen()
        # An edit made while no host was running must not start work when one is opened.
        for state in self._loops.recorded():
            self.spawn(self.advance(state.loop.session, booting=True))
        self.wake_all()

    def wake(self, session: str) -> None:
        """Has the session advanced soon."""
        self._woken[session].set()
        if session not in self._queued:
            self._queued.add(session)
            self.spawn(self.advance(session, only_if_woken=True))

    def wake_all(self) -> None:
        loops = self._loops
        try:
            sessions = {state.loop.session for state in loops.recorded()}
            sessions |= {item.session for item in loops.database.outbox(loops.root)}
        except sqlite3.Error:  # each session meets it again, and deals with it
            sessions = {state.loop.session for state in list(loops.remembered.values())}
        for session in sessions:
            self.wake(session)

    async def hold(self, session: str, may_stay: Callable[[], bool]) -> None:
        """Keeps a turn open through the debounce and the checks, so that Esc works meanwhile.

        `may_stay` is asked after each `wake`.
        """
        self._woken[session].clear()
        while await self.advance(session) and may_stay():
            await self._woken[session].wait()
            self._woken[session].clear()
            if not may_stay():
                return

    async def advance(
        self, session: str, *, booting: bool = False, only_if_woken: bool = False
    ) -> bool:
        """Does whatever is due in the session. True while it awaits evidence or its debounce."""
        async with self.lock(session):
            if only_if_woken and session not in self._queued:  # another has begun since the wake
                return False
            self._queued.discard(session)
            try:
                later = await self._advance(session, booting)
                self.redraw(session)
                await self.outbox.show_news(session)
                self._told_of_trouble.discard(session)
            except Exception as error:
                later = await self._give_up(session, error)
            self._set_timer(session, later)
            self._keep_copies_of_running_loops()
            return bool(later and later.keeps_turn)

    def keep_copies(self, tokens: set[str]) -> None:
        """Has the scratch copies of these loops kept, and those of its other loops removed."""
        for token in self._keeping - tokens:
            kept_copies.release(token)
        for token in tokens:
            kept_copies.keep(token)
        self._keeping = tokens

    async def read_now(self, state: LoopState) -> TranscriptSlice:
        """Reads the turn as far as the host has written it."""
        reading = await self.host.read(state.loop.session, state.delivery.cursor, patient=False)
        return reading or TranscriptSlice(False, None)

    async def read_allowance(self, state: LoopState, *, patient: bool = False) -> None:
        """Leaves the host's newest reading of its allowance for the loop's next change."""
        if not isinstance(self.host, ReportsAllowance):
            return
        reading = await self.host.allowance(state.loop.session, patient=patient)
        known = state.allowance_of(state.models.using)
        if reading and not (known and known.at >= reading.at):
            self._loops.defer(state.id, partial(quota.take_reading, allowance=reading))
            self.flush_soon(state)

    def confirm(self, state: LoopState, send: Send, transcript: str = "") -> None:
        """Notes that the host has the message. Reading the turn would show that too."""
        self.controller.sending.sent(state.id, send, transcript)
        self.flush_soon(state)

    def flush_soon(self, state: LoopState) -> None:
        """Has what was deferred written shortly, unless a change takes it along before that."""
        if state.loop.session not in self._unflushed:
            self._unflushed.add(state.loop.session)
            events = asyncio.get_running_loop()
            events.call_later(_FLUSH_SECONDS, lambda: self.spawn(self.flush(state)))

    async def flush(self, state: LoopState) -> None:
        session = state.loop.session
        self._unflushed.discard(session)
        with suppress(OSError, sqlite3.Error):  # the next change meets it too, and says so
            await self.change(session, self._loops.flush, state.id)
            self.redraw(session)

    def redraw(self, session: str) -> None:
        if self.outbox.screen:
            self.outbox.screen.refresh(session)

    async def mend_record(self, session: str) -> bool:
        """Starts a new record after a database error, if the old one is lost. True if it was."""
        if not self._loops.database.renew():
            return False
        remembered = self._loops.forget()
        own = [state for state in remembered if state.owner.is_same(self.owner)]
        live = [state for state in own if not state.ending.ended]
        await self.change(session, self.controller.recovery.restore, live)
        self._listen()
        self.wake_all()
        return True

    # One step of a loop.

    async def _advance(self, session: str, booting: bool) -> Later | None:
        finished = self._effects.finished(session)
        if finished:
            await self._take_in(session, *finished)
        state = await self._own_loop(session, booting)
        step = await self._next_step(state) if state else None
        if isinstance(step, Effect):
            self._effects.start(session, step)
            if isinstance(step, CloseAttempt):
                alarm.send()  # `autoloop run` may clear the session meanwhile
            step = Later(_SWEEP_SECONDS, keeps_turn=True)
        else:
            self._effects.cancel(session)
        if not state:
            return None
        if isinstance(step, Renew):
            return await self._renew(state, step.title)
        if isinstance(step, Switch):
            await self._switch_model(state.id)
            step = Later(_SOON_SECONDS, keeps_turn=not self.unattended)
        if isinstance(step, Send):
            await self._send(self._loops.database.state(state.id), step)
            step = Later(_SOON_SECONDS)
        return self._look_again(self._loops.database.state(state.id), step)

    async def _send(self, state: LoopState, send: Send) -> None:
        self.flush_soon(state)
        if await self.host.send(state.loop.session, send, masked(state.title)):
            self.confirm(state, send)

    async def _take_in(self, session: str, effect: Effect[T], result: T) -> None:
        if isinstance(effect, CloseAttempt) and await self._is_claim_overtaken(effect.loop):
            self._defer(effect.loop, lambda change: change.state.work.outdate_decision())
        if effect.SHARES_WRITE:
            self._defer(effect.loop, partial(effect.take_in, result=result))
        else:
            await self.change(session, self._loops.take_in, effect, result)
        self._effects.cancel(session)

    async def _is_claim_overtaken(self, loop: int) -> bool:
        """Whether the person has spoken since the claim on which the loop is about to end.

        They may have done so in a pause, or just now, and so in a turn that no rule has seen.
        """
        state = self._loops.database.state(loop)
        may_end = state.as_locked.ends_on_claim and not mode_of(state).has_many_tasks
        if not (state.loop.active and may_end):
            return False
        if await self.host.is_busy(state.loop.session):
            return True
        turn = (await self.read_now(state)).turn
        return bool(turn and TurnMark.INPUT in turn.events)

    def _defer(self, loop: int, news: News) -> None:
        self._loops.defer(loop, news)
        self.flush_soon(self._loops.database.state(loop))

    async def _own_loop(self, session: str, booting: bool) -> LoopState | None:
        """Returns the session's loop, with hand edits taken in, if it is or becomes ours."""
        state = self._loops.of_session(session)
        if not state or state.owner.directory != self.owner.directory:
            return None
        if not state.owner.is_same(self.owner):
            if self._guest or is_alive(state.owner.host):
                return None
            await self._inherit(state, booting)
        elif self._loops.is_as_written(state) and not self._loops.has_slept():
            return state
        state = await self.change(session, self._loops.refresh, state.id)
        return None if state.ending.ended or not state.owner.is_same(self.owner) else state

    async def _next_step(self, state: LoopState) -> Step:
        session = state.loop.session
        is_held = state.saving.restorer or state.document.problem
        if sending.is_preparing(state) and not is_held:
            effect = await self.change(session, self.controller.sending.prepare, state.id)
            if effect:
                return effect
        if state.phase is Phase.ASKED:
            if session in self.reserved:
                return None
            await self.read_allowance(state)
            return await self.change(session, self.controller.sending.next, state.id)
        is_stopped = state.phase is Phase.STOPPED
        if is_stopped and state.ending.reminded:
            return None

        is_busy = await self.host.is_busy(session)
        if is_busy and 0 <= self._loops.clock() - state.delivery.sent_at < _SETTLE_SECONDS:
            return Later(_SETTLE_SECONDS)  # asking now would only hold up the turn's first request
        if state.phase is Phase.WAITING or (is_busy and not is_stopped):
            await self._attend(state, is_idle=not is_busy)
        if is_busy:
            self._unsettled.pop(session, None)
            await self.read_allowance(state)
            return None
        return await self._after_turn(state)

    async def _after_turn(self, state: LoopState) -> Step:
        """Reads an idle session's last turn, has its checkpoint taken, and has it decided."""
        session = state.loop.session
        self._last_activity.pop(session, None)
        await self.read_allowance(state, patient=bool(state.loop.quota and state.is_in_turn))
        patient = state.phase is not Phase.STOPPED and self._unsettled[session] < _SETTLE_TRIES
        reading = await self.host.read(session, state.delivery.cursor, patient=patient)
        if reading is None:
            self._unsettled[session] += 1
            return Later(_SETTLE_SECONDS)
        self._unsettled.pop(session, None)
        reading = self._shells.added_to(reading, state)
        # The change would ask for this effect. Running it first saves a write and a second reading.
        checkpoint = self.controller.turns.checkpoint_for(state, reading)
        if checkpoint:
            began = clock.awake()
            taken = await in_thread(checkpoint)
            # It shares the decision's write. After a crash it is simply taken again.
            self._loops.defer(state.id, partial(checkpoint.take_in, result=taken))
            if clock.awake() > began + _SETTLE_SECONDS:
                if await self.host.is_busy(session):
                    return None  # the person has said something meanwhile
                if await self._has_newer_turn(state, reading):  # and has had the answer too
                    return Later(_SETTLE_SECONDS, keeps_turn=True)
        return await self.change(session, self.controller.turns.proceed, state.id, reading)

    async def _has_newer_turn(self, state: LoopState, earlier: TranscriptSlice) -> bool:
        latest = (await self.read_now(state)).turn
        return bool(latest and earlier.turn and latest.id != earlier.turn.id)

    async def _attend(self, state: LoopState, *, is_idle: bool) -> None:
        """Looks at what a busy session is doing, and answers the prompts that autoloop answers."""
        host = self.host
        session = state.loop.session
        now = clock.awake()
        seen = await host.activity(session) if isinstance(host, ShowsActivity) else HostActivity()
        activity = replace(seen, is_idle=is_idle)
        signature, silent_since = self._last_activity.get(session, (None, now))
        is_waiting = activity.prompts or activity.retry_at > self._loops.clock()
        if signature != activity.signature or is_waiting or not host.traits.breaks_silence:
            silent_since = now
        self._last_activity[session] = (activity.signature, silent_since)
        attend = self.controller.mid_turn.attend
        answers = await self.change(
            session, attend, state.id, activity, now - silent_since, self.unattended
        )
        for prompt, answer in answers:
            with suppress(HostError):  # answered by the person just now, or along with another
                if isinstance(host, TakesAnswers):
                    await host.answer(prompt, answer)

    async def _renew(self, state: LoopState, title: str) -> Later | None:
        old = state.loop.session
        if not isinstance(self.host, OpensSessions):
            raise HostError(self.lacks["fresh"])
        self.flush_soon(state)
        new = await self.host.renew(old, title)
        if not new:
            return Later(_SOON_SECONDS)
        async with self.lock(new):
            step = await self.change(old, self.controller.sending.move, state.id, new, self.owner)
            state = self._loops.database.state(state.id)
            if state.loop.session != new:
                return Later(_SOON_SECONDS)
            if self.outbox.screen:
                self.outbox.screen.follow(old, new)
            self.wake(new)
            try:
                if isinstance(step, Send):
                    await self._send(state, step)
            except Exception as error:
                await self._give_up(new, error)
        return None

    async def _switch_model(self, loop: int) -> None:
        state = self._loops.database.state(loop)
        session = state.loop.session
        if state.owner.runner or not isinstance(self.host, ChangesModel):
            alarm.send()  # `autoloop run` starts another host for it
            return
        _, model = host_and_model(state.models.wanted or "")
        try:
            earlier = await self.host.use_model(session, model or state.terms.run_model)
        except (AutoloopError, HostError) as error:
            await self.change(session, self.controller.fallbacks.failed, loop, str(error))
        else:
            await self.change(session, self.controller.fallbacks.switched, loop, earlier)
        self.wake(session)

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

    def _set_timer(self, session: str, later: Later | None) -> None:
        """Also keeps the machine awake, and the project loaded, while any session has a timer."""
        if session in self._timers:
            self._timers.pop(session).cancel()
        if later:
            seconds = min(later.seconds, _SWEEP_SECONDS)
            self._timers[session] = asyncio.get_running_loop().call_later(
                seconds, self.wake, session
            )
        self._awake.want(bool(self._timers))
        if self._unloads:
            self._unloads.keep_loaded(next(iter(self._timers), ""))

    def _keep_copies_of_running_loops(self) -> None:
        with suppress(sqlite3.Error):  # the next change meets it too, and deals with it
            own = (state for state in self._loops.recorded() if state.owner.is_same(self.owner))
            self.keep_copies({state.token for state in own if state.loop.active})

    # When something fails.

    def _listen(self) -> None:
        if not self._guest:
            self._loops.database.add_listener(process_of(os.getpid()), self.owner)

    async def _inherit(self, state: LoopState, booting: bool) -> None:
        """Takes over a loop whose host has gone, if this host has its session."""
        host = self.host
        session = state.loop.session
        recovery = self.controller.recovery
        if not (isinstance(host, KeepsSessions) and await host.exists(session)):
            await self.change(session, self._loops.synced)
        elif booting or state.loop.active:
            went_on = False
            if isinstance(host, ResumesTurns):
                went_on = await host.resumed_by_itself(session, state.delivery.cursor)
            reading = await self.read_now(state)
            await self.change(
                session, recovery.inherit, state.id, self.owner, reading, host_resumed=went_on
            )
        else:
            await self.change(session, recovery.take_ownership, state.id, self.owner)

    async def _give_up(self, session: str, error: Exception) -> Later | None:
        """Pauses the loop with the error. If even that fails, says so and tries again later."""
        _log.error("while driving %s: %r", session, error, exc_info=is_bug(error))
        cause = cause_of(error)
        if isinstance(error, ImportError) and self._import_failures < _REINSTALL_TRIES:
            self._import_failures += 1
            importlib.invalidate_caches()
            self._effects.cancel(session)
            return Later(_SOON_SECONDS)
        try:
            if isinstance(error, sqlite3.DatabaseError):
                if await self.mend_record(session):
                    return None
                raise error
            state = self.state(session)
            if state:
                await self.change(session, self.controller.recovery.failed, state.id, cause)
            self._effects.cancel(session)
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
        if session in self._told_of_trouble:
            return
        if await self.outbox.bypass(session, Notice(text, Level.ERROR)):
            self._told_of_trouble.add(session)
