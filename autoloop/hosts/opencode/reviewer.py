"""Has OpenCode of either version review, as the ACP agent that `opencode acp` is.

A session of the running host would not do: its shell would have the project's own paths.
"""

from __future__ import annotations

import json
import os
import secrets
import subprocess
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.hosts import confinement
from autoloop.hosts.acp import reviewer as acp
from autoloop.hosts.acp.agent import Agent
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import ReviewRequest

_CONFIG = "OPENCODE_CONFIG_CONTENT"
# `opencode acp` also listens on a port. With one password for all reviews, its process is kept.
_PASSWORD = secrets.token_hex(24)
_DELETE_SECONDS = 60


async def review(spec: ReviewerSpec, request: ReviewRequest) -> str:
    try:
        config = json.loads(os.environ.get(_CONFIG) or "{}")
    except ValueError as error:
        raise AutoloopError(f"{_CONFIG} must be plain JSON: {error}") from None
    # A title would cost a request, and a snapshot time.
    config["agent"] = config.get("agent", {}) | {"title": {"disable": True}}
    config |= {"snapshot": False, "share": "disabled"}
    variables = {_CONFIG: json.dumps(config), "OPENCODE_SERVER_PASSWORD": _PASSWORD}
    as_agent = replace(spec, command=[*spec.command, "acp"], variables=variables)
    return await acp.review(as_agent, request, partial(_forget, spec))


async def _forget(spec: ReviewerSpec, agent: Agent, session: AcpSession) -> None:
    """Deletes the session, which `opencode --continue` would else take for the person's last."""
    await agent.forget(session)
    if agent.can_delete:
        return
    # 1.x deletes one only by a command, which takes too long to wait for.
    command = [*spec.command, "session", "delete", session.id, "--pure"]
    delete = partial(
        subprocess.run,
        confinement.confined(spec.host, command, Path.home()),
        cwd=Path.home(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_DELETE_SECONDS,
    )
    threading.Thread(target=delete, daemon=False).start()
