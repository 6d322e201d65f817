"""Runs one loop on a private OpenCode, with nobody there to answer it."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import httpx

from autoloop.controller import Controller, notify
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.text import one_line
from autoloop.hosts.opencode.api import Api
from autoloop.hosts.opencode.choice import Choice
from autoloop.hosts.opencode.server import Server, serve, with_own_plugin
from autoloop.store.entry import Entry, Phase
from autoloop.store.process import Process

_TICK_SECONDS = 0.2


class Display(Protocol):
    def notice(self, notice: Notice) -> None: ...

    def activity(self, line: str) -> None: ...

    def update(self, entry: Entry) -> None: ...


@dataclass(frozen=True)
class Order:
    program: str
    directory: Path
    environment: Mapping[str, str]
    # What would follow /auto-loop.
    arguments: str
    title: str
    choice: Choice
    # The session to go on in, if the host still has it.
    session: str = ""
    # How long to wait for someone to mend an unreadable state file.
    hold_seconds: float = float("inf")
    # False for a command that takes one turn and then gives one notice.
    is_loop: bool = True


class Headless:
    def __init__(self, order: Order, controller: Controller, display: Display) -> None:
        self._order, self._controller, self._display = order, controller, display
        self._record = controller.loops.record
        self._seen = self._record.last_notice_id()
        self._session = ""
        self._refusal = ""
        self._notified: set[int] = set()
        self._tool_calls: deque[tuple[float, str]] = deque()
        self._interrupted = False

    def interrupt(self) -> None:
        """Sets a flag, since an exception from a signal handler could land in mid-write."""
        self._interrupted = True

    def run(self) -> Entry | None:
        """The loop as it stopped, or None if it was interrupted before it began."""
        loops = self._controller.loops
        loops.notifies = False
        try:
            return self._run()
        finally:  # waited for, since a CI job may end with this process
            notify.run_pending(loops.root, loops.record)

    def _run(self) -> Entry | None:
        order = self._order
        with (
            with_own_plugin(order.environment) as environment,
            serve(order.program, order.directory, environment) as server,
            closing((api := server.api(order.directory)).http),
        ):
            self._display.notice(
                Notice(f"OpenCode {server.version} is running in {order.directory}")
            )
            try:
                return (self._watch if order.is_loop else self._watch_turn)(server, api)
            finally:
                self._leave(server, api)

    def _watch(self, server: Server, api: Api) -> Entry | None:
        host = Process.of(server.process.pid)
        launch = _in_background(lambda: self._launch(api))
        held_since = time.monotonic()
        while not self._interrupted:
            has_returned = launch.done()
            entry = self._entry(host)
            self._show(entry)
            if entry is None:
                if has_returned:
                    raise self._failure_to_start(launch.exception())
            elif entry.ended or entry.phase is Phase.STOPPED:
                return entry
            elif server.process.poll() is not None:
                self._controller.recovery.host_lost(entry.id)
            elif entry.problem and time.monotonic() - held_since > self._order.hold_seconds:
                break
            else:
                self._dismiss_forms(api)
                self._notify()
            if not (entry and entry.problem):
                held_since = time.monotonic()
            time.sleep(_TICK_SECONDS)
        return self._pause(host, api)

    def _watch_turn(self, server: Server, api: Api) -> None:
        launch = _in_background(lambda: self._launch(api))
        while not (said := self._record.notices(self._session, self._seen)):
            self._show_tool_calls(before=time.time())
            if self._interrupted:
                self._interrupt(api)
                raise KeyboardInterrupt
            has_failed = launch.done() and launch.exception()
            if server.process.poll() is not None or has_failed:
                if said := self._record.notices(self._session, self._seen):
                    break
                raise self._failure_to_start(launch.exception() if has_failed else None)
            self._dismiss_forms(api)
            time.sleep(_TICK_SECONDS)
        self._show_tool_calls(before=time.time())
        if (notice := said[-1][2]).level is Level.ERROR:
            raise AutoloopError(notice.text)
        self._display.notice(notice)

    def _launch(self, api: Api) -> None:
        order = self._order
        is_there = bool(order.session) and api.has_session(order.session)
        self._session = order.session if is_there else api.create_session(order.title)
        _in_background(lambda: self._collect_tool_calls(api))
        api.command(self._session, "auto-loop", order.arguments, order.choice)

    def _entry(self, host: Process) -> Entry | None:
        loops = self._controller.loops
        entry = loops.of_session(self._session) or self._record.last_ended(
            loops.root, self._session
        )
        return entry if entry and entry.seat.host.is_same(host) else None

    def _show(self, entry: Entry | None) -> None:
        """Shows the notices and tool calls since the last time, in the order that they happened."""
        now = time.time()
        for number, at, notice in self._record.notices(self._session, self._seen):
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

    def _collect_tool_calls(self, api: Api) -> None:
        for line in api.tool_calls():
            self._tool_calls.append((time.time(), line))

    def _dismiss_forms(self, api: Api) -> None:
        with suppress(httpx.HTTPError):  # a host that has died is noticed at the next tick
            for name in api.dismiss_forms():
                self._display.notice(Notice(f"Dismissed, as nobody is here: {name}", Level.WARNING))

    def _notify(self) -> None:
        root = self._controller.loops.root
        pending = {errand.id for errand in self._record.errands(root) if errand.kind == "notify"}
        if pending - self._notified:
            self._notified |= pending
            notify.launch(root, self._record)

    def _failure_to_start(self, error: BaseException | None) -> AutoloopError:
        if isinstance(error, AutoloopError):
            return error
        if self._refusal:
            return AutoloopError(self._refusal)
        said = error.response.text if isinstance(error, httpx.HTTPStatusError) else error
        cause = one_line(str(said or "its autoloop plugin did not answer"), 600)
        return AutoloopError(f"OpenCode did not start the loop: {cause}")

    def _pause(self, host: Process, api: Api) -> Entry | None:
        if (entry := self._entry(host)) and entry.loop.active:
            reason = Reason.INTERRUPTED if self._interrupted else Reason.PAUSED
            with suppress(AutoloopError):  # it stopped by itself just now
                self._controller.commands.pause(entry.id, reason)
        self._interrupt(api)
        # The progress of the cut-off turn is saved when the host reports its end.
        deadline = time.monotonic() + 3
        while (entry := self._entry(host)) and time.monotonic() < deadline:
            if entry.ended or entry.phase is Phase.STOPPED:
                break
            time.sleep(0.05)
        self._show(entry)
        return entry

    def _leave(self, server: Server, api: Api) -> None:
        """However the run ends, no loop stays active and no turn is left for a host to resume."""
        if server.process.poll() is None:
            entry = self._entry(Process.of(server.process.pid))
            if entry and not entry.ended:
                self._controller.recovery.host_lost(entry.id)
            if entry:
                self._record.drop_errands(entry.id)  # they have been shown here
            if entry and entry.loop.reason != Reason.DONE:
                self._interrupt(api)

    def _interrupt(self, api: Api) -> None:
        if self._session:
            with suppress(httpx.HTTPError):
                api.interrupt(self._session)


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
