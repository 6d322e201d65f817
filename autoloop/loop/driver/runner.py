"""Gathers evidence in the background, so that commands and other loops go on meanwhile."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Evidence, Ruling
from autoloop.core.failures import Failure
from autoloop.core.text import one_line
from autoloop.core.values import spell_seconds
from autoloop.loop.controller import Controller
from autoloop.loop.driver.host import Host, HostError, Judges
from autoloop.loop.effects import Effect, EffectKind, Outcome, perform
from autoloop.proof.judge import read_ruling

# The default pool is so small that one loop's checks would wait for another's.
_THREADS = ThreadPoolExecutor(256)


class EffectRunner:
    """Works on at most one effect for each session."""

    def __init__(self, controller: Controller, host: Host, wake: Callable[[str], None]) -> None:
        self._controller = controller
        self._host = host
        self._wake = wake
        self._work: dict[str, tuple[Effect, asyncio.Task[Outcome]]] = {}
        # Each session's thread, until it has ended. One that is called off takes a while to.
        self._threads: dict[str, asyncio.Future[Outcome]] = {}

    def pursue(self, session: str, effect: Effect | None) -> None:
        """Calls off any other work for the session, with all the processes that it has started."""
        if session in self._work:
            current, task = self._work[session]
            if effect and (effect.kind, effect.key) == (current.kind, current.key):
                return
            del self._work[session]
            task.cancel()
        if effect:
            work = self._answer(session, effect)
            self._work[session] = effect, (task := asyncio.create_task(work))
            task.add_done_callback(lambda _: task.cancelled() or self._wake(session))

    def deliver(self, session: str) -> None:
        """Hands in an outcome that is ready. It is kept until the record has taken it."""
        effect, task = self._work.get(session, (None, None))
        if effect and task and task.done():
            self._controller.verification.submit(effect, task.result())
            del self._work[session]

    async def _answer(self, session: str, effect: Effect) -> Outcome:
        await asyncio.sleep(effect.wait_seconds)
        if effect.kind is EffectKind.JUDGE:
            return await self._ask(session, effect)
        # Two effects must never work on the same files at once.
        earlier = self._threads.get(session)
        if earlier:
            await asyncio.wait([earlier])
        called_off = threading.Event()
        thread = self._threads[session] = _start_thread(effect, called_off)
        thread.add_done_callback(lambda _: self._forget(session, thread))
        try:
            return await asyncio.shield(thread)
        finally:
            called_off.set()

    def _forget(self, session: str, thread: asyncio.Future[Outcome]) -> None:
        if not thread.cancelled():
            thread.exception()  # or asyncio would log the error of one that was called off
        if self._threads.get(session) is thread:
            del self._threads[session]

    async def _ask(self, session: str, effect: Effect) -> Outcome:
        host = self._host
        seconds = effect.terms.check_timeout
        try:
            if not isinstance(host, Judges):  # the loop has come here from another host
                raise UsageError(f"{host.traits.title} can't ask a judge.")
            async with asyncio.timeout(seconds):
                said, usage = await host.judge(session, effect.question, effect.terms.judge_model)
        except TimeoutError:
            failure = Failure(f"It gave no answer in {spell_seconds(seconds)}.")
        except HostError as error:
            failure = error.failure
        except UsageError as error:
            failure = Failure(str(error))
        else:
            return Outcome(Evidence(ruling=read_ruling(said)), usage=usage)
        return Outcome(Evidence(ruling=Ruling(None, one_line(str(failure), 300))), failure=failure)


async def in_thread(effect: Effect) -> Outcome:
    """Cancelling this ends the check that is running."""
    called_off = threading.Event()
    try:
        return await _start_thread(effect, called_off)
    finally:
        called_off.set()


def _start_thread(effect: Effect, called_off: threading.Event) -> asyncio.Future[Outcome]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, perform, effect, called_off.is_set)
