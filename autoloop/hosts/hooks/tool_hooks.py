"""Answers the hooks that come before a tool runs: limits, permissions and questions."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from dataclasses import replace

from autoloop.core.message import AUTO_LOOP
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.text import one_line
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import HookRequest
from autoloop.hosts.hooks.dialect import decide_tool, specific
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.transcript import Called, own_tool
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.session import tool_specs
from autoloop.session.agent_tools import NeedsApproval, ToolCall
from autoloop.session.tool_use import call_line
from autoloop.system.jsonrpc import Json

_QUESTIONS = ("AskUserQuestion", "request_user_input")
# It shows no prompt, but only a person can let the agent out again.
_STARTS_PLANNING = "EnterPlanMode"
_NOT_ASKED = "Refused. The host did not ask the person. They can type: " + AUTO_LOOP + ' "task"'
HALTED = "The loop has been stopped. Call no more tools, and end your turn."
_MOST_CALLS_AFTER_STOP = 10
_HOLDING = "The agent goes on calling tools, so its next call is held. Press Esc to end the turn."
_IN_CIRCLES = (
    "You keep making the same calls, and no file changes. Call no more tools, and end your turn. "
    "autoloop then prompts you again."
)


class ToolHooks:
    """Decides on each tool call of a session, and runs autoloop's own tools."""

    def __init__(self, host: HookHost) -> None:
        self._host = host
        self._port = host.port
        self._dialect = host.dialect
        # The MCP server is not told which session calls it, and so matches a call by its id.
        self._announced: dict[str, ToolCall] = {}
        self._calls_after_stop = Counter[str]()

    async def before(self, session: HookSession, request: HookRequest) -> Json:
        """Answers PreToolUse: tells the loop of the call, and then decides on it."""
        payload = request.payload
        port = self._port
        subagent = payload.get("agent_id", "")
        session.catch_up()
        session.last_call = payload.get("tool_use_id", "")
        session.asking = None
        if not subagent:
            session.set_working(True)
            if session.is_followed and not session.tail.path.is_file():  # the host keeps none
                session.note(Called("", payload["tool_name"], payload.get("tool_input", "")))
        state = port.state(session.id)
        if state:
            if subagent:
                session.read_subagent(self._dialect.subagent_transcript(payload))
            self._host.count(session, state, subagent)
            self._host.report_ended_calls(session)
            given = payload.get("tool_input", "")
            await port.tool_called(state, payload["tool_name"], given, by_subagent=bool(subagent))
            await self._host.stop_if_typed(session)
            await port.before_request(session.id, subagent)
            session.ended_calls.admit(session.last_call)
        await self._port.send_outbox(session.id)
        if session.is_halting:
            return await self._halt(session, request)
        self._calls_after_stop.pop(session.id, None)
        name = own_tool(payload["tool_name"])
        if name:
            return await self._announce(session, name, payload)
        return self._decide(session, state, payload)

    def _decide(self, session: HookSession, state: LoopState | None, payload: Json) -> Json:
        """Denies or approves a call of one of the host's tools. {} leaves it to the host."""
        tool = payload["tool_name"]
        if state and state.phase is not Phase.STOPPED and tool in self._dialect.barred:
            return decide_tool("deny", f"Not during a loop. {self._dialect.barred[tool]}")
        asked = _prompt(session, payload)
        refusal = None
        if asked.is_question:
            refusal = self._answer(session, asked)
        elif state and tool == _STARTS_PLANNING:
            refusal = self._port.prompted(state, replace(asked, is_question=True))
        if refusal:
            return decide_tool("deny", refusal.feedback)
        is_allowed = state and state.loop.active and state.terms.lock["permissions"] == "allow"
        if is_allowed and self._dialect.may_approve(payload, self._port.root):
            answer = self._answer(session, asked)
            return decide_tool("allow", "--permissions allow") if answer and answer.approves else {}
        return {}

    async def _halt(self, session: HookSession, request: HookRequest) -> Json:
        """Refuses a call. An agent that never stops calling gets no answer, and so waits."""
        state = self._port.state(session.id)
        if state and state.loop.active:
            return self._dialect.halt(_IN_CIRCLES if state.interrupts_for_circles else HALTED)
        self._calls_after_stop[session.id] += 1
        if self._calls_after_stop[session.id] == _MOST_CALLS_AFTER_STOP:
            session.notices.append(Notice(_HOLDING))
        elif self._calls_after_stop[session.id] > _MOST_CALLS_AFTER_STOP:
            await asyncio.wait([request.hung_up])
        return self._dialect.halt(HALTED)

    async def permission(self, session: HookSession, request: HookRequest) -> Json:
        """Answers PermissionRequest, which it can refuse or leave to the person."""
        payload = request.payload
        if own_tool(payload["tool_name"]) == tool_specs.START:
            # The call goes ahead only on a yes.
            for key, call in self._announced.items():
                if call.session == session.id and call.given == payload["tool_input"]:
                    self._announced[key] = replace(call, is_approved=True)
        # An approval from here would beat the person's ask rules and let a command out of the
        # sandbox, and the payload does not say which of those it is.
        prevents = self._dialect.may_approve(payload, self._port.root)
        asked = replace(_prompt(session, payload), is_off_limits=True, allow_prevents=prevents)
        answer = self._answer(session, asked)
        if not answer:
            return {}
        refusal = {"behavior": "deny", "message": answer.feedback}
        return specific("PermissionRequest", decision=refusal)

    async def elicitation(self, session: HookSession, request: HookRequest) -> Json:
        """Declines an MCP server's form, if nobody is there to fill it in."""
        name = one_line(request.payload.get("message", "a form"), 200)
        asked = PermissionPrompt(session.last_call, session.id, name, is_question=True)
        answer = self._answer(session, asked)
        return specific("Elicitation", action="decline") if answer else {}

    async def execute(self, asked: Json) -> Json:
        """Runs one of autoloop's tools for the MCP server. Returns {} for another service's."""
        call = self._announced.pop(asked["id"], None)
        if not call:
            return {}
        if asked["arguments"] != call.given:  # another hook has changed them since the prompt
            call = replace(call, given=asked["arguments"], is_approved=False)
        session = self._host.sessions[call.session]
        self._host.follow(session)
        result = await self._port.own_tool(call)
        if isinstance(result, NeedsApproval):
            return {"text": self._dialect.spell(_NOT_ASKED)}
        opening = self._host.take_message(session) if call.name == tool_specs.START else ""
        return {"text": f"{result}\n\n{opening}".strip()}

    async def _announce(self, session: HookSession, name: str, payload: Json) -> Json:
        """Remembers a call of one of autoloop's tools, and has the person asked for a start."""
        call = ToolCall(
            session=session.id,
            name=name,
            given=payload["tool_input"],
            is_subagent="agent_id" in payload,
            planning=session.planning,
            unfit=self._dialect.unfit(session.directory, self._port.root),
        )
        self._announced[payload["tool_use_id"]] = call
        if name != tool_specs.START:
            return self._dialect.admit_own_tool("")
        result = await self._port.own_tool(call)
        if isinstance(result, NeedsApproval):
            return self._dialect.admit_own_tool("\n".join(["Start a loop?", *result.lines]))
        return decide_tool("deny", result)

    def _answer(self, session: HookSession, asked: PermissionPrompt) -> Answer | None:
        """Returns the loop's answer to a prompt. With None, the driver waits for the person."""
        port = self._port
        state = port.state(session.id)
        if not state:
            return None
        answer = port.prompted(state, asked)
        if not answer:
            session.asking = replace(asked, can_be_answered=False)
            session.asked_at = time.time()
            port.wake(session.id)
        return answer


def _prompt(session: HookSession, payload: Json) -> PermissionPrompt:
    """Returns what the person would be asked about this call."""
    tool = payload["tool_name"]
    given = payload.get("tool_input", {})
    if tool in _QUESTIONS:
        name = ", ".join(str(asked.get("question")) for asked in given.get("questions", ()))
        return PermissionPrompt(
            session.last_call, session.id, one_line(name, 200), is_question=True
        )
    return PermissionPrompt(session.last_call, session.id, one_line(call_line(tool, given), 200))
