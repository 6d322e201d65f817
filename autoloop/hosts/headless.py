"""Runs one loop on a private host, with nobody there to answer it."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from typing import Protocol

import psutil

from autoloop.controller import Controller, notify
from autoloop.core.arguments import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.text import one_line
from autoloop.hosts import alarm
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.family import Family, mark_of
from autoloop.hosts.private import Order, PrivateHost
from autoloop.hosts.resident import FLAGS_VARIABLE, RUN_VARIABLE
from autoloop.store import clock
from autoloop.store.entry import Entry, Phase
from autoloop.store.process import FAMILY_MARK, Process, tree_of

_TICK_SECONDS = 0.2
_LOOKS_IN_A_TICK = 10
_LET_THE_TURN_FINISH = (Reason.PAUSED, Reason.FILE_REMOVED)


class Display(Protocol):
    def notice(self, notice: Notice) -> None: ...

    def activity(self, line: str) -> None: ...

    def update(self, entry: Entry) -> None: ...

    def set_aside(self) -> AbstractContextManager[None]:
        """Leaves the terminal to the shell meanwhile."""


class Headless:
    def __init__(self, order: Order, controller: Controller, display: Display) -> None:
        self._runner, self._alarm = Process.of(os.getpid()), alarm.Alarm()
        ours = {RUN_VARIABLE: str(os.getpid()), FAMILY_MARK: mark_of(self._runner)}
        ours[FLAGS_VARIABLE] = order.flags
        environment = {**order.environment, **ours, alarm.VARIABLE: self._alarm.address}
        self._order = replace(order, environment=environment)
        self._controller, self._display = controller, display
        self._record = controller.loops.record
        self._seen = self._record.last_notice_id()
        self._host: PrivateHost
        self._running = ExitStack()
        self._family = Family(self._runner)
        # The first session, and the loop once it has started.
        self._session, self._loop = "", 0
        # The processes that may be the host itself.
        self._hosts: list[Process] = []
        self._refusal = self._trouble = ""
        self._cost = 0.0
        self._notified: set[int] = set()
        self._tool_calls: deque[tuple[float, str]] = deque()
        self._interrupted = self._is_suspended = self._has_cut_short = False

    def interrupt(self) -> None:
        """Sets a flag, since an exception from a signal handler could land in mid-write."""
        self._interrupted = True

    def suspend(self) -> None:
        self._is_suspended = True

    def run(self) -> Entry | None:
        """The loop as it stopped, or None if it was interrupted before it began."""
        loops = self._controller.loops
        loops.notifies = False
        try:
            return self._run()
        finally:  # waited for, since a CI job may end with this process
            notify.run_pending(loops.root, loops.record)

    def _run(self) -> Entry | None:
        try:
            self._host = self._start(self._order, self._running)
            self._display.notice(
                Notice(f"{self._host.title} is running in {self._order.directory}")
            )
            try:
                return (self._watch if self._order.is_loop else self._watch_turn)()
            finally:
                self._leave()
        finally:
            self._running.close()
            self._family.stop()
            self._alarm.close()

    def _start(self, order: Order, running: ExitStack) -> PrivateHost:
        host: PrivateHost = running.enter_context(HOSTS[order.host].module("private").start(order))
        return host

    def _watch(self) -> Entry | None:
        launch = _in_background(self._launch)
        held_since = clock.awake()
        while not self._interrupted:
            has_returned = launch.done()
            entry = self._entry()
            self._show(entry)
            if entry is None:
                if has_returned:
                    raise self._failure_to_start(launch.exception())
            elif entry.ended or entry.phase is Phase.STOPPED:
                self._take_cost(is_last=True)
                return self._entry()
            elif self._host.process.poll() is not None:
                self._controller.recovery.host_lost(entry.id)
            elif entry.problem and clock.awake() - held_since > self._order.hold_seconds:
                break
            elif has_returned and entry.seat.host == self._runner:
                cause = launch.exception() or "it gave no answer"
                self._controller.recovery.failed(entry.id, f"The new session failed: {cause}")
            elif entry.awaits_session and not (self._host.opens_sessions or entry.problem):
                launch = self._hand_over(entry) or launch
            else:
                self._dismiss_forms()
                self._cut_short(entry)
                self._notify()
            if not (entry and entry.problem):
                held_since = clock.awake()
            self._take_cost()
            self._tick()
        return self._pause()

    def _tick(self) -> None:
        # A signal's handler can't end a sleep, and Ctrl-Z should not have to wait for one.
        for _ in range(_LOOKS_IN_A_TICK):
            if self._is_suspended:
                self._stand_still()
            time.sleep(_TICK_SECONDS / _LOOKS_IN_A_TICK)
        self._family.bury(but=[self._host.process.pid])
        if (trouble := self._alarm.heard()) and trouble != self._trouble:
            self._trouble = trouble
            self._display.notice(Notice(trouble, Level.ERROR))

    def _stand_still(self) -> None:
        """For Ctrl-Z, which reaches only this process."""
        self._is_suspended = False
        with ExitStack() as still:
            with self._record.transaction():  # or one might be frozen with the record's lock
                still.enter_context(self._family.frozen())
            still.enter_context(self._display.set_aside())
            psutil.Process().suspend()

    def _take_cost(self, *, is_last: bool = False) -> None:
        if self._loop and (cost := self._host.cost(is_last=is_last)) != self._cost:
            self._cost = cost
            self._controller.oversight.host_priced(self._loop, cost)

    def _hand_over(self, entry: Entry) -> Future[None] | None:
        """Moves a fresh loop to a new host. This process holds it until that one takes it over."""
        order = replace(self._order, session="", agent=entry.run_agent, model=entry.run_model)
        self._take_cost(is_last=True)
        with ExitStack() as running:
            host = self._start(order, running)
            session, seat = self._open_session(host), replace(entry.seat, host=self._runner)
            if self._interrupted or not self._controller.sending.move(entry.id, session, seat):
                return None
            self._running.close()
            self._host, self._running = host, running.pop_all()
        return _in_background(lambda: host.command(Verb.TAKE_OVER))

    def _watch_turn(self) -> None:
        launch = _in_background(self._launch)
        while not (said := self._record.notices(self._session, self._seen)):
            self._show_tool_calls(before=time.time())
            if self._interrupted:
                self._interrupt()
                raise KeyboardInterrupt
            has_failed = launch.done() and launch.exception()
            if self._host.process.poll() is not None or has_failed:
                if said := self._record.notices(self._session, self._seen):
                    break
                raise self._failure_to_start(launch.exception() if has_failed else None)
            self._dismiss_forms()
            self._tick()
        self._show_tool_calls(before=time.time())
        if (notice := said[-1][2]).level is Level.ERROR:
            raise AutoloopError(notice.text)
        self._display.notice(notice)

    def _launch(self) -> None:
        self._session = self._open_session(self._host)
        self._host.command(self._order.arguments)

    def _open_session(self, host: PrivateHost) -> str:
        def on_tool_call(line: str) -> None:
            short = line.replace(f"{self._order.directory}{os.sep}", "")
            self._tool_calls.append((time.time(), one_line(short, 120)))

        session = host.open_session(on_tool_call)
        # What is on PATH may be only a launcher, with the host itself as its child.
        for process in tree_of(host.process.pid):
            with suppress(psutil.Error):
                self._hosts.append(Process.of(process.pid))
        return session

    def _entry(self) -> Entry | None:
        loops = self._controller.loops
        entry = self._record.entry(self._loop) if self._loop else None
        entry = entry or self._record.passed_through(loops.root, self._session)
        if not (entry and entry.seat.host in (self._runner, *self._hosts)):
            return None
        if not self._loop:
            self._loop = entry.id
            order = self._order
            self._controller.choices.keep_run(entry.id, order.host, order.agent, order.model)
        return entry

    def _show(self, entry: Entry | None) -> None:
        """Shows the notices and tool calls since the last time, in the order that they happened."""
        now = time.time()
        for number, at, notice in self._record.notices(self._session, self._seen, self._loop):
            if entry:
                self._seen = number
                self._show_tool_calls(before=at)
                self._display.update(self._record.entry(entry.id))
                self._display.notice(notice)
            elif notice.level is Level.ERROR:
                self._refusal = notice.text
        if entry:
            self._show_tool_calls(before=now)
            self._display.update(self._record.entry(entry.id))

    def _show_tool_calls(self, before: float) -> None:
        while self._tool_calls and self._tool_calls[0][0] <= before:
            self._display.activity(self._tool_calls.popleft()[1])

    def _dismiss_forms(self) -> None:
        for name in self._host.dismiss_forms():
            self._display.notice(Notice(f"Dismissed, as nobody is here: {name}", Level.WARNING))

    def _cut_short(self, entry: Entry) -> None:
        """A hook can only refuse the next tool call, which may be a long way off."""
        may_finish = entry.loop.reason in _LET_THE_TURN_FINISH and not entry.is_cut_short
        is_due = not entry.loop.active and (self._host.is_retrying or not may_finish)
        if is_due and not self._has_cut_short:
            self._interrupt()
        self._has_cut_short = is_due

    def _notify(self) -> None:
        root = self._controller.loops.root
        pending = {errand.id for errand in self._record.errands(root) if errand.kind == "notify"}
        if pending - self._notified:
            self._notified |= pending
            self._family.leave_out(notify.launch(root, self._record))

    def _failure_to_start(self, error: BaseException | None) -> AutoloopError:
        if isinstance(error, AutoloopError):
            return error
        if self._refusal:
            return AutoloopError(self._refusal)
        cause = one_line(str(error or "its autoloop plugin did not answer"), 600)
        return AutoloopError(f"{HOSTS[self._order.host].title} did not start the loop: {cause}")

    def _pause(self) -> Entry | None:
        if (entry := self._entry()) and entry.loop.active:
            reason = Reason.INTERRUPTED if self._interrupted else Reason.PAUSED
            with suppress(AutoloopError):  # it stopped by itself just now
                self._controller.commands.pause(entry.id, reason)
        self._interrupt()
        # The progress of the cut-off turn is saved when the host reports its end.
        deadline = clock.awake() + 3
        while (entry := self._entry()) and clock.awake() < deadline:
            if entry.ended or entry.phase is Phase.STOPPED:
                break
            time.sleep(0.05)
        self._show(entry)
        return entry

    def _leave(self) -> None:
        """However the run ends, no loop stays active and no turn is left for a host to resume."""
        if self._host.process.poll() is None:
            entry = self._entry()
            if entry and not entry.ended:
                self._controller.recovery.host_lost(entry.id)
            if entry:
                self._record.drop_errands(entry.id)  # they have been shown here
            if entry and entry.loop.reason != Reason.DONE:
                self._interrupt()

    def _interrupt(self) -> None:
        entry = self._entry()
        if session := entry.loop.session if entry else self._session:
            self._host.interrupt(session)


def _in_background(work: Callable[[], None]) -> Future[None]:
    """In a thread that never keeps the program from exiting."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
