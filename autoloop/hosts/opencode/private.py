"""An OpenCode of autoloop's own, reached over HTTP."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import httpx

from autoloop.hosts import HostError
from autoloop.hosts.opencode.api import Api
from autoloop.hosts.opencode.choice import Choice
from autoloop.hosts.opencode.server import Server, serve, with_own_plugin
from autoloop.hosts.private import Order


class PrivateOpenCode:
    opens_sessions = True
    is_retrying = False

    def __init__(self, server: Server, api: Api, order: Order, choice: Choice) -> None:
        self.process, self.title = server.process, f"OpenCode {server.version}"
        self._api, self._order, self._choice = api, order, choice
        self._session = ""

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        def report() -> None:
            with suppress(httpx.HTTPError, RuntimeError):  # the host or the client has closed
                for line in api.tool_calls():
                    on_tool_call(line)

        api, order = self._api, self._order
        with _as_host_error():
            is_there = bool(order.session) and api.has_session(order.session)
            self._session = order.session if is_there else api.create_session(order.title)
        threading.Thread(target=report, daemon=True).start()
        return self._session

    def command(self, arguments: str) -> None:
        with _as_host_error():
            self._api.command(self._session, "auto-loop", arguments, self._choice)

    def dismiss_forms(self) -> list[str]:
        with suppress(httpx.HTTPError):  # a host that has died is noticed at the next tick
            return self._api.dismiss_forms()
        return []

    def cost(self, *, is_last: bool) -> float:
        return 0  # its plugin is told

    def interrupt(self, session: str) -> None:
        with suppress(httpx.HTTPError):
            self._api.interrupt(session)


@contextmanager
def start(order: Order) -> Iterator[PrivateOpenCode]:
    choice = Choice.parse(order.agent, order.model)
    with (
        with_own_plugin(order.environment) as environment,
        serve(order.program, order.directory, environment) as server,
        closing((api := server.api(order.directory)).http),
    ):
        yield PrivateOpenCode(server, api, order, choice)


@contextmanager
def _as_host_error() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise HostError(error.response.text) from None
