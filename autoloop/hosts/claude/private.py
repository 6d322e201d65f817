"""A Claude Code of autoloop's own, in print mode with streaming input."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.hosts.calls import call_line
from autoloop.hosts.claude import install
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.hooks import plugin_files
from autoloop.hosts.hooks.channel import Json
from autoloop.hosts.hooks.piped import Piped
from autoloop.hosts.private import Order
from autoloop.hosts.resident import RUN_VARIABLE

STREAMING = ("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose")
_SETTINGS = "settings"


class PrivateClaude(Piped):
    title = "Claude Code"
    opens_sessions = False
    session = ""
    on_tool_call: Callable[[str], None] = staticmethod(lambda _: None)
    _results = 0
    _settings: Json | None = None

    def receive(self, message: Json) -> None:
        self._results += message["type"] == "result"
        if message["type"] == "control_response" and message["response"]["request_id"] == _SETTINGS:
            self._settings = message["response"].get("response", {}).get("effective", {})
        for block in message["message"]["content"] if message["type"] == "assistant" else ():
            if block["type"] == "tool_use":
                self.on_tool_call(call_line(block["name"], block["input"]))

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        self.on_tool_call = on_tool_call
        self._request("initialize")
        self._request("get_settings", _SETTINGS)
        self.wait_until(lambda: self._settings is not None)
        # The command would reach the model as a message, and its turn would have no limits.
        for switch in install.HOOK_SWITCHES:
            if (self._settings or {}).get(switch):
                raise AutoloopError(f"Claude Code runs no hook of autoloop's. Turn off {switch}.")
        return self.session

    def say(self, text: str, **more: object) -> None:
        self.put({"type": "user", "message": {"role": "user", "content": text}, **more})

    def command(self, arguments: str) -> None:
        # Or the host would attach whichever file an `@path` in the task names.
        self.say(f"/auto-loop {arguments}", client_composed=True)
        self.wait_until(lambda: self._results)

    def dismiss_forms(self) -> list[str]:
        return []  # the hooks do

    def interrupt(self, session: str) -> None:
        self._request("interrupt")

    def _request(self, kind: str, name: str = "") -> None:
        request = {"request_id": name or str(uuid.uuid4()), "request": {"subtype": kind}}
        self.put({"type": "control_request", **request})


@contextmanager
def start(order: Order) -> Iterator[PrivateClaude]:
    projects = install.user_folder(order.environment) / "projects"
    is_there = any(path.stem == order.session for path in projects.glob("*/*.jsonl"))
    session = order.session if is_there else str(uuid.uuid4())
    model, _, effort = order.model.partition("#")
    chosen = {"resume" if is_there else "session-id": session, "agent": order.agent}
    chosen |= {"model": model, "effort": effort}
    environment = {**order.environment, RUN_VARIABLE: str(os.getpid()), CAP_VARIABLE: "0"}
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        # It takes the place of an installed plugin of the same name.
        plugin_files.write(Path(folder), install.files())
        flags = (f"--{name}={value}" for name, value in chosen.items() if value)
        command = [order.program, *STREAMING, f"--plugin-dir={folder}", *flags]
        with PrivateClaude(command, order.directory, environment) as host:
            host.session = session
            yield host
