"""Carries out a call of one of the agent's tools, and gives the text that the agent gets back."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autoloop.core.arguments import Start
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, mode_name
from autoloop.core.notice import Level, Notice
from autoloop.core.text import clip, fenced, printable
from autoloop.loop.driver.driver import Driver
from autoloop.loop.mode import mode_class
from autoloop.report import status
from autoloop.session import slash, tool_inputs, tool_specs
from autoloop.system.masking import masked

_MOST_CHARACTERS = 8000
_MOST_COMPLETED = 20


@dataclass(frozen=True)
class ToolCall:
    """A call of one of autoloop's own tools."""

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
    """Tells the host to show its permission prompt with these lines, and on a yes to call again."""

    lines: list[str]


async def carry_out(driver: Driver, call: ToolCall) -> str | NeedsApproval:
    """Returns the tool's result. A refusal is a result too."""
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
    progress = [f"- [x] {item}" for item in state.loop.completed[-_MOST_COMPLETED:]]
    progress += [f"- [ ] {step}" for step in state.loop.next_steps]
    sections = {
        "State": status.describe(state, loops.clock()),
        "Task": state.as_told.task,
        "Progress": "\n".join(progress),
    }
    return "\n\n".join(
        f"{title} (data):\n{fenced(clip(masked(text), _MOST_CHARACTERS))}"
        for title, text in sections.items()
    )


def _report(driver: Driver, call: ToolCall) -> str:
    """Only answers the call. Its claim is read from the transcript when the turn ends."""
    state = driver.state(call.session)
    if not (state and state.loop.active):
        raise AutoloopError("No loop is running in this session.")
    if not tool_inputs.report_of(call.given):
        raise AutoloopError("Give status as done or blocked, and the evidence as text.")
    return "Noted. It is weighed when your turn ends, so end it now: another tool call voids it."


def _to_approve(driver: Driver, session: str, start: Start) -> list[str]:
    """Returns what the person is to agree to. With a plan that includes its tasks and commits."""
    controller = driver.controller
    start = controller.goals.read_in(Path(driver.owner.directory), start)
    loop = Loop(start.task, **controller.choices.for_new_loop(session, start.settings).values)
    mode = mode_class(mode_name(vars(loop)))
    remarks = mode.vet(controller.loops.root, loop, controller.loops.recorded())
    shown = printable("\n".join(remarks)).splitlines()
    return [*tool_inputs.to_approve(start, loop), *filter(None, shown)]


async def _start(driver: Driver, call: ToolCall) -> str | NeedsApproval:
    """Asks for the person's approval, and with that starts the loop."""
    controller = driver.controller
    session = call.session
    if call.unfit:
        raise AutoloopError(call.unfit)
    if controller.loops.of_session(session):
        raise AutoloopError("This session has a loop, which only the person can resume or replace.")
    start = tool_inputs.start_of(call.given)
    if not call.is_approved:
        lines = await driver.change(session, _to_approve, driver, session, start)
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
