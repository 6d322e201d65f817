"""All that an adapter may ask about loops, and tell about its host."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Usage
from autoloop.core.loop import Reason
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.loop.driver.circles import CircleWatch
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import Screen
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.session import agent_tools, slash
from autoloop.session.agent_tools import NeedsApproval, ToolCall
from autoloop.session.slash import Slash
from autoloop.session.tool_use import call_of, todos_of
from autoloop.workspace import project

_INTERRUPT_SECONDS = 3


class Port:
    """A state that it gives out is a copy, and changing that changes nothing."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._change = driver.change
        self._controller = driver.controller
        self._loops = driver.controller.loops
        self._mid_turn = driver.controller.mid_turn
        self.root = self._loops.root
        self.owner = driver.owner
        self.unattended = driver.unattended
        # To say that something may have happened, or to wait until it has been dealt with.
        self.wake = driver.wake
        self.advance = driver.advance
        self.hold = driver.hold
        self.state = driver.state
        self.delivered = driver.confirm
        self.spawn = driver.spawn
        self.send_outbox = driver.outbox.send
        self.call_ended = CircleWatch(driver).call_ended

    def attach(self, screen: Screen) -> None:
        self._driver.outbox.screen = screen

    # Asking.

    def live(self) -> list[LoopState]:
        """Lists the project's loops, whichever host drives them."""
        return self._loops.recorded()

    def any_state(self, session: str) -> LoopState | None:
        return self._loops.of_session(session)

    def last_ended(self, session: str) -> LoopState | None:
        return self._loops.database.last_ended(self.root, session)

    def has_work(self, session: str) -> bool:
        """Whether the session has a loop, or news of one that has yet to be shown."""
        items = self._loops.database.outbox(self.root)
        return bool(self.any_state(session)) or any(item.session == session for item in items)

    def is_needed(self) -> bool:
        """Whether the project has a loop, even one whose record is lost."""
        for state in list(self._loops.remembered.values()):
            if state.owner.is_same(self.owner) and not state.ending.ended:
                return True
        return bool(project.state_files(self.root))

    def recap(self, session: str) -> str:
        """Returns what the model request that is about to go out has to carry."""
        state = self.state(session)
        return state.briefing.recap if state and state.phase is not Phase.STOPPED else ""

    def reminder(self, session: str, *, whole: bool) -> str:
        """Returns the task and the rules, for a host that tells of no compaction.

        Unless `whole`, a long task is cut as in a continuation.
        """
        state = self.state(session)
        return self._mid_turn.reminder(state.id, whole) if state else ""

    # What the person and the agent ask for.

    async def command(self, typed: Slash) -> Send | None:
        return await slash.carry_out(self._driver, typed)

    async def own_tool(self, call: ToolCall) -> str | NeedsApproval:
        return await agent_tools.carry_out(self._driver, call)

    # During a turn.

    async def tool_called(
        self, state: LoopState, tool: str, given: Any, *, by_subagent: bool
    ) -> None:
        """Is called before the tool runs."""
        session = state.loop.session
        call = call_of(tool, given)
        if not call.only_reads or mode_of(state).watches(call):
            await self._change(session, self._mid_turn.before_call, state.id, call)
        todos = todos_of(tool, given)
        if todos is not None and not by_subagent:
            await self._change(session, self._mid_turn.keep_todos, state.id, todos)
            self._driver.redraw(session)

    def prompted(self, state: LoopState, prompt: PermissionPrompt) -> Answer | None:
        """Is for a host that asks before it shows a prompt. None leaves it to the person."""
        answer = self._mid_turn.answer(state.id, prompt, unattended=self.unattended)
        if answer:
            self.spawn(self._driver.flush(state))
        return answer

    def spent(
        self, state: LoopState, request: str, usage: Usage, background: str, is_work: bool
    ) -> None:
        self._mid_turn.spend(state.id, request, usage, is_work=is_work, background=background)
        self._driver.flush_soon(state)

    async def repriced(self, state: LoopState, usages: Sequence[tuple[str, Usage]]) -> None:
        await self._change(state.loop.session, self._mid_turn.revise, state.id, usages)

    def host_priced(self, state: LoopState, dollars: float) -> None:
        """Takes the host's own figure for all that it has spent since it started."""
        self._mid_turn.turn_priced(state.id, dollars)
        self._driver.flush_soon(state)

    async def before_request(self, session: str, background: str) -> None:
        """Ends the loop's work, or background work that it left, if a limit has been passed."""
        state = self.state(session)
        if state and (background or budget.left(state.loop, state.meter.spent(0))):
            await self._change(session, self._mid_turn.enforce_limits, state.id, background)
            await self._interrupt_if_due(session)

    async def compacting(self, session: str) -> str:
        """Returns what a summary of the session has to keep."""
        state = self.state(session)
        if not state:
            return ""
        reading = await self._driver.read_now(state)
        recap = await self._change(session, self._mid_turn.compacting, state.id, reading)
        await self._interrupt_if_due(session)
        return recap or ""

    # What becomes of a session.

    async def host_goes_on(self, session: str, typed_at: float) -> str | None:
        """After a limit a host takes up the last work by itself. A loop's is the loop's to do.

        Returns what to tell the person, or None if the work is theirs.
        """
        state = self._loops.database.passed_through(self.root, session)
        if not state:
            return None
        if state.loop.active:
            await self._change(session, self._controller.sending.end_wait, state.id)
            await self.advance(session)
            return ""
        if typed_at > state.meter.touched_at:
            return None
        return notices.not_continued(state.loop, ended=state.ending.ended)

    async def escaped(self, session: str) -> None:
        """Tells of an Esc that no turn will show."""

        def pause() -> None:  # it comes after a start that the Esc has cut into
            state = self.state(session)
            if state and state.loop.active:
                self._controller.commands.pause(state.id, Reason.INTERRUPTED)

        await self._change(session, pause)
        self.wake(session)

    async def failed(self, session: str, cause: str) -> bool:
        """Tells of a failure. True if that has paused a loop, whose notice gives the cause."""
        state = self.state(session)
        if not (state and state.loop.active):
            return False
        await self._change(session, self._controller.recovery.failed, state.id, cause)
        self.wake(session)
        return True

    async def session_closed(self, session: str, detail: str) -> None:
        state = self.state(session)
        if state:
            await self._change(session, self._controller.recovery.host_lost, state.id, detail)
            await self.advance(session)

    async def session_deleted(self, session: str) -> None:
        state = self.any_state(session)
        if state:
            await self._change(session, self._controller.recovery.session_deleted, state.id)
            self.wake(session)

    async def _interrupt_if_due(self, session: str) -> None:
        # The host is waiting for this hook, and its interrupt might wait for the host.
        interrupt = self.spawn(self.send_outbox(session, ("interrupt",)))
        await asyncio.wait([interrupt], timeout=_INTERRUPT_SECONDS)
