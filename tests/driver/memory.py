"""A host that keeps its sessions in memory, and knows the driver only through `Port`."""

import asyncio
import itertools
import logging
import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.turn import Call, HostActivity, TranscriptSlice, Turn, TurnEnding, TurnMark
from autoloop.core.world import Traits
from autoloop.demo.model import PRICES, Request
from autoloop.loop.driver.host import HostError
from autoloop.session import tool_specs
from autoloop.session.agent_tools import NeedsApproval, ToolCall
from autoloop.session.slash import Slash
from autoloop.session.tool_inputs import report_of
from autoloop.session.tool_use import call_line, call_of, result_digest
from tests.hosts.world import ASK

_log = logging.getLogger("autoloop.memory")
_NUMBERS = itertools.count()
_OWN_TOOLS = [tool.name for tool in tool_specs.TOOLS]
SESSION_VARIABLE = "MEMORY_SESSION"


def new_id(kind="msg"):
    return f"{kind}_{next(_NUMBERS)}"


@dataclass
class Entry:
    """One item of a transcript."""

    # What the model is shown of it.
    text: str = ""
    event: object = None
    call: Call | None = None
    usage: Usage | None = None
    # In the last of a turn: the fields of `Turn` that say how it ended.
    end: dict | None = None
    id: str = field(default_factory=new_id)


@dataclass
class Conversation:
    id: str = field(default_factory=lambda: new_id("ses"))
    entries: list = field(default_factory=list)
    # Messages that came while the agent was busy.
    queue: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    toasts: list = field(default_factory=list)
    planning: bool = False
    turn: asyncio.Task | None = None
    runs_tool: bool = False
    prompt: PermissionPrompt | None = None
    decision: asyncio.Future | None = None


class RejectedError(Exception):
    """The person has said no to a tool call."""


class BareHost:
    """It has what `Host` requires, and no capability."""

    traits = Traits("Bare")

    def __init__(self, model, folder, sessions):
        self.model = model
        self.folder = folder
        self.sessions = sessions
        self.port = None

    async def is_busy(self, session):
        return session in self.sessions and self.sessions[session].turn is not None

    async def read(self, session, cursor, *, patient=True):
        chat = self._chat(session)
        ids = [entry.id for entry in chat.entries]
        if cursor not in ids:
            return TranscriptSlice(False, None)
        entries = chat.entries[ids.index(cursor) + 1 :]
        if not entries:
            return TranscriptSlice(True, None)
        calls = tuple(entry.call for entry in entries if entry.call)
        turn = Turn(
            entries[-1].id,
            tuple(entry.event for entry in entries if entry.event),
            planning=chat.planning,
            calls=calls,
            tool_results=tuple(result_digest(call.result) for call in calls),
            model="scripted",
            usage=tuple((entry.id, entry.usage) for entry in entries if entry.usage),
            **entries[-1].end or {},
        )
        return TranscriptSlice(True, turn)

    async def send(self, session, send, task):
        chat = self._chat(session)
        if all(entry.id != send.id for entry in (*chat.entries, *chat.queue)):
            chat.lines.append(f"autoloop: {send.label}")
            self._begin(chat, Entry(send.text, id=send.id))
        return True

    async def interrupt(self, session):
        chat = self._chat(session)
        turn = chat.turn
        if turn:
            turn.cancel()
            await asyncio.wait([turn])
            if chat.turn is turn:
                self._end(chat, ending=TurnEnding.INTERRUPTED)

    async def show(self, session, notice):
        for chat in [self._chat(session)] if session else self.sessions.values():
            chat.lines.append(f"autoloop: {notice.text}")

    async def command(self, session, name, arguments, **more):
        async def answer(notice, is_report):
            chat.lines.append(f"autoloop: {notice.text}")

        chat = self._chat(session)
        slash = Slash(session, name, arguments, chat.planning, answer, **more)
        send = await self.port.command(slash)
        if send:
            await self.send(session, send, "")
            self.port.delivered(self.port.state(session), send)

    def say(self, session, text, agent=None):
        chat = self._chat(session)
        chat.planning = agent == "plan" if agent else chat.planning
        self._begin(chat, Entry(text, TurnMark.INPUT))

    def _chat(self, session):
        if session not in self.sessions:
            raise HostError(f"No session {session}")
        return self.sessions[session]

    def _begin(self, chat, message):
        if chat.turn:
            chat.queue.append(message)
        else:
            chat.entries.append(message)
            chat.turn = asyncio.create_task(self._play(chat))

    def _end(self, chat, **facts):
        chat.entries.append(Entry(end=facts))
        chat.turn = None
        chat.prompt = None
        chat.runs_tool = False
        self._tell(chat)

    def _tell(self, chat):
        self.port.wake(chat.id)

    async def _play(self, chat):
        try:
            while await self._step(chat) or chat.queue:
                chat.entries += chat.queue
                chat.queue = []
        except RejectedError as error:
            self._end(chat, ending=TurnEnding.REJECTED, rejected=str(error))
        except HostError as error:
            self._end(chat, ending=TurnEnding.FAILED, failure=error.failure)
        except Exception:
            _log.exception("in a turn")
        else:
            self._end(chat)

    async def _step(self, chat):
        """One model request, and the tool that it calls. True if it has called one."""
        await self.port.before_request(chat.id, "")
        texts = [self.port.recap(chat.id), *(entry.text for entry in chat.entries)]
        reply = await self._ask(chat, list(filter(None, texts)))
        chat.entries.append(entry := Entry(reply.text, reply.text, usage=_usage_of(reply)))
        state = self.port.state(chat.id)
        if state:
            self.port.spent(state, entry.id, entry.usage, "", True)
        if reply.tool:
            await self._use_tool(chat, reply.tool, dict(reply.arguments))
        return bool(reply.tool)

    async def _ask(self, chat, texts):
        body = {"messages": [{"content": text} for text in texts]}
        reply = self.model.answer(Request(body, {"x-session-id": chat.id}))
        while reply.gate and not reply.gate.is_set():
            await asyncio.sleep(0.01)
        if reply.status != 200:
            facts = {"code": reply.error_code, "headers": reply.headers}
            raise HostError(Failure.of_response(reply.text, reply.status, **facts))
        return reply

    async def _use_tool(self, chat, tool, given):
        report = report_of(given) if tool == tool_specs.REPORT else None
        chat.entries.append(entry := Entry(event=report or TurnMark.TOOL_CALL))
        state = self.port.state(chat.id)
        if state:
            await self.port.tool_called(state, tool, given, by_subagent=False)
        chat.runs_tool = True
        code = None
        began = time.monotonic()
        if tool in _OWN_TOOLS:
            result = await self._own_tool(chat, ToolCall(chat.id, tool, given))
        elif given.get("command") == ASK and (no := await self._refusal(chat, tool, given)):
            result = no
        else:
            result, code = await self._shell(chat, given["command"]) if tool == "shell" else ("", 0)
        chat.runs_tool = False
        entry.text = result or "(no output)"
        entry.call = call_of(tool, given, result, code)
        state = self.port.state(chat.id)
        if state:
            self.port.call_ended(state, entry.call, time.monotonic() - began)

    async def _own_tool(self, chat, call):
        result = await self.port.own_tool(call)
        if not isinstance(result, NeedsApproval):
            return result
        refusal = await self._refusal(chat, call.name, {"description": " ".join(result.lines)})
        return refusal or await self.port.own_tool(replace(call, is_approved=True))

    async def _refusal(self, chat, tool, given):
        """Asks for a permission. Returns what the agent is told, if it is not given."""
        prompt = PermissionPrompt(new_id("prompt"), chat.id, call_line(tool, given))
        answer = self._answer_in_advance(prompt)
        if not answer:
            chat.decision = asyncio.get_running_loop().create_future()
            chat.prompt = prompt
            self._tell(chat)
            answer = await chat.decision
            chat.prompt = None
            self._tell(chat)
        if not (answer.approves or answer.feedback):
            raise RejectedError(prompt.name)
        return answer.feedback

    def _answer_in_advance(self, prompt):
        state = self.port.state(prompt.session)
        return state and self.port.prompted(state, prompt)

    async def _shell(self, chat, command, folder=None, variables=()):
        with subprocess.Popen(
            command,
            shell=True,
            cwd=folder or self.folder,
            env=os.environ | dict(variables) | {SESSION_VARIABLE: chat.id},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as process:
            try:
                return await asyncio.to_thread(lambda: (process.stdout.read(), process.wait()))
            except asyncio.CancelledError:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise


class MemoryHost(BareHost):
    """With every capability. A command that starts a turn carries the message itself."""

    traits = Traits("Memory", edits_requests=True, breaks_silence=True)
    loaded_for = ""
    # What it has to say of a cost budget.
    warning = ""
    # The sessions whose turns it took up when it started.
    resumed = ()

    async def activity(self, session):
        chat = self._chat(session)
        prompts = (chat.prompt,) if chat.prompt and not chat.decision.done() else ()
        return HostActivity(str(len(chat.entries)), chat.runs_tool, prompts, chat.planning)

    async def answer(self, prompt, answer):
        self._chat(prompt.session).decision.set_result(answer)

    async def judge(self, session, question, model):
        reply = await self._ask(self._chat(session), [question])
        return reply.text, _usage_of(reply)

    async def review(self, session, request):
        """A new session, whose shell is in the request's folder."""
        chat = Conversation()
        texts = [request.prompt]
        used = Usage()
        while True:
            reply = await self._ask(chat, texts)
            used += _usage_of(reply)
            request.on_usage(used)
            if not reply.tool:
                return reply.text
            command = reply.arguments["command"]
            output, _ = await self._shell(chat, command, request.folder, request.variables)
            texts.append(output or "(no output)")

    async def renew(self, session, title):
        chat = Conversation(planning=self._chat(session).planning)
        self.sessions[chat.id] = chat
        return chat.id

    async def exists(self, session):
        return session in self.sessions

    async def resumed_by_itself(self, session, cursor):
        return session in self.resumed

    def keep_loaded(self, session):
        self.loaded_for = session

    async def vet(self, session, options):
        return self.warning if options.get("max_cost") else ""

    async def show(self, session, notice):
        for chat in [self._chat(session)] if session else self.sessions.values():
            chat.toasts.append(notice.text)

    async def clear_toast(self, session):
        self._chat(session).toasts.append("")

    async def can_write_line(self, session):
        return not await self.is_busy(session)

    async def write_line(self, session, notice):
        await super().show(session, notice)

    async def command(self, session, name, arguments, **more):
        message = "" if await self.is_busy(session) else new_id()
        await super().command(session, name, arguments, message_id=message, **more)

    async def compact(self, session):
        """Leaves the model nothing of the session but a summary."""
        kept = await self.port.compacting(session)
        chat = self._chat(session)
        for entry in chat.entries:
            entry.text = ""
        chat.entries.append(Entry("A summary.", TurnMark.COMPACTION))
        return kept

    def take_up_turns(self):
        """Those that were cut off when the host last stopped."""
        cut = [chat for chat in self.sessions.values() if chat.entries and not _has_ended(chat)]
        self.resumed = [chat.id for chat in cut]
        for chat in cut:
            self._begin(chat, Entry())

    def _answer_in_advance(self, prompt):
        return None


def _has_ended(chat):
    return chat.entries[-1].end is not None


def _usage_of(reply):
    cost = reply.prompt_tokens * PRICES["input"] + reply.output_tokens * PRICES["output"]
    return Usage(reply.prompt_tokens, reply.output_tokens, cost=cost / 1_000_000, requests=1)
