"""Asks the judge, in another process of the agent.

The protocol can't switch tools off. So the session is in an empty folder, which also keeps the
project's instructions from it, and whatever it asks permission for is refused.
"""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.hosts.acp import permissions
from autoloop.hosts.acp.agent import Agent
from autoloop.hosts.acp.session import Session
from autoloop.hosts.acp.settings import MODE
from autoloop.hosts.acp.transcript import Transcript
from autoloop.loop.driver.host import HostError


@asynccontextmanager
async def opened(like: Agent, model: str) -> AsyncIterator[Session]:
    agent = like.with_model(model)
    agent.connection.on_permission = lambda asked: permissions.outcome(asked, approves=False)
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as folder:
        try:
            await agent.start()
            session = await agent.open(directory=str(Path(folder).resolve()))
            asks_in = agent.dialect.asks_in
            if asks_in and session.mode not in asks_in:
                with suppress(UsageError):
                    await session.choose(MODE, asks_in[0], agent.spec.title)
            yield session
        finally:
            await agent.connection.close()


async def ask(like: Agent, question: str, model: str) -> Transcript:
    async with opened(like, model) as session:
        turn = session.begin("judge", question)
        await session.finish()
    if turn.failure:
        raise HostError(turn.failure)
    return turn
