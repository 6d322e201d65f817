"""Answers the hooks that come before a tool runs: limits, permissions and questions."""

from __future__ import annotations

import time
from dataclasses import replace

from autoloop.core.permissions import Answer, Prompt
from autoloop.core.tampering import may_write_state_file
from autoloop.core.text import one_line
from autoloop.hosts import tool_calls, tools
from autoloop.hosts.calls import call_line, call_of, todos_of
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import Json, Request
from autoloop.hosts.hooks.dialect import decide_tool, specific
from autoloop.hosts.hooks.session import Session
from autoloop.hosts.hooks.transcript import Called, own_tool
from autoloop.hosts.tool_calls import NeedsApproval, ToolCall
from autoloop.store.entry import Phase

_QUESTIONS = ("AskUserQuestion", "request_user_input")
# It shows no prompt, but only a person can let the agent out again.
_STARTS_PLANNING = "EnterPlanMode"
_NOT_ASKED = 'Refused. The host did not ask the person. They can type: /auto-loop "task"'
HALTED = "The loop has been stopped. Call no more tools, and end your turn."


class ToolHooks:
    def __init__(self, host: HookHost) -> None:
        self._host, self._driver, self._dialect = host, host.driver, host.dialect
        # The MCP server is not told which session calls it, and so matches a call by its id.
        self._announced: dict[str, ToolCall] = {}

    async def before(self, session: Session, request: Request) -> Json:
        payload, driver = request.payload, self._driver
        job = payload.get("agent_id", "")
        session.catch_up()
        session.last_call, session.asking = payload.get("tool_use_id", ""), None
        if not job:
            session.set_working(True)
            if session.is_followed and not session.tail.path.is_file():  # the host keeps none
                session.note(Called("", payload["tool_name"], payload.get("tool_input", "")))
        if entry := driver.entry(session.id):
            if job:
                session.read_subagent(self._dialect.subagent_transcript(payload))
            self._host.count(session, entry, job)
            call = call_of(payload["tool_name"], payload.get("tool_input", ""))
            if may_write_state_file(call):
                driver.controller.oversight.tool_called(entry.id, call)
            todos = todos_of(payload["tool_name"], payload.get("tool_input", ""))
            if todos is not None and not job:
                driver.controller.oversight.planned(entry.id, todos)
            await self._host.stop_if_typed(session)
            await driver.before_request(session.id, job)
        await self._host.run_errands(session)
        if session.is_halting:
            return self._dialect.halt(HALTED)
        if name := own_tool(payload["tool_name"]):
            return await self._announce(session, name, payload)
        is_at_work = entry and entry.phase is not Phase.STOPPED
        if is_at_work and (instead := self._dialect.barred.get(payload["tool_name"])):
            return decide_tool("deny", f"Not during a loop. {instead}")
        asked = _prompt(session, payload)
        if asked.is_question and (answer := self._answer(session, asked)):
            return decide_tool("deny", answer.feedback)
        if entry and payload["tool_name"] == _STARTS_PLANNING:
            unattended, oversight = driver.unattended, driver.controller.oversight
            asked = replace(asked, is_question=True)
            if answer := oversight.answer(entry.id, asked, unattended=unattended):
                return decide_tool("deny", answer.feedback)
        is_allowed = entry and entry.loop.active and entry.lock["permissions"] == "allow"
        root = driver.controller.loops.root
        if is_allowed and self._dialect.may_approve(payload, root):
            answer = self._answer(session, asked)
            return decide_tool("allow", "--permissions allow") if answer and answer.approves else {}
        return {}

    async def permission(self, session: Session, request: Request) -> Json:
        if own_tool(request.payload["tool_name"]) == tools.START:
            # The call goes ahead only on a yes.
            for key, call in self._announced.items():
                if (call.session, call.given) == (session.id, request.payload["tool_input"]):
                    self._announced[key] = replace(call, is_approved=True)
        # An approval from here would beat the person's ask rules and let a command out of the
        # sandbox, and the payload does not say which of those it is.
        prevents = self._dialect.may_approve(request.payload, self._driver.controller.loops.root)
        asked = replace(
            _prompt(session, request.payload), is_off_limits=True, allow_prevents=prevents
        )
        if not (answer := self._answer(session, asked)):
            return {}
        refusal = {"behavior": "deny", "message": answer.feedback}
        return specific("PermissionRequest", decision=refusal)

    async def elicitation(self, session: Session, request: Request) -> Json:
        name = one_line(request.payload.get("message", "a form"), 200)
        answer = self._answer(session, Prompt(session.last_call, session.id, name, True))
        return specific("Elicitation", action="decline") if answer else {}

    async def execute(self, asked: Json) -> Json:
        """For the MCP server. Empty if the call is for another project's engine."""
        if not (call := self._announced.pop(asked["id"], None)):
            return {}
        if asked["arguments"] != call.given:  # another hook has changed them since the prompt
            call = replace(call, given=asked["arguments"], is_approved=False)
        session = self._host.sessions[call.session]
        self._host.follow(session)
        result = await tool_calls.carry_out(self._driver, call)
        if isinstance(result, NeedsApproval):
            return {"text": self._dialect.spell(_NOT_ASKED)}
        opening = self._host.take_message(session) if call.name == tools.START else ""
        return {"text": f"{result}\n\n{opening}".strip()}

    async def _announce(self, session: Session, name: str, payload: Json) -> Json:
        given, is_subagent = payload["tool_input"], "agent_id" in payload
        unfit = self._host.unfit(session)
        call = ToolCall(session.id, name, given, is_subagent, session.planning, unfit=unfit)
        self._announced[payload["tool_use_id"]] = call
        if name != tools.START:
            return self._dialect.admit_own_tool("")
        result = await tool_calls.carry_out(self._driver, call)
        if isinstance(result, NeedsApproval):
            return self._dialect.admit_own_tool("\n".join(["Start a loop?", *result.lines]))
        return decide_tool("deny", result)

    def _answer(self, session: Session, asked: Prompt) -> Answer | None:
        """None leaves it to the person, and has the driver wait for them."""
        driver = self._driver
        if not (entry := driver.entry(session.id)):
            return None
        answer = driver.controller.oversight.answer(entry.id, asked, unattended=driver.unattended)
        if not answer:
            session.asking = replace(asked, can_be_answered=False)
            session.asked_at = time.time()
            driver.wake(session.id)
        return answer


def _prompt(session: Session, payload: Json) -> Prompt:
    tool, given = payload["tool_name"], payload.get("tool_input", {})
    if tool in _QUESTIONS:
        name = ", ".join(str(one.get("question")) for one in given.get("questions", ()))
        return Prompt(session.last_call, session.id, one_line(name, 200), is_question=True)
    return Prompt(session.last_call, session.id, one_line(call_line(tool, given), 200))
