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
from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.notice import Notice
from autoloop.core.text import fenced, one_line
from autoloop.core.turn import HostActivity, TranscriptSlice
from autoloop.core.world import Traits
from autoloop.hosts import prices, reviewers
from autoloop.hosts.acp import json_fields, permissions
from autoloop.hosts.acp.agent import Agent
from autoloop.hosts.acp.connection import GoneError
from autoloop.hosts.acp.session import MODE, MODEL, AcpSession
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.hosts.acp.turn import AcpTurn
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError, ReviewRequest, why_no_quota
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.usage import host_and_model
from autoloop.session.port import Port
from autoloop.system import clock
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked

_INTERRUPT_SECONDS = 1
_REFUSED = "[autoloop] In your last turn this call got no permission (data):"


class AcpHost:
    """The `Host` that the driver sees for an ACP agent."""

    port: Port

    def __init__(self, agent: Agent, on_tool_call: Callable[[str], None]) -> None:
        self.traits = Traits(agent.spec.title, breaks_silence=True)
        self._agent = agent
        self._on_tool_call = on_tool_call
        agent.connection.on_update = self._on_update
        agent.connection.on_permission = self._on_permission
        # The session that was last opened or sent a message.
        self.session: AcpSession
        # A count of the updates for all sessions, since a subagent may have one of its own.
        self._updates = 0
        # What the next message says of a refused call. The refusal itself can carry no words.
        self._refusal = ""
        # What has been counted of the turn that is under way.
        self._counted = Usage()
        self._finishing: asyncio.Task[None] | None = None

    async def open(self, wanted: str = "") -> AcpSession:
        """Opens the wanted session or a new one, and listens to its tool calls and to-do list."""
        session = await self._agent.open(wanted)
        self.session = session
        session.on_call = lambda call: self._on_call(session, call)
        session.on_todos = lambda entries: self._on_todos(session, entries)
        return session

    async def is_busy(self, session: str) -> bool:
        return session in self._agent.sessions and self._agent.sessions[session].is_busy

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        known = self._agent.sessions.get(session)
        if not (known and known.turn):
            return TranscriptSlice(found=False, turn=None)
        turn = known.turn
        if cursor == turn.id:  # the loop has decided this turn already
            return TranscriptSlice(found=True, turn=None)
        if cursor != turn.message:
            return TranscriptSlice(found=False, turn=None)
        whole = replace(turn.as_turn(), ending=turn.ending, planning=known.mode == "plan")
        return TranscriptSlice(found=True, turn=whole)

    async def send(self, session: str, send: Send, task: str) -> bool:
        known = self._known(session)
        self.session = known
        is_sent = known.turn is not None and known.turn.message == send.id
        if not is_sent:
            parts = (self._reminder(known), self._refusal, send.text)
            turn = known.begin(send.id, "\n\n".join(part for part in parts if part))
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
        """Shows nothing, since `autoloop run` shows the notices from the record."""

    async def activity(self, session: str) -> HostActivity:
        turn = self._known(session).turn
        if not turn:
            return HostActivity()
        return HostActivity(
            signature=str(self._updates),
            runs_tool=turn.runs_tool,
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

    async def allowance(self, session: str, *, patient: bool) -> Allowance | None:
        return await self._agent.allowance.newest(may_ask=patient)

    async def review(self, session: str, request: ReviewRequest) -> str:
        spec = self._agent.spec
        model = spec.model or self._known(session).setting(MODEL).name
        own = ReviewerSpec(spec.host, spec.command, model, spec.mode)
        return await reviewers.review(own, request)

    async def vet(self, session: str, options: Mapping[str, Any]) -> str:
        """Raises if the judge, the reviewer or the quota can't work, and returns any remarks.

        Whether a turn has a price is known only after the first, which then pauses the loop.
        """
        if options.get("quota") and not self._agent.reports_allowance:
            raise UsageError(why_no_quota(self.traits.title))
        if options.get("judge") and options["judge_model"]:
            await self._try_model("judge", options["judge_model"])
        host, model = host_and_model(options["review_model"] if options.get("review") else "")
        if model and host == self._agent.spec.host:
            await self._try_model("reviewer", model)
        # A resume comes with no options, and its loop may still be in another session.
        locks = [options] if options else [state.terms.lock for state in self.port.live()]
        allows = bool(locks) and all(lock["permissions"] == "allow" for lock in locks)
        remarks = (
            HOSTS[self._agent.spec.host].if_old(self._agent.version),
            "" if allows else permissions.deny_warning(self._known(session), self.traits.title),
        )
        return " ".join(remark for remark in remarks if remark)

    async def _try_model(self, role: str, model: str) -> None:
        try:
            async with _judge_session(self._agent, model):
                pass
        except HostError as error:
            raise AutoloopError(f"The {role} can't be asked. {error}") from None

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
        """Returns the task and the rules, unless the agent is known to have them still."""
        last = session.turn
        if not last:
            return ""
        # Gemini drops the message of a turn that fails, and that may be the one with the task.
        was_cut_short = bool(last.failure) or last.is_cancelled or not last.has_reply
        is_lost = was_cut_short or last.is_compacted or session.tokens.has_shrunk
        compaction_would_show = session.dialect.shows_compaction and session.tokens.knows_size
        if compaction_would_show and not is_lost:
            return ""
        return self.port.reminder(session.id, whole=is_lost)

    async def _finish(self, session: AcpSession, turn: AcpTurn) -> None:
        """Closes the sessions that the loop has left, awaits the turn, and wakes the driver."""
        for other in list(self._agent.sessions.values()):
            if other is not session:
                self.port.spawn(self._agent.close(other))
        try:
            await session.finish()
            self._count(session, turn, turn.usage)
        except GoneError:  # `outlive` pauses the loop
            self._count(session, turn, session.tokens.so_far())
        finally:
            self.port.wake(session.id)

    def _count(self, session: AcpSession, turn: AcpTurn, usage: Usage) -> None:
        """Tells the loop what the turn has used. It counts as one request whose figures grow."""
        state = self.port.state(session.id)
        if not (state and (usage.tokens or usage.cost)):
            return
        if self._counted.estimated:  # the real figures are split otherwise, and would count twice
            more = Usage(input=max(usage.tokens - self._counted.tokens, 0))
            usage = replace(self._counted + more, cost=usage.cost, estimated_cost=0)
        self._counted = self._priced(state, usage, turn.model)
        self.port.spent(state, turn.message, self._counted, "", True)

    def _priced(self, state: LoopState | None, usage: Usage, model: str) -> Usage:
        """Adds a cost from the price list, if a cost budget needs one and the agent gave none."""
        if usage.cost or not (state and model and state.loop.max_cost is not None):
            return usage
        return prices.priced_together(usage, model)

    def _on_update(self, params: Json) -> None:
        """Passes an update to its session, and wakes the driver if a retry begins or ends."""
        self._updates += 1
        session = self._agent.sessions.get(json_fields.text(params, "sessionId"))
        turn = session.turn if session else None
        retry_at = turn.retry_at if turn else 0
        self._agent.take(params)
        if session and turn and turn.retry_at != retry_at:
            self.port.wake(session.id)

    def _on_call(self, session: AcpSession, call: AcpToolCall) -> None:
        """Tells the loop of a tool call's start, of each new input, and of its end."""
        if not call.has_begun:
            return
        state = self.port.state(session.id)
        if not (state and session.turn):
            return
        if call.reported is None:
            call.began_at = clock.awake()
            self._on_tool_call(masked(call.line))
        given = call.given
        if call.reported != given:
            call.reported = given
            self.port.spawn(self.port.tool_called(state, call.tool, given, by_subagent=False))
        if call.has_ended:
            if not call.is_end_reported:
                call.is_end_reported = True
                self.port.call_ended(state, call.as_call(), clock.awake() - call.began_at)
            self._before_request(session, session.turn, state)

    def _before_request(self, session: AcpSession, turn: AcpTurn, state: LoopState) -> None:
        """Counts the usage so far, and has the loop check its budgets.

        An estimate is counted only if it ends the turn, as the real figures may yet come.
        """
        usage = self._priced(state, session.tokens.so_far(), turn.model)
        more = usage - self._counted
        left = budget.left(state.loop, state.meter.spent(0))
        used = {"max_tokens": more.tokens, "max_cost": more.cost}
        ends_turn = any(left[name] <= used[name] for name in used if name in left)
        if ends_turn or not usage.estimated:
            self._count(session, turn, usage)
            self.port.spawn(self.port.before_request(session.id, ""))

    def _on_todos(self, session: AcpSession, entries: list[Json]) -> None:
        state = self.port.state(session.id)
        if state:
            todos = {"todos": entries}
            self.port.spawn(self.port.tool_called(state, "todowrite", todos, by_subagent=False))

    def _on_permission(self, request: Json) -> Json:
        """Answers a request for permission as the loop's settings say."""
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
            turn.refuse(call, asked)
            name = fenced(masked(one_line(prompt.name, 200)))
            feedback = answer.feedback if answer else ""
            self._refusal = f"{_REFUSED}\n{name}\n{feedback}".strip()
        return permissions.outcome(request, approves=call.is_approved)


@asynccontextmanager
async def _judge_session(like: Agent, model: str) -> AsyncIterator[AcpSession]:
    """Opens a session for the judge, in another process of the agent.

    The protocol can't switch tools off. So the session is in an empty folder, which also keeps the
    project's instructions from it, and whatever it asks permission for is refused.
    """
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
    """Returns the judge's finished turn, or raises HostError if that has failed."""
    async with _judge_session(like, model) as session:
        turn = session.begin("judge", question)
        await session.finish()
    if turn.failure:
        raise HostError(turn.failure)
    return turn
