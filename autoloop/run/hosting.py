"""Runs a loop on one host of its own, with nobody there to answer it."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.notice import HOST_LIMITS, Level, Notice
from autoloop.core.text import one_line
from autoloop.core.world import Process
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchedHost, LaunchSpec
from autoloop.loop import quota, sending
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import launch_notifier
from autoloop.proof import copy_folders
from autoloop.record.activity import Activity
from autoloop.run.controls import Observer, RunControls
from autoloop.session import notify
from autoloop.session.run_variables import FLAGS_VARIABLE, LOOP_VARIABLE, RUN_VARIABLE
from autoloop.system import alarm, clock
from autoloop.system.family import Family, mark_of
from autoloop.system.process import FAMILY_MARK, process_of, tree_of

_TICK_SECONDS = 0.2
_LOOKS_IN_A_TICK = 10
_LET_THE_TURN_FINISH = (Reason.PAUSED, Reason.FILE_REMOVED)
# How long a pause waits for the host to report the end of the turn that it has cut off.
_TURN_END_SECONDS = 3
# A host lists the project's skills as it clears a session, so one that waits longer is not used.
_CLEARED_SECONDS = 1


class Notifier:
    """Sees that a run's notify commands start soon, and that they have ended when the run does."""

    def __init__(self, root: Path, database: Database) -> None:
        self._root = root
        self._database = database
        self._seen: set[int] = set()
        self._launched: list[subprocess.Popen[bytes]] = []

    def launch_new(self) -> int | None:
        """Starts a process for the notify commands, if any is new, and returns its id."""
        pending = {item.id for item in self._database.outbox(self._root) if item.kind == "notify"}
        if pending <= self._seen:
            return None
        self._seen |= pending
        process = launch_notifier(self._root, self._database)
        self._launched.append(process)
        return process.pid

    def finish(self) -> None:
        """Waits for every notify command, since a CI job may end them all with this process."""
        notify.run_pending(self._root, self._database)
        for process in self._launched:
            process.wait()


@dataclass(frozen=True)
class RunContext:
    """What stays the same while a run goes from one host to another."""

    controller: Controller
    observer: Observer
    controls: RunControls
    notifier: Notifier


def marked(spec: LaunchSpec, job: str = "") -> LaunchSpec:
    """Adds the variables by which a host's service knows its run, and the run its processes."""
    runner = process_of(os.getpid())
    variables = {RUN_VARIABLE: str(runner.pid), FAMILY_MARK: mark_of(runner, job)}
    return replace(spec, environment={**spec.environment, **variables})


class Hosting:
    """One host's part in a run: starts it, watches the loop on it, and ends its processes."""

    def __init__(self, spec: LaunchSpec, run: RunContext, *, held: int = 0) -> None:
        """`held` is a loop that this process holds, and that the host is to take over."""
        controls = run.controls
        self._controller = run.controller
        self._observer = run.observer
        self._controls = controls
        self._notifier = run.notifier
        self._database = run.controller.loops.database
        if not self._observer.seen:
            self._observer.seen = self._database.last_notice_id()
        self._alarm = alarm.Alarm()
        environment = {
            **spec.environment,
            FLAGS_VARIABLE: spec.flags,
            LOOP_VARIABLE: str(held) if held else "",
            alarm.VARIABLE: self._alarm.address,
        }
        self._spec = marked(replace(spec, environment=environment), controls.job)
        self._host: LaunchedHost
        self._family = Family(
            process_of(os.getpid()), controls.job, owns_process=controls.owns_process
        )
        # The first session, and the loop once it has started.
        self._session = ""
        self._loop = held
        # The session for which a new one has been opened, until the loop has left it.
        self._leaving = ""
        # The last session that might have been cleared early, and when that was looked into.
        self._done_with = ""
        self._done_at = 0.0
        # The processes that may be the host itself.
        self._hosts: list[Process] = []
        self._refusal = ""
        self._trouble = ""
        self._cost = 0.0
        self._tool_calls: deque[tuple[float, str]] = deque()
        self._has_cut_short = False
        # The loop goes on in another host, which is the caller's to start.
        self.has_handed_over = False
        self._activity = Activity()

    def run(self) -> LoopState | None:
        """Returns the loop once it has stopped or been handed over, or None if it never began."""
        spec = self._spec
        try:
            with HOSTS[spec.host].module("launch").start(spec) as self._host:
                self._family.follow(self._host.process.pid)
                self._observer.notice(Notice(f"{self._host.title} is running in {spec.directory}"))
                try:
                    state = self._watch()
                finally:
                    self._leave()
                    self._let_hooks_clean_up()
                    self._family.look()  # ending the host makes orphans of its children
        finally:
            self._family.stop()
            copy_folders.sweep()  # the service may have been ended before it had removed its own
            self._alarm.close()
            self._activity.close()
        return state or self._stop_late_start()

    def _stop_late_start(self) -> LoopState | None:
        """Stops a loop that began while its host was being ended, as after an early Ctrl-C."""
        state = self._state()
        if not state:
            return None
        self._controller.commands.interrupt(state.id, Reason.INTERRUPTED)
        self._controller.recovery.host_lost(state.id)
        self._database.clear_outbox(state.id)
        return self._state()

    def _watch(self) -> LoopState | None:
        """Starts the loop, and looks at it several times a second until this host's part ends."""
        launch = in_background(self._launch)
        last_not_on_hold = clock.awake()
        while not self._controls.is_interrupted:
            # These two are read before the state, so that the state is at least as new.
            has_returned = launch.done()
            is_idle = self._host.is_idle
            state = self._state()
            is_on_hold = state and state.document.problem
            if state and not self._host.opens_sessions:  # first, as the next iteration waits for it
                self._renew_or_pause(state, is_idle=is_idle)
            self._show(state)
            if state is None:
                if has_returned:
                    raise self._failure_to_start(launch.exception())
            elif _has_stopped(state):
                self._take_cost(is_last=True)
                return self._state()
            elif state.models.wanted is not None and state.loop.active and not is_on_hold:
                self._hand_over(state)
                if self.has_handed_over:
                    return state
            elif self._host.process.poll() is not None:
                self._controller.recovery.host_lost(state.id)
            elif is_on_hold and clock.awake() - last_not_on_hold > self._spec.hold_seconds:
                break
            else:
                self._attend(state)
            if not is_on_hold:
                last_not_on_hold = clock.awake()
            self._tick()
        return self._pause()

    def _hand_over(self, state: LoopState) -> None:
        """Takes the loop from this host for a fallback, if the controller agrees."""
        self._take_cost(is_last=True)
        if self._controller.fallbacks.hand_over(state.id):
            self.has_handed_over = True
            self._host.interrupt(state.loop.session)

    def _attend(self, state: LoopState) -> None:
        """Does for a loop at work what a person and a TUI otherwise would."""
        for name in self._host.dismiss_forms():
            self._observer.notice(Notice(f"Dismissed, as nobody is here: {name}", Level.WARNING))
        self._cut_short(state)
        if state.loop.active and state.delivery.unconfirmed:
            self._host.wake()
        notifying = self._notifier.launch_new()
        if notifying:
            self._family.leave_out(notifying)

    def _tick(self) -> None:
        """Waits until the next look, or until the service has news."""
        self._family.look()
        self._family.bury(but=[self._host.process.pid])
        # A signal's handler can't end a sleep, and Ctrl-Z should not have to wait for one.
        for _ in range(_LOOKS_IN_A_TICK):
            stand_still(self._controls, self._database, self._family)
            self._take_cost()
            trouble = self._alarm.wait(_TICK_SECONDS / _LOOKS_IN_A_TICK)
            if trouble is not None:
                break
        if trouble and trouble != self._trouble:
            self._trouble = trouble
            self._observer.notice(Notice(trouble, Level.ERROR))

    def _take_cost(self, *, is_last: bool = False) -> None:
        """Tells the controller the host's own figure for the cost, if that has changed."""
        if not self._loop:
            return
        cost = self._host.cost(is_last=is_last)
        if cost != self._cost:
            self._cost = cost
            self._controller.mid_turn.host_priced(self._loop, cost)

    def _renew_or_pause(self, state: LoopState, *, is_idle: bool) -> None:
        try:
            self._renew(state, is_idle=is_idle)
        except AutoloopError as error:
            if self._host.process.poll() is None:  # a host that has died is dealt with as lost
                self._controller.recovery.failed(state.id, f"The new session failed: {error}")

    def _renew(self, state: LoopState, *, is_idle: bool) -> None:
        """Opens the session that a fresh loop awaits. The driver moves the loop there."""
        left_behind = ""
        if self._leaving != state.loop.session:
            left_behind = self._leaving
            self._leaving = ""
        is_due = state.delivery.awaits_session and state.phase is Phase.DUE
        if state.document.problem:
            if is_idle:  # the driver has refused the session, and will want another
                self._leaving = ""
        elif is_due and not self._leaving:
            self._open_next_session(state)
        elif is_due and is_idle:
            raise AutoloopError("it did not take up the loop.")
        elif sending.is_done_with_session(state) and self._done_with != state.loop.session:
            self._clear_early(state)
        if left_behind:
            in_background(lambda: self._host.unload(left_behind))

    def _clear_early(self, state: LoopState) -> None:
        """Has the host empty its session during the commit. The prompt waits for its end."""
        self._done_with = state.loop.session
        self._done_at = clock.awake()
        if self._host.can_clear_early() and self._controller.sending.give_up_session(state.id):
            self._host.clear()

    def _open_next_session(self, state: LoopState) -> None:
        self._leaving = state.loop.session
        is_late = clock.awake() > self._done_at + _CLEARED_SECONDS
        has_other_files = state.work.attempt and state.work.attempt.is_brought_back
        if state.delivery.is_cleared and (is_late or has_other_files):
            self._host.clear()
        self._host.renew()

    def _launch(self) -> None:
        """Opens the first session, and sends it the slash command."""

        def on_tool_call(line: str) -> None:
            short = line.replace(f"{self._spec.directory}{os.sep}", "")
            self._tool_calls.append((time.time(), one_line(short, 120)))

        session = self._host.open_session(on_tool_call)
        if self._host.own_limits:
            self._observer.notice(Notice(self._host.own_limits, Level.WARNING, kind=HOST_LIMITS))
        # What is on PATH may be only a launcher, with the host itself as its child.
        for process in tree_of(self._host.process.pid):
            with suppress(psutil.Error):
                self._hosts.append(process_of(process.pid))
        self._session = session
        self._host.command(self._spec.arguments)

    def _state(self) -> LoopState | None:
        """Returns the loop, or None as long as this host is not its owner."""
        if self._loop:
            state: LoopState | None = self._database.state(self._loop)
        else:
            state = self._database.passed_through(self._controller.loops.root, self._session)
        if not (state and state.owner.host in self._hosts):
            return None
        if not self._loop:  # it has just started, and a resume will want to know how
            self._loop = state.id
            spec = self._spec
            self._controller.choices.keep_run(
                state.id,
                spec.host,
                spec.agent,
                spec.model,
                acp=spec.acp,
                is_detached=spec.is_detached,
            )
        return state

    def _show(self, state: LoopState | None) -> None:
        """Shows the notices and tool calls since the last time, in the order that they happened."""
        now = time.time()
        unseen = self._database.notices(self._session, self._observer.seen, self._loop)
        for number, at, notice in unseen:
            if state:
                self._observer.seen = number
                self._show_tool_calls(before=at)
                self._observer.update(self._database.state(state.id))
                self._observer.notice(notice)
            elif notice.level is Level.ERROR:
                self._refusal = notice.text
        if state:
            self._show_tool_calls(before=now)
            self._observer.update(self._database.state(state.id))
            is_in_long_wait = state.waiting.is_for(quota.WAIT, "review", "rate-limit", "outage")
            has_begun = state.phase is not Phase.ASKED or is_in_long_wait
            if state.loop.active and has_begun:
                self._observer.begun()

    def _show_tool_calls(self, before: float) -> None:
        while self._tool_calls and self._tool_calls[0][0] <= before:
            _, line = self._tool_calls.popleft()
            self._observer.activity(line)
            self._activity.add(self._loop, line)

    def _cut_short(self, state: LoopState) -> None:
        """Interrupts a turn that has to end. A hook can only refuse its next tool call."""
        may_finish = state.loop.reason in _LET_THE_TURN_FINISH and not state.ending.is_cut_short
        is_stopped = not state.loop.active and (self._host.is_retrying or not may_finish)
        # An agent that goes in circles may go on calling, although each call is refused.
        must_end = is_stopped or state.interrupts_for_circles > 1
        if must_end and not self._has_cut_short:
            self._interrupt()
        self._has_cut_short = must_end

    def _failure_to_start(self, error: BaseException | None) -> AutoloopError:
        if isinstance(error, AutoloopError):
            return error
        if self._refusal:
            return AutoloopError(self._refusal)
        cause = one_line(str(error or "its autoloop plugin did not answer"), 600)
        return AutoloopError(f"{HOSTS[self._spec.host].title} did not start the loop: {cause}")

    def _pause(self) -> LoopState | None:
        """Pauses the loop and ends its turn, after Ctrl-C or a hold that nobody mends."""
        state = self._state()
        if state and state.loop.active:
            reason = Reason.INTERRUPTED if self._controls.is_interrupted else Reason.PAUSED
            with suppress(AutoloopError):  # it stopped by itself just now
                self._controller.commands.pause(state.id, reason)
        self._interrupt()
        # The progress of the cut-off turn is saved when the host reports its end.
        deadline = clock.awake() + _TURN_END_SECONDS
        while clock.awake() < deadline:
            state = self._state()
            if not state or _has_stopped(state):
                break
            time.sleep(0.05)
        self._take_cost(is_last=True)
        state = self._state()
        self._show(state)
        return state

    def _leave(self) -> None:
        """Sees that no loop stays active, and that no turn is left for a host to resume."""
        if self._host.process.poll() is not None:
            return
        state = self._state()
        if not state:
            return
        if not state.ending.ended:
            self._controller.recovery.host_lost(state.id)
        self._database.clear_outbox(state.id)  # its notices have been shown here
        if state.loop.reason != Reason.DONE:
            self._interrupt()

    def _let_hooks_clean_up(self) -> None:
        """Waits for an interrupted commit's hook, which may hold the person's edits aside."""
        state = self._state()
        if state and state.work.closing:
            from autoloop.workspace.attempts import end_attempt

            end_attempt.wait_for(self._database.store(state))

    def _interrupt(self) -> None:
        state = self._state()
        session = state.loop.session if state else self._session
        if session:
            self._host.interrupt(session)


def _has_stopped(state: LoopState) -> bool:
    return state.ending.ended or state.phase is Phase.STOPPED


def stand_still(controls: RunControls, database: Database, family: Family) -> None:
    """After Ctrl-Z, freezes the run's processes for as long as this one is suspended."""
    suspend = controls.stand_still
    if not suspend:
        return
    controls.stand_still = None
    with ExitStack() as frozen:
        with database.transaction():  # or one might be frozen with the record's lock
            frozen.enter_context(family.frozen())
        suspend()


def in_background(work: Callable[[], None]) -> Future[None]:
    """Does the work in a thread that never keeps the program from exiting."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
