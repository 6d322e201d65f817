"""Starts an OpenCode for `autoloop run`, and reaches it over HTTP."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import httpx

from autoloop.core.failures import in_words
from autoloop.core.text import one_line
from autoloop.hosts.launch import LaunchedHost, LaunchSpec
from autoloop.hosts.opencode.messages import Choice
from autoloop.hosts.opencode.server import Api, OpenCodeServer, serve, with_own_plugin
from autoloop.loop.driver.host import HostError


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
