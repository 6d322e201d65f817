"""Starts an ACP agent behind the service that drives it, for `autoloop run` and `doctor`."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.hook import door
from autoloop.hosts import setup
from autoloop.hosts.acp.agent import AgentSpec
from autoloop.hosts.catalog import AGENT_VARIABLE, HOSTS, HostKind
from autoloop.hosts.launch import LaunchedHost, LaunchSpec
from autoloop.system import sandbox
from autoloop.system.json_process import JsonRpcProcess
from autoloop.system.jsonrpc import Json
from autoloop.system.process import having, stop_all, tree_of

_SERVICE = door.service_command("autoloop.hosts.acp.service")


class LaunchedAgent(JsonRpcProcess, LaunchedHost):
    """The run's end of the pipe to the service. That service counts the cost itself."""

    opens_sessions = True

    def __init__(self, spec: LaunchSpec, title: str) -> None:
        super().__init__(_SERVICE, spec.directory, {**spec.environment, **sandbox.for_service()})
        self.title = title
        self._wanted = spec.session
        self.session = ""
        self.version = ""
        self._on_tool_call: Callable[[str], None] = lambda _: None

    def on_event(self, method: str, params: Json) -> None:
        self._on_tool_call(params["line"])

    def vet(self) -> None:
        """Opens a session, which is the one that the loop then gets."""
        if not self.session:
            opened = self._call("open", session=self._wanted)
            self.session = opened["session"]
            self.version = opened["version"]

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        self._on_tool_call = on_tool_call
        self.vet()
        return self.session

    def command(self, arguments: str) -> None:
        self._call("command", arguments=arguments)

    def interrupt(self, session: str) -> None:
        self.request("interrupt", {"session": session})

    def _call(self, method: str, **params: object) -> Json:
        """Asks the service, and waits for as long as it takes: that has its own time-outs."""
        answer = self.ask(method, params)
        error = answer.get("error")
        if error:
            error_class = UsageError if error["isUsage"] else AutoloopError
            raise error_class(error["message"])
        result: Json = answer["result"]
        return result


@contextmanager
def start(spec: LaunchSpec) -> Iterator[LaunchedAgent]:
    kind = HOSTS[spec.host]
    mark = uuid.uuid4().hex
    title = kind.title if kind.is_named else Path(spec.program).stem
    command = [spec.program, *kind.acp_words, *spec.words]
    agent = AgentSpec(
        host=spec.host,
        title=title,
        command=command,
        directory=str(spec.directory),
        mark=mark,
        model=spec.model,
        mode=spec.agent,
    )
    try:
        with LaunchedAgent(spec, title) as host:
            host.put(asdict(agent))
            yield host
    finally:  # what has left the agent's tree, and the agent itself if the service was killed
        marked = having(AGENT_VARIABLE, lambda value: value == mark)
        stop_all(list({member for process in marked for member in tree_of(process.pid)}))


def findings(kind: HostKind) -> Iterator[setup.Finding]:
    """Yields what `autoloop doctor` finds of a named agent, which has no install.

    The agent is started in an empty folder, so that nothing in a project's settings is run. No
    model is asked.
    """
    program = kind.program()
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        yield setup.ask_version(kind, program, folder)
        spec = LaunchSpec(
            host=kind.name,
            program=program,
            directory=folder,
            environment=os.environ,
            arguments="",
            title="",
        )
        try:
            with start(spec) as agent:
                agent.vet()
        except AutoloopError as error:
            yield str(error), f"See that {kind.name} works by itself, outside a project."
        else:
            yield f"{kind.title} opens a session: autoloop run --host {kind.name}", ""
