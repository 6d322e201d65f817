"""An ACP agent as a Host. The protocol has no transcript to read, so each turn is kept here."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.notice import Notice
from autoloop.core.text import fenced, one_line
from autoloop.core.turn import HostActivity, TranscriptSlice, TurnEnding
from autoloop.hosts import prices
from autoloop.hosts.acp import json_fields, permissions
from autoloop.hosts.acp.agent import Agent
from autoloop.hosts.acp.connection import GoneError
from autoloop.hosts.acp.session import MODE, MODEL, AcpSession
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.hosts.acp.turn import AcpTurn
from autoloop.hosts.catalog import HOSTS
from autoloop.loop.driver.host import HostError, Traits
from autoloop.loop.state import LoopState, Send
from autoloop.session.port import Port
from autoloop.system import clock
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked

_INTERRUPT_SECONDS = 1
_REFUSED = "[autoloop] In your last turn this call got no permission (data):"


class AcpHost:
    port: Port

    def __init__(self, agent: Agent, on_tool_call: Callable[[str], None]) -> None:
        self.traits = Traits(agent.spec.title, breaks_silence=True)
        self._agent = agent
        self._on_tool_call = on_tool_call
        agent.connection.on_update = self._on_update
        agent.connection.on_permission = self._on_permission
        # The one that was last opened or sent a message.
        self.session: AcpSession
        # Updates for any session, since a subagent may have one of its own.
        self._updates = 0
        # For the next message. A refusal can carry no words, and ends some agents' turn.
        self._refusal = ""
        # What has been counted of the turn that is under way.
        self._counted = Usage()
        self._finishing: asyncio.Task[None] | None = None

    async def open(self, wanted: str = "") -> AcpSession:
        session = self.session = await self._agent.open(wanted)
        session.on_call = lambda call: self._on_call(session, call)
        session.on_todos = lambda entries: self._on_todos(session, entries)
        return session

    async def is_busy(self, session: str) -> bool:
        return session in self._agent.sessions and self._agent.sessions[session].is_busy

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        known = self._agent.sessions.get(session)
        if not (known and (turn := known.turn)) or cursor not in (turn.message, turn.id):
            return TranscriptSlice(False, None)
        if cursor == turn.id:
            return TranscriptSlice(True, None)
        ending = TurnEnding.FAILED if turn.failure else TurnEnding.FINISHED
        whole = replace(
            turn.as_turn(),
            ending=TurnEnding.INTERRUPTED if turn.is_cancelled else ending,
            planning=known.mode == "plan",
        )
        return TranscriptSlice(True, whole)

    async def send(self, session: str, send: Send, task: str) -> bool:
        known = self.session = self._known(session)
        if not (known.turn and known.turn.message == send.id):
            parts = (self._reminder(known), self._refusal, send.text)
            turn = known.begin(send.id, "\n\n".join(filter(None, parts)))
            self._refusal = ""
            self._counted = Usage()
            self._finishing = self.port.spawn(self._finish(known, turn))
        return True

    async def interrupt(self, session: str) -> None:
        known = self._agent.sessions.get(session)
        if known:
            known.cancel()
            # Or the driver would find it still busy, and take that for work after the stop.
            if known is self.session and self._finishing:
                await asyncio.wait([self._finishing], timeout=_INTERRUPT_SECONDS)

    async def show(self, session: str, notice: Notice) -> None:
        """`autoloop run` shows the notices, from the record."""

    async def activity(self, session: str) -> HostActivity:
        turn = self._known(session).turn
        if not turn:
            return HostActivity()
        return HostActivity(
            str(self._updates),
            turn.runs_tool,
            retry_at=turn.retry_at,
            retry_cause=str(turn.retry or ""),
        )

    async def renew(self, session: str, title: str) -> str:
        old = self._known(session)
        new = await self.open()
        new.has_replied = old.has_replied
        return new.id

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        own = self._agent.spec.model or self._known(session).setting(MODEL).name
        turn = await _ask_judge(self._agent, question, model or own)
        return turn.last_text, self._priced(self.port.state(session), turn.usage, turn.model)

    async def vet(self, session: str, options: Mapping[str, Any]) -> str:
        """Whether a turn has a price is known only after the first, which then pauses the loop."""
        if options.get("judge") and options["judge_model"]:
            try:
                async with _judge_session(self._agent, options["judge_model"]):
                    pass
            except HostError as error:
                raise AutoloopError(f"The judge can't be asked. {error}") from None
        # A resume comes with no options, and its loop may still be in another session.
        locks = [options] if options else [state.terms.lock for state in self.port.live()]
        allows = bool(locks) and all(lock["permissions"] == "allow" for lock in locks)
        remarks = (
            HOSTS[self._agent.spec.host].if_old(self._agent.version),
            "" if allows else permissions.unasked(self._known(session), self.traits.title),
        )
        return " ".join(filter(None, remarks))

    async def outlive(self) -> None:
        """Returns when the agent has exited, and its loop has been paused."""
        await self._agent.connection.has_gone.wait()
        detail = f"{self.traits.title} has exited. {self._agent.connection.last_words}".strip()
        for session in list(self._agent.sessions):
            await self.port.session_closed(session, detail)

    def _known(self, session: str) -> AcpSession:
        known = self._agent.sessions.get(session)
        if not known:
            raise HostError(f"The loop's session is not open in {self.traits.title}.")
        return known

    def _reminder(self, session: AcpSession) -> str:
        """The task and the rules, unless the agent is known to have them still."""
        last = session.turn
        if not last:
            return ""
        # Gemini drops the message of a turn that fails, and that may be the one with the task.
        is_lost = last.is_compacted or session.tokens.has_shrunk or not last.has_reply
        is_lost |= bool(last.failure or last.is_cancelled)
        would_show = session.dialect.shows_compaction and session.tokens.knows_size
        return "" if would_show and not is_lost else self.port.reminder(session.id, whole=is_lost)

    async def _finish(self, session: AcpSession, turn: AcpTurn) -> None:
        for left in [one for one in self._agent.sessions.values() if one is not session]:
            self.port.spawn(self._agent.close(left))
        try:
            await session.finish()
            self._count(session, turn, turn.usage)
        except GoneError:  # `outlive` pauses the loop
            self._count(session, turn, session.tokens.so_far())
        finally:
            self.port.wake(session.id)

    def _count(self, session: AcpSession, turn: AcpTurn, usage: Usage) -> None:
        """A turn counts as one request whose figures grow."""
        state = self.port.state(session.id)
        if not (state and (usage.tokens or usage.cost)):
            return
        if self._counted.estimated:  # the real figures are split otherwise, and would count twice
            more = Usage(max(usage.tokens - self._counted.tokens, 0))
            usage = replace(self._counted + more, cost=usage.cost, estimated_cost=0)
        self._counted = self._priced(state, usage, turn.model)
        self.port.spent(state, turn.message, self._counted, "", True)

    def _priced(self, state: LoopState | None, usage: Usage, model: str) -> Usage:
        if usage.cost or not (state and model and state.loop.max_cost is not None):
            return usage
        # By the average request, as one of the whole turn's size might be in a dearer tier.
        count = max(usage.requests, 1)
        counts = (usage.input, usage.output, usage.reasoning, usage.cache_read, usage.cache_write)
        cost = count * prices.priced(Usage(*(-(-n // count) for n in counts)), model).cost
        return replace(usage, cost=cost, estimated_cost=cost)

    def _on_update(self, params: Json) -> None:
        self._updates += 1
        session = self._agent.sessions.get(json_fields.text(params, "sessionId"))
        turn = session.turn if session else None
        retry_at = turn and turn.retry_at
        self._agent.take(params)
        if session and turn and turn.retry_at != retry_at:
            self.port.wake(session.id)

    def _on_call(self, session: AcpSession, call: AcpToolCall) -> None:
        if not (call.has_begun and (state := self.port.state(session.id)) and session.turn):
            return
        if call.reported is None:
            call.began_at = clock.awake()
            self._on_tool_call(masked(call.line))
        if call.reported != (given := call.given):
            call.reported = given
            self.port.spawn(self.port.tool_called(state, call.tool, given, by_subagent=False))
        if call.has_ended:
            if not call.is_end_reported:
                call.is_end_reported = True
                self.port.call_ended(state, call.as_call(), clock.awake() - call.began_at)
            self._before_request(session, session.turn, state)

    def _before_request(self, session: AcpSession, turn: AcpTurn, state: LoopState) -> None:
        """An estimate is counted only if it ends the turn, as the real figures may yet come."""
        usage = self._priced(state, session.tokens.so_far(), turn.model)
        more = usage - self._counted
        left = budget.left(state.loop, state.meter.spent(0))
        used = {"max_tokens": more.tokens, "max_cost": more.cost}
        if not usage.estimated or any(left[name] <= used[name] for name in used.keys() & left):
            self._count(session, turn, usage)
            self.port.spawn(self.port.before_request(session.id, ""))

    def _on_todos(self, session: AcpSession, entries: list[Json]) -> None:
        state = self.port.state(session.id)
        if state:
            todos = {"todos": entries}
            self.port.spawn(self.port.tool_called(state, "todowrite", todos, by_subagent=False))

    def _on_permission(self, request: Json) -> Json:
        self._updates += 1
        session = self.session
        asked = permissions.call_in(request, session.dialect)
        turn = session.turn
        state = self.port.state(session.id)
        if not (turn and state and session.is_busy) or turn.is_cancelled:
            return permissions.CANCELLED
        call = turn.take_request(asked)
        directory = Path(self.port.owner.directory)
        prompt = permissions.prompt_of(request, call, session, directory, self.port.root)
        answer = self.port.prompted(state, prompt)
        call.is_approved = bool(answer and answer.approves)
        if call.is_approved:
            self._on_call(session, call)
        else:
            turn.has_refusal = True
            call.is_called_off = True
            call.reported = call.given
            turn.take_call(asked | {"status": "failed"}, is_new=False)  # not every agent says so
            name = fenced(masked(one_line(prompt.name, 200)))
            self._refusal = f"{_REFUSED}\n{name}\n{answer.feedback if answer else ''}".strip()
        return permissions.outcome(request, approves=call.is_approved)


@asynccontextmanager
async def _judge_session(like: Agent, model: str) -> AsyncIterator[AcpSession]:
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


async def _ask_judge(like: Agent, question: str, model: str) -> AcpTurn:
    async with _judge_session(like, model) as session:
        turn = session.begin("judge", question)
        await session.finish()
    if turn.failure:
        raise HostError(turn.failure)
    return turn
