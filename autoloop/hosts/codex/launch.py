"""Starts a Codex for `autoloop run`. Like any other, it runs only hooks that are trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import one_line
from autoloop.hosts.codex import install
from autoloop.hosts.codex.app_server import AppServer
from autoloop.hosts.codex.sandbox import limits, thread_choices
from autoloop.hosts.hooks import prompt
from autoloop.hosts.launch import TURN_END_SECONDS, LaunchedHost, LaunchSpec
from autoloop.system import sandbox
from autoloop.system.jsonrpc import Json

_TRIAL_SECONDS = 120


class LaunchedCodex(AppServer, LaunchedHost):
    """The running host. It knows no cost, and each of its forms is refused as it comes."""

    title = "Codex"
    spec: LaunchSpec
    session = ""
    turn = ""
    on_tool_call: Callable[[str], None] = staticmethod(lambda _: None)
    _turns_ended = 0
    # After an interrupt a session takes nothing from its queue, so the service can't wake it.
    _interrupted = ""
    # The number of the request that `begin_trial` has sent.
    _trial: int | None = None

    def on_event(self, method: str, params: Json) -> None:
        if method == "error" or method.startswith(("item/", "turn/")):
            self.is_retrying = bool(params.get("willRetry"))
        if method == "item/started":
            line = _call_line(params["item"])
            if line:
                self.on_tool_call(line)
        elif method == "turn/started" and params["threadId"] == self.session:
            self.turn = params["turn"]["id"]
            self.is_idle = False
        elif method == "turn/completed" and params["threadId"] == self.session:
            self.turn = ""
            self.is_idle = True
            self._turns_ended += 1

    def begin_trial(self, directory: Path) -> None:
        """Has it run one command meanwhile, since some systems allow no sandbox inside another."""
        self._trial = self.request("command/exec", {"command": ["true"], "cwd": str(directory)})

    def _refuse_if_trial_failed(self) -> None:
        """Without this every command of the agent's would fail, and the loop only look stalled."""
        if self._trial is None:
            return
        self.wait_until(lambda: self._trial in self.answers, _TRIAL_SECONDS)
        answer = self.answers[self._trial]
        ended = answer.get("result") or {"exitCode": 1, "stderr": answer["error"]["message"]}
        if ended["exitCode"]:
            said = one_line(ended["stderr"], 300)
            raise UsageError(
                f"Codex's own sandbox does not start inside autoloop's ({said}). "
                'Leave out --sandbox, or write sandbox_mode = "danger-full-access" in '
                f"{install.user_folder() / 'config.toml'}, which turns Codex's off everywhere."
            )

    def vet(self) -> None:
        self._refuse_if_trial_failed()
        login = self.call("account/read")
        if login["requiresOpenaiAuth"] and not login["account"]:
            raise AutoloopError("Codex is not logged in. Run: codex login")

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        self.on_tool_call = on_tool_call
        wanted = self.spec.session
        opened = None
        with suppress(AutoloopError):  # it may be another host's, or deleted
            if wanted:
                choices = self._choices()
                opened = self.call("thread/resume", threadId=wanted, excludeTurns=True, **choices)
        opened = opened or self.call("thread/start", **self._choices())
        self.session = str(opened["thread"]["id"])
        self.own_limits = limits(self, opened)
        return self.session

    def renew(self) -> None:
        old = self.session
        new = self.call("thread/start", **self._choices())["thread"]["id"]
        try:
            self.wait_until(lambda: self.is_idle, TURN_END_SECONDS)
        except AutoloopError:
            self.interrupt(old)
        self.request("thread/backgroundTerminals/clean", {"threadId": old})
        with self.lock:
            self.session = new
            self.turn = ""
            self.is_idle = False
        self.say(prompt.NEW_SESSION)

    def unload(self, session: str) -> None:
        # Nothing else ends a thread's MCP servers, of which each thread has its own.
        with suppress(AutoloopError):
            self.call("thread/archive", threadId=session)
            self.call("thread/unarchive", threadId=session)

    def _choices(self) -> Json:
        model, _, effort = self.spec.model.partition("#")
        config = {"model_reasoning_effort": effort} if effort else None
        return thread_choices(self.spec.directory) | {"model": model or None, "config": config}

    def say(self, text: str, **more: object) -> None:
        parts = [{"type": "text", "text": text}]
        self.call("turn/start", threadId=self.session, input=parts, **more)

    def command(self, arguments: str) -> None:
        self._refuse_if_trial_failed()
        self.say(f"$auto-loop {arguments}")
        self.wait_until(lambda: self._turns_ended)

    def interrupt(self, session: str) -> None:
        with suppress(AutoloopError):  # it ended just now
            turn = self.turn
            if turn:
                self.call("turn/interrupt", threadId=session, turnId=turn)
                self._interrupted = session

    def wake(self) -> None:
        if self._interrupted == self.session and self.is_idle:
            self._interrupted = ""
            self.say(prompt.WAKE)


@contextmanager
def start(spec: LaunchSpec) -> Iterator[LaunchedCodex]:
    if spec.agent:
        raise UsageError("Codex has no --agent.")
    with LaunchedCodex.started(spec.program, spec.directory, spec.environment) as host:
        problem, fix = install.hooks_finding(host, spec.directory)
        if fix and spec.needs_plugin:
            raise AutoloopError(f"{problem} Fix: {fix}")
        if sandbox.current():
            host.begin_trial(spec.directory)
        host.spec = spec
        yield host


def _call_line(item: Json) -> str:
    """Returns the line that shows an item to the person, or "" if it is no tool call."""
    match item["type"]:
        case "commandExecution":
            actions = [action["command"] for action in item.get("commandActions") or ()]
            return f"shell {'; '.join(actions) or item['command']}"
        case "fileChange":
            return f"patch {', '.join(change['path'] for change in item['changes'])}"
        case "mcpToolCall":
            return str(item["tool"])
    return ""
