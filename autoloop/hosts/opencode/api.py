"""The few HTTP routes of OpenCode 1.x and 2.x that running without a TUI takes."""

from __future__ import annotations

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from autoloop.core.errors import UsageError
from autoloop.core.text import one_line
from autoloop.hosts.opencode import transcript_v1
from autoloop.hosts.opencode.choice import Choice
from autoloop.session.tool_use import call_line
from autoloop.system import clock
from autoloop.system.jsonrpc import Json

_BOOT_SECONDS = 20
# A first request waits for OpenCode's own package install, which is slow offline.
_ANSWER_SECONDS = 300
# For the calls that a run makes between its looks at the loop.
_BRIEF_SECONDS = 5
_RETRY_SECONDS = 0.2


class _WaitingTransport(httpx.HTTPTransport):
    """Repeats a request that OpenCode is not ready for, for as long as its time-out allows.

    While the server or a directory's plugins are starting, it answers 503 and does nothing.
    """

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        deadline = clock.awake() + (request.extensions["timeout"]["read"] or _ANSWER_SECONDS)
        while True:
            response = super().handle_request(request)
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                return response
            response.close()
            if clock.awake() >= deadline:
                raise httpx.ReadTimeout("it is still starting", request=request)
            time.sleep(_RETRY_SECONDS)


class Api(ABC):
    prefix: str
    interrupt_route: str

    def __init__(self, url: str, password: str, directory: Path) -> None:
        self.directory = directory
        self.http = httpx.Client(
            base_url=url + self.prefix,
            auth=("opencode", password),
            headers={"x-opencode-directory": quote(str(directory))},
            timeout=_ANSWER_SECONDS,
            transport=_WaitingTransport(trust_env=False),
            trust_env=False,
        )

    def get(self, path: str) -> Any:
        return self._unwrap(self.http.get(path))

    def post(self, path: str, **body: Any) -> Any:
        given = {key: value for key, value in body.items() if value is not None}
        return self._unwrap(self.http.post(path, json=given))

    def has_session(self, session: str) -> bool:
        return self.http.get(f"/session/{session}").is_success

    def tool_calls(self) -> Iterator[str]:
        """A line for each tool call from now on, until the host stops."""
        with self.http.stream("GET", "/event", timeout=None) as response:
            lines = (line[5:] for line in _lines(response) if line.startswith("data:"))
            yield from self._tool_calls(map(json.loads, lines))

    def interrupt(self, session: str) -> None:
        self.http.post(f"/session/{session}/{self.interrupt_route}", timeout=_BRIEF_SECONDS)

    def dismiss_forms(self) -> list[str]:
        """Closes what waits for a person and the plugin can't answer. Returns the titles."""
        return []

    @abstractmethod
    def models(self) -> list[tuple[str, str]]:
        """Each with its provider."""

    @abstractmethod
    def create_session(self, title: str) -> str: ...

    @abstractmethod
    def command(self, session: str, name: str, arguments: str, choice: Choice) -> None:
        """Sends a slash command. It may not return until the turn that it starts has ended."""

    @abstractmethod
    def _tool_calls(self, events: Iterator[Json]) -> Iterator[str]: ...

    def _unwrap(self, response: httpx.Response) -> Any:
        return response.json() if response.raise_for_status().content else None


class Api1(Api):
    prefix = ""
    interrupt_route = "abort"

    def models(self) -> list[tuple[str, str]]:
        known = self.get("/config/providers")["providers"]
        return [(provider["id"], model) for provider in known for model in provider["models"]]

    def create_session(self, title: str) -> str:
        return str(self.post("/session", title=title)["id"])

    def command(self, session: str, name: str, arguments: str, choice: Choice) -> None:
        if choice.agent:
            _check_agent(choice.agent, [agent["name"] for agent in self.get("/agent")])
        # A command with no agent or variant would reset the session's.
        body = transcript_v1.identity(self.get(f"/session/{session}"))
        old = body.get("model")
        if old:
            body["model"] = f"{old['providerID']}/{old['modelID']}"
        if choice.agent:
            body["agent"] = choice.agent
        if choice.model:
            body.pop("variant", None)
            body["model"] = f"{choice.provider}/{choice.model}"
            choice.require_among(self.models())
        if choice.variant:
            body["variant"] = choice.variant
        body |= {"command": name, "arguments": arguments}
        self._unwrap(self.http.post(f"/session/{session}/command", json=body, timeout=None))

    def _tool_calls(self, events: Iterator[Json]) -> Iterator[str]:
        seen = set()
        for event in events:
            part = event.get("properties", {}).get("part", {})
            if part.get("state", {}).get("status") == "running" and part["id"] not in seen:
                seen.add(part["id"])
                yield call_line(part["tool"], part["state"]["input"])


class Api2(Api):
    prefix = "/api"
    interrupt_route = "interrupt"

    def models(self) -> list[tuple[str, str]]:
        deadline = clock.awake() + _BOOT_SECONDS  # until then it lists nothing
        while not (known := self.get("/model")) and clock.awake() < deadline:
            time.sleep(0.1)
        return [(one["providerID"], one["id"]) for one in known]

    def create_session(self, title: str) -> str:
        location = {"directory": str(self.directory)}
        return str(self.post("/session", title=title, location=location)["id"])

    def command(self, session: str, name: str, arguments: str, choice: Choice) -> None:
        if choice.agent or choice.model:
            # Until a directory has booted it lists nothing. A command waits for that.
            self.post(f"/session/{session}/command", name="auto-loop-help", text="")
        if choice.agent:
            _check_agent(choice.agent, [agent["id"] for agent in self.get("/agent")])
            self.post(f"/session/{session}/agent", agent=choice.agent)
        if choice.model:
            choice.require_among(self.models())
            self.post(f"/session/{session}/model", model=choice.reference)
        self.post(f"/session/{session}/command", name=name, text=arguments)

    def dismiss_forms(self) -> list[str]:
        forms = self._unwrap(self.http.get("/form", timeout=_BRIEF_SECONDS))
        for form in forms:
            path = f"/session/{form['sessionID']}/form/{form['id']}"
            self.http.delete(path, timeout=_BRIEF_SECONDS)
        return [one_line(form["title"], 120) for form in forms]

    def _tool_calls(self, events: Iterator[Json]) -> Iterator[str]:
        names = {}
        for event in events:
            if event["type"] == "session.tool.input.started":
                names[event["data"]["id"]] = event["data"]["name"]
            elif event["type"] == "session.tool.called":
                yield call_line(names.pop(event["data"]["id"], "tool"), event["data"]["input"])

    def _unwrap(self, response: httpx.Response) -> Any:
        body = super()._unwrap(response)
        return body.get("data", body) if isinstance(body, dict) else body


def _lines(response: httpx.Response) -> Iterator[str]:
    """Split at newlines only: `iter_lines` also splits at separators that JSON leaves unescaped."""
    rest = ""
    for chunk in response.iter_text():
        *lines, rest = (rest + chunk).split("\n")
        yield from lines


def _check_agent(agent: str, known: list[str]) -> None:
    if agent not in known:
        raise UsageError(f"OpenCode has no agent {agent}. It has: {', '.join(known)}.")
