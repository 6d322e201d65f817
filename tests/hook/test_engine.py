"""What the engine makes of time and of races, with this test as its host."""

import asyncio
import json
import os
import time
from datetime import UTC, datetime

import psutil
import pytest

from autoloop.controller import Controller
from autoloop.hosts.claude.dialect import Claude
from autoloop.hosts.driver import Driver
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import Request
from autoloop.hosts.hooks.events import Events
from autoloop.store.entry import Seat
from autoloop.store.process import Process
from autoloop.store.record import Record
from tests.support import new_repository


class Engine:
    def __init__(self, root, runner):
        self.transcript, self.run = root.parent / "transcript", runner.run
        self.transcript.touch()
        self.host = HookHost(Claude(psutil.Process()))
        self.controller, seat = (
            Controller(root, Record()),
            Seat(Process.of(os.getpid()), str(root), "claude"),
        )
        self.host.driver = Driver(self.controller, self.host, seat, guest=False, unattended=False)
        self.events = Events(self.host)

    def hook(self, event, **fields):
        async def handle():
            return await self.events.handle(Request("hook", payload, asyncio.Future()))

        payload = {"session_id": "one", "transcript_path": str(self.transcript)}
        payload |= {"hook_event_name": event, **fields}
        return self.run(handle())

    def say(self, text):
        return self.hook("UserPromptSubmit", prompt=text)

    def queue(self, operation, text=""):
        row = {"type": "queue-operation", "operation": operation, "content": text}
        with self.transcript.open("a") as file:
            print(json.dumps(row | {"timestamp": datetime.now(UTC).isoformat()}), file=file)
        self.run(self.host.tick())

    @property
    def entry(self):
        return self.controller.loops.of_session("one")


@pytest.fixture
def engine(tmp_path):
    with asyncio.Runner() as runner:
        engine = Engine(new_repository(tmp_path / "project"), runner)
        engine.say("/auto-loop Fix it --debounce 0")
        yield engine
    engine.controller.loops.record.close()


def test_it_stays_until_a_cancelled_loops_agent_has_stopped(engine):
    engine.controller.commands.cancel(engine.entry.id)
    assert engine.host.is_needed
    assert engine.hook("PreToolUse", tool_name="Bash", tool_input={})["continue"] is False
    engine.say("Something else")
    engine.hook("Stop")
    assert not engine.host.is_needed


@pytest.mark.parametrize("command", ["/cancel-auto-loop", '/auto-loop cancel --as blocked "Why"'])
def test_a_cancel_that_was_taken_back_out_of_the_queue_swallows_no_later_one(engine, command):
    engine.queue("enqueue", command)
    assert engine.entry is None
    engine.queue("popAll")
    engine.hook("Stop")
    engine.say("/auto-loop Another")
    assert engine.entry.loop.task == "Another"
    engine.say(command)
    assert engine.entry is None


def test_a_slow_compaction_that_was_typed_ahead_keeps_the_session_busy(engine, monkeypatch):
    engine.queue("enqueue", "/compact")
    engine.hook("Stop")
    engine.hook("PreCompact")
    later = time.time() + 300
    monkeypatch.setattr(time, "time", lambda: later)
    assert engine.host.sessions["one"].is_working
    engine.hook("SessionStart", source="compact")
    assert not engine.host.sessions["one"].is_working
