"""Keeps slow work off the event loop, so that one session never holds up another."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any, TypeVar

from autoloop.core.errors import UsageError
from autoloop.core.lazy import dataclass
from autoloop.loop.driver.host import Host, ReviewRequest, Reviews, lacks
from autoloop.loop.effects import Effect, LocalEffect
from autoloop.loop.reviewing import AskReviewer
from autoloop.loop.store import News
from autoloop.loop.verification import AskJudge
from autoloop.system.command import CalledOffError

T = TypeVar("T")

# The default pool is so small that one loop's checks would wait for another's.
_THREADS = ThreadPoolExecutor(256)
_LOOK_SECONDS = 0.05


class Lanes:
    """Makes changes in worker threads. Those of one session are made one at a time, in order."""

    def __init__(self) -> None:
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, session: str, work: Callable[[], T]) -> T:
        async with self._locks[session]:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


@dataclass
class _Thread:
    """The thread of one effect. One that is called off takes a while to end."""

    is_called_off: threading.Event = field(default_factory=threading.Event)
    has_ended: threading.Event = field(default_factory=threading.Event)

    def start(self, effect: LocalEffect[T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(_THREADS, self._run, effect)

    def _run(self, effect: LocalEffect[T]) -> T:
        try:
            if self.is_called_off.is_set():
                raise CalledOffError
            return effect.run(self.is_called_off.is_set)
        finally:
            self.has_ended.set()


@dataclass(frozen=True)
class _LineToHost:
    """Lets the thread of a review reach the host, which lives in the event loop."""

    host: Host
    session: str
    events: asyncio.AbstractEventLoop
    take_news: Callable[[News], None]

    def defer(self, news: News) -> None:
        with suppress(RuntimeError):  # the event loop has closed
            self.events.call_soon_threadsafe(self.take_news, news)

    def ask(self, request: ReviewRequest, is_called_off: Callable[[], bool]) -> str:
        answer = asyncio.run_coroutine_threadsafe(self._review(request, is_called_off), self.events)
        try:
            return answer.result()
        except CancelledError:  # the service is ending
            raise CalledOffError from None

    async def _review(self, request: ReviewRequest, is_called_off: Callable[[], bool]) -> str:
        """Ends only once the reviewer has, so that nothing is at work in the copy afterwards."""
        if not isinstance(self.host, Reviews):  # the loop has come here from another host
            raise UsageError(lacks(self.host)["review"])
        review = asyncio.create_task(self.host.review(self.session, request))
        try:
            while not (review.done() or is_called_off()):
                await asyncio.wait([review], timeout=_LOOK_SECONDS)
        finally:
            if not review.cancelling():
                review.cancel()
            await asyncio.wait([review])
        return review.result()


class EffectRunner:
    """Works on at most one effect for each session."""

    def __init__(
        self, host: Host, wake: Callable[[str], None], defer: Callable[[int, News], None]
    ) -> None:
        self._host = host
        self._defer = defer
        self._wake = wake
        self._work: dict[str, tuple[Effect[Any], asyncio.Task[Any]]] = {}
        # Each loop's thread and its result, until the thread has ended.
        self._threads: dict[int, tuple[_Thread, asyncio.Future[Any]]] = {}

    def start(self, session: str, effect: Effect[Any]) -> None:
        """Starts the effect in the place of any other, unless it is running already."""
        if session in self._work and effect.is_same(self._work[session][0]):
            return
        self.cancel(session)
        task = asyncio.create_task(self._run(session, effect))
        task.add_done_callback(lambda _: task.cancelled() or self._wake(session))
        self._work[session] = (effect, task)

    def cancel(self, session: str) -> None:
        """Calls off the session's effect, with all the processes that it has started."""
        if session in self._work:
            _, task = self._work.pop(session)
            task.cancel()

    def finished(self, session: str) -> tuple[Effect[Any], Any] | None:
        """Returns the session's effect and its result, once there is one, until `cancel`."""
        if session not in self._work:
            return None
        effect, task = self._work[session]
        if not task.done():
            return None
        try:
            return effect, task.result()
        except CalledOffError:  # by `end_thread`
            self.cancel(session)
            return None

    def end_thread(self, loop: int) -> None:
        """Calls off a loop's effect and waits for its end. A change calls it, in its thread."""
        thread, _ = self._threads.get(loop, (None, None))
        if thread:
            thread.is_called_off.set()
            thread.has_ended.wait()

    async def _run(self, session: str, effect: Effect[Any]) -> Any:
        if isinstance(effect, AskJudge):
            return await effect.run(self._host, session)
        if isinstance(effect, AskReviewer):
            events = asyncio.get_running_loop()
            line = _LineToHost(self._host, session, events, partial(self._defer, effect.loop))
            effect = replace(effect, line=line)
        if not isinstance(effect, LocalEffect):
            raise TypeError(f"{effect} can't be run.")
        # Two effects must never work on the same files at once.
        if effect.loop in self._threads:
            _, earlier = self._threads[effect.loop]
            await asyncio.wait([earlier])
        thread = _Thread()
        result = thread.start(effect)
        self._threads[effect.loop] = (thread, result)
        result.add_done_callback(partial(self._forget, effect.loop))
        try:
            return await asyncio.shield(result)
        finally:
            thread.is_called_off.set()

    def _forget(self, loop: int, result: asyncio.Future[Any]) -> None:
        if not result.cancelled():
            result.exception()  # or asyncio would log the error of one that was called off
        if loop in self._threads and self._threads[loop][1] is result:
            del self._threads[loop]


async def in_thread(effect: LocalEffect[T]) -> T:
    """Runs an effect and waits for it. Cancelling this ends the check that is running."""
    thread = _Thread()
    try:
        return await thread.start(effect)
    finally:
        thread.is_called_off.set()
