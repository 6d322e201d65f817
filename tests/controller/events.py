"""An event loop that runs only when a test lets it, and can hold slow work in the middle."""

import asyncio
import selectors
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

from autoloop.loop.driver.runner import EffectRunner
from autoloop.loop.effects import Effect
from autoloop.workspace.checkpoints.store import Store

START = "start"
END = "end"
_PATIENCE_SECONDS = 120
_THREADS = ThreadPoolExecutor(16)


class Hold:
    """Stops the first effect that `wants` accepts at `point`, or at its end if that comes first.

    A point is START, END, or a function that picks a process by its command and Popen's options.
    That process runs on, while the effect is held just after starting it.
    """

    def __init__(self, events, wants, point):
        self._events = events
        self.wants = wants
        self.point = point
        # The effect, once it has begun.
        self.effect = None
        self.is_reached = False
        # The locks that the effect has on the loop's checkpoints.
        self.locks = set()
        self._released = threading.Event()
        self._lock = threading.Lock()

    def wait(self):
        with self._lock:
            if self.is_reached or self._released.is_set():
                return
            self.is_reached = True
            self._events.count_working(-1)
        assert self._released.wait(_PATIENCE_SECONDS), "The hold was never released."

    def release(self):
        with self._lock:
            if self.is_reached and not self._released.is_set():
                self._events.count_working(1)
            self._released.set()


class Events(asyncio.SelectorEventLoop):
    """Its time goes forward with `clock`, and stands still otherwise."""

    def __init__(self, clock):
        self._clock = clock
        self._last_reading = clock()
        self._elapsed = 0
        self._holds = []
        # The threads that are at work and not held.
        self._working = 0
        self._in_thread = threading.local()
        super().__init__(_Selector(self))

    def time(self):
        reading = self._clock()
        self._elapsed += max(reading - self._last_reading, 0)
        self._last_reading = reading
        # A timer is due only once its time is past.
        self._elapsed += 1e-6
        return self._elapsed

    def settle(self):
        """Runs until all that is left waits for a later time, for the host or for a hold."""
        self.run_forever()

    @property
    def is_working(self):
        return self._working > 0

    def shut_down(self):
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.settle()
        self.close()

    @contextmanager
    def holding(self, wants, point):
        hold = Hold(self, wants, point)
        start_process = subprocess.Popen.__init__
        lock_store = Store.locked
        end_thread = EffectRunner.end_thread

        def is_held_thread():
            return getattr(self._in_thread, "hold", None) is hold

        def start(process, command, **options):
            is_looking = is_held_thread() and callable(point) and not hold.is_reached
            is_point = is_looking and point(command, options)
            start_process(process, command, **options)
            if is_point:
                hold.wait()

        @contextmanager
        def locked(store, *name):
            """Whoever needs the lock waits for the effect, which therefore has to go on."""
            if name in hold.locks and not is_held_thread():
                hold.release()
            with lock_store(store, *name):
                if is_held_thread():
                    hold.locks.add(name)
                try:
                    yield
                finally:
                    hold.locks.discard(name)

        def end(runner, loop):
            """A stop waits for the effect's thread, which therefore has to go on."""
            thread, _ = runner._threads.get(loop, (None, None))
            if (
                thread
                and not thread.has_ended.is_set()
                and hold.effect
                and hold.effect.loop == loop
            ):
                thread.is_called_off.set()
                hold.release()
            end_thread(runner, loop)

        self._holds.append(hold)
        try:
            with (
                mock.patch.object(subprocess.Popen, "__init__", start),
                mock.patch.object(Store, "locked", locked),
                mock.patch.object(EffectRunner, "end_thread", end),
            ):
                yield hold
        finally:
            self._holds.remove(hold)
            hold.release()

    def run_in_executor(self, executor, work, *arguments):
        """An effect's arguments begin with the effect."""
        is_effect = arguments and isinstance(arguments[0], Effect)
        hold = self._hold_for(arguments[0]) if is_effect else None

        def run():
            self._in_thread.hold = hold
            if hold and hold.point == START:
                hold.wait()
            result = work(*arguments)
            if hold:
                hold.wait()
            return result

        self._working += 1
        running = (executor or _THREADS).submit(run)
        awaited = asyncio.wrap_future(running, loop=self)
        # Even work that was called off counts until its thread has ended.
        running.add_done_callback(lambda _: self.count_working(-1))
        return awaited

    async def pass_through(self, effect):
        """Lets a hold stop an effect that the host itself carries out."""
        if any(hold.effect is None and hold.wants(effect) for hold in self._holds):
            await self.run_in_executor(None, lambda _: None, effect)

    def _hold_for(self, effect):
        for hold in self._holds:
            if hold.effect is None and hold.wants(effect):
                hold.effect = effect
                return hold
        return None

    def count_working(self, more):
        """May be called from any thread."""

        def count():
            self._working += more

        self.call_soon_threadsafe(count)


class _Selector(selectors.DefaultSelector):
    """Stops the event loop where it would otherwise sleep until its next timer."""

    def __init__(self, events):
        super().__init__()
        self._events = events

    def select(self, timeout=None):
        if timeout == 0:
            return super().select(0)
        if not self._events.is_working:
            self._events.stop()
            return super().select(0)
        ready = super().select(_PATIENCE_SECONDS)
        assert ready, "An effect has not ended."
        return ready
