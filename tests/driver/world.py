"""The projects and sessions of `tests.hosts.world`, on the in-memory host and the real driver."""

import asyncio
import inspect
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager

from autoloop.core.permissions import Answer
from autoloop.demo.model import ScriptedModel
from autoloop.session.service import Service
from autoloop.system.folders import state_folder
from tests.driver.memory import Conversation, MemoryHost
from tests.hosts import world
from tests.support import STATE_FILE, new_repository

_PATIENCE_SECONDS = 60


def idle_process():
    """It lives until its input is closed."""
    return subprocess.Popen([sys.executable, "-ISc", "open(0).read()"], stdin=subprocess.PIPE)


class MemoryHome(world.Home):
    def __init__(self, folder):
        self.folder = folder
        self.state = state_folder()
        self.command = world.AUTOLOOP
        self.environment = dict(os.environ)
        self.project = None

    def installed(self):
        """The host in memory has autoloop built in."""
        return self

    @contextmanager
    def serving(self):
        self.project.open()
        try:
            yield
        finally:
            self.project.close(Service.leave)


class MemoryProject(world.Project):
    """The host and its driver run in a thread of their own, with their own connection."""

    host = "memory"
    major = None

    def __init__(self, home, folder):
        self.home = home
        self.folder = new_repository(folder)
        home.project = self
        self.file = self.folder / STATE_FILE
        self.model = ScriptedModel(otherwise="Unscripted reply.")
        self.sessions = {}
        self._gates = []
        self._database = None
        self._thread = None

    def __enter__(self):
        self._earlier_errors = len(self.home.errors())
        return self

    def __exit__(self, *_):
        self.close()
        self.model._server.server_close()  # no request goes through it
        if self._database:
            self._database.close()
        assert "Traceback" not in self.home.errors()[self._earlier_errors :], self.home.errors()

    def open(self, kind=MemoryHost, *, takes_up_turns=False):
        """Starts a host, in the place of any that is running. The sessions outlive each."""
        self.close()
        # Only its life and death matter, which are the host's to the record.
        self.process = idle_process()
        self.adapter = kind(self.model, self.folder, self.sessions)
        ready = Future()

        def serve():
            try:
                asyncio.run(self._serve(ready, takes_up_turns))
            except BaseException as error:
                ready.set_exception(error)

        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()
        ready.result(_PATIENCE_SECONDS)
        return self

    async def _serve(self, ready, takes_up_turns):
        self._events = asyncio.get_running_loop()
        self._closing = asyncio.Future()
        service = Service(self.host, self.process.pid, str(self.folder))
        self.port = self.adapter.port = service.connect(self.adapter, is_one_shot=False)
        self.driver = service._driver
        self.record = self.driver.controller.loops.database
        with closing(self.record):
            with service.driving():
                if takes_up_turns:
                    self.adapter.take_up_turns()
                ready.set_result(None)
                farewell = await self._closing
                while others := asyncio.all_tasks() - {asyncio.current_task()}:
                    for task in others:
                        task.cancel()
                    await asyncio.wait(others)
            farewell(service)

    def close(self, farewell=lambda service: None):
        """With no `farewell`, as in a crash."""
        if self._thread:
            self._events.call_soon_threadsafe(self._closing.set_result, farewell)
            self._thread.join(_PATIENCE_SECONDS)
            self._thread = None
            self.process.communicate()
            for chat in self.sessions.values():
                chat.turn = None

    def begin(self, function, *arguments, **more):
        """Calls it in the host's thread, and returns a future."""

        async def call():
            result = function(*arguments, **more)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._events)

    def call(self, function, *arguments, **more):
        return self.begin(function, *arguments, **more).result(_PATIENCE_SECONDS)

    def logged(self, words):
        """Waits for an error that the test has caused, which then does not fail it."""
        world.until(lambda: words in self.home.errors()[self._earlier_errors :])
        self._earlier_errors = len(self.home.errors())

    def load(self):
        """The host in memory loads its project as it starts."""

    def busy_sessions(self, folder=None):
        return [chat.id for chat in list(self.sessions.values()) if chat.turn]

    def children(self):
        return self.database.listeners()

    def session(self, folder=None):
        chat = Conversation()
        self.sessions[chat.id] = chat
        return MemorySession(self, chat.id)

    def current_session(self):
        return MemorySession(self, self.state().loop.session)


class MemorySession(world.Session):
    is_v1 = False

    def __init__(self, project, identifier):
        self.project = project
        self.id = identifier
        self.folder = project.folder
        self.chat = project.sessions[identifier]

    def control(self, arguments, name="auto-loop", **more):
        self.project.call(self.project.adapter.command, self.id, name, arguments, **more)

    start = control

    def answer_to(self, arguments, **more):
        before = len(self.chat.lines)
        self.control(arguments, **more)
        return "\n".join(self.chat.lines[before:])

    def say(self, text, agent=None):
        self.project.call(self.project.adapter.say, self.id, text, agent)

    def escape(self):
        self.project.call(self.project.adapter.interrupt, self.id)

    def compact(self):
        return self.project.call(self.project.adapter.compact, self.id)

    def has_queued(self, words):
        return any(words in entry.text for entry in list(self.chat.queue))

    def answer_permission(self, word):
        self.project.until(lambda: self.chat.prompt and not self.chat.decision.done())
        self.project.call(self.chat.decision.set_result, Answer(word != "reject"))

    def delete(self):
        self.project.call(self.project.sessions.pop, self.id)
        self.project.call(self.project.port.session_deleted, self.id)

    def lines(self):
        return list(self.chat.lines)

    def toast(self, words):
        return self.project.until(lambda: next((x for x in self.chat.toasts if words in x), None))

    def looked_at(self):
        """Waits until the driver has dealt with all that has happened."""
        self.project.call(self.project.port.advance, self.id)
