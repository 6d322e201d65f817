"""What the service makes of time and of races, with this test as its host."""

import asyncio
import json
import os
import time
from datetime import UTC, datetime

import psutil
import pytest

from autoloop.core.notice import Notice
from autoloop.core.world import Owner
from autoloop.hosts.claude.dialect import Claude
from autoloop.hosts.codex.dialect import Codex
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import HookRequest
from autoloop.hosts.hooks.events import Events
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import HostError
from autoloop.loop.rules.lists import Shown
from autoloop.loop.state.parts import Send
from autoloop.session.port import Port
from autoloop.system.process import process_of
from tests.support import new_repository


class Service:
    def __init__(self, root, runner):
        self.transcript = root.parent / "transcript"
        self.run = runner.run
        self.transcript.touch()
        self.host = HookHost(Claude(psutil.Process()))
        self.controller = Controller(root, Database())
        owner = Owner(process_of(os.getpid()), str(root), "claude")
        driver = Driver(self.controller, self.host, owner, guest=False, unattended=False)
        self.host.port = Port(driver)
        self.events = Events(self.host)

    def hook(self, event, **fields):
        async def handle():
            return await self.events.handle(HookRequest("hook", payload, asyncio.Future()))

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
    def state(self):
        return self.controller.loops.of_session("one")


@pytest.fixture
def service(tmp_path):
    with asyncio.Runner() as runner:
        service = Service(new_repository(tmp_path / "project"), runner)
        service.say("/auto-loop Fix it --debounce 0")
        yield service
    service.controller.loops.database.close()


def test_it_stays_until_a_cancelled_loops_agent_has_stopped(service):
    service.controller.commands.cancel(service.state.id)
    assert service.host.is_needed
    assert service.hook("PreToolUse", tool_name="Bash", tool_input={})["continue"] is False
    service.say("Something else")
    service.hook("Stop")
    assert not service.host.is_needed


@pytest.mark.parametrize("command", ["/cancel-auto-loop", '/auto-loop cancel --as blocked "Why"'])
def test_a_cancel_that_was_taken_back_out_of_the_queue_swallows_no_later_one(service, command):
    service.queue("enqueue", command)
    assert service.state is None
    service.queue("popAll")
    service.hook("Stop")
    service.say("/auto-loop Another")
    assert service.state.loop.task == "Another"
    service.say(command)
    assert service.state is None


def test_a_slow_compaction_that_was_typed_ahead_keeps_the_session_busy(service, monkeypatch):
    service.queue("enqueue", "/compact")
    service.hook("Stop")
    service.hook("PreCompact")
    later = time.time() + 300
    monkeypatch.setattr(time, "time", lambda: later)
    assert service.host.sessions["one"].is_working
    service.hook("SessionStart", source="compact")
    assert not service.host.sessions["one"].is_working


def test_a_start_and_the_warning_that_its_label_repeats_are_each_shown_once(service):
    service.controller.commands.cancel(service.state.id)
    service.hook("Stop")
    with (service.controller.loops.root / "huge.bin").open("wb") as file:
        file.truncate(200 * 1024 * 1024)
    shown = service.say("/auto-loop Fix that")["systemMessage"]
    assert shown.count('Started "Fix that"') == 1
    assert shown.count("huge.bin") == 1


def test_a_resume_in_a_new_session_is_shown_once_with_the_loops_terms(service):
    service.say('/auto-loop set --task "Verify: it builds"')
    service.say("/auto-loop pause")
    service.hook("SessionEnd")
    answer = service.hook("UserPromptSubmit", prompt="/auto-loop resume", session_id="two")
    assert answer["systemMessage"].count('Resumed "Verify: it builds"') == 1
    assert "Contract: verify" in answer["systemMessage"]


def test_a_notice_is_shown_although_the_label_has_the_same_words(service):
    session = service.host.sessions["one"]
    session.notices = [Notice("Iteration 1")]
    session.handed_over = Send("id", "Go on.", "Iteration 1/25", Shown(), opens=False)
    assert service.host.take_notices(session) == "autoloop: Iteration 1\nIteration 1/25"


def test_a_message_that_cannot_wake_the_host_fails_at_once_even_after_a_notice_could_not(service):
    host = service.host
    session = service.host.sessions["one"]
    host.dialect = Codex(psutil.Process())
    session.was_escaped = True
    session.set_working(False)
    session.notices.append(Notice("Resumed"))
    service.run(host.ring_if_due(session))
    with pytest.raises(HostError, match="until you type something"):
        service.run(host.send("one", Send("id", "Go on.", "", Shown(), False), "Fix it"))


def test_an_error_in_the_same_millisecond_as_the_last_words_ends_the_turn(service):
    said = {
        "type": "assistant",
        "timestamp": datetime.fromtimestamp(time.time() + 1, UTC).isoformat(),
    }
    with service.transcript.open("a") as file:
        for text, more in (("Half of", {}), ("API Error: Too long", {"isApiErrorMessage": True})):
            message = {"id": text, "content": [{"type": "text", "text": text}]}
            print(json.dumps(said | more | {"uuid": text, "message": message}), file=file)
    session = service.host.sessions["one"]
    session.catch_up()
    assert not session.is_working
