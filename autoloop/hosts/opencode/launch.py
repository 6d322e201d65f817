"""Starts a private OpenCode server of either version for `autoloop run`, and calls its routes."""

from __future__ import annotations

import json
import re
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.failures import in_words
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.hosts import confinement, setup
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchedHost, LaunchSpec
from autoloop.hosts.opencode import plugin_files, transcript_v1
from autoloop.hosts.opencode.messages import Choice
from autoloop.loop.driver.host import HostError
from autoloop.session.tool_use import call_line
from autoloop.system import clock
from autoloop.system.jsonrpc import Json
from autoloop.system.process import DETACHED, stop_tree

# The npm package and the version that each major version is tested with.
TESTED = {1: ("opencode-ai", HOSTS["opencode"].tested_like("1")), 2: HOSTS["opencode"].tested}
_START_SECONDS = 120
# Two that start at once in a new home both set up its database, and one of them fails.
_ONE_AT_A_TIME = threading.Lock()
_BOOT_SECONDS = 20
# A first request waits for OpenCode's own package install, which is slow offline.
_ANSWER_SECONDS = 300
# For the calls that a run makes between its looks at the loop.
_BRIEF_SECONDS = 5
_RETRY_SECONDS = 0.2
# The server speaks plain HTTP on this machine, so no proxy applies and no certificate is loaded.
_ON_LOOPBACK: dict[str, Any] = {"trust_env": False, "verify": False}


class LaunchedOpenCode(LaunchedHost):
    """The running host. It gives no cost, as its plugin is told that."""

    opens_sessions = True

    def __init__(self, server: OpenCodeServer, api: Api, spec: LaunchSpec, choice: Choice) -> None:
        self.process = server.process
        self.title = f"OpenCode {server.version}"
        self._api = api
        self._spec = spec
        self._choice = choice
        self._session = ""

    def vet(self) -> None:
        if self._choice.model:
            with _as_host_error():
                self._choice.require_among(self._api.models())

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        def report() -> None:
            with suppress(httpx.HTTPError, RuntimeError):  # the host or the client has closed
                for line in api.tool_calls():
                    on_tool_call(line)

        api = self._api
        spec = self._spec
        with _as_host_error():
            is_there = bool(spec.session) and api.has_session(spec.session)
            self._session = spec.session if is_there else api.create_session(spec.title)
        threading.Thread(target=report, daemon=True).start()
        return self._session

    def command(self, arguments: str) -> None:
        with _as_host_error():
            self._api.command(self._session, "auto-loop", arguments, self._choice)

    def dismiss_forms(self) -> list[str]:
        with suppress(httpx.HTTPError):  # a host that has died is noticed at the next tick
            return self._api.dismiss_forms()
        return []

    def interrupt(self, session: str) -> None:
        with suppress(httpx.HTTPError):
            self._api.interrupt(session)


@contextmanager
def start(spec: LaunchSpec) -> Iterator[LaunchedOpenCode]:
    choice = Choice.parse(spec.agent, spec.model)
    with (
        with_own_plugin(spec.environment) as environment,
        serve(spec.program, spec.directory, environment) as server,
    ):
        api = server.api(spec.directory)
        with closing(api.http):
            yield LaunchedOpenCode(server, api, spec, choice)


@contextmanager
def _as_host_error() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        response = error.response
        said = one_line(in_words(response.text), 600) or response.reason_phrase
        raise HostError(f"OpenCode answered: {said} (HTTP {response.status_code})") from None
    except httpx.TransportError as error:
        raise HostError(f"OpenCode gave no answer: {error}") from None


@dataclass(frozen=True)
class OpenCodeServer:
    """A server that is running, and how to reach it."""

    process: subprocess.Popen[bytes]
    version: str
    url: str
    password: str

    def api(self, directory: Path) -> Api:
        api_class = Api1 if self.version.startswith("1.") else Api2
        return api_class(self.url, self.password, directory)


@contextmanager
def serve(
    program: str, directory: Path, environment: Mapping[str, str]
) -> Iterator[OpenCodeServer]:
    """Starts a server, waits until it answers, and always stops it afterwards."""
    port = _free_port()
    password = secrets.token_hex(24)
    url = f"http://127.0.0.1:{port}"
    login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
    with tempfile.TemporaryFile() as output, ExitStack() as starting:
        starting.enter_context(_ONE_AT_A_TIME)
        command = [program, "serve", "--hostname", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(
            confinement.confined("opencode", command, directory),
            cwd=directory,
            env={**environment, **login},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Ctrl-C is for autoloop, which pauses the loop before it stops the host.
            **DETACHED,
        )
        try:
            version = _await_version(process, url, password)
            if not version:
                output.seek(0)
                said = one_line(output.read()[-600:].decode(errors="replace"), 600)
                raise AutoloopError(f"OpenCode did not start. {said}")
            if not version.startswith(("1.", "2.")):
                raise AutoloopError(f"autoloop needs OpenCode 1.x or 2.x, not {version}.")
            starting.close()
            yield OpenCodeServer(process, version, url, password)
        finally:
            stop_tree(process.pid)
            process.wait()


@contextmanager
def with_own_plugin(environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Gives an environment in which OpenCode loads autoloop, with no person's file changed."""
    try:
        config = json.loads(environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise AutoloopError(f"OPENCODE_CONFIG_CONTENT must be plain JSON: {error}") from None
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        Path(folder, "index.js").write_bytes(plugin_files.render("plugin.js", "run").encode())
        config["plugin"] = [*config.get("plugin", ()), Path(folder).as_uri()]
        yield {**environment, "OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def version_of(program: str, environment: Mapping[str, str]) -> str:
    said = setup.run(program, [program, "--version"], env=environment, **DETACHED)
    version = re.search(r"(?<![\d.])[12]\.\d+\.\d+", said.stdout)
    if not version:
        found = one_line(said.stdout + said.stderr, 200)
        raise AutoloopError(f"autoloop needs OpenCode 1.x or 2.x, and {program} says: {found}")
    return version[0]


def _free_port() -> int:
    # Not port 0: OpenCode 1 would take its usual port, which the person's own clients look for.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _await_version(process: subprocess.Popen[bytes], url: str, password: str) -> str:
    """Waits until the server answers, and returns its version, or "" if it never does."""
    deadline = clock.awake() + _START_SECONDS
    login = ("opencode", password)
    with httpx.Client(base_url=url, auth=login, timeout=1, **_ON_LOOPBACK) as http:
        while process.poll() is None and clock.awake() < deadline:
            with suppress(httpx.TransportError):
                for route in ("/global/health", "/api/info"):  # 1.x, then 2.x
                    # 2.x gives its version with a 503 too, while it is still starting.
                    with suppress(httpx.HTTPStatusError, ValueError, KeyError, TypeError):
                        return str(http.get(route).raise_for_status().json()["version"])
            time.sleep(0.05)
    return ""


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
    """The HTTP client for one directory. `Api1` and `Api2` have each version's routes."""

    prefix: str
    interrupt_route: str

    def __init__(self, url: str, password: str, directory: Path) -> None:
        self.directory = directory
        self.http = httpx.Client(
            base_url=url + self.prefix,
            auth=("opencode", password),
            headers={"x-opencode-directory": quote(str(directory))},
            timeout=_ANSWER_SECONDS,
            transport=_WaitingTransport(**_ON_LOOPBACK),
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
        """Yields a line for each tool call from now on, until the host stops."""
        with self.http.stream("GET", "/event", timeout=None) as response:
            lines = (
                line.removeprefix("data:") for line in _lines(response) if line.startswith("data:")
            )
            yield from self._tool_calls(map(json.loads, lines))

    def interrupt(self, session: str) -> None:
        self.http.post(f"/session/{session}/{self.interrupt_route}", timeout=_BRIEF_SECONDS)

    def dismiss_forms(self) -> list[str]:
        """Closes what waits for a person and the plugin can't answer. Returns the titles."""
        return []

    @abstractmethod
    def models(self) -> list[tuple[str, str]]:
        """Returns each model that the host has, as (provider, model)."""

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
    """The routes of OpenCode 1.x."""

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
    """The routes of OpenCode 2.x."""

    prefix = "/api"
    interrupt_route = "interrupt"

    def models(self) -> list[tuple[str, str]]:
        deadline = clock.awake() + _BOOT_SECONDS  # until then it lists nothing
        known = self.get("/model")
        while not known and clock.awake() < deadline:
            time.sleep(0.1)
            known = self.get("/model")
        return [(model["providerID"], model["id"]) for model in known]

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
    """Splits at newlines only. `iter_lines` also splits at separators that JSON may hold."""
    rest = ""
    for chunk in response.iter_text():
        *lines, rest = (rest + chunk).split("\n")
        yield from lines


def _check_agent(agent: str, known: list[str]) -> None:
    if agent not in known:
        raise UsageError(f"OpenCode has no agent {agent}. It has: {', '.join(known)}.")
