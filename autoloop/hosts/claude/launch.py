"""A Claude Code of autoloop's own, in print mode with streaming input."""

from __future__ import annotations

import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.driver.tool_use import call_line
from autoloop.hosts import setup
from autoloop.hosts.claude import install
from autoloop.hosts.claude.callbacks import HOOKS, Callbacks
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.hooks import plugin_files, prompt
from autoloop.hosts.launch import TURN_END_SECONDS, LaunchedHost, LaunchSpec, flags
from autoloop.system.jsonrpc import Json
from autoloop.system.piped import Piped

STREAMING = ("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose")
_SETTINGS, _COST = "settings", "cost"
_COST_SECONDS = 2


class LaunchedClaude(Piped, LaunchedHost):
    """It has no forms to dismiss, as the hooks do that."""

    title = "Claude Code"
    spec: LaunchSpec
    session = ""
    on_tool_call: Callable[[str], None] = staticmethod(lambda _: None)
    callbacks: Callbacks
    _results = 0
    # Those that are still to come for what `renew` has sent.
    _results_owed = 0
    _is_clearing = False
    _tasks: tuple[str, ...] = ()
    _settings: Json | None = None
    # The host's figures, the first of which is what a resumed session had cost before.
    _first_cost: float | None = None
    _cost = 0.0
    # Of the sessions before this one, as the host counts each from 0.
    _earlier_cost = 0.0
    _is_asking_cost = _has_news = False

    def receive(self, message: Json) -> None:
        self._follow(message)
        answer = message["response"] if message["type"] == "control_response" else {}
        if answer.get("request_id") == _SETTINGS:
            self._settings = answer.get("response", {}).get("effective", {})
        if answer.get("request_id") == _COST:
            self._take_cost(answer.get("response", {}).get("text", ""))
        else:
            self._has_news = True
        for block in message["message"]["content"] if message["type"] == "assistant" else ():
            if block["type"] == "tool_use":
                self.on_tool_call(call_line(block["name"], block["input"]))

    def _follow(self, message: Json) -> None:
        match message["type"], message.get("subtype"):
            case "result", _:
                self._results, self._results_owed = self._results + 1, self._results_owed - 1
                self.is_idle, self._is_clearing = self._results_owed <= 0, False
                self._cost = max(self._cost, message.get("total_cost_usd") or 0)
            case "control_request", _ if message["request"]["subtype"] == "hook_callback":
                self.callbacks.receive(message)
            case "conversation_reset", _:
                self._earlier_cost, self._cost = self._earlier_cost + self._cost, 0
            case "system", "init":
                self.is_idle = False
            case "system", "background_tasks_changed":
                self._tasks = tuple(task["task_id"] for task in message["tasks"])

    def vet(self) -> None:
        self.open_session(self.on_tool_call)
        asked = [self.spec.program, "auth", "status"]
        if re.search(
            r'"loggedIn": *false', setup.run(self.title, asked, env=self.spec.environment).stdout
        ):
            raise AutoloopError("Claude Code is not logged in. Run: claude auth login")

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        self.on_tool_call = on_tool_call
        self._request("initialize", hooks=HOOKS)
        self._request("get_settings", _SETTINGS)
        self.wait_until(lambda: self._settings is not None)
        self.cost(is_last=True)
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

    def renew(self) -> None:
        try:  # what is sent sooner might join that turn
            self.wait_until(lambda: self.is_idle, TURN_END_SECONDS)
        except AutoloopError:
            self._request("interrupt")
            self.wait_until(lambda: self.is_idle, TURN_END_SECONDS)
        # They would outlive the session, and report to the next.
        for task in self._tasks:
            self._request("stop_task", task_id=task)
        self.is_idle, self._is_clearing, self._results_owed = False, True, 2
        self.say("/clear")
        self.say(prompt.NEW_SESSION)

    def interrupt(self, session: str) -> None:
        self._request("interrupt")

    def cost(self, *, is_last: bool) -> float:
        if is_last:
            with suppress(AutoloopError):  # it has gone
                self.wait_until(lambda: not self._is_asking_cost, _COST_SECONDS)
                self._ask_cost()
                self.wait_until(lambda: not self._is_asking_cost, _COST_SECONDS)
        elif self._has_news and not (self._is_asking_cost or self._is_clearing):
            self._ask_cost()
        with self._news:
            return self._earlier_cost + self._cost - (self._first_cost or 0)

    def _ask_cost(self) -> None:
        # A turn's result has it too, but a whole loop may be one turn.
        self._is_asking_cost, self._has_news = True, False
        self._request("get_session_cost", _COST)

    def _take_cost(self, report: str) -> None:
        # While it clears, the figure may be either session's.
        if not self._is_clearing and (total := re.search(r"cost: +\$([0-9,.]+)", report)):
            self._cost = float(total[1].replace(",", ""))
        self._first_cost = self._cost if self._first_cost is None else self._first_cost
        self._is_asking_cost = False

    def _request(self, kind: str, name: str = "", **more: object) -> None:
        request = {"request_id": name or str(uuid.uuid4()), "request": {"subtype": kind, **more}}
        self.put({"type": "control_request", **request})


def _has_conversation(transcript: Path) -> bool:
    """The host refuses to resume one that has none, as a full disk leaves it."""
    with transcript.open("rb") as rows:
        return any(b'"type":"user"' in row and row.endswith(b"\n") for row in rows)


@contextmanager
def start(spec: LaunchSpec) -> Iterator[LaunchedClaude]:
    projects = install.user_folder(spec.environment) / "projects"
    own = (path for path in projects.glob("*/*.jsonl") if path.stem == spec.session)
    is_there = any(map(_has_conversation, own))
    session = spec.session if is_there else str(uuid.uuid4())
    model, _, effort = spec.model.partition("#")
    chosen = {"resume" if is_there else "session-id": session, "agent": spec.agent}
    chosen |= {"model": model, "effort": effort}
    environment = {**spec.environment, CAP_VARIABLE: "0"}
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        # It takes the place of an installed plugin of the same name.
        plugin_files.write(Path(folder), install.files(for_run=True))
        command = [spec.program, *STREAMING, f"--plugin-dir={folder}", *flags(chosen)]
        with LaunchedClaude(command, spec.directory, environment) as host:
            host.session, host.callbacks = session, Callbacks(host, Path(folder), host.say)
            host.spec = spec
            yield host
