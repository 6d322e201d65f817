"""Answers the hooks that come before a tool runs: limits, permissions and questions."""

from __future__ import annotations

import time
from dataclasses import replace

from autoloop.core.permissions import Answer, Prompt
from autoloop.core.text import one_line
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import Json, Request
from autoloop.hosts.hooks.dialect import decide_tool, specific
from autoloop.hosts.hooks.session import Session
from autoloop.hosts.opencode.messages import call_line

_QUESTIONS = ("AskUserQuestion", "request_user_input")
HALTED = "The loop has been stopped. Call no more tools, and end your turn."


class ToolCalls:
    def __init__(self, host: HookHost) -> None:
        self._host, self._driver, self._dialect = host, host.driver, host.dialect

    async def before(self, session: Session, request: Request) -> Json:
        payload, driver = request.payload, self._driver
        job = payload.get("agent_id", "")
        session.catch_up()
        session.last_call, session.asking = payload.get("tool_use_id", ""), None
        if not job:
            session.set_working(True)
        if entry := driver.entry(session.id):
            if job:
                session.read_subagent(self._dialect.subagent_transcript(payload))
            self._host.count(session, entry, job)
            await self._host.stop_if_typed(session)
            await driver.before_request(session.id, job)
        await self._host.run_errands(session)
        if session.is_halting:
            return self._dialect.halt(HALTED)
        asked = _prompt(session, payload)
        if asked.is_question and (answer := self._answer(session, asked)):
            return decide_tool("deny", answer.feedback)
        is_allowed = entry and entry.loop.active and entry.lock["permissions"] == "allow"
        root = driver.controller.loops.root
        if is_allowed and self._dialect.may_approve(payload, root):
            answer = self._answer(session, asked)
            return decide_tool("allow", "--permissions allow") if answer and answer.approves else {}
        return {}

    async def permission(self, session: Session, request: Request) -> Json:
        # An approval from here would beat the person's ask rules and let a command out of the
        # sandbox, and the payload does not say which of those it is.
        asked = replace(_prompt(session, request.payload), is_off_limits=True)
        if not (answer := self._answer(session, asked)):
            return {}
        refusal = {"behavior": "deny", "message": answer.feedback}
        return specific("PermissionRequest", decision=refusal)

    async def elicitation(self, session: Session, request: Request) -> Json:
        name = one_line(request.payload.get("message", "a form"), 200)
        answer = self._answer(session, Prompt(session.last_call, session.id, name, True))
        return specific("Elicitation", action="decline") if answer else {}

    async def execute(self, call: Json) -> Json:
        return {}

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
