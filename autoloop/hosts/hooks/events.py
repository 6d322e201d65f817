"""Answers each hook. `_on_stop` is where a turn ends and the next is sent."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from autoloop.core.notice import Notice
from autoloop.core.turn import Background, TurnEnding
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.adapter import HookHost
from autoloop.hosts.hooks.channel import HookRequest
from autoloop.hosts.hooks.dialect import COST_FIELD, specific
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.tool_hooks import HALTED, ToolHooks
from autoloop.hosts.hooks.transcript import Delivered, Ended, Tail
from autoloop.loop.driver.host import HostError
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import prompts
from autoloop.system import clock
from autoloop.system.jsonrpc import Json

# How long the host may take to submit what was queued.
_QUEUE_SECONDS = 5
# The hooks whose `systemMessage` the person is shown.
_SHOWS_NOTICES = ("UserPromptSubmit", "Stop", "Interrupt", "PreToolUse")
# Through a longer debounce, a host that hides typing is let go idle.
_LONGEST_BLIND_MS = 10_000
_GO_ON = "autoloop has dealt with that command. Go on with what you were doing."


class Events:
    """Passes each request to the handler for its hook. A subagent's has an `agent_id`."""

    def __init__(self, host: HookHost) -> None:
        self._host = host
        self._port = host.port
        self._dialect = host.dialect
        self._tools = ToolHooks(host)
        self._handlers: dict[str, Callable[[HookSession, HookRequest], Awaitable[Json]]] = {
            "SessionStart": self._on_session_start,
            "SessionEnd": self._on_session_end,
            "UserPromptSubmit": self._on_prompt,
            "Stop": self._on_stop,
            "Interrupt": self._on_interrupt,
            "PreCompact": self._on_compacting,
            "SubagentStart": self._on_subagent_start,
            "SubagentStop": self._on_subagent_stop,
            "PreToolUse": self._tools.before,
            "PermissionRequest": self._tools.permission,
            "Elicitation": self._tools.elicitation,
        }

    async def handle(self, request: HookRequest) -> Json | str:
        """Returns a hook's answer, with the waiting notices if that hook can show them."""
        if request.kind == "tool":
            return await self._tools.execute(request.payload)
        session = self._session(request.payload)
        event = request.payload["hook_event_name"]
        if request.kind == "bell":
            return await self._dialect.hold_bell(session, request)
        session.open_hooks += 1
        try:
            await self._note_payload(session, request.payload)
            answer = await self._handlers[event](session, request)
        except Exception as error:
            await self._host.fail(session, error)
            await self._port.advance(session.id)
            is_command = prompt.command_of(request.payload.get("prompt", ""))
            answer = self._refuse(session) if is_command else {}
        finally:
            session.open_hooks -= 1
        is_seen = event in _SHOWS_NOTICES and "agent_id" not in request.payload
        if is_seen and not request.hung_up.done():
            shown = self._host.take_notices(session)
            if shown:
                answer["systemMessage"] = shown
        return answer

    def find_sessions(self) -> None:
        """Takes up the sessions of the loops that a service before this one was driving."""
        for state in self._port.live():
            path = state.delivery.transcript
            if path and state.owner.is_same(self._port.owner):
                self._session({"session_id": state.loop.session, "transcript_path": path})

    def _session(self, payload: Json) -> HookSession:
        """Returns the session that a hook is about, and takes up its loop if it has one."""
        name = payload["session_id"]
        if name not in self._host.sessions:
            self._host.sessions[name] = HookSession(name, Tail(Path(), self._dialect.facts))
        session = self._host.sessions[name]
        if "agent_id" not in payload and payload.get("transcript_path"):
            session.tail.path = Path(payload["transcript_path"])
        state = None if session.is_followed else self._port.any_state(name)
        if state:
            self._take_up(session, state)
        return session

    def _take_up(self, session: HookSession, state: LoopState) -> None:
        """Follows a session from where an earlier service, or an earlier host, left its loop."""
        is_inherited = not state.owner.is_same(self._port.owner)
        if not self._dialect.is_one_shot:  # the count is lost, and a wake-up starts a new one
            session.blocks = self._dialect.block_cap
        if session.rewind(state.delivery.cursor):
            session.is_stop_owed = not is_inherited
        else:
            self._host.follow(session)
            # The earlier host died before it wrote the message.
            if is_inherited and not state.delivery.unconfirmed:
                session.note(Delivered(state.delivery.cursor))
        if is_inherited:  # all that happened in an earlier host
            session.set_working(False)
        self._port.spawn(self._port.advance(session.id, booting=True))

    async def _note_payload(self, session: HookSession, payload: Json) -> None:
        """Records what every hook says of its session: the model, the folder and the mode."""
        await asyncio.sleep(0)  # a loop that this host inherits is taken over first
        if "agent_id" not in payload:
            session.model = payload.get("model") or session.model
            session.directory = Path(payload.get("cwd") or session.directory)
            session.prompt_id = payload.get("prompt_id", session.prompt_id)
            if self._dialect.shows_plan_mode and "permission_mode" in payload:
                session.permission_mode = payload["permission_mode"]
                session.planning = session.permission_mode == "plan"

    async def _on_session_start(self, session: HookSession, request: HookRequest) -> Json:
        """Gives the agent the task and the rules again after a compaction."""
        if request.payload["source"] != "compact" or "agent_id" in request.payload:
            return {}
        session.expected_until = 0
        session.compacting_since = 0
        recap = self._port.recap(session.id)
        return specific("SessionStart", additionalContext=recap) if recap else {}

    async def _on_session_end(self, session: HookSession, request: HookRequest) -> Json:
        was_cleared = request.payload.get("reason") == "clear"
        await self._port.session_closed(
            session.id, "You cleared its session." if was_cleared else ""
        )
        del self._host.sessions[session.id]
        self._host.pass_on(session)
        return {}

    async def _on_prompt(self, session: HookSession, request: HookRequest) -> Json:
        """Carries out a command, and adds the loop's message to a prompt if one is due.

        A command or a wake-up call with no message to add is refused, so that it starts no turn.
        """
        if "agent_id" in request.payload:  # an agent's words to its subagent are only text
            return {}
        text = request.payload["prompt"]
        session.note_prompt()
        command = prompt.command_of(text)
        if command:
            work = self._port.spawn(self._command(session, text, *command))
            await asyncio.wait([work, request.hung_up], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():  # Esc, while checks were running
                work.cancel()
                await self._port.escaped(session.id)
                return {}
            work.result()
        elif text == prompt.NEW_SESSION:
            await self._host.move_loop_to(session)
        is_wake = prompt.is_wake(text) or await self._takes_auto_continue(session, text)
        if not (command or is_wake or prompt.is_from_host(text)):
            session.is_halting = False
        message = self._host.take_message(session)
        if message:
            session.blocks = 0
            await self._port.send_outbox(session.id)
            return specific("UserPromptSubmit", additionalContext=message)
        if not (command or is_wake):
            session.set_working(True)
            return {}
        await self._port.send_outbox(session.id)
        self._port.wake(session.id)
        # A refusal would end the turn with no Stop hook, and the TUI would keep the prompt queued.
        if command and self._dialect.is_mid_turn(session.tail):
            return self._answer_mid_turn(session)
        if command:
            session.set_working(False)
        return self._refuse(session)

    def _answer_mid_turn(self, session: HookSession) -> Json:
        """Lets a command reach the agent, with its result and with whether to go on working."""
        aside = prompts.aside("\n".join(notice.text for notice in session.notices))
        state = self._port.state(session.id)
        is_over = state and not state.loop.active and session.has_replied
        order = HALTED if session.is_halting or is_over else _GO_ON
        return specific("UserPromptSubmit", additionalContext=f"{aside}\n{order}")

    async def _takes_auto_continue(self, session: HookSession, text: str) -> bool:
        """Whether the prompt is the host's own, after a limit, for work that is a loop's."""
        if not prompt.is_auto_continue(text):
            return False
        said = await self._port.host_goes_on(session.id, self._dialect.typed_at(session.tail))
        if said:
            session.notices.append(Notice(said))
        return said is not None

    async def _command(self, session: HookSession, text: str, name: str, given: str) -> None:
        """Carries out a command, unless that was done while it was still in the queue."""
        session.commanded_at = time.time()
        if text.strip() in session.done_early:
            session.done_early.remove(text.strip())
            session.notices = session.notices or [Notice(session.last_shown)]
            return
        self._host.follow(session)
        await self._host.command(session, name, given, secrets.token_hex(5))

    def _refuse(self, session: HookSession) -> Json:
        shown = self._host.take_notices(session)
        return self._dialect.refuse_prompt(shown or "autoloop: Nothing new.")

    async def _on_stop(self, session: HookSession, request: HookRequest) -> Json:
        """Holds the turn open while the driver decides it, and answers with the next message."""
        payload = request.payload
        port = self._port
        listed = self._dialect.background_work(payload)
        if listed is not None:
            session.background = {work.id: work for work in listed}
        state = port.state(session.id)
        if not state:
            session.set_working(False)
            session.is_followed = False
            await port.advance(session.id)
            return {}
        if COST_FIELD in payload:
            port.host_priced(state, payload[COST_FIELD])
        session.set_working(True)
        await session.await_reply(self._dialect.last_message(payload))
        if not payload.get("stop_hook_active"):  # no Stop hook has continued this turn yet
            session.blocks = 0
        if not (session.typed_ahead or session.pending):
            await self._park(session, request.hung_up)
        if request.hung_up.done():
            return {}
        session.set_working(False)
        if session.typed_ahead:
            await self._make_way_for_queue(session)
            return {}
        return self._continue_turn(session)

    async def _make_way_for_queue(self, session: HookSession) -> None:
        """Prepares for what the person has typed, which the host submits after the turn."""
        await self._host.stop_if_typed(session)
        # A busy session would have its checks called off, and start them all over.
        if not self._only_asks_while_verifying(session):
            session.expected_until = time.time() + _QUEUE_SECONDS
        session.queue = []

    def _continue_turn(self, session: HookSession) -> Json:
        """Answers a Stop hook with the pending message, if there is one and the host takes it."""
        if 0 < self._dialect.block_cap <= session.blocks:
            # The host would drop this one without a word. A wake-up call starts a new count.
            if session.pending and self._dialect.is_one_shot:
                raise HostError(self._dialect.cap_advice)
            return {}
        message = self._host.take_message(session)
        if not message:
            return {}
        session.blocks += 1
        return self._dialect.go_on(message)

    def _only_asks_while_verifying(self, session: HookSession) -> bool:
        """Whether a claim is being checked, and the person has queued nothing but commands."""
        state = self._port.state(session.id)
        is_verifying = bool(state and state.waiting.is_for(*VERIFYING))
        return is_verifying and all(prompt.command_of(text) for _, text in session.typed_ahead)

    async def _park(self, session: HookSession, hung_up: asyncio.Future[Any]) -> None:
        """Keeps a Stop hook waiting while the driver works on the turn."""

        def on_hang_up(future: asyncio.Future[Any]) -> None:
            """Notes that the hook was killed. The transcript is about to say if Esc did that."""
            if not future.cancelled():
                session.is_parked = False
                session.hung_up_at = clock.awake()
                self._port.wake(session.id)

        hung_up.add_done_callback(on_hang_up)
        session.is_parked = True
        try:
            await self._port.hold(session.id, lambda: self._may_stay_parked(session))
        finally:
            session.is_parked = False

    def _may_stay_parked(self, session: HookSession) -> bool:
        """Whether the Stop hook has no message yet, and keeps nothing of the person's waiting."""
        if session.pending or session.typed_ahead or not session.is_parked:
            return False
        state = self._port.state(session.id)
        dialect = self._dialect
        is_long = state and state.phase is Phase.DUE and state.loop.debounce_ms > _LONGEST_BLIND_MS
        return not (is_long and dialect.hides_typing and not dialect.is_one_shot)

    async def _on_interrupt(self, session: HookSession, request: HookRequest) -> Json:
        if "agent_id" not in request.payload:
            session.note(Ended(TurnEnding.INTERRUPTED))
            await self._port.advance(session.id)
        return {}

    async def _on_compacting(self, session: HookSession, request: HookRequest) -> Json:
        if "agent_id" in request.payload:
            return {}
        session.catch_up()
        session.note_compacting()
        state = self._port.state(session.id)
        if state:
            self._host.count(session, state)
        await self._port.compacting(session.id)
        return {}

    async def _on_subagent_start(self, session: HookSession, request: HookRequest) -> Json:
        payload = request.payload
        agent = payload["agent_id"]
        name = f"subagent {payload.get('agent_type', '')}".strip()
        session.background[agent] = Background(agent, name)
        session.subagent_transcripts[agent] = self._dialect.subagent_transcript(payload)
        return {}

    async def _on_subagent_stop(self, session: HookSession, request: HookRequest) -> Json:
        payload = request.payload
        agent = payload["agent_id"]
        state = self._port.state(session.id)
        if state:
            session.read_subagent(self._dialect.subagent_transcript(payload))
            self._host.count(session, state, agent)
        if self._dialect.background_work(payload) is None:  # or else the next Stop hook tells
            session.background.pop(agent, None)
            self._port.wake(session.id)
        return {}
