"""Has an ACP agent review, in a new session each time.

An agent takes seconds to start, so its process is kept for as long as the loop runs.
"""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.hosts import reviewers
from autoloop.hosts.acp import permissions
from autoloop.hosts.acp.agent import Agent, AgentSpec
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.proof import kept_copies
from autoloop.system import command
from autoloop.system.jsonrpc import Json
from autoloop.system.process import having, stop_all

# Some agents end their turn at a refusal, and are told to go on so many times.
_MOST_REFUSALS = 10
_GO_ON = "That call got no permission, and nobody is here to give it. Go on without it."
_LOOK_SECONDS = 0.2


class KeptReviewer:
    """The process that does one loop's reviews."""

    def __init__(self, spec: ReviewerSpec, request: ReviewRequest) -> None:
        self._made_for = (spec, request.folder)
        self._mark = command.new_mark(request.token)
        kind = HOSTS[spec.host]
        self.agent = Agent(
            AgentSpec(
                host=spec.host,
                title=kind.title if kind.is_named else Path(spec.command[0]).stem,
                command=list(spec.command),
                directory=str(request.folder),
                mark=uuid.uuid4().hex,
                model=spec.model,
                mode=spec.agent,
                variables=reviewers.variables_for(spec, request, self._mark),
            )
        )
        self.life = asyncio.create_task(self._live(request.token))

    def suits(self, spec: ReviewerSpec, request: ReviewRequest) -> bool:
        is_there = not (self.life.done() or self.agent.connection.has_gone.is_set())
        return is_there and self._made_for == (spec, request.folder)

    async def end(self) -> None:
        if not self.life.cancelling():
            self.life.cancel()
        await asyncio.wait([self.life])

    def end_strays(self) -> None:
        """Ends what the reviewer's commands have left running outside the agent's own tree."""
        own = self.agent.connection.family()
        stop_all([one for one in having(command.MARK, self._mark.__eq__) if one not in own])

    async def _live(self, token: str) -> None:
        try:
            while kept_copies.is_kept(token):
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            if _kept.get(token) is self:
                del _kept[token]
            await self.agent.connection.close()
            await asyncio.to_thread(self.end_strays)


# By the token of each loop.
_kept: dict[str, KeptReviewer] = {}


async def review(
    spec: ReviewerSpec,
    request: ReviewRequest,
    forget: Callable[[Agent, AcpSession], Awaitable[None]] = Agent.forget,
) -> str:
    """`forget` keeps the session out of the person's own list."""
    kept = _kept.get(request.token)
    if kept and not kept.suits(spec, request):
        await kept.end()
        kept = None
    is_new = not kept
    kept = kept or KeptReviewer(spec, request)
    _kept[request.token] = kept
    try:
        if is_new:
            await kept.agent.start()
        session = await kept.agent.open()
        try:
            said = await _converse(kept.agent, session, request)
        finally:
            session.cancel()
            await forget(kept.agent, session)
    except BaseException:
        await kept.end()
        raise
    await asyncio.to_thread(kept.end_strays)
    return said


async def _converse(agent: Agent, session: AcpSession, request: ReviewRequest) -> str:
    used = Usage()

    def report(more: Usage) -> None:
        request.on_usage(reviewers.priced(used + more, turn.model, request))

    def answer(asked: Json) -> Json:
        fields = permissions.call_in(asked, session.dialect)
        call = turn.take_request(fields)
        prompt = permissions.prompt_of(asked, call, session, request.folder, request.root)
        call.is_approved = request.allows and not (prompt.is_off_limits or prompt.is_question)
        if not call.is_approved:
            turn.refuse(call, fields)
        return permissions.outcome(asked, approves=call.is_approved)

    agent.connection.on_permission = answer
    session.on_call = lambda call: report(session.tokens.so_far()) if call.has_ended else None
    text = request.prompt
    for _ in range(_MOST_REFUSALS):
        turn = session.begin(uuid.uuid4().hex, text)
        await session.finish()
        report(turn.usage)
        used += turn.usage
        if turn.last_text or not turn.has_refusal:
            break
        text = _GO_ON
    if turn.failure and not (turn.has_refusal and not turn.last_text):
        raise HostError(turn.failure)
    return turn.last_text
