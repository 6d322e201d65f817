"""Has OpenCode of either version review, as the ACP agent that `opencode acp` is.

A session of the running host would not do: its shell would have the project's own paths.
"""

from __future__ import annotations

import asyncio
import base64
import json
import os
import secrets
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote

import psutil

from autoloop.core.errors import AutoloopError
from autoloop.hosts.acp import reviewer as acp
from autoloop.hosts.acp.agent import Agent
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import ReviewRequest

_CONFIG = "OPENCODE_CONFIG_CONTENT"
# `opencode acp` also listens on a port. With one password for all reviews, its process is kept.
_PASSWORD = secrets.token_hex(24)
_USER = "opencode"
_DELETE_SECONDS = 10


async def review(spec: ReviewerSpec, request: ReviewRequest) -> str:
    try:
        config = json.loads(os.environ.get(_CONFIG) or "{}")
    except ValueError as error:
        raise AutoloopError(f"{_CONFIG} must be plain JSON: {error}") from None
    # A title would cost a request, and a snapshot time.
    config["agent"] = config.get("agent", {}) | {"title": {"disable": True}}
    config |= {"snapshot": False, "share": "disabled"}
    variables = {
        _CONFIG: json.dumps(config),
        "OPENCODE_SERVER_USERNAME": _USER,
        "OPENCODE_SERVER_PASSWORD": _PASSWORD,
    }
    as_agent = replace(spec, command=[*spec.command, "acp"], variables=variables)
    return await acp.review(as_agent, request, _forget)


async def _forget(agent: Agent, session: AcpSession) -> None:
    """Deletes the session, which would else be in the person's list for the project."""
    await agent.forget(session)
    if not agent.can_delete:
        await asyncio.to_thread(_delete_by_http, agent, session)


def _delete_by_http(agent: Agent, session: AcpSession) -> None:
    """1.x deletes no session over ACP, but does at the port on which the same process listens."""
    login = base64.b64encode(f"{_USER}:{_PASSWORD}".encode()).decode()
    headers = {
        "Authorization": f"Basic {login}",
        "x-opencode-directory": quote(agent.spec.directory),
    }
    with suppress(OSError, HTTPException, psutil.Error):
        own = (process for process in agent.connection.family() if "acp" in process.cmdline())
        sockets = (socket for process in own for socket in process.net_connections())
        port = next((one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN), None)
        if port:
            with closing(HTTPConnection("127.0.0.1", port, timeout=_DELETE_SECONDS)) as http:
                http.request("DELETE", f"/session/{session.id}", headers=headers)
                http.getresponse()
