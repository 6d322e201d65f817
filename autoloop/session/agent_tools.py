"""Carries out a call of one of the agent's tools, and gives the text that the agent gets back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Loop
from autoloop.core.notice import Level, Notice
from autoloop.core.text import clip, fenced
from autoloop.loop.driver.driver import Driver
from autoloop.report import status
from autoloop.session import slash, tool_inputs, tool_specs
from autoloop.system.masking import masked

_LISTED = 8000


@dataclass(frozen=True)
class ToolCall:
    session: str
    name: str
    given: Mapping[str, Any]
    is_subagent: bool = False
    planning: bool = False
    # The person has said yes to what `NeedsApproval` showed.
    is_approved: bool = False
    # Why no loop can run here, if none can.
    unfit: str = ""


@dataclass(frozen=True)
class NeedsApproval:
    """Show the host's permission prompt with these lines, and on a yes call again."""

    lines: list[str]


async def carry_out(driver: Driver, call: ToolCall) -> str | NeedsApproval:
    try:
        if call.is_subagent:
            raise AutoloopError("A subagent has no loop. Report to the agent that called you.")
        if call.name == tool_specs.START:
            return await _start(driver, call)
        if call.name == tool_specs.REPORT:
            return _report(driver, call)
        return await driver.change(call.session, _status, driver, call.session)
    except (AutoloopError, OSError) as error:
        return f"Refused. {error}"


def _status(driver: Driver, session: str) -> str:
    loops = driver.controller.loops
    state = loops.of_session(session)
    if not state:
        return "This session has no loop."
    state = loops.refresh(state.id)
    lists = [f"- [x] {item}" for item in state.loop.completed[-20:]]
    lists += (f"- [ ] {step}" for step in state.loop.next_steps)
    texts = (status.describe(state, loops.clock()), state.as_told.task, "\n".join(lists))
    parts = zip(("State", "Task", "Progress"), texts, strict=True)
    return "\n\n".join(
        f"{name} (data):\n{fenced(clip(masked(text), _LISTED))}" for name, text in parts
    )


def _report(driver: Driver, call: ToolCall) -> str:
    state = driver.state(call.session)
    if not (state and state.loop.active):
        raise AutoloopError("No loop is running in this session.")
    if not tool_inputs.report_of(call.given):
        raise AutoloopError("Give status as done or blocked, and the evidence as text.")
    return "Noted. It is weighed when your turn ends, so end it now: another tool call voids it."


async def _start(driver: Driver, call: ToolCall) -> str | NeedsApproval:
    controller = driver.controller
    session = call.session
    if call.unfit:
        raise AutoloopError(call.unfit)
    if controller.loops.of_session(session):
        raise AutoloopError("This session has a loop, which only the person can resume or replace.")
    start = tool_inputs.start_of(call.given)
    if not call.is_approved:
        chosen = controller.choices.for_new_loop(session, start.settings)
        lines = tool_inputs.to_approve(start, Loop(start.task, **chosen.values))
        # A host's own prompt may leave them out.
        asks = Notice("\n".join(["The agent asks to start a loop.", *lines]), Level.WARNING)
        await driver.host.show(session, asks)
        return NeedsApproval(lines)
    await slash.set_going(driver, session, start, call.planning)
    await slash.await_baseline(driver, session)
    if not driver.state(session):
        loops = controller.loops
        last = loops.database.last_ended(loops.root, session)
        raise AutoloopError(f"The loop did not start. {last.ending.detail if last else ''}")
    return "The loop has started. Its first message follows."
