"""A running agent, and the sessions that are open in it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from importlib.metadata import version
from pathlib import Path

from autoloop.core.failures import FailureKind
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import one_line
from autoloop.hosts import confinement
from autoloop.hosts.acp import dialects, json_fields
from autoloop.hosts.acp.allowance import AgentAllowance
from autoloop.hosts.acp.connection import AgentConnection, GoneError
from autoloop.hosts.acp.session import EFFORT, MODE, MODEL, AcpSession, settings_in
from autoloop.hosts.catalog import AGENT_VARIABLE, HOSTS
from autoloop.loop.driver.host import HostError
from autoloop.system.jsonrpc import Json

_PROTOCOL = 1
_HELLO_SECONDS = 60
_CLOSE_SECONDS = 10
_NAMES_A_KEY = lazy_regex(r"api[-_]?key", re.I)


@dataclass(frozen=True)
class AgentSpec:
    """How to start an agent. It goes from `autoloop run` to the service as JSON."""

    host: str
    title: str
    command: list[str]
    directory: str
    # The value of AGENT_VARIABLE, by which all that the agent starts can be found.
    mark: str
    # MODEL[#EFFORT], and the mode. What is empty is left to the person's config.
    model: str = ""
    mode: str = ""
    # What has to differ in its environment.
    variables: Mapping[str, str] = field(default_factory=dict)


class Agent:
    """One process of an agent, which opens and closes sessions."""

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec
        self.connection = AgentConnection()
        self.allowance = AgentAllowance(self.connection)
        self.dialect = dialects.AgentDialect()
        self.version = ""
        self.sessions: dict[str, AcpSession] = {}
        self._abilities: Json = {}
        # The id of the way to log in that needs no person, if there is one.
        self._login_method = ""
        self.connection.on_update = self.take

    async def start(self) -> None:
        """Starts the process and greets it.

        No file or terminal is offered, so the agent uses its own tools and its own rules.
        """
        spec = self.spec
        model = self.spec.model.partition("#")[0]
        # A named agent's flag takes any model, where the protocol takes only those it lists.
        flag = [f"--model={model}"] if model and HOSTS[spec.host].acp_words else []
        environment = {**os.environ, **spec.variables, AGENT_VARIABLE: spec.mark}
        command = confinement.confined(spec.host, [*spec.command, *flag], Path(spec.directory))
        await self.connection.start(command, spec.directory, environment)
        client = {"name": "autoloop", "version": version("opencode-autoloop")}
        hello = {"protocolVersion": _PROTOCOL, "clientCapabilities": {}, "clientInfo": client}
        try:
            answer = await self.connection.call("initialize", hello, _HELLO_SECONDS)
        except HostError as error:
            raise HostError(f"{spec.title} did not start as an ACP agent. {error}") from None
        spoken = answer.get("protocolVersion")
        if spoken != _PROTOCOL:
            raise HostError(f"{spec.title} speaks version {spoken} of ACP, and autoloop version 1.")
        self._abilities = json_fields.part(answer, "agentCapabilities")
        self.dialect = dialects.of(json_fields.text(answer, "agentInfo", "name"))
        self.version = one_line(json_fields.text(answer, "agentInfo", "version"), 40)
        if not self.dialect.finds_own_key:
            self._login_method = login_method(answer, environment)

    @property
    def reports_allowance(self) -> bool:
        return json_fields.offers(self._abilities, "quota")

    def take(self, params: Json) -> None:
        """Passes an update to the session that it names."""
        session = self.sessions.get(json_fields.text(params, "sessionId"))
        if session:
            session.take(json_fields.part(params, "update"))

    async def open(self, wanted: str = "", directory: str = "") -> AcpSession:
        """Opens the wanted session if the agent still has it, or else a new one."""
        place = {"cwd": directory or self.spec.directory, "mcpServers": []}
        try:
            session = await self._open_logged_in(wanted, place)
            await self._choose(session)
        except HostError as error:
            is_login = error.failure.kind is FailureKind.LOGIN
            advice = " Start it by itself and log in, then try again." if is_login else ""
            cause = str(error).rstrip(".")
            raise HostError(f"{self.spec.title} opened no session: {cause}.{advice}") from None
        return session

    async def close(self, session: AcpSession) -> None:
        self.sessions.pop(session.id, None)
        if json_fields.offers(self._abilities, "sessionCapabilities", "close"):
            with suppress(HostError):
                await self.connection.call(
                    "session/close", {"sessionId": session.id}, _CLOSE_SECONDS
                )

    @property
    def can_delete(self) -> bool:
        return json_fields.offers(self._abilities, "sessionCapabilities", "delete")

    async def forget(self, session: AcpSession) -> None:
        """Closes a session, and deletes it if the agent can."""
        await self.close(session)
        if self.can_delete:
            with suppress(HostError):
                await self.connection.call(
                    "session/delete", {"sessionId": session.id}, _CLOSE_SECONDS
                )

    def with_model(self, model: str) -> Agent:
        """Returns another process of the same agent, unstarted and in its default mode."""
        return Agent(replace(self.spec, model=model, mode=""))

    async def _open_logged_in(self, wanted: str, place: Json) -> AcpSession:
        """Opens a session, and logs in only if the agent asks, so a person's login stands."""
        try:
            return await self._load_or_new(wanted, place)
        except HostError as error:
            if error.failure.kind is not FailureKind.LOGIN or not self._login_method:
                raise
        await self.connection.call("authenticate", {"methodId": self._login_method})
        return await self._load_or_new(wanted, place)

    async def _load_or_new(self, wanted: str, place: Json) -> AcpSession:
        loaded = await self._load(wanted, place) if wanted else None
        return loaded or await self._new(place)

    async def _new(self, place: Json) -> AcpSession:
        answer = await self.connection.call("session/new", place)
        name = json_fields.text(answer, "sessionId")
        if not name:
            raise HostError("Its answer names none")
        session = AcpSession(name, self.connection, self.dialect)
        self.sessions[name] = session
        session.settings = settings_in(answer)
        return session

    async def _load(self, name: str, place: Json) -> AcpSession | None:
        """Opens an earlier session again. Returns None if the agent can't."""
        # Unlike a load, a resume replays nothing.
        resumes = json_fields.offers(self._abilities, "sessionCapabilities", "resume")
        if not (resumes or json_fields.offers(self._abilities, "loadSession")):
            return None
        session = AcpSession(name, self.connection, self.dialect)
        self.sessions[name] = session
        try:
            method = "session/resume" if resumes else "session/load"
            answer = await self.connection.call(method, {"sessionId": name, **place})
        except GoneError:
            raise
        except HostError as error:
            del self.sessions[name]
            if error.failure.kind is FailureKind.LOGIN and self._login_method:
                raise
            return None  # it may be another host's, or deleted
        session.settings |= settings_in(answer)
        await session.skip_replay()
        return session

    async def _choose(self, session: AcpSession) -> None:
        """Sets the model, the effort and the mode that the person has asked for."""
        spec = self.spec
        model, _, effort = spec.model.partition("#")
        if model and HOSTS[spec.host].acp_words and not session.setting(MODEL).offered:
            session.settings[MODEL] = replace(session.setting(MODEL), current=model)
        # Also after the flag, as an agent may ignore a name that it does not know.
        for category, wanted in ((MODEL, model), (EFFORT, effort), (MODE, spec.mode)):
            if wanted:
                await session.choose(category, wanted, spec.title)


def login_method(hello: Json, environment: Mapping[str, str]) -> str:
    """Returns the id of a way to log in whose key is in the environment, or "".

    `hello` is the answer to `initialize`. Any other way may open a browser, or wait for somebody.
    """
    agent = json_fields.text(hello, "agentInfo", "name")
    for method in json_fields.parts(hello, "authMethods"):
        if _has_key(method, agent, environment):
            return json_fields.text(method, "id")
    return ""


def _has_key(method: Json, agent: str, environment: Mapping[str, str]) -> bool:
    kind = json_fields.text(method, "type") or "agent"
    if kind == "env_var":
        needed = [
            json_fields.text(variable, "name")
            for variable in json_fields.parts(method, "vars")
            if not variable.get("optional")
        ]
        return bool(needed) and all(environment.get(name) for name in needed)
    name = json_fields.text(method, "id")
    takes_key = json_fields.offers(method, "_meta", "api-key") or _NAMES_A_KEY.search(name)
    if kind != "agent" or not takes_key:
        return False
    # Such a method names no variable. The custom is the provider's or the agent's own name.
    provider = json_fields.text(method, "_meta", "api-key", "provider")
    words = re.findall(r"[A-Z0-9]+", f"{provider} {name} {agent}".upper())
    return any(environment.get(f"{word}_API_KEY") for word in words)
