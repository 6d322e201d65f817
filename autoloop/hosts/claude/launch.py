"""Starts a Claude Code for `autoloop run`, in print mode with streaming input."""

from __future__ import annotations

import json
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import lazy_regex
from autoloop.hook import relay
from autoloop.hosts import confinement, setup
from autoloop.hosts.claude import allowance, install
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.claude.install import CALLBACK_EVENTS
from autoloop.hosts.hooks import plugin, prompt
from autoloop.hosts.hooks.dialect import COST_FIELD
from autoloop.hosts.launch import TURN_END_SECONDS, LaunchedHost, LaunchSpec, flags
from autoloop.session.tool_use import call_line
from autoloop.system import clock
from autoloop.system.json_process import JsonProcess
from autoloop.system.jsonrpc import Json

STREAMING = ("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose")
# The ids of the requests whose answers are read.
_INITIALIZE = "initialize"
_SETTINGS = "settings"
_HOOKS = "hooks"
_INTERRUPT_SECONDS = 60


_CALLBACK_HOOKS = {
    event: [{"hookCallbackIds": [event], "timeout": plugin.UNTIL_ANSWERED}]
    for event in CALLBACK_EVENTS
}
# How long the keeper has to replace a service that was killed.
_RESTART_SECONDS = 20
_LOOK_SECONDS = 0.05
_COST_REQUEST_PREFIX = "cost-"
# This request is answered with a number.
_EXACT_COST: Json = {"subtype": "get_usage", "skip_behaviors": True, "detached": True}
# This one is answered with a report for people, which rounds all but small sums to cents.
_ROUNDED_COST: Json = {"subtype": "get_session_cost"}
_TOTAL_IN_REPORT = lazy_regex(r"cost: +\$([0-9,.]+)")
_COST_SECONDS = 10


class LaunchedClaude(JsonProcess, LaunchedHost):
    """The running host. It has no forms to dismiss, as the hooks do that."""

    title = "Claude Code"
    spec: LaunchSpec
    session = ""
    on_tool_call: Callable[[str], None] = staticmethod(lambda _: None)
    callbacks: Callbacks
    reported_cost: ReportedCost
    _results = 0
    # How many results are still to come for what `clear` and `renew` have sent.
    _results_owed = 0
    _is_cleared = False
    _tasks: tuple[str, ...] = ()
    _settings: Json | None = None
    _hooks: Json | None = None

    def receive(self, message: Json) -> None:
        self._follow(message)
        self.reported_cost.receive(message)
        answer = message["response"] if message["type"] == "control_response" else {}
        if answer.get("request_id") == _SETTINGS:
            self._settings = answer.get("response", {}).get("effective", {})
        if answer.get("request_id") == _HOOKS:
            self._hooks = answer.get("response") or {}
        if answer.get("request_id") == _INITIALIZE:
            account = answer.get("response", {}).get("account", {})
            if account.get("subscriptionType"):
                self.reported_cost.spare_the_network()
        if message["type"] == "rate_limit_event":
            allowance.save(message["session_id"], allowance.of_event(message["rate_limit_info"]))
        if message["type"] == "assistant":
            for block in message["message"]["content"]:
                if block["type"] == "tool_use":
                    self.on_tool_call(call_line(block["name"], block["input"]))

    def _follow(self, message: Json) -> None:
        """Keeps track of whether the host is idle and of its tasks, and passes hooks on."""
        match message["type"], message.get("subtype"):
            case "result", _:
                self._results += 1
                self._results_owed = max(self._results_owed - 1, 0)
                self.is_idle = not self._results_owed
            case "control_request", _ if message["request"]["subtype"] == "hook_callback":
                self.callbacks.receive(message)
            case "system", "init":
                self.is_idle = False
            case "system", "background_tasks_changed":
                self._tasks = tuple(task["task_id"] for task in message["tasks"])

    def vet(self) -> None:
        self.open_session(self.on_tool_call)
        asked = [self.spec.program, "auth", "status"]
        asked = confinement.confined(self.spec.host, asked, self.spec.directory)
        status = setup.run(self.title, asked, env=self.spec.environment).stdout
        if re.search(r'"loggedIn": *false', status):
            raise AutoloopError("Claude Code is not logged in. Run: claude auth login")

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        self.on_tool_call = on_tool_call
        self._request("initialize", _INITIALIZE, hooks=_CALLBACK_HOOKS)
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

    def can_clear_early(self) -> bool:
        """Another's hook would run before the commit, and a check may need a background task."""
        self._hooks = None
        self._request("get_hooks_listing", _HOOKS)
        with suppress(AutoloopError):
            self.wait_until(lambda: self._hooks is not None, TURN_END_SECONDS)
        return not self._tasks and _are_all_ours(self._hooks or {})

    def clear(self) -> None:
        self.callbacks.let_go()
        self._clear()

    def renew(self) -> None:
        # The host reads CLAUDE.md as this prompt arrives, so it is never sent early.
        if not self._is_cleared:
            self._clear()
        self._is_cleared = False
        self._say_and_count(prompt.NEW_SESSION)

    def _clear(self) -> None:
        try:  # what is sent sooner might join that turn
            self.wait_until(lambda: self.is_idle, TURN_END_SECONDS)
        except AutoloopError:
            self._request("interrupt")
            self.wait_until(lambda: self.is_idle, _INTERRUPT_SECONDS)
        # They would outlive the session, and report to the next.
        for task in self._tasks:
            self._request("stop_task", task_id=task)
        self.reported_cost.is_clearing = True
        self._is_cleared = True
        self._say_and_count("/clear")

    def _say_and_count(self, text: str) -> None:
        with self.lock:
            self.is_idle = False
            self._results_owed += 1
            self.say(text)

    def interrupt(self, session: str) -> None:
        self._request("interrupt")

    def cost(self, *, is_last: bool) -> float:
        return self.reported_cost.settled() if is_last else self.reported_cost.so_far

    def _request(self, kind: str, name: str = "", **more: object) -> None:
        request = {"request_id": name or str(uuid.uuid4()), "request": {"subtype": kind, **more}}
        self.put({"type": "control_request", **request})


def _are_all_ours(listing: Json) -> bool:
    """Whether the host has listed its hooks, and has none but autoloop's."""
    owners = {hook.get("pluginName", "").partition("@")[0] for hook in listing.get("hooks", ())}
    return owners == {plugin.NAME} and listing.get("policy", {}).get("policyHookCount") == 0


def _has_conversation(transcript: Path) -> bool:
    """Whether the host can resume this transcript. A full disk can leave one with no prompt."""
    with transcript.open("rb") as rows:
        return any(b'"type":"user"' in row and row.endswith(b"\n") for row in rows)


@contextmanager
def start(spec: LaunchSpec) -> Iterator[LaunchedClaude]:
    projects = install.user_folder(spec.environment) / "projects"
    own = (path for path in projects.glob("*/*.jsonl") if path.stem == spec.session)
    is_there = any(map(_has_conversation, own))
    session = spec.session if is_there else str(uuid.uuid4())
    model, _, effort = spec.model.partition("#")
    session_flag = "resume" if is_there else "session-id"
    chosen = {session_flag: session, "agent": spec.agent, "model": model, "effort": effort}
    environment = {**spec.environment, CAP_VARIABLE: "0"}
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        # It takes the place of an installed plugin of the same name.
        plugin.write(Path(folder), install.files(for_run=True))
        command = [spec.program, *STREAMING, f"--plugin-dir={folder}", *flags(chosen)]
        command = confinement.confined(spec.host, command, spec.directory)
        host = LaunchedClaude(command, spec.directory, environment)
        host.spec = spec
        host.session = session
        host.reported_cost = ReportedCost(host)
        host.callbacks = Callbacks(host, Path(folder), host.say, host.reported_cost)
        with host:
            yield host


class Callbacks:
    """Answers the hooks between two turns, in place of a process for each.

    The host calls back over its standard streams, and the service is asked as a hook would ask it.
    """

    def __init__(
        self, host: JsonProcess, plugin_folder: Path, say: Callable[[str], None], cost: ReportedCost
    ) -> None:
        self._cost = cost
        self._host = host
        self._note = plugin_folder / relay.ADDRESS_NOTE
        self._say = say
        # The ids of the host's requests that have no answer yet.
        self._open: set[str] = set()

    def receive(self, message: Json) -> None:
        """Answers a hook in a thread, since it may be held for as long as the checks take."""
        self._open.add(message["request_id"])
        threading.Thread(target=self._answer, args=[message], daemon=True).start()

    def let_go(self) -> None:
        """Ends the hooks that are being held. The service's answers to them are dropped."""
        for request in list(self._open):
            self._respond(request, {})

    def _respond(self, request: str, response: Json) -> None:
        with self._host.lock:
            if request in self._open:
                self._open.remove(request)
                answer = {"subtype": "success", "request_id": request, "response": response}
                self._host.put({"type": "control_response", "response": answer})

    def _answer(self, message: Json) -> None:
        given = message["request"]["input"]
        if given["hook_event_name"] == "Stop":  # a later figure would be booked to the next turn
            given[COST_FIELD] = self._cost.settled()
        payload = json.dumps(given).encode()
        self._respond(message["request_id"], json.loads(self._ask("hook", payload)[1:] or "{}"))
        is_prompt = given["hook_event_name"] == "UserPromptSubmit" and "agent_id" not in given
        if is_prompt:  # the thread stays, as this prompt's bell
            rung = self._ask("bell", payload)
            if rung.startswith(b"2"):
                self._say(rung[1:].decode())

    def _ask(self, kind: str, payload: bytes) -> bytes:
        """Returns the service's answer, exit code first. It waits for one that is restarting."""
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


class ReportedCost:
    """Follows Claude Code's own figure for what it has spent, which no hook is told.

    The host is asked as it works, since a whole loop may be one turn with one result.
    """

    def __init__(self, host: JsonProcess) -> None:
        self._host = host
        self._request = _EXACT_COST
        # While the host clears a session, an answer may be about the old one or the new.
        self.is_clearing = False
        # What a resumed session had cost before this host started.
        self._at_start: float | None = None
        self._this_session = 0.0
        self._earlier_sessions = 0.0
        self._requests = 0
        self._answers = 0
        self._has_news = False

    @property
    def so_far(self) -> float:
        """Dollars since the host started, by its latest answer."""
        with self._host.lock:
            return self._earlier_sessions + self._this_session - (self._at_start or 0)

    def settled(self) -> float:
        """Asks again, and returns the dollars with every model request that has ended by now."""
        with self._host.lock:
            self._ask()
            awaited = self._requests
        with suppress(AutoloopError):  # the host has gone, and its last figure stands
            self._host.wait_until(lambda: self._answers >= awaited, _COST_SECONDS)
        return self.so_far

    def spare_the_network(self) -> None:
        """Settles for rounded figures. On a subscription an exact one asks the provider too."""
        self._request = _ROUNDED_COST

    def receive(self, message: Json) -> None:
        """Takes each message from the host."""
        is_response = message["type"] == "control_response"
        if is_response and message["response"]["request_id"].startswith(_COST_REQUEST_PREFIX):
            self._take_answer(message["response"])
        elif message["type"] == "result":
            self.is_clearing = False
            self._this_session = max(self._this_session, message.get("total_cost_usd") or 0)
        elif message["type"] == "conversation_reset":  # the host counts each session from 0
            self._earlier_sessions += self._this_session
            self._this_session = 0
        elif not is_response:
            self._has_news = True
        is_asking = self._answers < self._requests
        if self._has_news and self._at_start is not None and not (is_asking or self.is_clearing):
            self._ask()

    def _ask(self) -> None:
        self._has_news = False
        self._requests += 1
        self._send(f"{_COST_REQUEST_PREFIX}{self._requests}")

    def _send(self, request_id: str) -> None:
        request = {"request_id": request_id, "request": self._request}
        self._host.put({"type": "control_request", **request})

    def _take_answer(self, answer: Json) -> None:
        total = _total_in(answer.get("response") or {})
        if total is None and self._request is _EXACT_COST:
            self._request = _ROUNDED_COST
            self._send(answer["request_id"])
            return
        if total is not None and not self.is_clearing:
            self._this_session = max(self._this_session, total)
        if self._at_start is None:
            self._at_start = self._this_session
        self._answers += 1


def _total_in(response: Json) -> float | None:
    if "session" in response:
        total: float | None = response["session"].get("total_cost_usd")
        return total
    found = _TOTAL_IN_REPORT.search(response.get("text", ""))
    return float(found[1].replace(",", "")) if found else None
