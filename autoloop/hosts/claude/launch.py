"""A Claude Code of autoloop's own, in print mode with streaming input."""

from __future__ import annotations

import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.hosts import setup
from autoloop.hosts.claude import install
from autoloop.hosts.claude.callbacks import HOOKS, Callbacks
from autoloop.hosts.claude.cost import ReportedCost
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.hooks import plugin_files, prompt
from autoloop.hosts.launch import TURN_END_SECONDS, LaunchedHost, LaunchSpec, flags
from autoloop.session.tool_use import call_line
from autoloop.system.jsonrpc import Json
from autoloop.system.piped import Piped

STREAMING = ("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose")
_INITIALIZE = "initialize"
_SETTINGS = "settings"
_INTERRUPT_SECONDS = 60


class LaunchedClaude(Piped, LaunchedHost):
    """It has no forms to dismiss, as the hooks do that."""

    title = "Claude Code"
    spec: LaunchSpec
    session = ""
    on_tool_call: Callable[[str], None] = staticmethod(lambda _: None)
    callbacks: Callbacks
    reported_cost: ReportedCost
    _results = 0
    # Those that are still to come for what `renew` has sent.
    _results_owed = 0
    _tasks: tuple[str, ...] = ()
    _settings: Json | None = None

    def receive(self, message: Json) -> None:
        self._follow(message)
        self.reported_cost.receive(message)
        answer = message["response"] if message["type"] == "control_response" else {}
        if answer.get("request_id") == _SETTINGS:
            self._settings = answer.get("response", {}).get("effective", {})
        if answer.get("request_id") == _INITIALIZE:
            account = answer.get("response", {}).get("account", {})
            if account.get("subscriptionType"):
                self.reported_cost.spare_the_network()
        for block in message["message"]["content"] if message["type"] == "assistant" else ():
            if block["type"] == "tool_use":
                self.on_tool_call(call_line(block["name"], block["input"]))

    def _follow(self, message: Json) -> None:
        match message["type"], message.get("subtype"):
            case "result", _:
                self._results, self._results_owed = self._results + 1, self._results_owed - 1
                self.is_idle = self._results_owed <= 0
            case "control_request", _ if message["request"]["subtype"] == "hook_callback":
                self.callbacks.receive(message)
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
        self._request("initialize", _INITIALIZE, hooks=HOOKS)
        self._request("get_settings", _SETTINGS)
        self.wait_until(lambda: self._settings is not None)
        self.reported_cost.settled()  # what a resumed session has cost so far is not the run's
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
            self.wait_until(lambda: self.is_idle, _INTERRUPT_SECONDS)
        # They would outlive the session, and report to the next.
        for task in self._tasks:
            self._request("stop_task", task_id=task)
        self.is_idle = False
        self._results_owed = 2
        self.reported_cost.is_clearing = True
        self.say("/clear")
        self.say(prompt.NEW_SESSION)

    def interrupt(self, session: str) -> None:
        self._request("interrupt")

    def cost(self, *, is_last: bool) -> float:
        return self.reported_cost.settled() if is_last else self.reported_cost.so_far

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
        host = LaunchedClaude(command, spec.directory, environment)
        host.spec = spec
        host.session = session
        host.reported_cost = ReportedCost(host)
        host.callbacks = Callbacks(host, Path(folder), host.say, host.reported_cost)
        with host:
            yield host
