"""The hooks between two turns, which `autoloop run` answers in place of a process for each.

The host calls back over its standard streams, and the service is asked as a hook would ask it.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autoloop.hook import relay
from autoloop.hosts.claude.cost import ReportedCost
from autoloop.hosts.hooks import plugin_files
from autoloop.hosts.hooks.dialect import COST_FIELD
from autoloop.system import clock
from autoloop.system.jsonrpc import Json
from autoloop.system.piped import Piped

EVENTS = ("UserPromptSubmit", "Stop")
HOOKS = {
    event: [{"hookCallbackIds": [event], "timeout": plugin_files.UNTIL_ANSWERED}]
    for event in EVENTS
}
# How long the keeper has to replace a service that was killed.
_RESTART_SECONDS = 20
_LOOK_SECONDS = 0.05


class Callbacks:
    def __init__(
        self, host: Piped, plugin: Path, say: Callable[[str], None], cost: ReportedCost
    ) -> None:
        self._cost = cost
        self._host = host
        self._note = plugin / relay.ADDRESS_NOTE
        self._say = say

    def receive(self, message: Json) -> None:
        """Returns at once, since a hook may be held for as long as the checks take."""
        threading.Thread(target=self._answer, args=[message], daemon=True).start()

    def _answer(self, message: Json) -> None:
        given = message["request"]["input"]
        if given["hook_event_name"] == "Stop":  # a later figure would be booked to the next turn
            given[COST_FIELD] = self._cost.settled()
        payload = json.dumps(given).encode()
        answer = {"subtype": "success", "request_id": message["request_id"]}
        answer["response"] = json.loads(self._ask("hook", payload)[1:] or "{}")
        self._host.put({"type": "control_response", "response": answer})
        is_prompt = given["hook_event_name"] == "UserPromptSubmit" and "agent_id" not in given
        if is_prompt and (rung := self._ask("bell", payload)).startswith(b"2"):
            self._say(rung[1:].decode())

    def _ask(self, kind: str, payload: bytes) -> bytes:
        deadline = 0.0
        while self._host.process.poll() is None:
            asked_at = clock.awake()
            with suppress(OSError):
                answer = relay.ask(os.fsdecode(self._note.read_bytes()), kind, payload)
                if answer:
                    return answer
            if not deadline or clock.awake() > asked_at + _RESTART_SECONDS:  # it has just died
                deadline = clock.awake() + _RESTART_SECONDS
            if clock.awake() > deadline:
                break
            time.sleep(_LOOK_SECONDS)
        return b"0" + relay.apology(payload, "its service has stopped")
